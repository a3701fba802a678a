"""The one interface under `logs`, `why` and the Python API."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing

from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import LogLine, Selection, log_line
from oarlock.client.read.status import Status, status_of
from oarlock.model.events import Event, Output
from oarlock.model.job import Json


class JobReader(ABC):
    """One job, on a cluster or in a run folder. `client.find.open_job` chooses which."""

    # The job object, as of opening the reader.
    job: Json

    async def status(self) -> Status:
        return status_of(self.job)

    @abstractmethod
    async def why(self) -> Diagnosis: ...

    @abstractmethod
    def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        """The output so far and notices about it. With `follow`, until the job has ended.

        Following a cluster job gives Progress too. Raises Error if no replica is selected.
        """

    async def logs(self, selection: Selection, *, follow: bool) -> AsyncGenerator[LogLine, None]:
        """The output alone."""
        async with aclosing(self.events(selection, follow=follow)) as events:
            async for event in events:
                if isinstance(event, Output):
                    yield log_line(event)
