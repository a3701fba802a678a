"""What is stored about a job. The lifecycle needs no other memory.

The annotations say how each field is spelled in `status.oarlock`, which is a stored format.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator, with_config
from pydantic.alias_generators import to_camel

from .cause import Cause, Trait
from .replica import Replica, from_spans, spans
from .text import format_time, parse_time

# Twice what a job may have, since those that were scaled away are recorded too.
MAX_REPLICAS = 100_000


def _read_time(text: str) -> float:
    seconds = parse_time(text)
    if seconds is None or not 0 <= seconds < 1e11:
        raise ValueError(f"no time: {text!r:.40}")
    return seconds


def _read_loss(text: str) -> float:
    """Always the same NaN, so that a state which holds one is equal to its copy."""
    loss = float(text)
    return math.nan if math.isnan(loss) else loss


def _bounded(items: Iterator[Any]) -> list[Any]:
    """A few characters can spell a range of any length."""
    taken = list(islice(items, MAX_REPLICAS + 1))
    if len(taken) > MAX_REPLICAS:
        raise ValueError(f"more than {MAX_REPLICAS:,} replicas")
    return taken


def _by_attempt(attempts: Mapping[Replica, int]) -> dict[str, list[str]]:
    groups: dict[int, list[Replica]] = {}
    for replica, attempt in attempts.items():
        groups.setdefault(attempt, []).append(replica)
    return {str(attempt): spans(replicas) for attempt, replicas in groups.items()}


def _by_replica(stored: Mapping[str, list[str]]) -> dict[Replica, int]:
    pairs = ((replica, int(n)) for n, folded in stored.items() for replica in from_spans(folded))
    return dict(_bounded(pairs))


Time = Annotated[
    float, PlainValidator(_read_time), PlainSerializer(lambda at: format_time(at, precise=True))
]
# As text, since JSON has no NaN.
Loss = Annotated[float, PlainValidator(_read_loss), PlainSerializer(lambda loss: str(loss))]
Name = Annotated[Replica, PlainValidator(Replica.parse), PlainSerializer(Replica.__str__)]
Replicas = Annotated[
    frozenset[Replica],
    PlainValidator(lambda folded: frozenset(_bounded(from_spans(folded)))),
    PlainSerializer(spans),
]
Attempts = Annotated[
    Mapping[Replica, int], PlainValidator(_by_replica), PlainSerializer(_by_attempt)
]
_stored = with_config(ConfigDict(alias_generator=to_camel))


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


@_stored
@dataclass(frozen=True, slots=True)
class AttemptEnd:
    """The one thing that ended an attempt, with the evidence that outlives its pod."""

    attempt: int
    cause: Cause
    message: str
    at: Time
    began_at: Time | None = None
    replica: Name | None = None
    node: str | None = None
    exit_code: int | None = None
    reason: str = ""
    log: str = ""
    # The rank that failed, and the innermost line of the user's code that it was in.
    rank: int | None = None
    line: str = ""
    # The init container or sidecar that failed, if it was no main container.
    container: str = ""
    # If this ended the job: the `reason` of the policy rule or retry limit that said so.
    policy: str = ""
    # How many steps behind it the next attempt began, where that is known.
    steps_lost: int | None = None
    # Something points at the node, and not only at the program.
    suspects_node: bool = False
    # A file that was still being written when the attempt's grace period ran out.
    cut_file: str = ""


@_stored
@dataclass(frozen=True, slots=True)
class Awaited:
    """The rank that a stall has shown the others to be waiting for."""

    replica: Name
    at: Time
    message: str
    rank: int | None = None
    line: str = ""


@_stored
@dataclass(frozen=True, slots=True)
class Kept:
    """The latest snapshot of a job that keeps its steps."""

    step: int | None = None
    # "memory", "mirrored" (in a peer's memory too) or "folder".
    where: str = ""
    # The step of the latest snapshot in the folder.
    written: int | None = None
    # What stands in the way of keeping, or was not loaded.
    note: str = ""


@_stored
@dataclass(frozen=True, slots=True)
class Training:
    """How far a job has come, and where its time went."""

    step: int
    at: Time = 0.0
    total_steps: int | None = None
    rate: Annotated[float | None, Field(alias="stepsPerSecond")] = None
    loss: Loss | None = None
    # The seconds spent training, the others by cause, and up to when they are counted.
    trained: Annotated[float, Field(alias="secondsTrained")] = 0.0
    lost: Annotated[dict[str, float], Field(alias="secondsLost")] = field(default_factory=dict)
    counted_to: Time = 0.0
    longest_gap: float = 0.0
    # The rank that its peers keep waiting for.
    slow: str = ""
    # The step that an earlier attempt had reached, until this one has passed it.
    redo_until: int = 0
    kept: Kept | None = None
    # The latest of each reported number other than the loss.
    numbers: dict[str, Loss] = field(default_factory=dict)

    @property
    def goodput(self) -> float:
        return self.trained / ((self.trained + sum(self.lost.values())) or 1)


@_stored
@dataclass(frozen=True, slots=True)
class Usage:
    """The accelerators that a job has held since a moment, and its accelerator-seconds before."""

    accelerators: int = 0
    since: Time = 0.0
    seconds: Annotated[float, Field(alias="secondsBefore")] = 0.0

    def until(self, now: float) -> float:
        return self.seconds + self.accelerators * max(now - self.since, 0)


@_stored
@dataclass(frozen=True, slots=True)
class State:
    phase: Phase = Phase.CREATED
    cause: Cause = Cause.STARTING
    message: str = ""
    started_at: Time | None = None
    ended_at: Time | None = None

    attempt: int = 0
    # The attempts of replicas that were replaced alone since the group last started.
    replaced: Attempts = field(default_factory=dict)
    # Every restart, and those of them that count against the retry limit.
    restarts: int = 0
    retries: int = 0
    # Restarts since an attempt last lived long; sets the back-off.
    streak: int = 0
    not_before: Time | None = None
    # The latest few, oldest first.
    history: Annotated[tuple[AttemptEnd, ...], Field(alias="setbacks")] = ()
    training: Training | None = None
    usage: Usage | None = None
    # The image has turned out to lack a Python for the agent.
    without_agent: bool = False
    # A restart in place has failed, so every restart makes new pods.
    new_pods_only: bool = False

    # About the current attempt. Pods can vanish, so what they proved is kept here.
    launched_at: Time | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    launched: Replicas = frozenset()
    succeeded: Replicas = frozenset()
    failed: Replicas = frozenset()
    goal_reached_at: Time | None = None
    # The last node that was unreachable, and when that began. It may have come back since.
    unreachable_node: str | None = None
    unreachable_at: Time | None = None
    # A node is unreachable now, and no timeout will end the wait for it.
    waits_for_node: bool = False
    # Until a step is made again. A watchdog may end the attempt long after.
    awaited: Awaited | None = None

    # When the attempt was taken over, if another controller began it.
    adopted_at: Time | None = None
    # The state was read from another controller's status, and is not stored as ours.
    foreign: Annotated[bool, Field(exclude=True)] = False

    @property
    def last_end(self) -> AttemptEnd | None:
        return self.history[-1] if self.history else None

    def reports(self, end: AttemptEnd) -> bool:
        """Whether the cause and the message are about this entry of the history."""
        return end is self.last_end and (self.cause is end.cause or self.cause.has(Trait.OUTCOME))

    def attempt_of(self, replica: Replica) -> int:
        return self.replaced.get(replica, self.attempt)

    def only_progress_since(self, earlier: "State") -> bool:
        """Whether storing this can wait, because the pods would tell it again."""
        return _beyond_progress(self) == _beyond_progress(earlier)


_PROGRESS = {"cause", "message", "training", "usage", "succeeded", "goal_reached_at"}
_beyond_progress = attrgetter(*(each.name for each in fields(State) if each.name not in _PROGRESS))


class ReplicaCounts(NamedTuple):
    """One role's replicas. `terminating` are pods on their way out that still hold resources."""

    pending: int = 0
    running: int = 0
    terminating: int = 0
    succeeded: int = 0
    failed: int = 0
    # The running replicas that do not pass their readiness probes.
    unready: int = 0
