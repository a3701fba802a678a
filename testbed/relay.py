"""Carry connections from the host's loopback to the same port in the node's network namespace.

It runs inside the namespace. Its standard input is a listening socket that was made outside.
"""

import asyncio
import socket
from contextlib import closing, suppress


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()


async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    with closing(to_client), suppress(OSError):
        address = to_client.get_extra_info("sockname")
        from_server, to_server = await asyncio.open_connection(*address)
        await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def main() -> None:
    server = await asyncio.start_server(relay, sock=socket.socket(fileno=0))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
