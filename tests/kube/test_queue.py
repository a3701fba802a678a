import asyncio
import selectors

import pytest

from oarlock.kube.queue import WorkQueue


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.DefaultSelector()
        selector.select = self.skip
        super().__init__(selector)

    def skip(self, seconds):
        assert seconds is not None, "waiting for something that cannot happen"
        self.now += seconds
        return []

    def time(self):
        return self.now


def in_virtual_time(scenario):
    def test():
        loop = VirtualTimeLoop()
        try:
            loop.run_until_complete(scenario(WorkQueue()))
        finally:
            loop.close()

    return test


async def drain(queue):
    """Every key that is handed out in the next hour, with its delay."""
    loop = asyncio.get_running_loop()
    started, handed = loop.time(), []
    try:
        async with asyncio.timeout(3600):
            while True:
                key = await queue.get()
                handed.append((key, round(loop.time() - started, 3)))
                queue.done(key)
    except TimeoutError:
        return handed


@in_virtual_time
async def test_a_burst_on_one_key_runs_once(queue):
    for key in "aaabab":
        queue.add(key)
    assert len(queue) == 2
    assert await drain(queue) == [("a", 0), ("b", 0)]
    assert len(queue) == 0


@in_virtual_time
async def test_a_key_added_while_running_runs_again_afterwards(queue):
    queue.add("a")
    await queue.get()
    queue.add("a")
    assert await drain(queue) == []
    queue.done("a")
    assert await drain(queue) == [("a", 0)]


@in_virtual_time
async def test_the_earliest_timer_wins(queue):
    for seconds in (20, 5, 10):
        queue.add_after("a", seconds)
    assert await drain(queue) == [("a", 5)]


@in_virtual_time
async def test_a_forgotten_timer_makes_way_for_a_later_one(queue):
    for key in "ab":
        queue.add_after(key, 5)
        queue.forget(key)
    queue.add_after("a", 20)
    assert await drain(queue) == [("a", 20)]


@in_virtual_time
async def test_retries_back_off_per_key_until_forgotten(queue):
    delays = []
    for _ in range(11):
        queue.retry("a")
        delays += [delay for _, delay in await drain(queue)]
    assert delays == pytest.approx([0.1 * 2**n for n in range(9)] + [30, 30])
    queue.retry("a")
    queue.retry("b")
    assert await drain(queue) == [("b", 0.1), ("a", 30)]
    queue.forget("a")
    queue.retry("a")
    assert await drain(queue) == [("a", 0.1)]


@in_virtual_time
async def test_a_held_key_waits_and_its_adds_coalesce(queue):
    queue.add("a")
    queue.hold("a", 1)
    queue.hold("a", 3)
    queue.hold("a", 2)
    queue.add_after("a", 1)
    queue.add("b")
    queue.hold("never added", 1)
    assert await drain(queue) == [("b", 0), ("a", 3)]
