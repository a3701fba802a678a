"""The lifecycle's state as it is stored, under `status.oarlock`.

This is a stored format: add fields freely, but change none without a new version and a migration.
"""

from operator import index

from oarlock.model.cause import Cause
from oarlock.model.job import Json
from oarlock.model.replica import Replica, from_spans, spans
from oarlock.model.state import AttemptEnd, Phase, State
from oarlock.model.text import format_time, parse_time

KEY = "oarlock"
VERSION = 1


class UnreadableRecord(Exception):
    """A later release wrote it, or somebody edited it."""


def encode(state: State) -> Json:
    by_attempt: dict[int, list[Replica]] = {}
    for replica, attempt in state.replaced.items():
        by_attempt.setdefault(attempt, []).append(replica)
    counts = {"attempt": state.attempt, "restarts": state.restarts, "retries": state.retries}
    optional = {
        "message": state.message,
        "startedAt": _time(state.started_at),
        "endedAt": _time(state.ended_at),
        "replaced": {str(attempt): spans(each) for attempt, each in by_attempt.items()},
        "streak": state.streak,
        "notBefore": _time(state.not_before),
        "setbacks": [_encode_ending(each) for each in state.history],
        "launchedAt": _time(state.launched_at),
        "sizes": dict(state.sizes),
        "launched": spans(state.launched),
        "succeeded": spans(state.succeeded),
        "failed": spans(state.failed),
        "goalReachedAt": _time(state.goal_reached_at),
    }
    head = {"version": VERSION, "phase": state.phase.value, "cause": state.cause.value}
    return head | counts | {key: value for key, value in optional.items() if value}


def decode(record: Json) -> State:
    try:
        if record["version"] > VERSION:
            raise UnreadableRecord(f"status.{KEY} has version {record['version']}: upgrade Oarlock")
        return State(
            phase=Phase(record["phase"]),
            cause=Cause(record["cause"]),
            message=record.get("message", ""),
            started_at=parse_time(record.get("startedAt")),
            ended_at=parse_time(record.get("endedAt")),
            attempt=index(record["attempt"]),
            replaced={
                replica: int(attempt)
                for attempt, folded in record.get("replaced", {}).items()
                for replica in from_spans(folded)
            },
            restarts=index(record["restarts"]),
            retries=index(record["retries"]),
            streak=index(record.get("streak", 0)),
            not_before=parse_time(record.get("notBefore")),
            history=tuple(map(_decode_ending, record.get("setbacks", ()))),
            launched_at=parse_time(record.get("launchedAt")),
            sizes=record.get("sizes", {}),
            launched=frozenset(from_spans(record.get("launched", ()))),
            succeeded=frozenset(from_spans(record.get("succeeded", ()))),
            failed=frozenset(from_spans(record.get("failed", ()))),
            goal_reached_at=parse_time(record.get("goalReachedAt")),
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UnreadableRecord(f"status.{KEY} is damaged ({error!r}): remove it") from None


def _encode_ending(ending: AttemptEnd) -> Json:
    fields = {
        "attempt": ending.attempt,
        "cause": ending.cause.value,
        "message": ending.message,
        "at": _time(ending.at),
        "beganAt": _time(ending.began_at),
        "replica": ending.replica and str(ending.replica),
        "node": ending.node,
        "exitCode": ending.exit_code,
        "reason": ending.reason,
        "log": ending.log,
    }
    return {key: value for key, value in fields.items() if value not in (None, "")}


def _decode_ending(record: Json) -> AttemptEnd:
    return AttemptEnd(
        attempt=record["attempt"],
        cause=Cause(record["cause"]),
        message=record.get("message", ""),
        at=parse_time(record["at"]) or 0.0,
        began_at=parse_time(record.get("beganAt")),
        replica=Replica.parse(record["replica"]) if "replica" in record else None,
        node=record.get("node"),
        exit_code=record.get("exitCode"),
        reason=record.get("reason", ""),
        log=record.get("log", ""),
    )


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds, precise=True)
