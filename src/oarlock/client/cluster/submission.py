"""Storing a bundle on a cluster: all of it or, as far as can be known beforehand, none."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from oarlock.client.errors import ClusterError, JobNotFound, ManifestError
from oarlock.client.read.status import job_state
from oarlock.client.source.job_secrets import named_in
from oarlock.client.source.loading import Bundle, Need, at_flag, title
from oarlock.kinds.registry import kind_of
from oarlock.kube.errors import AlreadyExists, ApiError, Forbidden, Invalid, NotFound
from oarlock.kube.resources import BUILT_IN, PVCS, Resource
from oarlock.manifest import Document, LocatedProblem
from oarlock.model.events import Notice
from oarlock.model.job import RESTARTS, Json, Trigger
from oarlock.model.problem import Problem
from oarlock.model.text import listed
from .connection import ClusterClient, address
from .ownership import JobSecrets
from .storage import Fitting

# Called with each object as it was stored, and "applied", "created" or "replaced".
Report = Callable[[Json, str], object]

_REMOVAL_SECONDS = 30
_HOW_TO_GET = {
    "Secret": "create it with `kubectl create secret generic {name} -n {namespace}"
    " --from-env-file=FILE`, or pass a variable on with -e NAME",
    "PersistentVolumeClaim": "create it, or choose one from `kubectl get pvc -n {namespace}`",
}


class _Item(NamedTuple):
    document: Document
    resource: Resource
    namespace: str

    @property
    def name(self) -> str:
        return str(self.document.body["metadata"].get("name") or "")


def endless_retries(bundle: Bundle) -> Iterator[LocatedProblem]:
    """A warning for each job that a plain bug would keep restarting, on GPUs that it holds."""
    for loaded in bundle.jobs:
        job = loaded.workload.job
        retries = any(role.pod_restart != "Never" for role in job.roles.values()) or any(
            Trigger.FAILED in rule.triggers and rule.response in RESTARTS and not rule.exit_codes
            for rule in job.policy_rules
        )
        if retries and job.retry_limit is None and job.deadline is None:
            message = "is not set, so a job that keeps failing would retry for ever: set it"
            path = ("spec", "runPolicy", "backoffLimit")
            yield loaded.document.locate(Problem(path, message, warning=True))


async def submit_bundle(
    cluster: ClusterClient,
    bundle: Bundle,
    report: Report,
    tell: Callable[[Notice], object],
    *,
    replace: bool = False,
    confirm: Callable[[list[Json]], Awaitable[None]] | None = None,
) -> None:
    """Store every object. The jobs come last, so that they find what they mount.

    `confirm` is given the jobs that are about to be replaced, and may raise to keep them.
    """
    in_order = sorted(bundle.companions, key=lambda doc: doc.body["kind"] != "Namespace")
    companions = [await _item(cluster, document) for document in in_order]
    jobs = [await _item(cluster, job.document) for job in bundle.jobs]
    previous = [await _existing(cluster, job) if replace else None for job in jobs]
    replaced = [job for job in previous if job]
    secrets = JobSecrets(cluster.api, (document.body for document in bundle.generated))
    namespaces = {job.namespace for job in jobs}
    await _dry_run(cluster, [*companions, *jobs], replaced, replace)
    for namespace in namespaces:
        await _check_needs(cluster, bundle.needs, namespace, companions)
        await secrets.check_access(namespace)
    for notice in await _fit(cluster, bundle, companions):
        tell(notice)
    if confirm and replaced:
        await confirm(replaced)

    caller = asyncio.current_task()

    async def commit() -> None:
        for job, old in zip(jobs, previous, strict=True):
            if old:
                await secrets.hand_over(old, job.document.body)
                await _remove(cluster, old)
        for item in companions:
            report(await _store(cluster, item), "applied")
        for job, old in zip(jobs, previous, strict=True):
            if bundle.sweep and not replaced and caller and caller.cancelling():
                return  # Ctrl-C need not wait for a thousand trials.
            stored = await _store(cluster, job)
            await secrets.adopt(stored)
            report(stored, "replaced" if old else "created")

    try:
        while companions and companions[0].resource.kind == "Namespace":
            report(await _store(cluster, companions.pop(0)), "applied")
        for namespace in namespaces:
            await secrets.store(namespace)
        await _uninterrupted(commit())
    finally:
        await secrets.discard_unowned()


async def _fit(cluster: ClusterClient, bundle: Bundle, companions: list[_Item]) -> list[Notice]:
    """Choose each job's storage, and meet its namespace's Pod Security level."""
    claims = {item.name: item.document.body for item in companions if item.resource == PVCS}
    volumes = [need.name for need in bundle.needs if need.kind == PVCS.kind]
    fittings: dict[str, Fitting] = {}
    notices = []
    for job in bundle.jobs:
        namespace = job.document.body["metadata"].get("namespace") or cluster.namespace
        fitting = fittings.setdefault(namespace, Fitting(cluster.api, namespace, claims))
        notices += await fitting.fit(job, volumes)
    return list(dict.fromkeys(notices))


async def _uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """A first Ctrl-C waits for the work, or a job could be deleted and never replaced."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await task


