"""How many jobs have a pass at once: a fixed number, and more while those are held up.

Passes that hang, as behind a webhook, must not keep the other jobs waiting. So while every worker
is taken, a pass that is held up stops counting, and another starts beside it. A busy API server
makes passes slow as well, and more of them would only make it slower, and cost a connection each.
It differs in that its replies keep coming, so its passes are given longer.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

from oarlock.kube.queue import WorkQueue

# A pass is held up when it has lasted this long, or when all have made no progress for this long.
LONG_PASS, STALL_SECONDS = 1.0, 0.25
# Others then start one at a time, this far apart, so that a hiccup of the server adds only a few.
STEP_SECONDS = 0.01
# No more passes than this many times the workers are ever under way.
MAX_OVERCOMMIT = 8

K = TypeVar("K")


class Workers(Generic[K]):
    """`replies` counts the requests of all passes that the server has answered."""

    def __init__(self, count: int, replies: Callable[[], int]) -> None:
        self._count, self._replies = count, replies
        self._room = asyncio.Semaphore(count * MAX_OVERCOMMIT)
        # When each pass that takes a worker began, the oldest first.
        self._began: dict[K, float] = {}
        self._ended = asyncio.Event()
        # When a pass last ended or a quarter of the workers had replies, and the replies by then.
        self._progress_at, self._replies_then = 0.0, 0

    async def run(self, queue: WorkQueue[K], work: Callable[[K], Awaitable[None]]) -> NoReturn:
        async def one_pass(key: K) -> None:
            try:
                await work(key)
            finally:
                queue.done(key)
                self._began.pop(key, None)
                self._room.release()
                self._note_progress()
                self._ended.set()

        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._room.acquire()
                await self._wait_for_a_worker()
                key = await queue.get()
                self._began[key] = time.monotonic()
                tasks.create_task(one_pass(key))

    async def _wait_for_a_worker(self) -> None:
        while len(self._began) >= self._count:
            oldest, began = next(iter(self._began.items()))
            self._ended.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(self._time_left(began), STEP_SECONDS)):
                    await self._ended.wait()
            if len(self._began) >= self._count and self._time_left(began) <= 0:
                del self._began[oldest]

    def _time_left(self, began: float) -> float:
        """Until the pass that began then counts as held up."""
        if self._replies() - self._replies_then >= self._count / 4:
            self._note_progress()
        stalled_at = max(began, self._progress_at) + STALL_SECONDS
        return min(began + LONG_PASS, stalled_at) - time.monotonic()

    def _note_progress(self) -> None:
        self._progress_at, self._replies_then = time.monotonic(), self._replies()
