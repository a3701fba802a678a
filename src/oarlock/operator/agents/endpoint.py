"""Where agents dial in. Only the leader listens, so a standby refuses them and they dial again.

Whoever connects is trusted with nothing. A connection speaks for the one pod that its token names,
and what it may send is bounded in size and in rate.
"""

import asyncio
import hashlib
import ssl
import time
from contextlib import suppress
from importlib.resources import files
from typing import NoReturn, Self

import orjson
import structlog

from oarlock.agent import protocol
from oarlock.diagnosis.reports import BadReport, read_report
from oarlock.install.flags import Address, Flags
from oarlock.kube.api import Api
from oarlock.kube.errors import KubeError
from oarlock.model.cluster import AgentDelivery
from oarlock.model.job import Json
from oarlock.model.text import one_line
from oarlock.operator import metrics
from oarlock.operator.agents.jobs import Agents, JobAgents
from oarlock.operator.agents.trust import Tokens, load_certificate
from oarlock.operator.preflight import CannotOperate
from oarlock.operator.watches import Watches
from oarlock.pods.agent import CA_FILE

# Agents are told to report less often as they grow in number, down to one report in MAX_PACE s.
REPORTS_PER_SECOND = 500
MAX_PACE = 4.0
PING_INTERVAL = 4.0
HELLO_BYTES, HELLO_SECONDS = 16 * 1024, 10.0
IDLE_SECONDS = 60.0
# What one connection may send each second, where a report counts for at least LEAST_REPORT_BYTES.
BYTES_PER_SECOND, BURST_BYTES = 256 * 1024, 2 * protocol.MAX_REPORT_BYTES
LEAST_REPORT_BYTES = 16 * 1024

log = structlog.get_logger()


