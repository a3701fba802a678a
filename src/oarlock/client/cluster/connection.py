"""Jobs on a cluster: connecting, and finding, suspending and deleting them."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from oarlock.client.errors import ClusterError, Error, JobNotFound
from oarlock.client.read.status import job_kind, job_model, job_state
from oarlock.client.source.loading import Reference
from oarlock.kinds.kind import Kind, ObjectReference
from oarlock.kinds.registry import KINDS, kind_of, versions_of
from oarlock.kube.api import Api
from oarlock.kube.credentials import Credentials, load_credentials
from oarlock.kube.errors import Forbidden, KubeError, NotFound, Unreachable
from oarlock.kube.resources import CONFIG_MAPS, PODS, Resource
from oarlock.manifest.schema.advice import suggest
from oarlock.model.archive import Entry, config_map_name, entries_in
from oarlock.model.job import Job, Json
from . import kueue

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    """kubectl's --namespace, --context and --kubeconfig. None means the default."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | os.PathLike[str] | None = None

    @property
    def is_explicit(self) -> bool:
        return bool(self.namespace or self.context or self.kubeconfig)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["ClusterClient"]:
        path = os.fspath(self.kubeconfig) if self.kubeconfig else None
        try:
            credentials = await load_credentials(path, self.context)
        except KubeError as error:
            raise ClusterError(str(error)) from error
        namespace = self.namespace or credentials.namespace or "default"
        async with connect(credentials, namespace) as cluster:
            yield cluster

    def look_up(self, reference: ObjectReference, namespace: str | None) -> Json | None:
        """`ClusterClient.look_up` for loading, which blocks. An event loop may be running."""

        async def get() -> Json | None:
            async with self.connect() as cluster:
                return await cluster.look_up(reference, namespace)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, get()).result()


@asynccontextmanager
async def connect(credentials: Credentials, namespace: str) -> AsyncIterator["ClusterClient"]:
    """A client for the block, in which any error of the cluster becomes a ClusterError."""
    try:
        async with Api(credentials, retries=3) as api:
            yield ClusterClient(api, namespace)
    except Unreachable as error:
        advice = "Check that the cluster is up, and that the context is the one you mean."
        raise ClusterError(f"{error}\n{advice}") from error
    except Forbidden as error:
        message = f"denied: {error}"
        if " cannot " in error.message:  # RBAC's wording, and not a quota's or a webhook's.
            message += "\nAsk the administrator for that RBAC permission, or use another namespace."
        raise ClusterError(message) from error
    except KubeError as error:
        raise ClusterError(str(error)) from error


