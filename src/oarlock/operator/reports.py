"""Events, metrics and log lines. They follow stored transitions, so each is made once."""

import time
from collections.abc import Iterator

import structlog

from oarlock.model.cause import Cause
from oarlock.model.state import Phase, State
from oarlock.operator import metrics
from oarlock.operator.events import Events
from oarlock.operator.watches import JobKey

# What a job can wait on that somebody has to fix.
TROUBLE = (
    Cause.INVALID,
    Cause.STUCK_TERMINATING,
    Cause.QUOTA,
    Cause.REFUSED,
    Cause.MISSING_OBJECT,
    Cause.IMAGE_PULL,
    Cause.GANG,
    Cause.UNSCHEDULABLE,
    Cause.CRASH_LOOP,
)

log = structlog.get_logger()


def report(events: Events, key: JobKey, uid: str, before: State | None, after: State) -> None:
    _count(key, before, after)
    if before is None or (before.phase, before.cause) != (after.phase, after.cause):
        log.info(after.message, phase=after.phase.value, cause=after.cause.value)
    for type_, reason in _events(key, before or State(), after):
        events.emit(key, uid, type_, reason, after.message)


def _events(key: JobKey, before: State, after: State) -> Iterator[tuple[str, str]]:

    def reason(word: str) -> str:
        return f"{key.kind.name}{word}"

    if after.restarts > before.restarts:
        yield "Warning", reason("Restarting")
    elif after.phase is not before.phase and (after.phase.final or after.phase is Phase.SUSPENDED):
        yield "Warning" if after.phase is Phase.FAILED else "Normal", reason(after.phase)
    elif before.phase is Phase.SUSPENDED and after.phase is not before.phase:
        yield "Normal", reason("Resumed")
    elif after.cause is not before.cause and (
        after.cause in TROUBLE or after.failed > before.failed
    ):
        yield "Warning", after.cause.value


def _count(key: JobKey, before: State | None, after: State) -> None:
    labels = key.namespace, key.kind.framework
    if before is None:
        metrics.CREATED.labels(*labels).inc()
        before = State()
    if after.restarts > before.restarts:
        metrics.RESTARTED.labels(*labels).inc()
        metrics.RESTARTS.labels(*labels, after.history[-1].cause.value).inc()
    if after.phase is before.phase:
        return
    if after.phase.final:
        counter = metrics.SUCCESSFUL if after.phase is Phase.SUCCEEDED else metrics.FAILED
        counter.labels(*labels).inc()
    elif after.phase is Phase.RUNNING and before.launched_at is not None:
        restarted = before.phase is Phase.RESTARTING and after.history
        since = after.history[-1].at if restarted else after.started_at or time.time()
        histogram = metrics.TIME_TO_RUNNING.labels(labels[1], "restart" if restarted else "start")
        histogram.observe(max(time.time() - since, 0))
