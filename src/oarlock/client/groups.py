"""The jobs that share a `--group` label, on a cluster or among this directory's runs."""

import asyncio
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from oarlock.local.folder import RUNS, RunFolder
from oarlock.model.experiment import GROUP
from oarlock.model.job import Json
from oarlock.model.state import Phase
from oarlock.model.text import counted, listed, one_line
from .cluster.cluster_reader import ClusterReader
from .cluster.connection import ClusterClient, Target, run_together
from .errors import ClusterError, Error, JobNotFound, WaitError
from .local.folder_reader import FolderReader
from .read.comparison import Order
from .read.reader import JobReader
from .read.status import Status, as_abandoned, status_of
from .source.loading import Bundle

# Before a group's name, it means the local runs.
LOCAL = "local/"

_POLL_SECONDS = 1.0
# How long a cluster has to say that it has a group of the same name as a local one.
_CLUSTER_PATIENCE = 5.0


class Members:
    """A group's jobs as of the last `refresh`, by name. With no `cluster`, they are local runs."""

    def __init__(self, name: str, cluster: ClusterClient | None, runs: Path = RUNS) -> None:
        self.name, self.cluster, self._runs = name, cluster, runs
        self.readers: list[JobReader] = []

    async def refresh(self) -> None:
        found: list[JobReader] = []
        if cluster := self.cluster:
            by_kind = await cluster.by_kind(cluster.namespace)
            found += (ClusterReader(cluster, job) for jobs in by_kind.values() for job in jobs)
        else:
            for path in sorted(self._runs.glob("*")):
                with suppress(OSError, Error):
                    if not path.is_symlink():
                        found.append(FolderReader(path))
        members = (reader for reader in found if group_of(reader.job) == self.name)
        self.readers = sorted(
            members, key=lambda reader: in_natural_order(reader.job["metadata"]["name"])
        )

    def ranked(self, sort: str | None) -> list[JobReader]:
        if not sort:
            return self.readers
        order = Order.parse(sort)
        order.check(list(map(listed_status, self.readers)))
        return sorted(self.readers, key=lambda reader: order.key(listed_status(reader)))

    def best(self, number: str) -> JobReader:
        statuses = list(map(listed_status, self.readers))
        return self.readers[statuses.index(Order.parse(number).best(statuses))]

    def all_but_best(self, number: str) -> list[JobReader]:
        """The best may have failed before it saved a model, so the best that succeeded stays too.

        Raises Error until all have ended, since the best is not known before.
        """
        if unfinished := self._names(lambda status: not _is_over(status)):
            raise Error(
                f"the best is not known before {unfinished} can end, so nothing was deleted:"
                " wait for the group, or cancel it"
            )
        succeeded = [each for each in self.ranked(number) if listed_status(each).succeeded]
        kept = (self.best(number), *succeeded[:1])
        return [reader for reader in self.readers if reader not in kept]

    async def wait(self, phase: Phase | None, timeout: float | None) -> None:
        """Until each job has ended or is in `phase`. One that fails does not end the wait."""
        began = time.monotonic()
        while waiting := self._names(lambda status: not _is_over(status) and status.phase != phase):
            if timeout is not None and time.monotonic() - began >= timeout:
                raise WaitError(f"still waiting for {waiting} after {timeout:g} s")
            # A list of a thousand jobs is no small request.
            await asyncio.sleep(_POLL_SECONDS + len(self.readers) / 100)
            await self.refresh()
            if not self.cluster and not self._names(lambda status: not _is_over(status)):
                # A local sweep makes its next run only once the last one's processes have gone.
                await asyncio.sleep(_POLL_SECONDS)
                await self.refresh()

    async def cancel(self, stop: Callable[[JobReader], Coroutine[Any, Any, object]]) -> None:
        """`stop` each job. A local sweep is first told to start no more trials."""
        for reader in self.readers:
            if isinstance(reader, FolderReader) and (folder := RunFolder(reader.path)).active:
                with suppress(OSError):  # `stop` says so, if the run still needs stopping.
                    folder.sweep_cancelled.touch()
        await self.refresh()
        await run_together(map(stop, self.readers))

    async def delete(
        self, readers: Sequence[JobReader], report: Callable[[JobReader], object]
    ) -> None:
        """A local run goes with its folder, and must have ended."""
        statuses = map(listed_status, () if self.cluster else readers)
        if live := [status.name for status in statuses if _is_live(status)]:
            raise Error(f"nothing was deleted: first cancel {listed(live, 5)}")
        for reader in readers:
            if isinstance(reader, FolderReader):
                try:
                    shutil.rmtree(reader.path)
                except OSError as error:
                    raise Error(f"{reader.path} cannot be deleted: {error}") from None
            elif self.cluster:
                await self.cluster.delete(reader.job)
            report(reader)

    def _names(self, test: Callable[[Status], bool]) -> str:
        names = [status.name for status in map(listed_status, self.readers) if test(status)]
        return listed(names, 5) if names else ""


