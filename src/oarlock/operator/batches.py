"""One job's share of what all jobs share: the event loop, and the requests in flight."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from oarlock.kube.errors import ApiError
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.text import one_line

P = ParamSpec("P")
T = TypeVar("T")

# Work that is quicker than this costs less on the loop than on its way to a thread.
_QUICK_SECONDS = 0.002

# The loop waits for the interpreter after each system call, by default for 5 ms. The pool is not
# the loop's own, which must stay free to reload credentials.
_threads = ThreadPoolExecutor(2, "compute", initializer=sys.setswitchinterval, initargs=(0.0005,))

# What all jobs may have in flight beyond one request each. Each takes a connection, whose
# TLS buffers cost half a MiB.
SPARE_REQUESTS = 32
IN_FLIGHT_PER_JOB = 32
# A busy operator sends a batch of up to this size one by one, which saves connections and tasks.
FEW_REQUESTS = 8


class Superseded(Exception):
    """The job has changed or gone since this pass began, so the rest is not wanted."""


@dataclass(slots=True)
class Budget:
    # Every pass may have one request in flight. Each further one takes one of these.
    spare_requests: asyncio.Semaphore
    is_superseded: Callable[[], bool]
    # The job is large enough for its computations to hold up the loop.
    heavy: bool
    # Many other jobs wait for a pass, so the API server has enough to do.
    busy: bool
    # The functions that have turned out to be quick, and so stay on the loop.
    quick: set[str] = field(default_factory=set)


BUDGET: ContextVar[Budget] = ContextVar("budget")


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


class Refused(Exception):
    """The cluster will not take an object, for a reason that belongs on its job."""

    def __init__(self, cause: Cause, detail: str) -> None:
        self.obstacle = Obstacle(cause, one_line(detail, 600))

    @classmethod
    def by_server(cls, error: ApiError, what: str, name: str) -> "Refused | ApiError":
        """An error that is about the operator, not about the object, stays what it is."""
        if error.status in (401, 429):
            return error
        message = error.message.replace(f' "{name}"', "", 1).split("is forbidden: ", 1)[-1]
        if message.startswith("exceeded quota:"):
            return cls(Cause.QUOTA, f"the namespace's quota has no room for its {what} ({message})")
        cause = Cause.INVALID if error.status == 422 else Cause.REFUSED
        return cls(cause, f"the API server refused its {what} ({message})")


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]]) -> None:
    """After an error nothing more is started; it is raised once those under way have ended.

    One worker is the job's own, so it gets on even if other jobs' requests hang and hold every
    spare slot. Raises Superseded as soon as the job has changed.
    """
    if not (pending := list(items)[::-1]):
        return
    budget = BUDGET.get()
    errors: list[Exception] = []
    working: set[asyncio.Task[None] | None] = set()

    async def act_on_next() -> None:
        try:
            if budget.is_superseded():
                raise Superseded
            await act(pending.pop())
        except Exception as error:
            errors.append(error)

    async def help_out() -> None:
        while pending and not errors:
            async with budget.spare_requests:
                if pending and not errors:
                    working.add(asyncio.current_task())
                    await act_on_next()
                    working.remove(asyncio.current_task())

    if len(pending) <= (FEW_REQUESTS if budget.busy else 1):
        while pending and not errors:
            await act_on_next()
    else:
        async with asyncio.TaskGroup() as tasks:
            count = min(len(pending), IN_FLIGHT_PER_JOB) - 1
            helpers = {tasks.create_task(help_out()) for _ in range(count)}
            while pending and not errors:
                await act_on_next()
            for waiting in helpers - working:
                waiting.cancel()
    if errors:
        raise errors[0]


async def first_then_rest(
    groups: Sequence[Sequence[T]], act: Callable[[T], Awaitable[None]]
) -> None:
    """One of each group goes first, so that a bad template or a hanging webhook costs only one."""
    await for_each((item for group in groups for item in group[:1]), act)
    await for_each((item for group in groups for item in group[1:]), act)
