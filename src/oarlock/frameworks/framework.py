"""The base of the frameworks: given replica counts and addresses, each says how ranks meet."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica, replicas_of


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


@dataclass(frozen=True)
class Framework(ABC):
    """The defaults fit a fixed group of ranks that all connect to the first."""

    # Replicas per role. A role of size zero is absent.
    sizes: Mapping[str, int]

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

    @property
    def servers(self) -> Collection[str]:
        """The roles that never exit by themselves."""
        return ()

    @property
    def named(self) -> Collection[Replica] | None:
        """The replicas that are looked up by name. None is all of them."""
        return None

    @property
    def rejoins(self) -> bool:
        """Whether a replica that is replaced alone can join its running peers."""
        return False

    @property
    def anchor(self) -> Replica | None:
        """The replica whose loss restarts the group, although the others can rejoin."""
        return None

    @property
    def expendable(self) -> Collection[str]:
        """The roles whose permanent failure does not fail the job."""
        return ()

    @property
    def independent(self) -> Collection[str]:
        """The roles that are in no collective, so that their loss harms nobody else."""
        return ()

    @property
    def failure_closes_group(self) -> bool:
        """Whether a launcher that gives up keeps all others from meeting again."""
        return False

    @property
    def resizable(self) -> bool:
        return False

    @property
    def remote_shell(self) -> RemoteShell | None:
        return None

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
