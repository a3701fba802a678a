"""Which log lines are wanted, and the form in which the API gives them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from oarlock.client.errors import Error
from oarlock.model.events import Output
from oarlock.model.replica import Replica, name_some, replicas_of
from oarlock.model.text import printable


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line from a replica, without its end or any terminal escape.

    `container` is None for the replica's one training container. `attempt` counts from 0.
    """

    replica: str
    container: str | None
    attempt: int
    text: str

    def __str__(self) -> str:
        return f"{self.replica}{f'/{self.container}' if self.container else ''} | {self.text}"


@dataclass(frozen=True, slots=True)
class Selection:
    """A replica is wanted if its role or its name is given, or if none of either is."""

    roles: Collection[str] = ()
    # Such as worker-1, or a bare index, which then narrows the roles.
    replicas: Collection[str] = ()
    container: str | None = None
    # How many of the last lines of each log.
    tail: int | None = None

    @classmethod
    def of(cls, role: str | None, replica: str | None, tail: int | None) -> "Selection":
        return cls([role] if role else (), [replica] if replica else (), tail=tail)

    def takes(self, replica: Replica) -> bool:
        roles = {role.lower() for role in self.roles}
        names = {name.lower() for name in self.replicas}
        if str(replica) in names:
            return True
        if any(map(str.isdecimal, names)):
            return str(replica.index) in names and (replica.role in roles or not roles)
        return replica.role in roles or not (roles or names)

    def takes_container(self, name: str) -> bool:
        return self.container in (None, name)

    def last(self, lines: Sequence[str]) -> Sequence[str]:
        return lines if self.tail is None else lines[max(0, len(lines) - self.tail) :]

    def among(self, sizes: Mapping[str, int]) -> list[Replica]:
        """Raises Error if the job has replicas, but none that is wanted."""
        replicas = [
            replica for role, count in sizes.items() for replica in replicas_of(role, count)
        ]
        wanted = list(filter(self.takes, replicas))
        if replicas and not wanted:
            asked = " or ".join((*self.roles, *self.replicas))
            raise Error(f"the job has no {asked}: its replicas are {name_some(replicas, 8)}")
        return wanted


def log_line(event: Output) -> LogLine:
    return LogLine(str(event.replica), event.container, event.attempt, printable(event.text))


def shown_container(name: str, main_containers: Iterable[str]) -> str | None:
    """A replica's only training container goes unnamed."""
    return None if list(main_containers) == [name] else name


def last_frame(line: bytes) -> str:
    """A progress bar rewrites its line. Only its last state counts."""
    return line.rstrip(b"\r\n").rpartition(b"\r")[2].decode(errors="replace")
