"""What a local run left in its folder: its logs, and why it ended as it did."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from oarlock.client.diagnosis import Diagnosis, diagnose
from oarlock.client.errors import JobNotFound
from oarlock.client.logs import Selection, last_frame, shown_container
from oarlock.client.remedies import Finding, remedy
from oarlock.client.status import job_kind, job_sizes, job_state
from oarlock.local.folder import NotARunFolder, RunFolder
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.problem import InvalidJob
from oarlock.model.state import Phase

_POLL_SECONDS = 0.2


def open_folder(path: Path | str) -> RunFolder:
    try:
        return RunFolder.open(path)
    except NotARunFolder as error:
        raise JobNotFound(str(error)) from None


def diagnose_folder(folder: RunFolder) -> Diagnosis:
    active, job = folder.active, folder.job()
    diagnosis = diagnose(job, short_path(folder.path), local=True)
    state = job_state(job)
    if active or state.phase.final or state.phase is Phase.SUSPENDED:
        return diagnosis
    words = f"The run's process died without a result. Its last status was: {state.message}"
    advice = remedy(Finding.ABANDONED, short_path(folder.path))
    return replace(diagnosis, cause=Finding.ABANDONED.value, message=words, advice=(advice,))


def folder_logs(
    folder: RunFolder, selection: Selection, *, follow: bool = False
) -> Iterator[Output | Notice]:
    """Attempt by attempt, and in each replica by replica: the files hold no times."""
    job = folder.job()
    selection.among(job_sizes(job))
    main_containers = _deciding(job)
    offsets: dict[Path, int] = {}
    attempt, backlog = 0, True
    while True:
        more = follow and folder.active and not _over(folder.job())
        for log in sorted(folder.logs(), key=lambda each: each.attempt):
            if not (selection.takes(log.replica) and selection.takes_container(log.container)):
                continue
            with log.path.open("rb") as file:
                file.seek(offsets.get(log.path, 0))
                data = file.read()
            if more:
                data = data[: data.rfind(b"\n") + 1]
            offsets[log.path] = offsets.get(log.path, 0) + len(data)
            lines = list(map(last_frame, data.removesuffix(b"\n").split(b"\n"))) if data else []
            if log.attempt > attempt:
                attempt = log.attempt
                yield Notice(f"Attempt {attempt} begins.")
            label = shown_container(log.container, main_containers.get(log.replica.role, ()))
            for text in selection.last(lines) if backlog else lines:
                yield Output(log.replica, label, log.attempt, text)
        if not more:
            return
        backlog = False
        time.sleep(_POLL_SECONDS)


def short_path(path: Path) -> str:
    """Relative if it lies below the current directory."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) and path != here else path)


def _over(job: Json) -> bool:
    phase = job_state(job).phase
    return phase.final or phase is Phase.SUSPENDED


def _deciding(job: Json) -> Mapping[str, tuple[str, ...]]:
    try:
        return {
            name: role.main_containers for name, role in job_kind(job).load(job).job.roles.items()
        }
    except InvalidJob:
        return {}
