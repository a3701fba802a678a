import asyncio
import os
import sys
from dataclasses import replace

import pytest

from oarlock.cli.screen import Screen
from oarlock.client.cluster.connection import run_together
from oarlock.model.cause import Cause
from oarlock.model.events import Output, Snapshot
from oarlock.model.replica import Replica
from oarlock.model.state import AttemptEnd, Phase, State


def test_a_closed_pipe_ends_the_following_of_several_jobs_with_an_ordinary_error():
    async def events():
        yield Output(Replica("worker", 0), None, 0, "step 1")

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream, pytest.raises(BrokenPipeError):
        asyncio.run(run_together([Screen(stream).relay("a", events()), asyncio.Event().wait()]))


async def test_each_crash_is_told_once_although_its_record_changes(capsys):
    first = AttemptEnd(0, Cause.CRASHED, "worker-0 crashed.", at=1.0004)
    counted, second = replace(first, at=1.0, steps_lost=3), replace(first, attempt=1, at=2)
    screen = Screen(sys.stdout)

    for history in ((), (first,), (counted,), (counted, second)):
        screen.show_event("a", Snapshot(State(phase=Phase.RESTARTING, history=history), ()))

    assert capsys.readouterr().err == "oarlock: worker-0 crashed. Restarting.\n" * 2
