"""Joins this process's streams, and its terminal, to a command in a container."""

import asyncio
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress

from oarlock.kube.exec import STDOUT, Execution


async def relay(execution: Execution, *, is_terminal: bool) -> int:
    """Returns the command's exit code."""
    with ExitStack() as stack:
        if is_terminal:
            stack.enter_context(_raw())
            stack.callback(asyncio.create_task(_keep_size(execution)).cancel)
        async with aclosing(execution.output(_typed())) as output:
            async for stream, data in output:
                out = (sys.stdout if stream == STDOUT else sys.stderr).buffer
                out.write(data)
                out.flush()
    return execution.exit_code


@contextmanager
def _raw() -> Iterator[None]:
    modes = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)


async def _keep_size(execution: Execution) -> None:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while True:
        await execution.resize(*os.get_terminal_size(0))
        await changed.wait()
        changed.clear()


async def _typed() -> AsyncGenerator[bytes, None]:
    """From a thread, since a file cannot be polled. The exit does not wait for a daemon's read."""
    loop = asyncio.get_running_loop()
    pieces = asyncio.Queue[bytes]()
    wanted = threading.Semaphore(2)

    def read() -> None:
        data = b"more"
        with suppress(RuntimeError):  # The loop has closed.
            while data and wanted.acquire():
                try:
                    data = os.read(0, 256 * 1024)
                except OSError:
                    data = b""
                loop.call_soon_threadsafe(pieces.put_nowait, data)

    threading.Thread(target=read, daemon=True).start()
    while data := await pieces.get():
        yield data
        wanted.release()
