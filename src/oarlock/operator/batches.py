"""Many requests for one job, without crowding out the others."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from oarlock.kube.errors import ApiError
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.text import one_line
from oarlock.operator.budget import BUDGET, Superseded

# What all jobs may have in flight beyond one request each. Each takes a connection, whose
# TLS buffers cost half a MiB.
SPARE_REQUESTS = 32
IN_FLIGHT_PER_JOB = 32

T = TypeVar("T")


class Refused(Exception):
    """The cluster will not take an object, for a reason that belongs on its job."""

    def __init__(self, cause: Cause, detail: str) -> None:
        self.obstacle = Obstacle(cause, one_line(detail, 600))

    @classmethod
    def by_server(cls, error: ApiError, what: str, name: str) -> "Refused | ApiError":
        """An error that is about the operator, not about the object, stays what it is."""
        if error.status in (401, 429):
            return error
        said = error.message.replace(f' "{name}"', "", 1).partition("is forbidden: ")
        message = said[2] or said[0]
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
    busy: set[asyncio.Task[None] | None] = set()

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
                    busy.add(asyncio.current_task())
                    await act_on_next()
                    busy.remove(asyncio.current_task())

    if len(pending) == 1:
        await act_on_next()
    else:
        async with asyncio.TaskGroup() as tasks:
            count = min(len(pending), IN_FLIGHT_PER_JOB) - 1
            helpers = {tasks.create_task(help_out()) for _ in range(count)}
            while pending and not errors:
                await act_on_next()
            for waiting in helpers - busy:
                waiting.cancel()
    if errors:
        raise errors[0]


async def first_then_rest(
    groups: Sequence[Sequence[T]], act: Callable[[T], Awaitable[None]]
) -> None:
    """One of each group goes first, so that a bad template or a hanging webhook costs only one."""
    await for_each((item for group in groups for item in group[:1]), act)
    await for_each((item for group in groups for item in group[1:]), act)
