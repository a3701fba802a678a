"""A job's logs so far, from its pods, its volume and its archive, in order of time."""

import asyncio
import heapq
import pickle
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import aclosing
from itertools import chain, islice
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import IO

from oarlock.client.read.logs import Selection
from oarlock.client.read.status import job_kind, job_state
from oarlock.kube.errors import Invalid, NotFound, Overloaded
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.replica import Replica
from .connection import ClusterClient, run_together
from .kept_logs import Stamped, ended, kept_logs, wants_trainer
from .pod_logs import PodLog, logs_of
from .results import JobResults
from .whole_logs import whole_logs

_READ_AT_ONCE = 32
_SPOOL_BYTES_IN_MEMORY = 1024 * 1024
# A merge holds this many lines of each log.
_SPOOL_BATCH = 50


async def merged_logs(
    cluster: ClusterClient, job: Json, selection: Selection
) -> AsyncGenerator[Output | Notice, None]:
    """All that has been printed so far, merged in order of time."""
    pods = await cluster.pods(job)
    logs = [log for pod in pods for log in logs_of(job_kind(job), pod, selection)]
    connections = asyncio.Semaphore(_READ_AT_ONCE)
    errors: list[Notice] = []
    read: set[tuple[Replica, int]] = set()

    async def fetch(log: PodLog) -> Iterable[Stamped]:
        try:
            async with connections:
                count, lines = await _spooled(log.lines(cluster.api, selection.tail), spool)
        except (NotFound, Invalid, Overloaded) as error:
            errors.append(log.unreadable(error))
            return ()
        if count or selection.since is not None or selection.tail == 0:
            read.update(log.attempts)
        return islice(lines, count - len(selection.last(range(count))), None)

    with SpooledTemporaryFile(_SPOOL_BYTES_IN_MEMORY) as spool:
        from_pods = await run_together(map(fetch, logs))
        from_volume = False
        async with aclosing(_from_volume(cluster, job, selection, read)) as whole:
            async for event in whole:
                from_volume = True
                yield event
        preface, archived = await kept_logs(cluster, job, selection, read)
        if selection.attempt is None and any(log.first_attempt for log in logs):
            yield Notice("The pods of earlier attempts are gone: try --previous or --attempt.")
        for event in (*errors[:3], *preface):
            yield event
        for _, line in heapq.merge(*from_pods, *archived, key=itemgetter(0)):
            yield line
    if not (logs or preface or archived or from_volume):
        state = job_state(job)
        why = "its pods are gone" if state.phase.final and not pods else "no container has started"
        if selection.container and pods:
            why = f"no container named {selection.container} has started"
        yield Notice(f"There are no logs, since {why}. {state.message}")


async def _from_volume(
    cluster: ClusterClient, job: Json, selection: Selection, read: set[tuple[Replica, int]]
) -> AsyncGenerator[Output | Notice, None]:
    gone = ended(job, selection) - read
    is_wanted = gone and selection.from_volume and selection.tail != 0
    if not is_wanted or not await wants_trainer(cluster, job, selection):
        return
    if (results := await JobResults.of(cluster, job)) and results.is_kept:
        async with aclosing(whole_logs(results, selection, gone, read)) as events:
            async for event in events:
                yield event


async def _spooled(lines: AsyncIterable[Stamped], file: IO[bytes]) -> tuple[int, Iterator[Stamped]]:
    """Append the lines to a file that other logs share. Returns their count, and a reader.

    A merge needs the next line of every log, but a job may have more containers than one should
    keep connections open to, and more lines than fit in memory.
    """
    offsets: list[int] = []
    batch: list[Stamped] = []
    async for line in lines:
        batch.append(line)
        if len(batch) == _SPOOL_BATCH:
            offsets.append(file.tell())
            pickle.dump(batch, file)
            batch = []

    def read_back() -> Iterator[Stamped]:
        for offset in offsets:
            file.seek(offset)
            yield from pickle.load(file)

    return len(offsets) * _SPOOL_BATCH + len(batch), chain(read_back(), batch)