async def _dry_run(
    cluster: ClusterClient, items: list[_Item], replaced: list[Json], replace: bool
) -> None:
    rejected = []
    results = []
    for position, item in enumerate(items):
        try:
            results.append((item, await _store(cluster, item, dry_run=True, may_exist=replace)))
        except Invalid as error:
            rejected.append(item.document.locate(Problem((), f"the cluster refuses it: {error}")))
        except NotFound:
            earlier = (title(other.document.body) for other in items[:position])
            if f"Namespace {item.namespace}" not in earlier:
                fix = f"create it with `kubectl create namespace {item.namespace}`"
                raise ClusterError(f"there is no namespace {item.namespace}: {fix}") from None
    if rejected:
        raise ManifestError(rejected)
    for item, result in results:
        if item.resource.kind in ("ConfigMap", "Secret"):
            await _refuse_change_in_use(cluster, item, result, replaced)


async def _refuse_change_in_use(
    cluster: ClusterClient, item: _Item, result: Json, replaced: list[Json]
) -> None:
    """Refuse to change what a live job uses: its files would change at once."""
    try:
        now = await _existing(cluster, item)
        if not now or all(now.get(key) == result.get(key) for key in ("data", "binaryData")):
            return
        found = await cluster.by_kind(item.namespace)
    except Forbidden:
        return
    kind = item.resource.kind
    leaving = {job["metadata"]["uid"] for job in replaced}
    users = [
        address(job)
        for jobs in found.values()
        for job in jobs
        if job["metadata"]["uid"] not in leaving and not job_state(job).phase.final
        if (kind, item.name) in named_in(job.get("spec"))
    ]
    if users:
        raise ClusterError(
            f"{kind} {item.name} would change under {listed(users, 3)}, so nothing was submitted\n"
            f"Give the new {kind} another name, or set the value with -e NAME=VALUE. To change it"
            " for every job, use `kubectl apply`."
        )


async def _check_needs(
    cluster: ClusterClient, needs: list[Need], namespace: str, companions: list[_Item]
) -> None:
    given = {(item.resource.kind, item.name) for item in companions}
    missing = []
    for flag, kind, name in dict.fromkeys(needs):
        try:
            if (kind, name) not in given:
                await cluster.api.get(BUILT_IN["v1", kind], namespace, name)
        except Forbidden:
            continue  # A pod may use what its author may not read.
        except NotFound:
            remedy = _HOW_TO_GET[kind].format(name=name, namespace=namespace)
            message = f'there is no {kind} "{name}" in namespace {namespace}: {remedy}'
            missing.append(at_flag(flag, message))
    if missing:
        raise ManifestError(missing)


async def _existing(cluster: ClusterClient, item: _Item) -> Json | None:
    with suppress(NotFound):
        if item.name:
            return await cluster.api.get(item.resource, item.namespace, item.name)
    return None


async def _remove(cluster: ClusterClient, job: Json) -> None:
    """Delete a job, and wait until its name is free. The operator waits for its pods' names."""
    await cluster.delete(job)
    try:
        with suppress(JobNotFound):
            async with asyncio.timeout(_REMOVAL_SECONDS):
                while await cluster.refresh(job):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
    except TimeoutError:
        remedy = "Look at its finalizers, and submit again once it is gone."
        raise ClusterError(f"{address(job)} is deleted, but has not gone\n{remedy}") from None


async def _item(cluster: ClusterClient, document: Document) -> _Item:
    body = document.body
    namespace = body["metadata"].get("namespace") or cluster.namespace
    if kind := kind_of(body):
        await cluster.kinds([kind])
        return _Item(document, kind.resource, namespace)
    resource = await cluster.api.resource_for(body["apiVersion"], body["kind"])
    if resource is None:
        message = f"the cluster has no {body['kind']} in {body['apiVersion']}"
        problem = Problem(("kind",), f"{message}: check the spelling, or install its CRD")
        raise ManifestError([document.locate(problem)])
    return _Item(document, resource, namespace)


async def _store(
    cluster: ClusterClient, item: _Item, *, dry_run: bool = False, may_exist: bool = False
) -> Json:
    """A job is only ever created: applied over a finished one, it would never run."""
    body = item.document.body
    api = cluster.api
    try:
        if item.name and not kind_of(body):
            return await api.apply(item.resource, item.namespace, item.name, body, dry_run=dry_run)
        return await api.create(item.resource, item.namespace, body, dry_run=dry_run)
    except AlreadyExists:
        if may_exist:
            return body
        raise ClusterError(
            f"{address(body)} already exists in namespace {item.namespace}\n"
            "Add --replace to delete it first, or give the new job another --name."
        ) from None
    except ApiError as error:
        # An apply reports a field that the schema lacks as a 500.
        if "typed patch object" in error.message:
            raise Invalid(400, "BadRequest", error.message.rpartition("): ")[2]) from None
        raise
