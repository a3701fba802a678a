"""What a local run left in its folder: its logs, and why it ended as it did."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path

from oarlock.client.errors import Error, JobNotFound
from oarlock.client.files.results import Wanted, WorkingDirectory, fetch_from, made_in, summary_of
from oarlock.client.files.shell import LocalShell
from oarlock.client.files.transfer import Tally, Transfer
from oarlock.client.read.diagnosis import Diagnosis, diagnose
from oarlock.client.read.logs import Selection, shown_container
from oarlock.client.read.reader import JobReader
from oarlock.client.read.remedies import remedy
from oarlock.client.read.status import job_kind, job_model, job_sizes, job_state
from oarlock.local.folder import LogFile, NotARunFolder, RunFolder
from oarlock.local.log_files import LogCursor, times_path
from oarlock.model.archive import Entry
from oarlock.model.cause import Cause
from oarlock.model.events import Event, Notice, Output
from oarlock.model.job import Job, Json
from oarlock.model.replica import name_some
from oarlock.model.results import CODE_VOLUME, mounted_in_code

_POLL_SECONDS = 0.2
_LINES_AT_ONCE = 1000


class FolderReader(JobReader):
    def __init__(self, path: Path | str) -> None:
        """Raises JobNotFound unless `path` is a run folder."""
        try:
            self._folder = RunFolder.open(path)
        except NotARunFolder as error:
            raise JobNotFound(str(error)) from None
        self.path = self._folder.path
        # Read first, or a run that ends between the two reads would look abandoned.
        active = self._folder.active
        self.job = self._folder.job()
        # The run's process died without a result.
        self.abandoned = not active and job_state(self.job).phase.live

    async def latest(self) -> Json:
        return self._folder.job()

    @property
    def label(self) -> str:
        return self.path.resolve().name

    async def why(self) -> Diagnosis:
        path = short_path(self._folder.path)
        diagnosis = diagnose(self.job, path, local=True)
        if results := await self.about_results():
            diagnosis = replace(diagnosis, advice=(*diagnosis.advice, results))
        if not self.abandoned:
            return diagnosis
        last = diagnosis.message
        message = f"The run's process died without a result. Its last status was: {last}"
        advice = remedy(Cause.ABANDONED, self.job, path)
        return replace(diagnosis, cause=Cause.ABANDONED.value, message=message, advice=(advice,))

    async def fetch(self, wanted: Wanted, tally: Tally) -> Transfer:
        if not (directory := self._working_directory()):
            raise Error("the run had no --code, so its files are where it wrote them")
        folder = wanted.folder(self.label)
        await fetch_from([directory], wanted, folder, tally)
        return tally.result(folder)

    async def code(self) -> bytes:
        try:
            return self._folder.code.read_bytes()
        except FileNotFoundError:
            return b""

    async def about_results(self) -> str:
        """What a run with --code made, if anything, and how to get it."""
        if directory := self._working_directory():
            with suppress(Error):
                if files := await made_in(directory, (), Tally()):
                    fetch = f"`oarlock fetch {short_path(self._folder.path)}`"
                    return f"It made {summary_of(files.values())}. {fetch} brings them."
        return ""

    def _working_directory(self) -> WorkingDirectory | None:
        path = (self._folder.volumes / "claims" / CODE_VOLUME).resolve()
        if not path.is_dir():
            return None
        roles = model.roles.values() if (model := job_model(self.job)) else ()
        mains = [role.main_container(role.template["spec"]) for role in roles]
        mounted = [name for main in mains for name in mounted_in_code(main)]
        return WorkingDirectory("", LocalShell(str(path), short_path(path)), mounted, str(path))

    async def archive(self) -> list[Entry]:
        return self._folder.archive()

    async def ask(self, request: str, value: str) -> None:
        if not self._folder.active:
            raise Error(f"the run in {short_path(self._folder.path)} is over")
        path = self._folder.path / "requests" / request.removeprefix("oarlock/")
        try:
            path.parent.mkdir(exist_ok=True)
            draft = path.with_suffix(".new")
            draft.write_text(value)
            draft.replace(path)
        except OSError as error:
            raise Error(f"cannot write {short_path(path)}: {error.strerror}") from None

    async def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        """The lines are ordered by attempt, and then by replica or, with time stamps, by time."""
        folder = self._folder
        selection = selection.resolved(job_state(self.job), job_sizes(self.job))
        model = job_model(self.job)
        cursors: dict[LogFile, LogCursor] = {}

        def output(log: LogFile, tail: int | None, growing: bool) -> Iterator[Output]:
            if log not in cursors:
                cursors[log] = LogCursor(log.path, tail, selection.since)
            label = shown_container(log.container, self._main_containers(model, log))
            for text, at in cursors[log].lines(growing=growing):
                yield Output(log.replica, label, log.attempt, text, at=selection.shown(at))

        for notice in self._gaps(selection, follow):
            yield notice
        latest = selection.attempt or 0
        tail = selection.tail
        while True:
            more = follow and folder.active and not _is_over(folder.job(), selection)
            for attempt, logs in groupby(self._logs(selection), lambda log: log.attempt):
                if attempt > latest:
                    latest = attempt
                    yield Notice(f"Attempt {attempt} begins.")
                outputs = [output(log, tail, more) for log in logs]
                by_time = heapq.merge(*outputs, key=lambda line: line.at or 0)
                lines = iter(by_time) if selection.timestamps else chain(*outputs)
                while batch := await asyncio.to_thread(list, islice(lines, _LINES_AT_ONCE)):
                    for line in batch:
                        yield line
            if not more:
                return
            tail = None
            await asyncio.sleep(_POLL_SECONDS)

    def _main_containers(self, model: Job | None, log: LogFile) -> Sequence[str]:
        if model and (role := model.roles.get(log.replica.role)):
            return role.main_containers
        # A folder does not keep a TrainJob's own runtime, but its logs name the containers.
        containers = [{"name": path.stem} for path in log.path.parent.glob("*.log")]
        return job_kind(self.job).main_containers({"containers": containers})

    def _logs(self, selection: Selection) -> list[LogFile]:
        wanted = (
            log
            for log in self._folder.logs()
            if selection.takes(log.replica, log.attempt)
            and selection.takes_container(log.container)
        )
        return sorted(wanted, key=lambda log: log.attempt)

    def _gaps(self, selection: Selection, follow: bool) -> Iterator[Notice]:
        logs = self._logs(selection)
        untimed = any(log.path.stat().st_size and not times_path(log.path).exists() for log in logs)
        if untimed and (selection.timestamps or selection.since is not None):
            yield Notice("This folder has no times, so every line is shown, without one.", True)
        if selection.attempt is not None and not (follow or selection.container):
            absent = set(selection.among(job_sizes(self.job))) - {log.replica for log in logs}
            if absent:
                yield Notice(f"{name_some(absent)} did not start in attempt {selection.attempt}.")


def _is_over(job: Json, selection: Selection) -> bool:
    state = job_state(job)
    return not state.phase.live or selection.is_over(state)


def short_path(path: Path) -> str:
    """The path, made relative if it lies below the current directory."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) and path != here else path)
