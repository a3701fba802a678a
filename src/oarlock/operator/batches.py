"""Many requests for one job, without crowding out the others."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from oarlock.kube.errors import ApiError
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.text import one_line

# Half of the client's own cap, so that a huge job leaves room for a small one.
IN_FLIGHT_PER_JOB = 32
# How many of a group go first, so that a bad template does not cost a request per replica.
FIRST_BATCH = 4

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
    """After an error nothing more is started; it is raised once those under way have ended."""
    pending = list(items)[::-1]
    errors: list[Exception] = []

    async def work() -> None:
        while pending and not errors:
            try:
                await act(pending.pop())
            except Exception as error:
                errors.append(error)

    if len(pending) <= 1:
        await work()
    else:
        await asyncio.gather(*(work() for _ in range(min(len(pending), IN_FLIGHT_PER_JOB))))
    if errors:
        raise errors[0]


async def cautiously(groups: Sequence[Sequence[T]], act: Callable[[T], Awaitable[None]]) -> None:
    await for_each((item for group in groups for item in group[:FIRST_BATCH]), act)
    await for_each((item for group in groups for item in group[FIRST_BATCH:]), act)
