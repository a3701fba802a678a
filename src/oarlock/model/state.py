"""What is stored about a job. The lifecycle needs no other memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter

from oarlock.model.agent import Training
from oarlock.model.cause import Cause
from oarlock.model.replica import Replica


class Phase(StrEnum):
    CREATED = "Created"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"

    @property
    def live(self) -> bool:
        """The job has pods, or is about to."""
        return self in (Phase.CREATED, Phase.RUNNING, Phase.RESTARTING)

    @property
    def final(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.FAILED)


@dataclass(frozen=True, slots=True)
class AttemptEnd:
    """The one thing that ended an attempt, with the evidence that outlives its pod."""

    attempt: int
    cause: Cause
    message: str
    at: float
    began_at: float | None = None
    replica: Replica | None = None
    node: str | None = None
    exit_code: int | None = None
    reason: str = ""
    log: str = ""
    # Stored fields that this release does not know, kept for the one that does.
    unknown: Mapping[str, object] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class State:
    phase: Phase = Phase.CREATED
    cause: Cause = Cause.STARTING
    message: str = ""
    started_at: float | None = None
    ended_at: float | None = None

    attempt: int = 0
    # The attempts of replicas that were replaced alone since the group last started.
    replaced: Mapping[Replica, int] = field(default_factory=dict)
    # Every restart, and those of them that count against the retry limit.
    restarts: int = 0
    retries: int = 0
    # Restarts since an attempt last lived long; sets the back-off.
    streak: int = 0
    not_before: float | None = None
    # The latest few, oldest first.
    history: tuple[AttemptEnd, ...] = ()
    training: Training | None = None
    # Its image has turned out to lack a Python for the agent.
    without_agent: bool = False

    # About the current attempt. Pods can vanish, so what they proved is kept here.
    launched_at: float | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    launched: frozenset[Replica] = frozenset()
    succeeded: frozenset[Replica] = frozenset()
    failed: frozenset[Replica] = frozenset()
    goal_reached_at: float | None = None
    # The last node that was unreachable, and when that began. It may have come back since.
    unreachable_node: str | None = None
    unreachable_at: float | None = None

    # When the attempt was taken over, if another controller began it.
    adopted_at: float | None = None
    # It was read from another controller's status, and is not stored as ours.
    foreign: bool = False

    # Stored fields that this release does not know, kept for the one that does.
    unknown: Mapping[str, object] = field(default_factory=dict, compare=False)

    def attempt_of(self, replica: Replica) -> int:
        return self.replaced.get(replica, self.attempt)

    def only_progress_since(self, earlier: "State") -> bool:
        """Whether storing this can wait, because the pods would tell it again."""
        return _beyond_progress(self) == _beyond_progress(earlier)


_PROGRESS = {"cause", "message", "training", "succeeded", "goal_reached_at"}
_beyond_progress = attrgetter(
    *(each.name for each in fields(State) if each.compare and each.name not in _PROGRESS)
)


@dataclass(frozen=True, slots=True)
class ReplicaCounts:
    """One role's replicas. `terminating` are pods on their way out that still hold resources."""

    pending: int = 0
    running: int = 0
    terminating: int = 0
    succeeded: int = 0
    failed: int = 0
    # Those of the running ones that do not pass their readiness probes.
    unready: int = 0
