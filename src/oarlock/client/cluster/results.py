"""A cluster job's working directories: where they are, how to reach them, and what they hold."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from oarlock.client.errors import ClusterError, Error
from oarlock.client.files.results import WorkingDirectory
from oarlock.client.files.transfer import Tally
from oarlock.client.read.results import shares_folder
from oarlock.client.read.status import job_kind, job_state
from oarlock.kube.errors import ApiError, Forbidden
from oarlock.kube.resources import PVCS
from oarlock.model import results
from oarlock.model.job import Job, Json
from oarlock.model.replica import Replica
from oarlock.model.results import CODE, FETCHED, NO_RESULTS, OWN_CLAIMS, Made, code_volume
from oarlock.pods.observe import observe
from .connection import ClusterClient, address, locate, run_together
from .helper import MOUNT_PATH, PATIENCE, Container, Helper, PodShell, claims_of

# For a claim that was left on a lost node, which may not have come back.
_BRIEF_PATIENCE = 10.0


class _Place(NamedTuple):
    # How messages and folders name it.
    owner: str
    replica: Replica
    # None for an emptyDir.
    claim: str | None
    is_left_behind: bool = False


@dataclass(frozen=True)
class JobResults:
    cluster: ClusterClient
    job: Json
    model: Job
    pods: list[Json]

    @classmethod
    async def of(cls, cluster: ClusterClient, job: Json) -> Self | None:
        """None unless the job has shipped code."""
        model = await cluster.model(job)
        if not model or not results.works_in_code(model):
            return None
        try:
            return cls(cluster, job, model, await cluster.pods(job))
        except Forbidden:
            return cls(cluster, job, model, [])

    @property
    def is_kept(self) -> bool:
        return self.model.settings.results not in (None, NO_RESULTS)

    @property
    def has_live_pods(self) -> bool:
        pods = (observe(job_kind(self.job), pod) for pod in self.pods)
        return any(pod.alive and not pod.unreachable_at for pod in pods)

    @property
    def made(self) -> dict[Replica, Made]:
        said = ((replica, results.split_message(text)[1]) for replica, text in self._messages())
        return {replica: made for replica, made in said if made}

    @property
    def last_words(self) -> str:
        return "\n".join(text for _, text in self._messages())

    async def own_claims(self) -> list[Json]:
        if self.model.settings.results != OWN_CLAIMS:
            return []
        label = f"{results.JOB_LABEL}={self.model.uid}"
        claims = await self.cluster.api.list(PVCS, self.model.namespace, labels=label)
        return [claim for claim in claims if "deletionTimestamp" not in claim["metadata"]]

    async def would_be_lost(self) -> bool:
        """Whether deleting the job would destroy results that were never fetched."""
        if (self.job["metadata"].get("annotations") or {}).get(FETCHED) == self.model.uid:
            return False
        try:
            places = await self._places() if self.model.settings.results == OWN_CLAIMS else []
        except Forbidden:
            return True
        made = self.made if job_state(self.job).phase.final else {}
        return any(
            p.is_left_behind or p.replica not in made or made[p.replica].files for p in places
        )

    async def mark_fetched(self) -> None:
        """Only once the job has ended, since it may make more until then."""
        if job_state(self.job).phase.final and not self.has_live_pods:
            metadata = {"uid": self.model.uid, "annotations": {FETCHED: self.model.uid}}
            with suppress(ApiError):
                await self.cluster.api.patch(*locate(self.job), {"metadata": metadata})

    @asynccontextmanager
    async def open(
        self, tally: Tally, only: Collection[Replica] | None = None, patience: float = PATIENCE
    ) -> AsyncIterator[list[WorkingDirectory]]:
        """The directories, by rank. `tally` learns of those that are out of reach."""
        places = await self._places()
        if only is not None and not shares_folder(self.model):
            places = [place for place in places if place.replica in only]
        if not self.is_kept and not any(map(self._container_on, places)):
            remedy = "to keep them, submit it with --results CLAIM or `--results own`"
            raise Error(f"{address(self.job)} has its files only while its pods run: {remedy}")

        async def reach(place: _Place) -> WorkingDirectory | None:
            try:
                return await self._reach(place, stack, tally, patience)
            except ClusterError as error:
                if len(places) == 1:
                    raise
                report = tally.warn if place.is_left_behind else tally.failures.append
                report(f"the folder of {place.owner} is out of reach: {error}")
                return None

        async with AsyncExitStack() as stack:
            yield list(filter(None, await run_together(map(reach, places))))

    async def _places(self) -> list[_Place]:
        job = self.model
        replicas = sorted(job.replicas, key=job.rank)
        if shares_folder(job):
            return [_Place("the job", replica, job.settings.results) for replica in replicas[:1]]
        if not self.is_kept:
            return [_Place(str(replica), replica, None) for replica in replicas]
        by_replica: dict[Replica, list[str]] = {replica: [] for replica in replicas}
        for claim in await self.own_claims():
            if claim["status"].get("phase") != "Pending":
                replica = Replica.parse(claim["metadata"]["labels"][results.REPLICA_LABEL])
                by_replica.setdefault(replica, []).append(claim["metadata"]["name"])
        current, left = [], []
        for replica, names in by_replica.items():
            names.sort(key=lambda name: (len(name), name))
            current += [_Place(str(replica), replica, name) for name in names[-1:]]
            left += [_Place(f"{replica}.{n}", replica, c, True) for n, c in enumerate(names[:-1])]
        return [*current, *reversed(left)]

    async def _reach(
        self, place: _Place, stack: AsyncExitStack, tally: Tally, patience: float
    ) -> WorkingDirectory:
        job, api = self.model, self.cluster.api
        role = job.roles.get(place.replica.role) or next(iter(job.roles.values()))
        pod = role.template["spec"]
        main = role.main_container(pod)
        path = CODE
        if not (container := self._container_on(place)):
            if not place.claim:
                raise ClusterError("its pod does not run")
            patience = min(patience, _BRIEF_PATIENCE) if place.is_left_behind else patience
            helper = Helper(api, job.namespace, place.claim, (pod, main), patience=patience)
            container = await stack.enter_async_context(helper.running(tally))
            path = f"{MOUNT_PATH}/{results.folder_name(job.name, job.uid)}"
        shell = PodShell(api, container, path, f"the folder of {place.owner}")
        return WorkingDirectory(place.owner, shell, list(results.mounted_in_code(main)))

    def _container_on(self, place: _Place) -> Container | None:
        """A training container that runs, will go on running, and works in this place."""
        kind = job_kind(self.job)
        for pod in self.pods:
            seen, spec = observe(kind, pod), pod["spec"]
            is_there = (
                place.claim in claims_of(spec) if place.claim else seen.replica == place.replica
            )
            is_going = seen.deletion_deadline or seen.stopped or seen.unreachable_at
            if is_there and code_volume(spec) and not is_going:
                name = kind.main_containers(spec)[0]
                statuses = pod["status"].get("containerStatuses", ())
                if any(each["name"] == name and "running" in each["state"] for each in statuses):
                    return Container(self.model.namespace, seen.name, name)
        return None

    def _messages(self) -> Iterator[tuple[Replica, str]]:
        for pod in self.pods:
            if replica := job_kind(self.job).replica_of(pod):
                yield from ((replica, text) for text in results.termination_messages(pod))