@asynccontextmanager
async def open_group(target: Target, name: str, runs: Path = RUNS) -> AsyncIterator[Members]:
    """The group's local runs, or its jobs on the cluster. Raises JobNotFound if both or none."""
    local = Members(name.removeprefix(LOCAL), None, runs)
    if name.startswith(LOCAL) or not target.is_explicit:
        await local.refresh()
    missing = f'there is no group "{one_line(local.name, 80)}"'
    if name.startswith(LOCAL) and not local.readers:
        raise JobNotFound(f"{missing} among the runs in {runs}")
    if local.readers:
        if not name.startswith(LOCAL) and (namespace := await _namespace_with(target, name)):
            raise JobNotFound(
                f"both local runs and jobs on the cluster are in the group {name}:"
                f" write --group {LOCAL}{name}, or add -n {namespace}"
            )
        yield local
        return
    async with target.connect() as cluster:
        members = Members(name, cluster)
        await members.refresh()
        if not members.readers:
            raise JobNotFound(f"{missing} in namespace {cluster.namespace}: see `oarlock get`")
        yield members


async def which_exist(target: Target, bundle: Bundle, created: Sequence[str]) -> str:
    """For a sweep that was cut short. The cluster is asked, as a lost request may have arrived."""
    names = [job.workload.job.name for job in bundle.jobs]
    namespace = bundle.jobs[0].document.body["metadata"].get("namespace")
    doubt = ""
    try:
        async with asyncio.timeout(_CLUSTER_PATIENCE), target.connect() as cluster:
            kind = bundle.jobs[0].workload.kind
            jobs = await cluster.api.list(kind.resource, namespace or cluster.namespace)
        created = [job["metadata"]["name"] for job in jobs]
    except (ClusterError, TimeoutError):
        if len(created) < len(names):
            doubt = f" The cluster cannot be asked, so {names[len(created)]} may exist too."
    if not (existing := [name for name in names if name in set(created)]):
        return f"None of the sweep's {counted(len(names), 'job')} exists.{doubt}"
    return (
        f"Of the sweep's {counted(len(names), 'job')}, these exist: {', '.join(existing)}.{doubt}"
        f" `oarlock delete --group {bundle.sweep}` removes the group."
    )


def group_of(job: Json) -> str | None:
    return (job["metadata"].get("labels") or {}).get(GROUP)


def listed_status(reader: JobReader) -> Status:
    status = status_of(reader.job)
    return as_abandoned(status) if isinstance(reader, FolderReader) and reader.abandoned else status


async def _namespace_with(target: Target, group: str) -> str | None:
    with suppress(ClusterError, TimeoutError):
        async with asyncio.timeout(_CLUSTER_PATIENCE), target.connect() as cluster:
            members = Members(group, cluster)
            await members.refresh()
            return cluster.namespace if members.readers else None
    return None


def _is_over(status: Status) -> bool:
    return status.phase == "Unknown" or status.finished


def _is_live(status: Status) -> bool:
    return not _is_over(status) and status.phase != Phase.SUSPENDED


def in_natural_order(name: str) -> list[str]:
    """So that trial 10 follows trial 9."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
