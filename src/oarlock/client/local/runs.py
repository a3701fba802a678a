"""The jobs of one source, run together on this machine."""

import asyncio
import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from oarlock.client.errors import ManifestError
from oarlock.client.source.loading import Bundle, LoadedJob, title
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

# The alphabet that the API server uses for generateName.
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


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

    async def execute(self) -> dict[str, Json]:
        """Each job's final object, by label."""
        tasks = {label: asyncio.create_task(run.execute()) for label, run in self._runs.items()}
        _, others = await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_EXCEPTION)
        if others:
            self.interrupt()
            await asyncio.wait(others)
        try:
            return {label: task.result() for label, task in tasks.items()}
        except InvalidJob as invalid:
            raise ManifestError(invalid.problems) from None

    def folder(self, label: str) -> Path:
        return self._runs[label].folder.path

    def interrupt(self) -> None:
        """Stop the runs, from any thread: gracefully the first time, and at once the second."""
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
    name = body["metadata"]["generateName"] + "".join(random.choices(_SUFFIX_ALPHABET, k=5))
    body = body | {"metadata": body["metadata"] | {"name": name}}
    workload = job.workload.kind.load(body, others=[other.body for other in bundle.companions])
    return LoadedJob(replace(job.document, body=body), workload)
