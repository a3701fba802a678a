import asyncio
import os

import pytest

from oarlock.cli.screen import Screen
from oarlock.client.cluster.connection import run_together
from oarlock.model.events import Output
from oarlock.model.replica import Replica


def test_a_closed_pipe_ends_the_following_of_several_jobs_with_an_ordinary_error():
    async def events():
        yield Output(Replica("worker", 0), None, 0, "step 1")

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream, pytest.raises(BrokenPipeError):
        asyncio.run(run_together([Screen(stream).relay("a", events()), asyncio.Event().wait()]))
