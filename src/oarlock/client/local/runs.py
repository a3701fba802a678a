"""The jobs of one source, run together on this machine."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from oarlock.client.errors import ManifestError
from oarlock.client.files.code import tarball_in
from oarlock.client.source.loading import Bundle, LoadedJob, random_suffix, title
from oarlock.client.source.options import expand_home
from oarlock.local.preflight import Options
from oarlock.local.run import LocalRun
from oarlock.local.sources import USED_KINDS
from oarlock.manifest import LocatedProblem
from oarlock.model.events import Event, Notice
from oarlock.model.job import FROM_FLAGS, Json
from oarlock.model.problem import InvalidJob, Problem

# Called with the job's label, which is its name unless two jobs share one.
JobListener = Callable[[str, Event], None]


class LocalRuns:
    """A run for each job. Raises ManifestError, and starts none, unless all can run here."""

    def __init__(self, bundle: Bundle, options: Options, listener: JobListener) -> None:
        jobs = [_named(job, bundle) for job in bundle.jobs]
        names = [job.workload.job.name for job in jobs]
        self.jobs = {
            name if names.count(name) == 1 else f"{name}_{position}": job
            for position, (name, job) in enumerate(zip(names, jobs, strict=True), start=1)
        }
        self._runs: dict[str, LocalRun] = {}
        self._is_sweep, self._interrupted = bool(bundle.sweep), False
        self._tarball = tarball_in(document.body for document in bundle.generated)
        self.warnings = list(bundle.warnings)
        used = []
        for document in (*bundle.companions, *bundle.generated):
            if document.body["kind"] in USED_KINDS:
                used.append(document.body)
            else:
                message = f"{title(document.body)} is skipped: it means nothing without a cluster"
                self.warnings.append(document.locate(Problem((), message, warning=True)))
        findings: list[LocatedProblem] = []
        for label, job in self.jobs.items():
            own = options
            if options.folder and len(self.jobs) > 1:
                own = replace(options, folder=options.folder / label)
            from_flags = FROM_FLAGS in job.workload.metadata.labels
            tell = partial(_without_fields, listener) if from_flags else listener
            try:
                self._runs[label] = LocalRun(
                    job.workload, job.document.body, used, own, partial(tell, label)
                )
            except InvalidJob as invalid:
                findings += map(job.document.locate, invalid.problems)
        if findings:
            raise ManifestError([*self.warnings, *findings])

    async def execute(self, parallel: int | None = None) -> dict[str, Json]:
        """Each job's final object, by label. After an interrupt, those that wait never start."""
        room = asyncio.Semaphore(parallel or len(self._runs))
        tasks = {
            label: asyncio.create_task(self._in_turn(run, room))
            for label, run in self._runs.items()
        }
        _, others = await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_EXCEPTION)
        if others:
            self.interrupt()
            await asyncio.wait(others)
        try:
            return {label: final for label, task in tasks.items() if (final := task.result())}
        except InvalidJob as invalid:
            raise ManifestError(invalid.problems) from None

    async def _in_turn(self, run: LocalRun, room: asyncio.Semaphore) -> Json | None:
        async with room:
            if (self._interrupted and len(self._runs) > 1) or self._is_cancelled():
                return None
            # The run has made its folder by the time that it first waits.
            asyncio.get_running_loop().call_soon(self._keep_code, run)
            return await run.execute()

    def _is_cancelled(self) -> bool:
        started = (run.folder for run in self._runs.values() if hasattr(run, "folder"))
        return self._is_sweep and any(folder.sweep_cancelled.exists() for folder in started)

    def _keep_code(self, run: LocalRun) -> None:
        if self._tarball and hasattr(run, "folder"):
            with suppress(OSError):  # The run itself says that its folder cannot be written.
                run.folder.code.write_bytes(self._tarball)

    def which_started(self, started: Collection[str]) -> str:
        names = ", ".join(started) or "none"
        return f"Of the {len(self.jobs)} jobs, these were started and have a run folder: {names}."

    def folder(self, label: str) -> Path:
        return self._runs[label].folder.path

    def interrupt(self) -> None:
        """Stop the runs, from any thread: gracefully the first time, and at once the second."""
        self._interrupted = True
        for run in self._runs.values():
            run.interrupt()


def host_paths(path_map: Mapping[str, str | PathLike[str]]) -> dict[str, Path]:
    return {inside: expand_home(here).absolute() for inside, here in path_map.items()}


def _without_fields(listener: JobListener, label: str, event: Event) -> None:
    """Whoever typed flags has no manifest in which to look a field up."""
    if isinstance(event, Notice):
        event = replace(event, field="")
    listener(label, event)


def _named(job: LoadedJob, bundle: Bundle) -> LoadedJob:
    """Do for `generateName` what the API server would."""
    body = job.document.body
    if body["metadata"].get("name"):
        return job
    name = body["metadata"]["generateName"] + random_suffix()
    body = body | {"metadata": body["metadata"] | {"name": name}}
    workload = job.workload.kind.load(body, others=[other.body for other in bundle.companions])
    return LoadedJob(replace(job.document, body=body), workload)
