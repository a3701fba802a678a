"""Changes on a cluster, as streams that outlast a short outage."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, NamedTuple, Self, TypeVar

from oarlock.client.cluster import Cluster, address, deleted, locate
from oarlock.client.errors import WaitError
from oarlock.client.status import job_state
from oarlock.kube.api import Api
from oarlock.kube.errors import Gone, Overloaded, Unreachable
from oarlock.kube.resources import Resource
from oarlock.model.job import Json
from oarlock.model.state import Phase

T = TypeVar("T")

OUTAGE_SECONDS = 120.0


class Change(NamedTuple):
    resource: Resource
    present: list[Json]
    gone: list[Json]


async def changes(
    api: Api,
    resource: Resource,
    namespace: str | None,
    *,
    labels: str | None = None,
    name: str | None = None,
) -> AsyncGenerator[Change, None]:
    """First all that there is, then each change."""
    fields = name and f"metadata.name={name}"
    known: dict[str, Json] = {}
    version, failing_since = "", None
    while True:
        try:
            if not version:
                listing = api.pages(resource, namespace, labels=labels, fields=fields)
                pages = [page async for page in listing]
                listed = {each["metadata"]["uid"]: each for page in pages for each in page["items"]}
                gone = [each for uid, each in known.items() if uid not in listed]
                known, version = listed, pages[-1]["metadata"]["resourceVersion"]
                yield Change(resource, list(listed.values()), gone)
            events = api.watch(resource, namespace, version, labels=labels, fields=fields)
            async with aclosing(events):
                async for event, each in events:
                    version, failing_since = each["metadata"]["resourceVersion"], None
                    if event == "DELETED":
                        known.pop(each["metadata"]["uid"], None)
                        yield Change(resource, [], [each])
                    elif event != "BOOKMARK":
                        known[each["metadata"]["uid"]] = each
                        yield Change(resource, [each], [])
            failing_since = None
        except Gone:
            version = ""
        except (Unreachable, Overloaded):
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since > OUTAGE_SECONDS:
                raise
            await asyncio.sleep(1)


async def versions(cluster: Cluster, job: Json) -> AsyncGenerator[Json, None]:
    """The job now and after each change. Raises JobNotFound once it is deleted."""
    resource, namespace, name = locate(job)
    async with aclosing(changes(cluster.api, resource, namespace, name=name)) as stream:
        async for change in stream:
            if [each["metadata"]["uid"] for each in change.present] != [job["metadata"]["uid"]]:
                raise deleted(job)
            yield change.present[0]


async def wait_for(cluster: Cluster, job: Json, phase: Phase | None, timeout: float | None) -> Json:
    """The job once it is in `phase`, or with None once it has ended either way."""
    try:
        async with asyncio.timeout(timeout), aclosing(versions(cluster, job)) as stream:
            while not _reached(job, phase):
                job = await anext(stream)
    except TimeoutError:
        state = job_state(job)
        raise WaitError(
            f"{address(job)} is still {state.phase} after {timeout:g} s: {state.message}"
        ) from None
    return job


def _reached(job: Json, phase: Phase | None) -> bool:
    state = job_state(job)
    # A short job can pass through Running unseen.
    if state.phase is phase or (phase is Phase.RUNNING and state.phase is Phase.SUCCEEDED):
        return True
    if state.phase.final and phase is not None:
        raise WaitError(f"{address(job)} has {state.phase.lower()}: {state.message}")
    return state.phase.final


class Merger(Generic[T]):
    """The items of several streams as they come, until all have ended or one has failed."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[T | asyncio.Task[None]] = asyncio.Queue()
        # So that a slow reader holds the streams back instead of filling memory.
        self._room = asyncio.Semaphore(1000)
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, stream: AsyncGenerator[T, None]) -> asyncio.Task[None]:
        """Cancelling the task ends that stream alone."""
        task = asyncio.create_task(self._drain(stream))
        task.add_done_callback(self._queue.put_nowait)
        self._tasks.add(task)
        return task

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while self._tasks:
            item = await self._queue.get()
            if not isinstance(item, asyncio.Task):
                self._room.release()
                return item
            self._tasks.remove(item)
            if not item.cancelled():
                item.result()
        raise StopAsyncIteration

    async def _drain(self, stream: AsyncGenerator[T, None]) -> None:
        async with aclosing(stream):
            async for item in stream:
                await self._room.acquire()
                self._queue.put_nowait(item)
