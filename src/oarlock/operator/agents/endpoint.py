"""Where agents dial in. Only the leader listens, so a standby refuses them and they dial again.

Whoever connects is trusted with nothing. Connections that have yet to show a token are bounded in
number. One that has speaks for the pod that its token names, and is bounded in size and in rate.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import ExitStack

import orjson
import structlog

from oarlock.agent import protocol
from oarlock.install.flags import Address
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, KubeError, NotFound
from oarlock.kube.queue import WorkQueue
from oarlock.model.agent import BadReport, read_report
from oarlock.model.cluster import AgentDelivery
from oarlock.model.text import one_line
from oarlock.operator import metrics
from oarlock.operator.preflight import CannotOperate
from oarlock.operator.watches import JobKey, OwnedPod, Watches
from oarlock.reconcile.loop import JobLoop
from .connection import Connection, TurnedAway
from .files import NoAgents, put_files
from .trust import Trust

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
# At a crash every agent sends its log, and other work must get its turns of the event loop.
READS_PER_TURN = 16
# A log may not fit into a socket's buffer, and each part waits for a turn.
READS_PER_LOG = 4

log = structlog.get_logger()


class Endpoint:
    def __init__(self, address: str | None, bind: Address | None, trust: Trust) -> None:
        self._address, self._bind, self.trust = address or "", bind, trust
        self.why_not = "" if address and bind else "the operator serves none (see --agent-address)"
        # By pod UID.
        self._connections: dict[str, Connection] = {}
        # The time limit of each connection that has yet to say hello, the oldest first.
        self._anonymous: dict[asyncio.Timeout, float] = {}
        self._turns = asyncio.Semaphore(READS_PER_TURN)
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
            connection.send(pod_uid, order)

    async def catch_up(self) -> None:
        """Wait for the reports that have arrived, so that their agents do not count as late."""
        for _ in range(READS_PER_LOG):
            if self._turns.locked():
                async with self._turns:
                    await asyncio.sleep(0)

    async def serve(
        self,
        watches: Watches,
        loop_of: Callable[[JobKey, str | None], JobLoop | None],
        queue: WorkQueue[JobKey],
    ) -> None:
        if not self._bind or self.why_not:
            return
        self._watches, self._loop_of, self._queue = watches, loop_of, queue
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
            for uid, connection in self._connections.items():
                idle = time.monotonic() > connection.heard_at + IDLE_SECONDS
                if idle or len(connection.unsent) > BURST_BYTES:
                    connection.abort()
                elif pace == connection.pace:
                    connection.write(b"\n")
                else:
                    connection.pace = pace
                    connection.send(uid, {"do": "pace", "seconds": pace})

    async def _make_room(self) -> None:
        while len(self._anonymous) >= MAX_ANONYMOUS:
            limit, accepted_at = next(iter(self._anonymous.items()))
            if time.monotonic() > accepted_at + CHANCE_SECONDS and not limit.expired():
                limit.reschedule(0)
            await asyncio.sleep(0.005)

    async def _serve_one(self, accepted: socket.socket) -> None:
        try:
            with accepted, ExitStack() as stack:
                async with asyncio.timeout(HELLO_SECONDS) as limit:
                    self._anonymous[limit] = time.monotonic()
                    try:
                        await self.trust.load()
                        connection = Connection(accepted, self.trust.context)
                        stack.callback(connection.close)
                        owned = await self._identify(await self._read(connection, HELLO_BYTES))
                    finally:
                        del self._anonymous[limit]
                await self._listen_to(owned, connection)
        except TurnedAway as refusal:
            metrics.AGENTS_REFUSED.labels(refusal.args[0]).inc()
            log.debug("refused an agent", why=one_line(str(refusal)))
        except (OSError, EOFError, KubeError, KeyError) as error:
            log.debug("lost an agent", error=repr(error))
        except Exception:
            log.exception("failed to hear an agent")

    async def _read(self, connection: Connection, most_bytes: int) -> bytes:
        while True:
            await connection.wait_readable()
            async with self._turns:
                line = connection.read_line(most_bytes)
                await asyncio.sleep(0)
            if line is not None:
                return line

    async def _identify(self, line: bytes) -> OwnedPod:
        try:
            hello: protocol.Hello = orjson.loads(line)
            if hello["version"] > protocol.VERSION:
                raise ValueError("the agent is of a later release")
            identity = await self.trust.identify(hello["token"])
        except (ValueError, LookupError, TypeError, KubeError) as error:
            raise TurnedAway("BadToken", error) from None
        owned = self._watches.pod_named(identity.namespace, identity.pod)
        if not (owned and owned.pod.has_agent and owned.pod.uid == identity.uid):
            raise TurnedAway("UnknownPod")
        return owned

    async def _listen_to(self, owned: OwnedPod, connection: Connection) -> None:
        uid = owned.pod.uid
        self._loop_for(owned)  # An agent that is refused with no word waits before it dials again.
        if earlier := self._connections.get(uid):
            earlier.abort()
        self._connections[uid] = connection
        connection.write(b"\n")
        self._queue.add(owned.key)  # The agent's orders may have been lost with a connection.
        credit = float(BURST_BYTES)
        try:
            while True:
                line = await self._read(connection, protocol.MAX_REPORT_BYTES)
                now = time.monotonic()
                credit = min(credit + (now - connection.heard_at) * BYTES_PER_SECOND, BURST_BYTES)
                credit -= max(len(line), SMALL_REPORT_BYTES)
                connection.heard_at = now
                self._hear(owned, line)
                del line  # A log is not kept until the next report comes.
                if credit < 0:
                    await asyncio.sleep(-credit / BYTES_PER_SECOND)
        finally:
            if self._connections.get(uid) is connection:
                del self._connections[uid]

    def _hear(self, owned: OwnedPod, line: bytes) -> None:
        try:
            report = read_report(line, owned.pod.replica, time.time())
        except BadReport as error:
            raise TurnedAway("BadReport", error) from None
        if self._loop_for(owned).hear(owned.pod.uid, report):
            self._queue.add(owned.key)
            if report.phase == protocol.FAILED:
                self._queue.end_hold(owned.key)

    def _loop_for(self, owned: OwnedPod) -> JobLoop:
        if not (loop := self._loop_of(owned.key, owned.owner)):
            raise TurnedAway("UnknownPod")
        return loop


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
