"""What the lifecycle asks of a runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from oarlock.agent.protocol import Order
from .observation import Pod
from .replica import Replica
from .state import ReplicaCounts, State


@dataclass(frozen=True, slots=True)
class Create:
    replica: Replica
    attempt: int
    # The pod's gate is open already, so no Release will follow.
    released: bool = False
    # The nodes that the pod should prefer not to run on.
    avoid: tuple[str, ...] = ()
    # The pod joins pods that another controller made, and must be like them.
    joins: bool = False
    agent: bool = False


@dataclass(frozen=True, slots=True)
class Release:
    """Let a pod through its gate, or have its agent start `attempt`."""

    pod: Pod
    attempt: int


@dataclass(frozen=True, slots=True)
class Tell:
    """Send an order to a pod's agent."""

    pod: Pod
    order: Order


@dataclass(frozen=True, slots=True)
class Stop:
    """End a pod's containers, but keep the pod and its logs."""

    pod: Pod


@dataclass(frozen=True, slots=True)
class Delete:
    pod: Pod
    # Seconds between SIGTERM and SIGKILL; None is the pod's own, 0 is a force deletion.
    grace: int | None = None


@dataclass(frozen=True, slots=True)
class DeleteJob:
    pass


@dataclass(frozen=True, slots=True)
class ReadLive:
    """Decide again on a live observation."""


Action = Create | Release | Tell | Stop | Delete | DeleteJob | ReadLive
A = TypeVar("A", bound=Action)


@dataclass(frozen=True, slots=True)
class Plan:
    """The actions follow from the state that was given, never from the new one.

    So nothing is destroyed before its reason is stored, and a runtime may act and store in
    either order. After a change of state it decides again.
    """

    rule: str
    state: State
    counts: Mapping[str, ReplicaCounts]
    actions: tuple[Action, ...] = ()
    wake_at: float | None = None

    def of(self, kind: type[A]) -> list[A]:
        return [action for action in self.actions if isinstance(action, kind)]
