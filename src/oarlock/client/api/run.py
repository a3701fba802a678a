"""The API for running a job on this machine."""

import html
import os
import queue
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from oarlock.client.files.results import Wanted
from oarlock.client.files.transfer import Transfer, warning_tally
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.local.runs import LocalRuns, host_paths
from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import LogLine, Selection, Since, log_line
from oarlock.client.read.status import Status
from oarlock.client.source.loading import Bundle, Source
from oarlock.client.source.options import JobOptions, load_with
from oarlock.local.preflight import Options
from oarlock.model.events import Event, Notice, Output
from oarlock.model.job import Json
from oarlock.model.text import printable
from . import background


@dataclass(frozen=True, slots=True)
class Run:
    """A local run, read from its folder. `Run(folder)` opens an earlier one."""

    folder: Path

    def _repr_html_(self) -> str:
        return f"{self.status()._repr_html_()}<code>{html.escape(str(self.folder))}</code>"

    def status(self) -> Status:
        """The run as it is now."""
        return background.finish(FolderReader(self.folder).status())

    def logs(
        self,
        *,
        role: str | None = None,
        replica: str | None = None,
        tail: int | None = None,
        attempt: int | None = None,
        previous: bool = False,
        since: Since | None = None,
        timestamps: bool = False,
    ) -> Iterator[LogLine]:
        """The output of every attempt, or of one `role` or one `replica`, such as "worker-1".

        `attempt` and `previous` choose one attempt. `since` is a time, or a duration such as "10m".
        """
        selection = Selection.of(role, replica, tail, attempt, previous, since, timestamps)
        lines = FolderReader(self.folder).logs(selection, follow=False)
        return background.iterate(lines, live=False)

    def fetch(
        self,
        *paths: str,
        to: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        code: bool = False,
    ) -> Transfer:
        """Copy what a run with `code` made or changed out of its folder, as `Job.fetch` does."""
        with warning_tally() as tally:
            reader = FolderReader(self.folder)
            fetch = reader.fetch_code if code else reader.fetch
            return background.finish(fetch(Wanted(paths, to, overwrite), tally))

    def why(self) -> Diagnosis:
        """Why it is waiting or has failed, and what to do."""
        return background.finish(FolderReader(self.folder).why())


def run(
    source: Source | Sequence[Source],
    *,
    path_map: Mapping[str, str | os.PathLike[str]] | None = None,
    max_restarts: int | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    on_log: Callable[[LogLine], object] | None = print,
    **options: Unpack[JobOptions],
) -> Run:
    """Run the one job in `source` as processes, and return when it has ended, well or not.

    `source` is a file, a folder, a manifest as a dictionary, or a list of those. `path_map` gives
    paths of this machine for paths in the container. `on_log` is called with each line of output,
    on the calling thread; with None the run is silent. A KeyboardInterrupt stops the replicas,
    and is raised again once they have ended.

    Raises ManifestError, and starts nothing, if the job cannot run.
    """
    bundle = load_with(source, options, local=True)
    bundle.only_job()
    settings = Options(Path(run_dir) if run_dir else None, host_paths(path_map or {}), max_restarts)
    (only,) = run_loaded(bundle, settings, on_log)
    return only


def run_loaded(
    bundle: Bundle,
    settings: Options,
    on_log: Callable[[LogLine], object] | None,
    parallel: int | None = None,
) -> list[Run]:
    events = queue.SimpleQueue[Event | None]()
    runs = LocalRuns(bundle, settings, lambda _, event: events.put(event))
    for warning in runs.warnings:
        warnings.warn(str(warning), stacklevel=3)
    running = background.start(runs.execute(parallel))
    running.add_done_callback(lambda _: events.put(None))
    try:
        while event := events.get():
            if on_log and isinstance(event, Output) and not event.partial:
                on_log(log_line(event))
            elif on_log and isinstance(event, Notice):
                print(f"oarlock: {printable(str(event))}", file=sys.stderr)
    except KeyboardInterrupt as interrupt:
        _stop(runs, running)
        if bundle.sweep and not running.exception():
            interrupt.add_note(runs.which_started(running.result()))
        raise
    finally:
        _stop(runs, running)
    return [Run(runs.folder(label)) for label in running.result()]


def _stop(runs: LocalRuns, running: Future[dict[str, Json]]) -> None:
    while not running.done():
        runs.interrupt()
        # A second interrupt comes round again, and kills.
        with suppress(KeyboardInterrupt):
            running.exception()
