"""The jobs that the page shows: a watched cluster, and the runs of the current directory.

Each job has an id, such as `cluster/PyTorchJob/team/llm` or `local/llm-20260131-090000`. An id is
only ever looked up, so a request can name no other file or object.
"""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import NamedTuple

from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import ClusterClient, Target, run_together
from oarlock.client.cluster.watching import JobQuery, watch_jobs
from oarlock.client.errors import ClusterError, Error, JobNotFound
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import job_kind
from oarlock.kube.errors import CredentialsError, Unreachable
from oarlock.local.folder import RUNS
from oarlock.model.job import Json
from .views import row

# A watch is silent both when nothing happens and when the server has gone, hence a ping.
PING_SECONDS = 3.0
PING_TIMEOUT = 10.0


class _Listed(NamedTuple):
    job: Json
    row: Json


class Cluster:
    def __init__(self, target: Target, *, all_namespaces: bool) -> None:
        self._target = target
        self._query = JobQuery(all_namespaces=all_namespaces)
        self._client: ClusterClient | None = None
        self._jobs: dict[str, _Listed] = {}
        # `state` is connecting, live, lost, or none where there are no credentials.
        self.about: Json = {"state": "connecting", "message": ""}

    def rows(self) -> Iterator[Json]:
        """A row for each job. While the cluster is lost, for those that were last seen."""
        return (listed.row for listed in self._jobs.values())

    def reader(self, id_: str) -> JobReader:
        if self._client is None:
            raise ClusterError(self.about["message"] or "Connecting to the cluster.")
        if id_ not in self._jobs:
            raise JobNotFound("There is no such job. It may have been deleted.")
        return ClusterReader(self._client, self._jobs[id_].job)

    async def follow(self) -> None:
        while True:
            try:
                async with self._target.connect() as client:
                    await run_together([self._watch(client), self._ping(client)])
            except Error as error:
                lost = self._target.is_explicit or not isinstance(error.__cause__, CredentialsError)
                self.about = {"state": "lost" if lost else "none", "message": str(error)}
                self._client = None
            await asyncio.sleep(PING_SECONDS)

    async def _watch(self, client: ClusterClient) -> None:
        jobs: dict[str, _Listed] = {}
        where = "all namespaces" if self._query.all_namespaces else f"namespace {client.namespace}"
        async with aclosing(watch_jobs(client, self._query)) as changes:
            async for change in changes:
                for job in change.gone:
                    jobs.pop(_id(job), None)
                for job in change.present:
                    job["metadata"].pop("managedFields", None)
                    jobs[_id(job)] = _Listed(job, row(_id(job), job))
                self._client = client
                self._jobs = jobs
                self.about = {"state": "live", "message": where}

    async def _ping(self, client: ClusterClient) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            try:
                async with asyncio.timeout(PING_TIMEOUT):
                    await client.kinds()
            except TimeoutError:
                raise Unreachable(f"{client.api.credentials.server} does not answer") from None


def _id(job: Json) -> str:
    metadata = job["metadata"]
    return f"cluster/{job_kind(job).title}/{metadata['namespace']}/{metadata['name']}"


class Runs:
    def __init__(self) -> None:
        # A run that has ended never changes, so its folder is read once.
        self._ended: dict[str, Json] = {}

    def rows(self) -> Iterator[Json]:
        for path in RUNS.glob("*"):
            id_ = f"local/{path.name}"
            if id_ in self._ended:
                yield self._ended[id_]
                continue
            with suppress(OSError, Error):
                run = FolderReader(path)
                made = row(id_, run.job, abandoned=run.abandoned)
                if made["endedAt"]:
                    self._ended[id_] = made
                yield made

    def reader(self, id_: str) -> JobReader:
        for path in RUNS.glob("*"):
            if id_ == f"local/{path.name}":
                return FolderReader(path)
        raise JobNotFound("There is no such run. It may have been pruned.")
