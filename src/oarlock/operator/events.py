"""Kubernetes events, sent one at a time beside the work, so that no job ever waits for one."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn, Self

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import KubeError
from oarlock.kube.resources import EVENTS
from oarlock.model.job import Json
from oarlock.model.text import format_time
from oarlock.operator.watches import JobKey

# An event repeats what a status says, so it may be dropped when the server will not take it.
MAX_BACKLOG = 10_000
LAST_CALL_SECONDS = 2.0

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
            async with asyncio.timeout(LAST_CALL_SECONDS):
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
