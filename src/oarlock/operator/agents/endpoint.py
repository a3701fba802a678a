"""Where agents dial in. Only the leader listens, so a standby refuses them and they dial again.

Whoever connects is trusted with nothing. Connections that have yet to show a token are bounded in
number. One that has speaks for the pod that its token names, and is bounded in size and in rate.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable

import orjson
import structlog

from oarlock.agent import protocol
from oarlock.install.flags import Address
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, KubeError, NotFound
from oarlock.model.agent import BadReport, read_report
from oarlock.model.cluster import AgentDelivery
from oarlock.model.text import one_line
from oarlock.operator import metrics
from oarlock.operator.agents.files import NoAgents, put_files
from oarlock.operator.agents.trust import Trust
from oarlock.operator.preflight import CannotOperate
from oarlock.operator.watches import JobKey, OwnedPod, Watches
from oarlock.reconcile.loop import JobLoop

# Agents are told to report less often as they grow in number, down to one report in MAX_PACE s.
REPORTS_PER_SECOND = 500
MAX_PACE = 4.0
PING_INTERVAL = 4.0
IDLE_SECONDS = 60.0
HELLO_BYTES, HELLO_SECONDS = 16 * 1024, 10.0
# With this many connections yet to say hello, the next replaces one that has had its chance.
MAX_ANONYMOUS, CHANCE_SECONDS = 128, 2.0
# What one connection may send each second, where a report counts for at least SMALL_REPORT_BYTES.
BYTES_PER_SECOND, BURST_BYTES = 256 * 1024, 2 * protocol.MAX_REPORT_BYTES
SMALL_REPORT_BYTES = 16 * 1024
# A turn of a busy event loop takes milliseconds, and an agent is not heard while its report waits.
LARGE_REPORTS_PER_TURN = 16

log = structlog.get_logger()


class _Refused(Exception):
    """The first argument is the `reason` of the metric."""


class _Connection:
    def __init__(self, uid: str, transport: asyncio.Transport) -> None:
        self.uid, self.transport = uid, transport
        self.heard_at = time.monotonic()
        self._pace = 1.0
        self._last_order: protocol.Order | None = None

    def send(self, order: protocol.Order) -> None:
        """Each pass repeats its orders, which one connection needs only once."""
        if order != self._last_order and not self.transport.is_closing():
            self._last_order = order
            self.transport.write(orjson.dumps({**order, "uid": self.uid}) + b"\n")

    def ping(self, pace: float) -> None:
        unread = self.transport.get_write_buffer_size() > BURST_BYTES
        if unread or time.monotonic() > self.heard_at + IDLE_SECONDS:
            self.transport.abort()
        elif pace != self._pace:
            self._pace = pace
            self.send({"do": "pace", "seconds": pace})
        elif not self.transport.is_closing():
            self.transport.write(b"\n")


class Endpoint:
    def __init__(self, address: str | None, bind: Address | None, trust: Trust) -> None:
        self._address, self._bind, self.trust = address or "", bind, trust
        self.why_not = "" if address and bind else "the operator serves none (see --agent-address)"
        # By pod UID.
        self._connections: dict[str, _Connection] = {}
        # The time limit of each connection that has yet to say hello, the oldest first.
        self._anonymous: dict[asyncio.Timeout, float] = {}
        self._large_reports = asyncio.Semaphore(LARGE_REPORTS_PER_TURN)
        metrics.AGENTS.set_function(lambda: len(self._connections))

    async def deliver(self, api: Api, namespace: str) -> AgentDelivery:
        """Raises NoAgents where trying again would not help, and otherwise KubeError."""
        try:
            await self.trust.load()
            return await put_files(api, namespace, self._address, self.trust.certificate)
        except (Forbidden, NotFound) as error:
            raise NoAgents(f"the API server refused ({one_line(error.message, 200)})") from None
        except (KeyError, ssl.SSLError):
            raise NoAgents("the operator's Secret oarlock-agents is damaged") from None

    def tell(self, pod_uid: str, order: protocol.Order) -> None:
        if connection := self._connections.get(pod_uid):
            connection.send(order)

    async def serve(
        self,
        watches: Watches,
        loop_of: Callable[[JobKey, str | None], JobLoop | None],
        wake: Callable[[JobKey], None],
    ) -> None:
        if not self._bind or self.why_not:
            return
        self._watches, self._loop_of, self._wake = watches, loop_of, wake
        with _listen(self._bind) as listener:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._ping())
                while True:
                    await self._make_room()
                    try:
                        accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
                    except OSError as error:
                        log.warning(f"cannot accept an agent: {error}")
                        await asyncio.sleep(1)
                    else:
                        tasks.create_task(self._serve_one(accepted))
                        await asyncio.sleep(0)  # So that the task counts itself as anonymous.

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(PING_INTERVAL)
            pace = min(max(len(self._connections) // REPORTS_PER_SECOND, 1), MAX_PACE)
            for connection in list(self._connections.values()):
                connection.ping(pace)

    async def _make_room(self) -> None:
        while len(self._anonymous) >= MAX_ANONYMOUS:
            limit, accepted_at = next(iter(self._anonymous.items()))
            if time.monotonic() > accepted_at + CHANCE_SECONDS and not limit.expired():
                limit.reschedule(0)
            await asyncio.sleep(0.005)

    async def _serve_one(self, accepted: socket.socket) -> None:
        reader = asyncio.StreamReader()
        transport: asyncio.Transport | None = None
        try:
            async with asyncio.timeout(HELLO_SECONDS) as limit:
                self._anonymous[limit] = time.monotonic()
                try:
                    await self.trust.load()
                    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                        lambda: asyncio.StreamReaderProtocol(reader),
                        accepted,
                        ssl=self.trust.context,
                    )
                    owned = await self._identify(await _read_line(reader, HELLO_BYTES))
                finally:
                    del self._anonymous[limit]
            await self._listen_to(owned, reader, transport)
        except _Refused as refusal:
            metrics.AGENTS_REFUSED.labels(refusal.args[0]).inc()
            log.debug("refused an agent", why=one_line(str(refusal)))
        except (OSError, EOFError, KubeError, KeyError) as error:
            log.debug("lost an agent", error=repr(error))
        finally:
            if transport:
                transport.abort()
            else:
                accepted.close()

    async def _identify(self, line: bytes) -> OwnedPod:
        try:
            hello: protocol.Hello = orjson.loads(line)
            if hello["version"] > protocol.VERSION:
                raise ValueError("the agent is of a later release")
            identity = await self.trust.identify(hello["token"])
        except (ValueError, LookupError, TypeError, KubeError) as error:
            raise _Refused("BadToken", error) from None
        owned = self._watches.pod_named(identity.namespace, identity.pod)
        if not (owned and owned.pod.has_agent and owned.pod.uid == identity.uid):
            raise _Refused("UnknownPod")
        return owned

    async def _listen_to(
        self, owned: OwnedPod, reader: asyncio.StreamReader, transport: asyncio.Transport
    ) -> None:
        uid = owned.pod.uid
        if earlier := self._connections.get(uid):
            earlier.transport.abort()
        connection = self._connections[uid] = _Connection(uid, transport)
        connection.ping(1.0)
        self._wake(owned.key)  # The agent's orders may have been lost with its last connection.
        credit = float(BURST_BYTES)
        try:
            while True:
                line = await _read_line(reader, protocol.MAX_REPORT_BYTES)
                if len(line) > SMALL_REPORT_BYTES:
                    # At a crash every agent sends its log, and other work must get its turns.
                    async with self._large_reports:
                        self._hear(owned, line)
                        await asyncio.sleep(0)
                else:
                    self._hear(owned, line)
                now = time.monotonic()
                credit = min(credit + (now - connection.heard_at) * BYTES_PER_SECOND, BURST_BYTES)
                credit -= max(len(line), SMALL_REPORT_BYTES)
                connection.heard_at = now
                if credit < 0:
                    await asyncio.sleep(-credit / BYTES_PER_SECOND)
        finally:
            if self._connections.get(uid) is connection:
                del self._connections[uid]

    def _hear(self, owned: OwnedPod, line: bytes) -> None:
        if not (loop := self._loop_of(owned.key, owned.owner)):
            raise _Refused("UnknownPod")
        try:
            report = read_report(line, owned.pod.replica, time.time())
        except BadReport as error:
            raise _Refused("BadReport", error) from None
        if loop.hear(owned.pod.uid, report):
            self._wake(owned.key)


def _listen(address: Address) -> socket.socket:
    host, port = address
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in (host or "") else socket.AF_INET
    try:
        listener = socket.create_server(
            (host or "", port), family=family, backlog=4096, dualstack_ipv6=both
        )
    except OSError as error:
        remedy = "give --agent-bind-address another address"
        raise CannotOperate(f"cannot listen for agents ({error.strerror}): {remedy}") from None
    listener.setblocking(False)
    return listener


async def _read_line(reader: asyncio.StreamReader, most_bytes: int) -> bytes:
    """The reader's own limit stays small, since that is what a stranger can make us buffer."""
    line = b""
    while not line.endswith(b"\n"):
        try:
            line += await reader.readuntil(b"\n")
        except asyncio.LimitOverrunError as overrun:
            line += await reader.readexactly(overrun.consumed)
        if len(line) > most_bytes:
            raise _Refused("TooLarge")
    return line
