"""The jobs that the page shows: a watched cluster, and the runs of the current directory.

Each job has an id, such as `cluster/PyTorchJob/team/llm` or `local/llm-20260131-090000`. An id is
only ever looked up, so a request can name no other file or object.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import NamedTuple

from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import ClusterClient, Target, run_together
from oarlock.client.cluster.watching import JobQuery, watch_jobs
from oarlock.client.errors import ClusterError, Error, JobNotFound
from oarlock.client.groups import listed_status
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import job_kind
from oarlock.kinds.kind import Kind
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


class _KindsChanged(Exception):
    pass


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

    @contextmanager
    def reading(self, ids: Sequence[str]) -> Iterator[list[JobReader]]:
        if (client := self._client) is None:
            raise ClusterError(self.about["message"] or "Connecting to the cluster.")
        if not self._jobs.keys() >= set(ids):
            raise JobNotFound("There is no such job. It may have been deleted.")
        try:
            yield [ClusterReader(client, self._jobs[id_].job) for id_ in ids]
        except Exception:
            if self._client is client:
                raise
            # The connection was closed under the request, which can fail in any way.
            raise ClusterError("The connection to the cluster was lost.") from None

    async def follow(self) -> None:
        while True:
            try:
                async with self._target.connect() as client:
                    await self._follow_kinds(client)
            except Error as error:
                lost = self._target.is_explicit or not isinstance(error.__cause__, CredentialsError)
                self.about = {"state": "lost" if lost else "none", "message": str(error)}
            await asyncio.sleep(PING_SECONDS)

    async def _follow_kinds(self, client: ClusterClient) -> None:
        """A watch covers the kinds that there were at its start, and a CRD may come at any time."""
        try:
            while True:
                kinds = await client.kinds()
                with suppress(_KindsChanged):
                    await run_together([self._watch(client), self._ping(client, kinds)])
        finally:
            self._client = None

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

    async def _ping(self, client: ClusterClient, kinds: list[Kind]) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            try:
                async with asyncio.timeout(PING_TIMEOUT):
                    if await client.kinds() != kinds:
                        raise _KindsChanged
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
                made = row(id_, run.job, listed_status(run))
                if made["endedAt"]:
                    self._ended[id_] = made
                yield made

    @contextmanager
    def reading(self, ids: Sequence[str]) -> Iterator[list[JobReader]]:
        paths = {f"local/{path.name}": path for path in RUNS.glob("*")}
        if not paths.keys() >= set(ids):
            raise JobNotFound("There is no such run. It may have been pruned.")
        yield [FolderReader(paths[id_]) for id_ in ids]
