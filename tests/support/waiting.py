"""Wait for a condition instead of sleeping."""

import asyncio
import inspect
import time


def eventually(predicate, timeout=30, interval=0.05):
    """Return the predicate's first truthy value. An AssertionError from it means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := predicate():
                return last
        except AssertionError as error:
            last = error
        _fail_if_late(deadline, timeout, last)
        time.sleep(interval)


async def eventually_async(predicate, timeout=30, interval=0.05):
    """Like `eventually`, but the event loop runs meanwhile and the predicate may be async."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = predicate()
            if inspect.isawaitable(last):
                last = await last
            if last:
                return last
        except AssertionError as error:
            last = error
        _fail_if_late(deadline, timeout, last)
        await asyncio.sleep(interval)


def _fail_if_late(deadline, timeout, last):
    __tracebackhide__ = True
    if time.monotonic() < deadline:
        return
    if isinstance(last, AssertionError):
        raise AssertionError(f"still failing after {timeout} s: {last}") from last
    raise AssertionError(f"still {last!r} after {timeout} s")
