"""How many requests may be in flight, and how often one may start."""

import asyncio
import time
from collections import deque

_SUCCESSES_PER_SLOT = 4


class Throttle:
    """A first-come, first-served cap that halves when the server pushes back, then regrows."""

    def __init__(self, max_in_flight: int) -> None:
        self._ceiling = max_in_flight
        self._cap = float(max_in_flight)
        self._in_flight = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._hold_cap_until = 0.0

    async def __aenter__(self) -> None:
        if not self._waiters and self._in_flight + 1 <= self._cap:
            self._in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiters.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # The slot arrived together with the cancellation.
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def shrink(self, seconds: float) -> None:
        """Note a 429. Others in the next `seconds` belong to the same overload."""
        now = time.monotonic()
        if now >= self._hold_cap_until:
            self._cap = max(1.0, min(self._cap, self._in_flight or self._cap) / 2)
            self._hold_cap_until = now + seconds

    def grow(self) -> None:
        """Note a request that the server had room for."""
        if self._cap < self._ceiling and time.monotonic() >= self._hold_cap_until:
            self._cap = min(self._ceiling, self._cap + 1 / _SUCCESSES_PER_SLOT)

    def _release(self) -> None:
        self._in_flight -= 1
        while self._waiters and self._in_flight + 1 <= self._cap:
            turn = self._waiters.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)


class RateLimit:
    """At most `qps` starts a second, after a first `burst`. Several clients can share one."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval = 1 / qps
        self._burst = burst
        self._next_start = -float("inf")

    async def wait(self) -> None:
        now = time.monotonic()
        start = max(self._next_start, now - (self._burst - 1) * self._interval)
        self._next_start = start + self._interval
        if start > now:
            await asyncio.sleep(start - now)
