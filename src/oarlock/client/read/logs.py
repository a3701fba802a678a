"""Which log lines are wanted, and the form in which the API gives them."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from oarlock.client.errors import Error
from oarlock.model.events import Output
from oarlock.model.log_lines import StampedLine
from oarlock.model.replica import Replica, name_some, replicas_of
from oarlock.model.state import State
from oarlock.model.text import format_time, one_line, parse_duration, printable

T = TypeVar("T")
Since = str | datetime | timedelta


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line from a replica, without its end or any terminal escape.

    `container` is None for the replica's one training container. `attempt` counts from 0.
    `time` is set if `timestamps` were asked for and it is known.
    """

    replica: str
    container: str | None
    attempt: int
    text: str
    time: datetime | None = field(default=None, repr=False)

    def __str__(self) -> str:
        text = with_time(self.text, self.time.timestamp() if self.time else None)
        return f"{self.replica}{f'/{self.container}' if self.container else ''} | {text}"


@dataclass(frozen=True, slots=True)
class Selection:
    """A replica is wanted if its role or its name is given, or if none of either is."""

    roles: Collection[str] = ()
    # Such as worker-1, or a bare index, which then narrows the roles.
    replicas: Collection[str] = ()
    container: str | None = None
    # How many of the last lines of each log.
    tail: int | None = None
    attempt: int | None = None
    # The attempt before the latest. `resolved` turns it into a number.
    previous: bool = False
    since: float | None = None
    timestamps: bool = False
    # Whether to read whole logs from the job's results volume, which may take a pod.
    from_volume: bool = True

    @classmethod
    def of(
        cls,
        role: str | None,
        replica: str | None,
        tail: int | None = None,
        attempt: int | None = None,
        previous: bool = False,
        since: Since | None = None,
        timestamps: bool = False,
    ) -> "Selection":
        roles, replicas = ([name] if name else [] for name in (role, replica))
        start = None if since is None else parse_since(since)
        return cls(roles, replicas, None, tail, attempt, previous, start, timestamps)

    def resolved(self, state: State, sizes: Mapping[str, int]) -> "Selection":
        """With `previous` as a number. Raises Error if there is no such replica or attempt."""
        latest = max(map(state.attempt_of, self.among(sizes)), default=state.attempt)
        if self.previous and self.attempt is not None:
            raise Error("give either an attempt or previous, not both")
        if self.previous and not latest:
            raise Error("there is no previous attempt: this is the first")
        if self.attempt is not None and not 0 <= self.attempt <= latest:
            had = f"the attempts are 0 to {latest}" if latest else "the only attempt is 0"
            raise Error(f"there is no attempt {self.attempt}: {had}")
        return replace(self, attempt=latest - 1, previous=False) if self.previous else self

    def is_over(self, state: State) -> bool:
        """Whether the wanted attempt has ended, so that there is nothing to follow."""
        return self.attempt is not None and self.attempt < state.attempt

    def takes_time(self, at: float | None) -> bool:
        return self.since is None or at is None or at >= self.since

    def shown(self, at: float | None) -> float | None:
        return at if self.timestamps else None

    def output(
        self, replica: Replica, container: str | None, attempt: int, line: StampedLine
    ) -> Output | None:
        """The event for a line from a kubelet, unless it is too old."""
        at = line.time if self.timestamps or self.since is not None else None
        if not self.takes_time(at):
            return None
        return Output(replica, container, attempt, line.text, at=self.shown(at))

    def takes(self, replica: Replica, attempt: int | None = None) -> bool:
        if attempt is not None and self.attempt not in (None, attempt):
            return False
        roles = {role.lower() for role in self.roles}
        names = {name.lower() for name in self.replicas}
        if str(replica) in names:
            return True
        # The Jobs of the replicated job `node` are the roles node-0, node-1 and so on.
        family, _, number = replica.role.rpartition("-")
        has_role = replica.role in roles or (number.isdecimal() and family in roles)
        if any(map(str.isdecimal, names)):
            return str(replica.index) in names and (has_role or not roles)
        return has_role or not (roles or names)

    def takes_container(self, name: str) -> bool:
        return self.container in (None, name)

    def last(self, lines: Sequence[T]) -> Sequence[T]:
        return lines if self.tail is None else lines[max(0, len(lines) - self.tail) :]

    def among(self, sizes: Mapping[str, int]) -> list[Replica]:
        """The wanted replicas. Raises Error if the job has replicas, but none of those."""
        replicas = [one for role, count in sizes.items() for one in replicas_of(role, count)]
        wanted = list(filter(self.takes, replicas))
        if replicas and not wanted:
            asked = " or ".join((*self.roles, *self.replicas))
            raise Error(f"the job has no {asked}: its replicas are {name_some(replicas, 8)}")
        return wanted


def parse_since(since: Since) -> float:
    """Seconds since the epoch. A time with no zone is local. Raises Error."""
    if isinstance(since, timedelta):
        return max(0.0, time.time() - since.total_seconds())
    try:
        if isinstance(since, datetime):
            return max(0.0, since.timestamp())
        if since.endswith(("s", "m", "h")):
            return max(0.0, time.time() - parse_duration(since))
        return max(0.0, datetime.fromisoformat(since).astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        raise Error(
            'since must be a duration such as "10m" or a time such as "2026-01-31T09:00:00Z",'
            f' not "{one_line(str(since), 40)}"'
        ) from None


def with_time(text: str, at: float | None) -> str:
    return text if at is None else f"{format_time(at, precise=True)} {text}"


def log_line(event: Output) -> LogLine:
    at = None if event.at is None else datetime.fromtimestamp(event.at, UTC)
    return LogLine(str(event.replica), event.container, event.attempt, printable(event.text), at)


def shown_container(name: str, main_containers: Iterable[str]) -> str | None:
    """A replica's only training container goes unnamed."""
    return None if list(main_containers) == [name] else name
