"""The one interface under `logs`, `why` and the Python API."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing

from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import LogLine, Selection, log_line
from oarlock.client.read.status import Status, status_of
from oarlock.model.archive import Entry
from oarlock.model.events import Event, Notice, Output
from oarlock.model.job import Json
from oarlock.model.observation import Pod


class JobReader(ABC):
    """One job, on a cluster or in a run folder. `client.find.open_job` chooses which."""

    # The job object, as of opening the reader.
    job: Json

    async def status(self) -> Status:
        return status_of(self.job)

    @abstractmethod
    async def why(self) -> Diagnosis: ...

    async def pods(self) -> list[Pod] | None:
        """The pods, or an empty list if they may not be listed. None for a run folder."""
        return None

    @abstractmethod
    async def archive(self) -> list[Entry]:
        """The evidence that was kept with the job. Raises Error if it may not be read."""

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
