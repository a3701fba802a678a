"""What one job's pass may take of what all jobs share: the event loop, and requests in flight."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Work that is quicker than this costs less on the loop than on its way to a thread.
_QUICK_SECONDS = 0.002

# The loop waits for the interpreter after each system call, by default for 5 ms. The pool is not
# the loop's own, which must stay free to reload credentials.
_threads = ThreadPoolExecutor(2, "compute", initializer=sys.setswitchinterval, initargs=(0.0005,))


class Superseded(Exception):
    """The job has changed or gone since this pass began, so the rest is not wanted."""


@dataclass(slots=True)
class Budget:
    # Every pass may have one request in flight. Each further one takes one of these.
    spare_requests: asyncio.Semaphore
    is_superseded: Callable[[], bool]
    # The job is large enough for its computations to hold up the loop.
    heavy: bool
    # The functions that have turned out to be quick, and so stay on the loop.
    quick: set[str] = field(default_factory=set)


BUDGET: ContextVar[Budget] = ContextVar("share")


async def compute(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function whose cost grows with the job. It must touch nothing that the loop changes.

    For a heavy job it runs on a thread. That makes it no faster, but the interpreter then takes
    turns between it and the loop, where the other jobs and the Lease are.
    """
    budget = BUDGET.get(None)
    name = function.__qualname__
    if not (budget and budget.heavy) or name in budget.quick:
        return function(*args, **kwargs)

    def timed() -> T:
        began = time.thread_time()
        result = function(*args, **kwargs)
        if time.thread_time() - began < _QUICK_SECONDS:
            budget.quick.add(name)
        return result

    return await asyncio.get_running_loop().run_in_executor(_threads, timed)
