"""The lifecycle's state as it is stored, under `status.oarlock`.

This is a stored format. Fields and causes can be added freely: a release reads what it knows, and
writes the rest back as it found it. Changing a field needs a new version and a migration.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields
from itertools import islice
from operator import index
from typing import Any, NamedTuple

from oarlock.model.agent import Training, read_loss
from oarlock.model.cause import Cause
from oarlock.model.job import Json
from oarlock.model.replica import Replica, from_spans, spans
from oarlock.model.state import AttemptEnd, Phase, State
from oarlock.model.text import format_time, parse_time

KEY = "oarlock"
VERSION = 2
# Twice what a job may have, since those that were scaled away are recorded too.
MAX_REPLICAS = 100_000
_LAST_TIME = 1e11
# The readers of version 1 take any other cause for damage. A record that has only these is still
# written as version 1, so that they can go on with the job after a rollback.
_VERSION_1_CAUSES = frozenset(
    """Invalid StuckTerminating Quota Refused MissingObject ImagePull GangNotAdmitted Unschedulable
    CrashLoop InitContainerRunning Starting WaitingForPeer Crashed InitContainerFailed OutOfMemory
    Evicted Deleted Resized Suspended Policy DeadlineExceeded RetriesUsedUp Aborted Terminated
    Interrupted Training Finishing Completed""".split()  # noqa: SIM905
)


class UnreadableRecord(Exception):
    """A later release wrote it, or somebody edited it."""


def encode(state: State) -> Json:
    causes = {state.cause, *(ending.cause for ending in state.history)}
    return {"version": 1 if causes <= _VERSION_1_CAUSES else VERSION, **_STATE.write(state)}


def decode(record: Json) -> State:
    try:
        if record["version"] > VERSION:
            raise UnreadableRecord(f"status.{KEY} has version {record['version']}: upgrade Oarlock")
        state: State = _STATE.read({key: record[key] for key in record if key != "version"})
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UnreadableRecord(f"status.{KEY} is damaged ({error!r:.200}): remove it") from None
    return state


class _Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _object(cls: type, required: tuple[str, ...], **keys: tuple[str, _Codec]) -> _Codec:
    """`keys` gives each stored key its attribute. One at its default is left out of the record."""
    defaults = {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(cls)
    }

    def write(value: Any) -> Json:
        known = {
            key: codec.write(attribute)
            for key, (name, codec) in keys.items()
            if (attribute := getattr(value, name)) != defaults[name] or key in required
        }
        return {**known, **value.unknown}

    def read(stored: Json) -> object:
        known = {
            name: codec.read(stored[key])
            for key, (name, codec) in keys.items()
            if key in stored or key in required
        }
        return cls(**known, unknown={key: stored[key] for key in stored if key not in keys})

    return _Codec(write, read)


def _list_of(item: _Codec) -> _Codec:
    return _Codec(lambda items: [*map(item.write, items)], lambda items: (*map(item.read, items),))


def _by_attempt(replaced: Mapping[Replica, int]) -> Json:
    groups: dict[int, list[Replica]] = {}
    for replica, attempt in replaced.items():
        groups.setdefault(attempt, []).append(replica)
    return {str(attempt): spans(replicas) for attempt, replicas in groups.items()}


def _by_replica(stored: Json) -> dict[Replica, int]:
    pairs = ((replica, int(n)) for n, folded in stored.items() for replica in from_spans(folded))
    return dict(_not_too_many(pairs))


def _not_too_many(items: Iterator[Any]) -> list[Any]:
    """A few characters can spell a range of any length."""
    taken = list(islice(items, MAX_REPLICAS + 1))
    if len(taken) > MAX_REPLICAS:
        raise ValueError(f"more than {MAX_REPLICAS:,} replicas")
    return taken


def _time(text: str) -> float:
    seconds = parse_time(text)
    if seconds is None or not 0 <= seconds < _LAST_TIME:
        raise ValueError(f"no time: {text!r:.40}")
    return seconds


_TEXT = _Codec(str, str.__str__)
_NUMBER = _Codec(int, index)
_REAL = _Codec(float, float)
_CAUSE = _Codec(str, Cause)
_TIME = _Codec(lambda seconds: format_time(seconds, precise=True), _time)
_REPLICAS = _Codec(spans, lambda folded: frozenset(_not_too_many(from_spans(folded))))

_ATTEMPT_END = _object(
    AttemptEnd,
    ("attempt", "cause", "at"),
    attempt=("attempt", _NUMBER),
    cause=("cause", _CAUSE),
    message=("message", _TEXT),
    at=("at", _TIME),
    beganAt=("began_at", _TIME),
    replica=("replica", _Codec(str, Replica.parse)),
    node=("node", _TEXT),
    exitCode=("exit_code", _NUMBER),
    reason=("reason", _TEXT),
    log=("log", _TEXT),
)
_TRAINING = _object(
    Training,
    ("step",),
    step=("step", _NUMBER),
    totalSteps=("total_steps", _NUMBER),
    stepsPerSecond=("rate", _REAL),
    # As text, since JSON has no NaN.
    loss=("loss", _Codec(str, read_loss)),
    at=("at", _TIME),
    secondsTrained=("trained", _REAL),
    secondsLost=("lost", _Codec(dict, lambda lost: {cause: float(s) for cause, s in lost.items()})),
    countedTo=("counted_to", _TIME),
    longestGap=("longest_gap", _REAL),
    slow=("slow", _TEXT),
)
_STATE = _object(
    State,
    ("phase", "cause", "attempt", "restarts", "retries"),
    phase=("phase", _Codec(str, Phase)),
    cause=("cause", _CAUSE),
    attempt=("attempt", _NUMBER),
    restarts=("restarts", _NUMBER),
    retries=("retries", _NUMBER),
    message=("message", _TEXT),
    startedAt=("started_at", _TIME),
    endedAt=("ended_at", _TIME),
    replaced=("replaced", _Codec(_by_attempt, _by_replica)),
    streak=("streak", _NUMBER),
    notBefore=("not_before", _TIME),
    setbacks=("history", _list_of(_ATTEMPT_END)),
    training=("training", _TRAINING),
    withoutAgent=("without_agent", _Codec(bool, bool)),
    launchedAt=("launched_at", _TIME),
    sizes=("sizes", _Codec(dict, lambda sizes: {role: index(n) for role, n in sizes.items()})),
    launched=("launched", _REPLICAS),
    succeeded=("succeeded", _REPLICAS),
    failed=("failed", _REPLICAS),
    unreachableNode=("unreachable_node", _TEXT),
    unreachableAt=("unreachable_at", _TIME),
    adoptedAt=("adopted_at", _TIME),
    goalReachedAt=("goal_reached_at", _TIME),
)
