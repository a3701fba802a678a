"""A queue of keys that need attention, for several workers."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

FIRST_RETRY_SECONDS = 0.1
MAX_RETRY_SECONDS = 30.0


class WorkQueue(Generic[K]):
    """Adds of one key coalesce, and no two workers have the same key.

    A worker calls `done` for each key that it gets. A key added in between is handed out again.
    """

    def __init__(self) -> None:
        self._wanted: set[K] = set()
        self._running: set[K] = set()
        self._line: asyncio.Queue[K] = asyncio.Queue()
        self._in_line: set[K] = set()
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._holds: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._retry_delays: dict[K, float] = {}

    def __len__(self) -> int:
        """How many keys were added and have not been handed out since."""
        return len(self._wanted)

    def add(self, key: K) -> None:
        self._wanted.add(key)
        self._offer(key)

    def add_after(self, key: K, seconds: float) -> None:
        """Add `key` later. A key has one timer, and the earliest wins."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key in self._timers:
            if self._timers[key][0] <= due:
                return
            self._timers[key][1].cancel()
        self._timers[key] = due, loop.call_at(due, self._end_timer, key)

    def retry(self, key: K) -> None:
        """Add `key` after a delay that doubles with each call, until `forget`."""
        delay = self._retry_delays.get(key, FIRST_RETRY_SECONDS)
        self._retry_delays[key] = min(delay * 2, MAX_RETRY_SECONDS)
        self.add_after(key, delay)

    def forget(self, key: K) -> None:
        """Drop the key's timer and its back-off."""
        self._retry_delays.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer[1].cancel()

    def hold(self, key: K, seconds: float) -> None:
        """Do not hand `key` out for `seconds`. This does not add it, and the longest hold wins."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key in self._holds:
            if self._holds[key][0] >= due:
                return
            self._holds[key][1].cancel()
        self._holds[key] = due, loop.call_at(due, self.end_hold, key)

    def end_hold(self, key: K) -> None:
        if hold := self._holds.pop(key, None):
            hold[1].cancel()
            self._offer(key)

    async def get(self) -> K:
        while True:
            key = await self._line.get()
            self._in_line.remove(key)
            if key not in self._holds:  # A key held meanwhile is offered again later.
                self._wanted.remove(key)
                self._running.add(key)
                return key

    def done(self, key: K) -> None:
        self._running.discard(key)
        self._offer(key)

    def _offer(self, key: K) -> None:
        if key in self._in_line or key in self._running or key in self._holds:
            return
        if key in self._wanted:
            self._in_line.add(key)
            self._line.put_nowait(key)

    def _end_timer(self, key: K) -> None:
        del self._timers[key]
        self.add(key)
