"""The base of the frameworks: given replica counts and addresses, each says how ranks meet."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica, replicas_of

# Replicas per role. A role of size zero is absent.
Sizes = Mapping[str, int]


class RemoteShell(NamedTuple):
    """The role `caller` runs commands inside the replicas of the role `target`."""

    caller: str
    target: str
    # Otherwise it uses kubectl.
    ssh: bool = False


class Folder(NamedTuple):
    """Files that every replica finds at `path`. Those named `*.sh` are executable."""

    volume: str
    path: str
    files: Mapping[str, str]


class Traits(NamedTuple):
    """Where a job differs from a fixed group, whose ranks all train and all need each other."""

    # The roles that never exit by themselves.
    servers: Collection[str] = ()
    # The roles whose permanent failure does not fail the job.
    expendable: Collection[str] = ()
    # The roles that are in no collective, so that their loss harms nobody else.
    independent: Collection[str] = ()
    # The replicas that are looked up by name. None is all of them.
    named: Collection[Replica] | None = None
    # A replica that is replaced alone can join its running peers.
    rejoins: bool = False
    # The replica whose loss restarts the group, although the others can rejoin.
    anchor: Replica | None = None
    # A launcher that gives up keeps all others from meeting again.
    failure_closes_group: bool = False
    resizable: bool = False
    remote_shell: RemoteShell | None = None


@dataclass(frozen=True)
class Framework(ABC):
    """The defaults fit a fixed group of ranks that all connect to the first."""

    sizes: Sizes

    @abstractmethod
    def env(self, replica: Replica, addresses: Addresses) -> Env: ...

    @cached_property
    def leader(self) -> Replica:
        return Replica(next(iter(self.sizes)), 0)

    @property
    def succeeds_when(self) -> Quorum:
        return Quorum.all_of([self.leader])

    @property
    def runs_when(self) -> tuple[Quorum, ...]:
        return (Quorum.all_of(self.members(*self.sizes)),)

    @cached_property
    def gates(self) -> Mapping[str, Gate]:
        """Whom each role waits for before it starts."""
        return dict.fromkeys(self.sizes, Gate((self.leader,)))

    @cached_property
    def traits(self) -> Traits:
        return Traits()

    def folder(self, addresses: Addresses, running: Collection[Replica]) -> Folder | None:
        return None

    def advice(self, role: str) -> str | None:
        """Why this role's command will not find its peers, and what to change."""
        return None

    def idle_command(self, role: str) -> list[str] | None:
        """What this role runs when its manifest gives no command."""
        return None

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def members(self, *roles: str) -> tuple[Replica, ...]:
        return tuple(r for role in roles for r in replicas_of(role, self.sizes.get(role, 0)))
