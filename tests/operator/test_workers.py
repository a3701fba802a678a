"""When a pass starts beside those that take every worker."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from oarlock.kube.queue import WorkQueue
from oarlock.operator import workers
from oarlock.operator.workers import MAX_OVERCOMMIT, Workers
from tests.support.waiting import eventually_async

COUNT = 4


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(workers, "STALL_SECONDS", 0.001)
    monkeypatch.setattr(workers, "STEP_SECONDS", 0.001)
    monkeypatch.setattr(workers, "LONG_PASS", 3600)


class Server:
    """Answers `pace` requests between any two looks at it, and lets no pass end."""

    def __init__(self, pace):
        self.pace, self.looks, self.passes = pace, 0, []

    def replies(self):
        self.looks += 1
        return self.looks * self.pace

    async def work(self, key):
        self.passes.append(key)
        await asyncio.Event().wait()


@asynccontextmanager
async def working(server, jobs):
    queue = WorkQueue()
    for key in range(jobs):
        queue.add(key)
    task = asyncio.create_task(Workers(COUNT, server.replies).run(queue, server.work))
    try:
        yield queue
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_passes_that_hang_make_room_for_others_up_to_a_limit():
    server, limit = Server(pace=0), COUNT * MAX_OVERCOMMIT
    async with working(server, limit + 5) as queue:
        await eventually_async(lambda: len(server.passes) >= limit)
        await asyncio.sleep(20 * workers.STEP_SECONDS)
        assert (server.passes, len(queue)) == (list(range(limit)), 5)


async def test_a_slow_server_that_answers_gets_no_more_passes_than_there_are_workers(monkeypatch):
    monkeypatch.setattr(workers, "STALL_SECONDS", 0.5)  # Longer than this process may be paused.
    server = Server(pace=COUNT)
    async with working(server, 10):
        await eventually_async(lambda: server.looks > 12)
        assert len(server.passes) == COUNT


async def test_long_passes_make_room_even_if_their_requests_are_answered(monkeypatch):
    monkeypatch.setattr(workers, "LONG_PASS", 0.01)
    server = Server(pace=COUNT)
    async with working(server, 10) as queue:
        await eventually_async(lambda: len(server.passes) == 10)
        assert len(queue) == 0
