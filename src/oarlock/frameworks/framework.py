"""What every framework answers. It is given sizes and addresses, and returns data."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica, replicas_of


@dataclass(frozen=True, slots=True)
class RemoteShell:
    """`caller` runs commands inside the replicas of `target`."""

    caller: str
    target: str


@dataclass(frozen=True, slots=True)
class Team:
    """How a framework's replicas depend on each other."""

    leader: Replica
    # Their success is the job's: of all of them, or of any one.
    goal: Collection[Replica]
    any_one: bool = False
    servers: Collection[str] = ()
    gates: Mapping[str, Gate] = field(default_factory=dict)
    # Who must run for the job to be Running, when that is not everybody.
    minimum: tuple[Quorum, ...] | None = None
    # Who is looked up by name, when that is not everybody.
    named: Collection[Replica] | None = None
    # Whether a lone replica can rejoin; if so, whose loss it still cannot survive.
    rejoins: bool = False
    anchor: Replica | None = None
    # Roles whose failure for good does not fail the job.
    expendable: Collection[str] = ()
    resizable: bool = False
    lost_peer_pattern: str | None = None
    remote_shell: RemoteShell | None = None


@dataclass(frozen=True, slots=True)
class Folder:
    """Files that every replica finds at `path`. Those named `*.sh` are executable."""

    volume: str
    path: str
    files: Mapping[str, str]


@dataclass(frozen=True)
class Framework(ABC):
    # Replicas per role. A role of size zero is absent.
    sizes: Mapping[str, int]

    @abstractmethod
    def team(self) -> Team: ...

    @abstractmethod
    def env(self, replica: Replica, addresses: Addresses) -> Env: ...

    def folder(self, addresses: Addresses, running: Collection[Replica]) -> Folder | None:
        return None

    def idle_command(self, role: str) -> list[str] | None:
        """What this role runs when its manifest gives no command."""
        return None

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def members(self, *roles: str) -> tuple[Replica, ...]:
        return tuple(each for role in roles for each in replicas_of(role, self.sizes.get(role, 0)))

    def behind(self, leader: Replica) -> dict[str, Gate]:
        """Gates that hold everybody else until `leader` has started."""
        return {role: Gate((leader,)) for role in self.sizes}