class Endpoint:
    def __init__(
        self, address: str, bind: Address, context: ssl.SSLContext, ca: str, tokens: Tokens
    ) -> None:
        self._bind = bind
        self._context, self._tokens = context, tokens
        contents = _agent_files() | {CA_FILE: ca}
        digest = hashlib.blake2b(orjson.dumps(contents), digest_size=4).hexdigest()
        self.agents = Agents(AgentDelivery(address, tuple(contents), digest), contents)
        self._connections: set[_Connection] = set()
        metrics.AGENTS.set_function(lambda: len(self._connections))

    @classmethod
    async def prepare(cls, api: Api, options: Flags, namespace: str) -> Self | None:
        """None with no address, or for want of a permission. Jobs then run without agents."""
        address, bind, tokens = options.agent_address, options.agent_bind_address, Tokens(api)
        if not (address and bind):
            return None
        try:
            await tokens.read_keys()
            return cls(address, bind, *await load_certificate(api, namespace), tokens)
        except (KubeError, KeyError, ssl.SSLError) as error:
            log.warning(f"not serving agents: {error}")
            return None

    async def serve(self, watches: Watches) -> NoReturn:
        try:
            server = await asyncio.get_running_loop().create_server(
                lambda: _Connection(self.agents, self._tokens, watches, self._connections),
                *self._bind,
                ssl=self._context,
                ssl_handshake_timeout=HELLO_SECONDS,
                backlog=4096,
            )
        except OSError as error:
            remedy = "give --agent-bind-address another address"
            raise CannotOperate(f"cannot listen for agents ({error.strerror}): {remedy}") from None
        try:
            while True:
                await asyncio.sleep(PING_INTERVAL)
                pace = min(max(len(self._connections) // REPORTS_PER_SECOND, 1), MAX_PACE)
                for connection in list(self._connections):
                    connection.ping(pace)
        finally:
            server.close()


class _Connection(asyncio.Protocol):
    def __init__(
        self, agents: Agents, tokens: Tokens, watches: Watches, connections: set["_Connection"]
    ) -> None:
        self._agents, self._tokens, self._watches = agents, tokens, watches
        self._connections = connections
        self._buffer = bytearray()
        self._greeting: asyncio.Task[None] | None = None
        self._job: JobAgents | None = None
        self._pace = 1.0
        self._last_order: Json | None = None
        self._credit, self._heard_at = float(BURST_BYTES), time.monotonic()
        self._throttled = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]
        self._connections.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._connections.discard(self)
        if self._job and self._job.links.get(self._uid) is self:
            del self._job.links[self._uid]

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) > (BURST_BYTES if self._greeting else HELLO_BYTES + BURST_BYTES // 2):
            self._refuse("TooLarge")
        elif self._job:
            self._take_reports()
        elif not self._greeting:
            end = self._buffer.find(b"\n", 0, HELLO_BYTES)
            if end >= 0:
                self._greeting = asyncio.create_task(self._greet(self._take_line(end)))
            elif len(self._buffer) >= HELLO_BYTES:
                self._refuse("TooLarge")

    def send(self, order: Json) -> None:
        """Each pass repeats its orders, which one connection needs only once."""
        if order != self._last_order and not self._transport.is_closing():
            self._last_order = order
            self._transport.write(orjson.dumps(order | {"uid": self._uid}) + b"\n")

    def close(self) -> None:
        self._transport.abort()

    def ping(self, pace: float) -> None:
        idle = time.monotonic() - self._heard_at
        unread = self._transport.get_write_buffer_size() > BURST_BYTES
        if unread or idle > (IDLE_SECONDS if self._job else HELLO_SECONDS):
            self.close()
        elif self._job and pace != self._pace:
            self._pace = pace
            self.send({"do": "pace", "seconds": pace})
        elif self._job and not self._transport.is_closing():
            self._transport.write(b"\n")

    async def _greet(self, line: bytes) -> None:
        try:
            hello = orjson.loads(line)
            if hello["version"] > protocol.VERSION:
                raise ValueError("the agent is of a later release")
            identity = await self._tokens.identify(hello["token"])
        except (ValueError, LookupError, TypeError, KubeError) as error:
            self._refuse("BadToken", error)
            return
        owned = self._watches.pod_named(identity.namespace, identity.pod)
        job = self._agents.find(owned.key, owned.owner) if owned else None
        if not (owned and job and owned.pod.agent and owned.pod.uid == identity.uid):
            self._refuse("UnknownPod")
        elif not self._transport.is_closing():
            self._uid, self._replica = identity.uid, owned.pod.replica
            self._job = job
            if earlier := self._job.links.get(self._uid):
                earlier.close()
            self._job.links[self._uid] = self
            self._transport.write(b"\n")
            self._take_reports()
            self._agents.wake(owned.key)  # Its orders may have been lost with its last connection.

    def _take_reports(self) -> None:
        assert self._job
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._heard_at) * BYTES_PER_SECOND, BURST_BYTES)
        self._heard_at = now
        while not self._throttled and (end := self._buffer.find(b"\n")) >= 0:
            try:
                report = read_report(self._take_line(end), self._replica, time.time())
            except BadReport as error:
                self._refuse("BadReport", error)
                return
            if self._job.hub.hear(self._uid, report):
                self._agents.wake(self._job.key)
            self._credit -= max(end, LEAST_REPORT_BYTES)
            if self._credit < 0:
                self._throttled = True
                self._transport.pause_reading()
                asyncio.get_running_loop().call_later(-self._credit / BYTES_PER_SECOND, self._go_on)

    def _go_on(self) -> None:
        self._throttled = False
        self._take_reports()
        if not (self._throttled or self._transport.is_closing()):
            with suppress(RuntimeError):
                self._transport.resume_reading()

    def _take_line(self, end: int) -> bytes:
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line

    def _refuse(self, reason: str, error: Exception | None = None) -> None:
        metrics.AGENTS_REFUSED.labels(reason).inc()
        log.debug("refused an agent", reason=reason, error=one_line(str(error or "")))
        self._buffer.clear()
        self.close()


def _agent_files() -> dict[str, str]:
    root = files("oarlock.agent")
    found = {
        f"{prefix}{file.name}": file.read_text()
        for prefix, folder in (("", root), ("probe/", root / "probe"))
        for file in folder.iterdir()
        if file.is_file()
    }
    return dict(sorted(found.items()))
