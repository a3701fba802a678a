"""A command in a container, through the API server's WebSocket protocol.

Each message begins with the number of its stream. Version 5, which Kubernetes serves from 1.30,
adds the message that closes one.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress

import aiohttp
import orjson

from .errors import KubeError, Unreachable

PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
STDIN, STDOUT, STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255

_MESSAGE_BYTES = 256 * 1024


class NotStarted(KubeError):
    """The container runtime could not run the command, or lost it."""


class Execution:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        # Set once `output` has ended.
        self.exit_code = 0

    @property
    def can_close_input(self) -> bool:
        return self._socket.protocol == PROTOCOLS[0]

    async def output(
        self, feed: AsyncIterable[bytes] | None = None
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        """Each piece of output with its stream, while `feed` goes to the command's input.

        Raises NotStarted, Unreachable if the connection ends before the command, and whatever
        `feed` raises.
        """
        feeder = asyncio.create_task(self._feed(feed)) if feed else None
        try:
            while (message := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
                if len(message.data) < 2:
                    continue
                if message.data[0] == _STATUS:
                    self.exit_code = _exit_code(message.data[1:])
                    return
                yield message.data[0], message.data[1:]
            raise Unreachable("the connection to the container was cut")
        finally:
            if feeder:
                feeder.cancel()
                await asyncio.wait([feeder])
                if not feeder.cancelled():
                    feeder.result()

    async def resize(self, columns: int, rows: int) -> None:
        await self._send(_RESIZE, orjson.dumps({"Width": columns, "Height": rows}))

    async def _feed(self, feed: AsyncIterable[bytes]) -> None:
        try:
            async for data in feed:
                for start in range(0, len(data), _MESSAGE_BYTES):
                    if not await self._send(STDIN, data[start : start + _MESSAGE_BYTES]):
                        return
                await asyncio.sleep(0)  # A fast connection never blocks, and would starve all else.
        finally:
            if self.can_close_input and not asyncio.current_task().cancelling():  # type: ignore[union-attr]
                await self._send(_CLOSE, bytes([STDIN]))

    async def _send(self, stream: int, data: bytes) -> bool:
        """A command may end before its input does. `output` says how."""
        with suppress(ConnectionError, aiohttp.ClientError):
            await self._socket.send_bytes(bytes([stream]) + data)
            return True
        return False


def _exit_code(content: bytes) -> int:
    try:
        status = orjson.loads(content)
    except orjson.JSONDecodeError:
        raise Unreachable("the connection to the container was cut") from None
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise NotStarted(status.get("message", "the command could not be run"))
