"""The private event loop behind the synchronous API. A notebook's own loop is left alone."""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_BATCH = 1000
_UNWIND_SECONDS = 60


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Wait for the work's result. A KeyboardInterrupt cancels it."""
    future = start(work)
    try:
        return future.result()
    finally:
        future.cancel()


def finish_or_unwind(work: Coroutine[Any, Any, T]) -> T:
    """As `finish`, but a KeyboardInterrupt waits until the work has cleaned up after itself."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    try:
        return finish(watched())
    finally:
        ended.wait(_UNWIND_SECONDS)


def iterate(stream: AsyncGenerator[T, None], *, live: bool) -> Iterator[T]:
    """Crossing threads is slow, so items come in batches unless the stream is `live`."""
    lock = asyncio.Lock()

    async def step() -> list[T]:
        batch = []
        async with lock:
            async for item in stream:
                batch.append(item)
                if live or len(batch) == _BATCH:
                    break
        return batch

    async def close() -> None:
        async with lock:  # A cancelled step may still be unwinding.
            await stream.aclose()

    try:
        while items := finish(step()):
            yield from items
    finally:
        # Not waited for: this may be the garbage collector, on any thread or at exit.
        start(close())


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """A loop for each process, since a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"oarlock-{process}", daemon=True).start()
    return loop
