"""Listing jobs, watching them, and waiting for one to reach a phase."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing
from typing import Generic, NamedTuple, TypeVar

from oarlock.client.errors import WaitError
from oarlock.client.read.status import job_kind, job_state
from oarlock.client.source.loading import Reference, references
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_named, versions_of
from oarlock.kube.watch import Change, changes
from oarlock.model.job import Json
from oarlock.model.state import Phase
from .connection import ClusterClient, address, deleted, locate

T = TypeVar("T")


class JobQuery(NamedTuple):
    """Which jobs to list: those `named`, or else all of `kinds`."""

    named: Sequence[Reference] = ()
    kinds: Sequence[Kind] = KINDS
    all_namespaces: bool = False

    @classmethod
    def parse(cls, names: Sequence[str], files: Sequence[str], all_namespaces: bool) -> "JobQuery":
        """As with kubectl, the first name may be a kind. `jobs` means all, not only Volcano's."""
        kind = None
        if names and (names[0] in ("job", "jobs") or (kind := kind_named(names[0]))):
            names = names[1:]
        named = references(names, files)[0] if names or files else []
        named = [reference._replace(kind=reference.kind or kind) for reference in named]
        return cls(named, versions_of(kind) if kind else KINDS, all_namespaces)

    def matches(self, job: Json) -> bool:
        kinds = None, *versions_of(job_kind(job))
        return not self.named or any(
            reference.name == job["metadata"]["name"] and reference.kind in kinds
            for reference in self.named
        )


async def list_jobs(cluster: ClusterClient, query: JobQuery) -> list[Json]:
    async with aclosing(watch_jobs(cluster, query)) as stream:
        return (await anext(stream)).present


async def watch_jobs(cluster: ClusterClient, query: JobQuery) -> AsyncGenerator[Change, None]:
    """The jobs now, by namespace and name, and then each new version or deletion, once."""
    by_kind = await _by_kind(cluster, query)
    jobs = [job for found in by_kind.values() for job in found]
    jobs.sort(key=lambda job: (job["metadata"]["namespace"], job["metadata"]["name"]))
    seen = {job["metadata"]["uid"]: job["metadata"]["resourceVersion"] for job in jobs}
    namespaces: Collection[str | None] = [None if query.all_namespaces else cluster.namespace]
    if query.named and not query.all_namespaces:
        namespaces = {job["metadata"]["namespace"] for job in jobs}
    yield Change(jobs, [])
    async with aclosing(StreamMerger[Change]()) as merger:
        for kind in by_kind:
            for namespace in namespaces:
                merger.add(changes(cluster.api, kind.resource, namespace))
        async for change in merger:
            updated = []
            for job in filter(query.matches, change.present):
                uid, version = job["metadata"]["uid"], job["metadata"]["resourceVersion"]
                if seen.get(uid) != version:
                    seen[uid] = version
                    updated.append(job)
            gone = [job for job in change.gone if seen.pop(job["metadata"]["uid"], None)]
            if updated or gone:
                yield Change(updated, gone)


async def _by_kind(cluster: ClusterClient, query: JobQuery) -> dict[Kind, list[Json]]:
    if query.all_namespaces or not query.named:
        namespace = None if query.all_namespaces else cluster.namespace
        found = await cluster.by_kind(namespace, query.kinds)
        return {kind: list(filter(query.matches, jobs)) for kind, jobs in found.items()}
    found = {}
    for job in await cluster.find_all(query.named):
        found.setdefault(job_kind(job), []).append(job)
    return found


async def versions(cluster: ClusterClient, job: Json) -> AsyncGenerator[Json, None]:
    """The job now and after each change. Raises JobNotFound once it is deleted."""
    resource, namespace, name = locate(job)
    stream = changes(cluster.api, resource, namespace, fields=f"metadata.name={name}")
    async with aclosing(stream):
        async for change in stream:
            if [obj["metadata"]["uid"] for obj in change.present] != [job["metadata"]["uid"]]:
                raise deleted(job)
            yield change.present[0]


async def wait_for(
    cluster: ClusterClient, job: Json, phase: Phase | None, timeout: float | None
) -> Json:
    """The job once it is in `phase`, or with None once it has ended either way."""
    state = job_state(job)
    try:
        async with asyncio.timeout(timeout), aclosing(versions(cluster, job)) as stream:
            while state.phase is not phase and not state.phase.final:
                job = await anext(stream)
                state = job_state(job)
    except TimeoutError:
        message = f"{address(job)} is still {state.phase} after {timeout:g} s: {state.message}"
        raise WaitError(message) from None
    # A short job can pass through Running unseen.
    if phase in (None, state.phase) or (phase is Phase.RUNNING and state.phase is Phase.SUCCEEDED):
        return job
    raise WaitError(f"{address(job)} has {state.phase.lower()}: {state.message}")


class StreamMerger(Generic[T]):
    """The items of several streams as they come, until all have ended or one has failed."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[T | asyncio.Task[None]] = asyncio.Queue()
        # So that a slow reader holds the streams back instead of filling memory.
        self._room = asyncio.Semaphore(1000)
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, stream: AsyncGenerator[T, None]) -> asyncio.Task[None]:
        """Returns the task that reads the stream. Cancelling it ends that stream alone."""
        task = asyncio.create_task(self._drain(stream))
        task.add_done_callback(self._queue.put_nowait)
        self._tasks.add(task)
        return task

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def __aiter__(self) -> AsyncIterator[T]:
        while self._tasks:
            item = await self._queue.get()
            if not isinstance(item, asyncio.Task):
                self._room.release()
                yield item
            else:
                self._tasks.remove(item)
                if not item.cancelled():
                    item.result()

    async def _drain(self, stream: AsyncGenerator[T, None]) -> None:
        async with aclosing(stream):
            async for item in stream:
                await self._room.acquire()
                self._queue.put_nowait(item)
