"""Which volume a job's working directory gets, and whether its claims can serve its replicas."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from oarlock.client.errors import ManifestError
from oarlock.client.source.loading import LoadedJob, at_flag
from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError, Forbidden, NotFound
from oarlock.kube.resources import EVENTS, NODES, PVCS, STORAGE_CLASSES
from oarlock.model.events import Notice
from oarlock.model.job import Job, Json
from oarlock.model.podspec import every_container, new_object
from oarlock.model.results import (
    DEFAULT_LABEL,
    MAX_OWN_CLAIMS,
    NO_RESULTS,
    OWN_CLAIMS,
    works_in_code,
)
from oarlock.model.text import listed, one_line
from .pod_security import USER, is_restricted, restrict

SHARE_A_CLAIM = (
    f"give a ReadWriteMany claim with --results CLAIM, or label one {DEFAULT_LABEL}=default"
)

_OR_NONE = "With `--results none`, what the job writes is lost with its pods."
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


class Storage(NamedTuple):
    """What a namespace offers."""

    # The claims that are labelled as its default.
    claims: list[Json]
    # Its default StorageClass: empty if there is none, and None if we may not know.
    storage_class: str | None


async def storage_of(api: Api, namespace: str) -> Storage:
    claims = []
    with suppress(Forbidden):
        claims = await api.list(PVCS, namespace, labels=f"{DEFAULT_LABEL}=default")
    return Storage(claims, await _default_class(api, namespace))


async def _default_class(api: Api, namespace: str) -> str | None:
    with suppress(Forbidden):
        classes = (each["metadata"] for each in await api.list(STORAGE_CLASSES))
        marked = [
            each for each in classes if each.get("annotations", {}).get(_IS_DEFAULT) == "true"
        ]
        return (
            str(max(marked, key=lambda each: each["creationTimestamp"])["name"]) if marked else ""
        )
    # The server writes its default into a new claim.
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    with suppress(ApiError):
        trial = new_object("v1", PVCS.kind, "oarlock-trial", spec=spec)
        stored = await api.create(PVCS, namespace, trial, dry_run=True)
        return str(stored["spec"].get("storageClassName", ""))
    return None


class Fitting:
    """Fits the jobs of one submission to their namespace, and asks about each thing once."""

    def __init__(self, api: Api, namespace: str, given: dict[str, Json]) -> None:
        """`given` holds the claims that are submitted with the jobs."""
        self._api, self._namespace = api, namespace
        self._claims: dict[str, Json | None] = dict(given)
        self._storage: Storage | None = None
        self._is_restricted: bool | None = None

    async def fit(self, loaded: LoadedJob, volumes: list[str]) -> list[Notice]:
        """Changes the job's manifest. Raises ManifestError."""
        job = loaded.workload.job
        has_code = works_in_code(job)
        for name in volumes:
            await self._check_sharing("--volume", name, job)
        notices = await self._choose_results(loaded) if has_code else []
        if has_code or job.settings.is_of_command:
            notices += await self._meet_pod_security(loaded)
        return notices

    async def _choose_results(self, loaded: LoadedJob) -> list[Notice]:
        job = loaded.workload.job
        choice = job.settings.results
        if choice in (None, OWN_CLAIMS):
            self._storage = self._storage or await storage_of(self._api, self._namespace)
            names = [claim["metadata"]["name"] for claim in self._storage.claims]
            if len(names) > 1 and not choice:
                several = f"{listed(names, 4)} are all labelled {DEFAULT_LABEL}=default"
                raise _refusal("--results", f"{several}: name one")
            choice = choice or next(iter(names), OWN_CLAIMS)
        assert choice
        metadata = loaded.document.body["metadata"]
        metadata["annotations"] = (metadata.get("annotations") or {}) | {"oarlock/results": choice}
        if choice == NO_RESULTS:
            return []
        if choice == OWN_CLAIMS:
            return list(self._about_own_claims(job))
        await self._check_sharing("--results", choice, job)
        claim = await self._claim("--results", choice)
        trouble = claim and await why_unbound(self._api, claim)
        notice = Notice(f"results go to the claim {choice}")
        return [notice, Notice(trouble, warning=True)] if trouble else [notice]

    def _about_own_claims(self, job: Job) -> Iterator[Notice]:
        assert self._storage
        count = len(job.replicas)
        if self._storage.storage_class == "":
            lack = (
                f"namespace {self._namespace} has no claim for results, and no default StorageClass"
            )
            raise _refusal("--code", f"{lack}: {SHARE_A_CLAIM}. {_OR_NONE}")
        if count > MAX_OWN_CLAIMS:
            lack = f"only {MAX_OWN_CLAIMS} replicas can have a claim each, and the job has {count}"
            raise _refusal("--code", f"{lack}: {SHARE_A_CLAIM}. {_OR_NONE}")
        size = job.settings.results_size
        if count == 1:
            yield Notice(f"results go to a new claim of {size}, which is deleted with the job")
        else:
            yield Notice(
                f"results go to a new claim of {size} for each replica, which is deleted with the"
                " job. The folders are not shared, so a replica cannot read what another wrote:"
                " for that, add --results CLAIM"
            )
        if job.ttl is not None:
            yield Notice("ttlSecondsAfterFinished will delete the results with the job", True)

    async def _check_sharing(self, flag: str, name: str, job: Job) -> None:
        if not (claim := await self._claim(flag, name)):
            return
        modes = claim.get("spec", {}).get("accessModes") or []
        if flag == "--results" and modes == ["ReadOnlyMany"]:
            raise _refusal(flag, f"the claim {name} is read-only: name another")
        if len(job.replicas) < 2 or {"ReadWriteMany", "ReadOnlyMany"} & set(modes):
            return
        if "ReadWriteOnce" in modes and await self._has_one_node(job):
            return
        other = "`--results own` for a claim each" if flag == "--results" else "run one replica"
        what = f"the claim {name} is {' and '.join(modes)}, so {len(job.replicas)} replicas"
        raise _refusal(
            flag, f"{what} on several nodes cannot share it: use ReadWriteMany, or {other}"
        )

    async def _has_one_node(self, job: Job) -> bool:
        specs = [role.template["spec"] for role in job.roles.values()]
        hosts = {
            s.get("nodeName") or s.get("nodeSelector", {}).get("kubernetes.io/hostname")
            for s in specs
        }
        together = any("podAffinity" in spec.get("affinity", {}) for spec in specs)
        if together or (len(hosts) == 1 and None not in hosts):
            return True
        with suppress(Forbidden):
            async for page in self._api.pages(NODES, limit=2):
                return len(page["items"]) == 1
        return False

    async def _claim(self, flag: str, name: str) -> Json | None:
        """None if we may not read it, which a pod may all the same."""
        if name not in self._claims:
            try:
                self._claims[name] = await self._api.get(PVCS, self._namespace, name)
            except Forbidden:
                self._claims[name] = None
            except NotFound:
                lack = f'there is no PersistentVolumeClaim "{name}" in namespace {self._namespace}'
                remedy = f"create it, or choose one from `kubectl get pvc -n {self._namespace}`"
                raise _refusal(flag, f"{lack}: {remedy}") from None
        claim = self._claims[name]
        if claim and "deletionTimestamp" in claim["metadata"]:
            raise _refusal(flag, f"the claim {name} is being deleted: name another")
        return claim

    async def _meet_pod_security(self, loaded: LoadedJob) -> list[Notice]:
        """Only where the job says nothing of security, and so would be refused."""
        specs = [role.template["spec"] for role in loaded.workload.job.roles.values()]
        if any("securityContext" in part for s in specs for part in (s, *every_container(s))):
            return []
        if self._is_restricted is None:
            self._is_restricted = await is_restricted(self._api, self._namespace)
        if not self._is_restricted:
            return []
        for spec, _ in loaded.workload.pods_to_edit(loaded.document.body):
            restrict(spec)
        return [Notice(f"namespace {self._namespace} forbids root, so the job runs as user {USER}")]


async def why_unbound(api: Api, claim: Json) -> str | None:
    """What keeps a claim from getting a volume. None if it has one, or awaits its first pod."""
    metadata = claim["metadata"]
    if claim.get("status", {}).get("phase") in (None, "Bound"):
        return None
    events = []
    with suppress(Forbidden):
        about = f"involvedObject.uid={metadata['uid']}"
        events = await api.list(EVENTS, metadata["namespace"], fields=about)
    telling = [event for event in events if not event.get("reason", "").startswith("WaitFor")]
    if not telling:
        return None
    last = max(telling, key=lambda e: (e.get("type") == "Warning", e.get("lastTimestamp") or ""))
    return one_line(f"The claim {metadata['name']} has no volume: {last.get('message')}")


def _refusal(flag: str, message: str) -> ManifestError:
    return ManifestError([at_flag(flag, message)])
