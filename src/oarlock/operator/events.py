"""What is reported about a job. Events are sent beside the work, so no job ever waits for one."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NoReturn, Self

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import KubeError
from oarlock.kube.resources import EVENTS
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.state import AttemptEnd, Phase, State
from oarlock.model.text import format_time
from oarlock.reconcile.step import StatusWrite
from . import metrics
from .public import public_message
from .watches import JobKey

# An event repeats what a status says, so it may be dropped when the server will not take it.
MAX_BACKLOG = 10_000
FLUSH_SECONDS = 2.0
MAX_NAMED = 8

log = structlog.get_logger()


class Events:
    """Sends inside `async with`. Give it its own `api`: a 429 for an event must not slow pods."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._backlog: asyncio.Queue[tuple[JobKey, Json]] = asyncio.Queue(MAX_BACKLOG)

    async def __aenter__(self) -> Self:
        self._sender = asyncio.create_task(self._send())
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await self._backlog.join()
        self._sender.cancel()
        await asyncio.wait([self._sender])

    def emit(self, key: JobKey, uid: str, type_: str, reason: str, message: str) -> None:
        kind, now = key.kind, format_time(time.time())
        subject = {"apiVersion": kind.api_version, "kind": kind.name, "name": key.name, "uid": uid}
        event = {
            "metadata": {"name": f"{key.name}.{time.time_ns():x}"},
            "involvedObject": subject | {"namespace": key.namespace},
            "source": {"component": f"{kind.title.lower()}-controller"},
            "type": type_,
            "reason": reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._backlog.put_nowait((key, event))
        except asyncio.QueueFull:
            _dropped(key, event, f"{MAX_BACKLOG} others are waiting")

    def changed(self, key: JobKey, uid: str, verb: str, what: str, names: Sequence[str]) -> None:
        """Upstream's SuccessfulCreatePod and its like. One names a batch, to save requests."""
        if names:
            more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
            message = f"{verb}d {what.lower()}: {', '.join(names[:MAX_NAMED])}{more}"
            self.emit(key, uid, "Normal", f"Successful{verb}{what}", message)

    async def _send(self) -> NoReturn:
        while True:
            key, event = await self._backlog.get()
            try:
                await self._api.create(EVENTS, key.namespace, event)
            except KubeError as error:
                _dropped(key, event, str(error))
            self._backlog.task_done()


def _dropped(key: JobKey, event: Json, why: str) -> None:
    log.warning("cannot record an event", job=str(key), reason=event["reason"], error=why)


def report(
    events: Events, key: JobKey, uid: str, write: StatusWrite, members: Sequence[Member]
) -> None:
    """Report a transition once it is stored, so that each event and metric is made once."""
    before, after = write.before, write.after
    _count(key, before, after)
    message = public_message(after, members, before)
    if before is None or (before.phase, before.cause) != (after.phase, after.cause):
        log.info(message, phase=after.phase.value, cause=after.cause.value)
    for type_, reason in _events(key, before or State(), after):
        events.emit(key, uid, type_, reason, message)
    ending = after.history[-1] if after.history else None
    known = before.history[-1:] if before else ()
    if ending and ending.exit_code is not None and not any(_same(ending, end) for end in known):
        message = f"Pod: {key.namespace}.{key.name}-{ending.replica} exited with code"
        events.emit(key, uid, "Normal", "ExitedWithCode", f"{message} {ending.exit_code}")


def _same(one: AttemptEnd, other: AttemptEnd) -> bool:
    return (one.attempt, one.replica) == (other.attempt, other.replica)


def _events(key: JobKey, before: State, after: State) -> Iterator[tuple[str, str]]:
    kind = key.kind.name
    if after.restarts > before.restarts:
        yield "Warning", f"{kind}Restarting"
    elif after.phase is not before.phase and (after.phase.final or after.phase is Phase.SUSPENDED):
        is_bad = after.phase is Phase.FAILED or after.cause is Cause.NEVER_MET
        yield "Warning" if is_bad else "Normal", f"{kind}{after.phase}"
    elif before.phase is Phase.SUSPENDED and after.phase is not before.phase:
        yield "Normal", f"{kind}Resumed"
    elif after.cause is not before.cause and (
        after.cause.has(Trait.NEEDS_FIXING) or after.failed > before.failed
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
