"""The jobs of one source, run together on this machine."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from oarlock.client.errors import ManifestError
from oarlock.client.files.code import tarball_in
from oarlock.client.source.loading import Bundle, LoadedJob, random_suffix, title
from oarlock.client.source.options import expand_home
from oarlock.local.machine import Slot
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
        options = replace(options, code=tarball_in(each.body for each in bundle.generated))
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
        count = min(parallel or len(self._runs), len(self._runs))
        waiting = deque(self._runs)
        finals: dict[str, Json] = {}

        async def take_turns(slot: Slot) -> None:
            while waiting and not self._starts_no_more():
                label = waiting.popleft()
                finals[label] = await self._runs[label].execute(slot)

        # Only a sweep's jobs are alike, so that equal shares of the machine suit them.
        slots = [Slot(number, count) if self._is_sweep else Slot() for number in range(count)]
        tasks = [asyncio.create_task(take_turns(slot)) for slot in slots]
        _, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if others:
            self.interrupt()
            await asyncio.wait(others)
        try:
            await asyncio.gather(*tasks)
        except InvalidJob as invalid:
            raise ManifestError(invalid.problems) from None
        return {label: finals[label] for label in self._runs if label in finals}

    def _starts_no_more(self) -> bool:
        if self._interrupted:
            return len(self._runs) > 1  # A single run stores that it was interrupted.
        started = (run.folder for run in self._runs.values() if hasattr(run, "folder"))
        return self._is_sweep and any(folder.sweep_cancelled.exists() for folder in started)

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
