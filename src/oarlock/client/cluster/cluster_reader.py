"""Reading a job on a cluster."""

from collections.abc import AsyncGenerator

from oarlock.client.errors import Error
from oarlock.client.files.code import tarball_in
from oarlock.client.files.results import Wanted, fetch_from
from oarlock.client.files.transfer import Tally, Transfer, with_retries
from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import Selection
from oarlock.client.read.reader import JobReader
from oarlock.client.read.results import about_results
from oarlock.client.read.status import job_kind, job_sizes, job_state
from oarlock.client.source.job_secrets import CODE_PREFIX, job_secrets_of
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import SECRETS
from oarlock.model.archive import Entry
from oarlock.model.events import Event
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.pods.observe import observe
from .connection import ClusterClient, address, locate, run_together
from .following import Follower
from .merged_logs import merged_logs
from .results import JobResults
from .why import diagnose_on_cluster


class ClusterReader(JobReader):
    """A job on a cluster. It can be read while `cluster` stays connected."""

    def __init__(self, cluster: ClusterClient, job: Json) -> None:
        self.cluster = cluster
        self.job = job

    async def latest(self) -> Json:
        return await self.cluster.refresh(self.job)

    async def why(self) -> Diagnosis:
        return await diagnose_on_cluster(self.cluster, self.job)

    async def pods(self) -> list[Pod]:
        try:
            return [observe(job_kind(self.job), pod) for pod in await self.cluster.pods(self.job)]
        except Forbidden:
            return []

    async def archive(self) -> list[Entry]:
        return await self.cluster.archive(self.job)

    async def fetch(self, wanted: Wanted, tally: Tally) -> Transfer:
        folder = wanted.folder(self.job["metadata"]["name"])

        async def fetch() -> JobResults:
            job = await self.latest()
            if not (results := await JobResults.of(self.cluster, job)):
                raise Error(
                    f"{address(job)} was submitted without --code, so Oarlock keeps no folder for"
                    " it. For its files on a claim, use `oarlock cp pvc/NAME:PATH FOLDER`"
                )
            async with results.open(tally) as directories:
                await fetch_from(directories, wanted, folder, tally)
            return results

        results = await with_retries(fetch, tally)
        transfer = tally.result(folder)
        if not wanted.paths:  # After a part, the rest is still worth a question before `delete`.
            await results.mark_fetched()
        return transfer

    async def about_results(self) -> str:
        state, metadata = job_state(self.job), self.job["metadata"]
        if (state.launched or state.attempt) and (
            found := await JobResults.of(self.cluster, self.job)
        ):
            job_arg = f"{metadata['name']} -n {metadata['namespace']}"
            return about_results(found.model, state, found.made, job_arg)
        return ""

    async def code(self) -> bytes:
        namespace = self.job["metadata"]["namespace"]
        names = (name for name in job_secrets_of(self.job) if name.startswith(CODE_PREFIX))
        return tarball_in(
            await run_together(self.cluster.api.get(SECRETS, namespace, name) for name in names)
        )

    async def ask(self, request: str, value: str) -> None:
        metadata = {"uid": self.job["metadata"]["uid"], "annotations": {request: value}}
        await self.cluster.api.patch(*locate(self.job), {"metadata": metadata})

    def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        state = job_state(self.job)
        selection = selection.resolved(state, job_sizes(self.job))
        if follow and not (state.phase.final or selection.is_over(state)):
            return Follower(self.cluster, self.job, selection).events()
        return merged_logs(self.cluster, self.job, selection)
