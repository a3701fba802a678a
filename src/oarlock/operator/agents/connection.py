"""One agent's TLS connection, which is read only when the endpoint has time for it.

An asyncio transport reads all that arrives. When 1,000 agents send their logs at once, that takes
half a GiB and stops the event loop for seconds. Here the logs wait in the kernel.
"""

import asyncio
import socket
import ssl
import time

import orjson

from oarlock.agent import protocol

_TLS_RECORD_BYTES = 16 * 1024


class TurnedAway(Exception):
    """The first argument is the `reason` of the metric."""


class Connection:
    """The task that makes it reads from it, and closes it."""

    def __init__(self, accepted: socket.socket, context: ssl.SSLContext) -> None:
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._tls = context.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
        self._loop = asyncio.get_running_loop()
        reader = asyncio.current_task()
        assert reader
        self.abort = reader.cancel
        # How often the agent was told to report.
        self.pace = 1.0
        self.heard_at = time.monotonic()
        self.unsent, self._received = bytearray(), bytearray()
        self._last_order: protocol.Order | None = None
        # None while the event loop does not poll the socket.
        self._readable: asyncio.Future[None] | None = None

    async def wait_readable(self) -> None:
        if b"\n" not in self._received:
            if not self._readable:
                self._loop.add_reader(self._tls.fileno(), self._wake_reader)
            self._readable = self._loop.create_future()
            await self._readable

    def _wake_reader(self) -> None:
        """Polling goes on between heartbeats, which saves two system calls for each."""
        if self._readable and not self._readable.done():
            self._readable.set_result(None)
        else:
            self._loop.remove_reader(self._tls.fileno())
            self._readable = None

    def read_line(self, most_bytes: int) -> bytes | None:
        """None until a whole line has arrived. Raises TurnedAway, EOFError and OSError."""
        data: bytes | bytearray = self._received
        while b"\n" not in data:
            if len(self._received) > most_bytes:
                raise TurnedAway("TooLarge")
            try:
                data = self._tls.recv(_TLS_RECORD_BYTES)
            except ssl.SSLWantReadError:
                return None
            if not data:
                raise EOFError
            self._received += data
        line, _, self._received = self._received.partition(b"\n")
        return bytes(line)

    def send(self, uid: str, order: protocol.Order) -> None:
        """Each pass repeats its orders, which one connection needs only once."""
        if order != self._last_order:
            self._last_order = order
            self.write(orjson.dumps({**order, "uid": uid}) + b"\n")

    def write(self, data: bytes = b"") -> None:
        self.unsent += data
        try:
            del self.unsent[: self._tls.send(self.unsent)]
        except ssl.SSLWantWriteError:
            pass
        except OSError:
            self.unsent.clear()  # The reader takes in the last reports, and then closes it.
        if self.unsent:
            self._loop.add_writer(self._tls.fileno(), self.write)
        elif not data:
            self._loop.remove_writer(self._tls.fileno())

    def close(self) -> None:
        self._loop.remove_reader(self._tls.fileno())
        self._loop.remove_writer(self._tls.fileno())
        self._tls.close()