@dataclass(frozen=True, slots=True)
class ClusterClient:
    api: Api
    namespace: str

    async def kinds(self, wanted: Sequence[Kind] = KINDS) -> list[Kind]:
        """The `wanted` kinds that have a CRD. Raises ClusterError if none has."""
        installed = await run_together(self.api.serves(kind.resource) for kind in wanted)
        if not any(installed):
            what = f"{wanted[0].title} CRD" if len(wanted) == 1 else "CRDs for training jobs"
            flag = f" {wanted[0].enable_flag}" if all(kind.opt_in for kind in wanted) else ""
            raise ClusterError(
                f"the cluster at {self.api.credentials.server} has no {what}\n"
                f"Install Oarlock: oarlock manifests --image IMAGE{flag} | kubectl apply -f -"
            )
        return [kind for kind, has_crd in zip(wanted, installed, strict=True) if has_crd]

    async def by_kind(
        self, namespace: str | None, wanted: Sequence[Kind] = KINDS, name: str | None = None
    ) -> dict[Kind, list[Json]]:
        """The jobs of each kind that we may read, since a role often covers only one or two."""

        async def read(kind: Kind) -> list[Json] | Forbidden:
            try:
                if name is None:
                    jobs = await self.api.list(kind.resource, namespace)
                else:
                    jobs = [await self.api.get(kind.resource, namespace, name)]
                return [job for job in jobs if kind_of(job) is kind]
            except NotFound:
                return []
            except Forbidden as denial:
                return denial

        kinds = await self.kinds(wanted)
        replies = await run_together(map(read, kinds))
        found = {k: jobs for k, jobs in zip(kinds, replies, strict=True) if isinstance(jobs, list)}
        if not found and isinstance(replies[0], Forbidden):
            raise replies[0]
        return found

    async def find(self, reference: Reference) -> Json:
        name, namespace = reference.name, reference.namespace or self.namespace
        wanted = versions_of(reference.kind) if reference.kind else KINDS
        readable = await self.by_kind(namespace, wanted, name)
        match [job for jobs in readable.values() for job in jobs]:
            case [job]:
                return job
            case []:
                what = reference.kind.title if reference.kind else "job"
                hint = await self._hint(name, namespace)
                raise JobNotFound(f'no {what} "{name}" in namespace {namespace}: {hint}')
            case several:
                choices = " or ".join(map(address, several))
                raise JobNotFound(f'{len(several)} jobs are named "{name}": write {choices}')

    async def find_all(self, references: Iterable[Reference]) -> list[Json]:
        return await run_together(map(self.find, references))

    async def refresh(self, job: Json) -> Json:
        """The same job as it is now, and never a successor of the same name."""
        try:
            now = await self.api.get(*locate(job))
        except NotFound:
            raise deleted(job) from None
        if now["metadata"]["uid"] != job["metadata"]["uid"]:
            raise deleted(job)
        return now

    async def pods(self, job: Json) -> list[Json]:
        pods = await self.api.list(PODS, job["metadata"]["namespace"], labels=pod_labels(job))
        return [pod for pod in pods if owns(job, pod)]

    async def look_up(self, reference: ObjectReference, namespace: str | None) -> Json | None:
        """An object that a manifest names, such as a TrainJob's runtime, if we may read it."""
        with suppress(NotFound, Forbidden):
            place = namespace or self.namespace
            return await self.api.get(reference.resource, place, reference.name)
        return None

    async def model(self, job: Json) -> Job | None:
        """`job_model`, with the objects that the job names."""
        namespace = job["metadata"]["namespace"]
        found = [await self.look_up(named, namespace) for named in job_kind(job).references(job)]
        return job_model(job, list(filter(None, found)))

    async def archive(self, job: Json) -> list[Entry]:
        """The evidence that the operator kept. Raises ClusterError if it may not be read."""
        metadata = job["metadata"]
        name = config_map_name(metadata["name"], metadata["uid"])
        try:
            stored = await self.api.get(CONFIG_MAPS, metadata["namespace"], name)
        except NotFound:
            return []
        except Forbidden:
            raise ClusterError(
                f"what was kept of deleted pods is in the ConfigMap {name}, which you may not read"
            ) from None
        return entries_in(stored.get("data") or {})

    async def set_suspended(self, job: Json, suspend: bool) -> None:
        if (phase := job_state(job).phase).final:
            verb = "suspended" if suspend else "resumed"
            raise Error(f"{address(job)} has {phase.lower()}, so it cannot be {verb}")
        if not await kueue.set_active(self.api, job, not suspend):
            await self.api.patch(*locate(job), job_kind(job).suspension(suspend))

    async def delete(self, job: Json) -> None:
        await self.api.delete(*locate(job), uid=job["metadata"]["uid"])

    async def _hint(self, name: str, namespace: str) -> str:
        try:
            jobs = [job for found in (await self.by_kind(namespace)).values() for job in found]
        except Forbidden:
            jobs = []
        by_name = {job["metadata"]["name"]: job for job in jobs}
        if name in by_name:
            return f"did you mean {address(by_name[name])}?"
        near = suggest(name, by_name) or next((n for n in by_name if n.startswith(name)), None)
        return f"did you mean {near}?" if near else "`oarlock get -A` lists every job"


def locate(job: Json) -> tuple[Resource, str, str]:
    return job_kind(job).resource, job["metadata"]["namespace"], job["metadata"]["name"]


def address(job: Json) -> str:
    """KIND/NAME, as both this command and kubectl take it."""
    kind = job_kind(job)
    return f"{(*kind.short_names, kind.name.lower())[0]}/{job['metadata']['name']}"


def pod_labels(job: Json) -> str:
    return f"{job_kind(job).job_label}={job['metadata']['name']}"


def owns(job: Json, pod: Json) -> bool:
    """Whether the pod is this job's. Its label cannot tell, as two kinds can share a name."""
    owners = pod["metadata"].get("ownerReferences") or ()
    uid, name = job["metadata"]["uid"], job["metadata"]["name"]
    return any(owner["uid"] == uid or job_kind(job).delegates_to(owner, name) for owner in owners)


def deleted(job: Json) -> JobNotFound:
    return JobNotFound(f"{address(job)} has been deleted")


async def run_together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results of a TaskGroup. Its first error is raised bare, for callers to catch by type."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = list(map(group.create_task, calls))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
