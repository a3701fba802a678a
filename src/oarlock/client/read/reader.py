"""The one interface under `logs`, `why`, `stacks`, `restart` and the Python API."""

import asyncio
import time
import uuid
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing

from oarlock.client.errors import Error
from oarlock.client.files.code import unpack
from oarlock.client.files.results import Wanted
from oarlock.client.files.transfer import Tally, Transfer
from oarlock.model.archive import Entry
from oarlock.model.cause import Cause
from oarlock.model.events import Event, Notice, Output
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.stacks import (
    CANCEL_REQUEST,
    RESTART_REQUEST,
    STACKS_REQUEST,
    Stacks,
    restart_request,
    stacks_in,
)
from .diagnosis import Diagnosis
from .logs import LogLine, Selection, log_line
from .status import Status, job_state, status_of

ANSWER_TIMEOUT = 30.0

_POLL_SECONDS = 0.25


class JobReader(ABC):
    """One job, on a cluster or in a run folder. `client.find.open_job` chooses which."""

    # The job object, as of opening the reader.
    job: Json

    @property
    def label(self) -> str:
        """What tells it from the others of its group."""
        return str(self.job["metadata"]["name"])

    async def status(self) -> Status:
        return status_of(self.job)

    @abstractmethod
    async def latest(self) -> Json:
        """The job object as it is now."""

    @abstractmethod
    async def why(self) -> Diagnosis: ...

    async def pods(self) -> list[Pod] | None:
        """The pods, or an empty list if they may not be listed. None for a run folder."""
        return None

    @abstractmethod
    async def archive(self) -> list[Entry]:
        """The evidence that was kept with the job. Raises Error if it may not be read."""

    @abstractmethod
    async def fetch(self, wanted: Wanted, tally: Tally) -> Transfer:
        """Copy what the job made or changed. Raises Error unless all of it came."""

    @abstractmethod
    async def code(self) -> bytes:
        """The tarball that was shipped. Empty if there is none."""

    async def fetch_code(self, wanted: Wanted, tally: Tally) -> Transfer:
        return unpack(await self.code(), wanted, self.label, tally)

    @abstractmethod
    async def about_results(self) -> str:
        """What a job with --code has made, and how to get it. Empty if there is nothing to say."""

    @abstractmethod
    async def ask(self, request: str, value: str) -> None:
        """Leave a request for whoever runs the job. `request` is the annotation's key."""

    @abstractmethod
    def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        """The output so far and notices about it. With `follow`, until the job has ended.

        Following a cluster job gives Snapshots too. Raises Error if no replica is selected.
        """

    async def logs(self, selection: Selection, *, follow: bool) -> AsyncGenerator[LogLine, None]:
        """The output alone. What is missing of it is a Python warning."""
        async with aclosing(self.events(selection, follow=follow)) as events:
            async for event in events:
                if isinstance(event, Output):
                    yield log_line(event)
                elif isinstance(event, Notice) and event.warning:
                    warnings.warn(event.text, stacklevel=2)

    async def restart(self) -> None:
        state = job_state(self.job)
        metadata = self.job["metadata"]
        if not state.phase.live:
            raise Error(f"{metadata['name']} is {state.phase}, so it has no attempt to restart")
        await self.ask(RESTART_REQUEST, restart_request(metadata.get("uid", ""), state.attempt))

    async def cancel(self) -> bool:
        """End the job, and return once that is stored. False if it had ended already."""
        if job_state(self.job).phase.final:
            return False
        await self.ask(CANCEL_REQUEST, self.job["metadata"].get("uid", ""))
        deadline = time.monotonic() + ANSWER_TIMEOUT
        while not (state := job_state(await self.latest())).phase.final:
            if time.monotonic() > deadline:
                raise Error(
                    f"{self.job['metadata']['name']} is still {state.phase} after"
                    f" {ANSWER_TIMEOUT:g} s: check that an operator of this release serves it"
                )
            await asyncio.sleep(_POLL_SECONDS)
        return state.cause is Cause.CANCELLED

    async def stacks(self) -> Stacks:
        """Every rank's stack now. Of a job that does not run, the last that were kept."""
        state = job_state(self.job)
        name = self.job["metadata"]["name"]
        if not state.phase.live:
            if kept := stacks_in(await self.archive()):
                return kept[-1]
            raise Error(f"{name} is {state.phase}, and no stacks were kept of it")
        request = uuid.uuid4().hex
        deadline = time.monotonic() + ANSWER_TIMEOUT
        await self.ask(STACKS_REQUEST, request)
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            for answer in stacks_in(await self.archive()):
                if answer.request == request:
                    if not answer.stacks:
                        raise Error(f"{name} has no stacks to show. {answer.message}")
                    return answer
        raise Error(
            f"no stacks of {name} came within {ANSWER_TIMEOUT:g} s: check that an operator"
            " serves it, and may create and update ConfigMaps"
        )
