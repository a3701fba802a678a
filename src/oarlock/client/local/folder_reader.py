"""What a local run left in its folder: its logs, and why it ended as it did."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path

from oarlock.client.errors import JobNotFound
from oarlock.client.read.diagnosis import Diagnosis, diagnose
from oarlock.client.read.logs import Selection, last_frame, shown_container
from oarlock.client.read.reader import JobReader
from oarlock.client.read.remedies import ClientCause, remedy
from oarlock.client.read.status import job_model, job_sizes, job_state
from oarlock.local.folder import NotARunFolder, RunFolder
from oarlock.model.events import Event, Notice, Output
from oarlock.model.job import Json
from oarlock.model.state import Phase

_POLL_SECONDS = 0.2


class FolderReader(JobReader):
    def __init__(self, path: Path | str) -> None:
        """Raises JobNotFound unless `path` is a run folder."""
        try:
            self._folder = RunFolder.open(path)
        except NotARunFolder as error:
            raise JobNotFound(str(error)) from None
        self.job = self._folder.job()

    async def why(self) -> Diagnosis:
        # In this order, or a run that ends between the two reads would look abandoned.
        active, job = self._folder.active, self._folder.job()
        path = short_path(self._folder.path)
        diagnosis = diagnose(job, path, local=True)
        if active or _has_ended(job):
            return diagnosis
        last = job_state(job).message
        message = f"The run's process died without a result. Its last status was: {last}"
        cause = ClientCause.ABANDONED
        return replace(diagnosis, cause=cause.value, message=message, advice=(remedy(cause, path),))

    async def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        """Ordered by attempt and then by replica, since the files hold no timestamps."""
        folder = self._folder
        selection.among(job_sizes(self.job))
        roles = model.roles if (model := job_model(self.job)) else {}
        main_containers = {name: role.main_containers for name, role in roles.items()}
        offsets: dict[Path, int] = {}
        attempt, backlog = 0, True
        while True:
            more = follow and folder.active and not _has_ended(folder.job())
            for log in sorted(folder.logs(), key=lambda log: log.attempt):
                if not (selection.takes(log.replica) and selection.takes_container(log.container)):
                    continue
                if log.attempt > attempt:
                    attempt = log.attempt
                    yield Notice(f"Attempt {attempt} begins.")
                lines = await asyncio.to_thread(_new_lines, log.path, offsets, growing=more)
                label = shown_container(log.container, main_containers.get(log.replica.role, ()))
                for text in selection.last(lines) if backlog else lines:
                    yield Output(log.replica, label, log.attempt, text)
            if not more:
                return
            backlog = False
            await asyncio.sleep(_POLL_SECONDS)


def _new_lines(path: Path, offsets: dict[Path, int], *, growing: bool) -> list[str]:
    """Advances the file's offset. While it is `growing`, an unfinished line is left for later."""
    with path.open("rb") as file:
        file.seek(offsets.setdefault(path, 0))
        data = file.read()
    if growing:
        data = data[: data.rfind(b"\n") + 1]
    offsets[path] += len(data)
    return list(map(last_frame, data.removesuffix(b"\n").split(b"\n"))) if data else []


def short_path(path: Path) -> str:
    """Relative if it lies below the current directory."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) and path != here else path)


def _has_ended(job: Json) -> bool:
    phase = job_state(job).phase
    return phase.final or phase is Phase.SUSPENDED
