"""The runs that were made in the current directory."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from oarlock.client.errors import Error
from oarlock.client.read.status import as_abandoned, job_state, status_of
from oarlock.local.folder import RUNS
from .folder_reader import FolderReader


@dataclass(frozen=True, slots=True)
class PastRun:
    folder: str
    name: str
    phase: str
    cause: str
    restarts: int
    began_at: datetime
    # None while it runs.
    ended_at: datetime | None
    bytes: int


def past_runs() -> list[PastRun]:
    """The runs, oldest first. Whatever else lies among them is left out, and never pruned."""
    found = []
    for path in RUNS.glob("*"):
        with suppress(OSError, Error):
            if not path.is_symlink():
                found.append(_read(path))
    return sorted(found, key=lambda run: run.began_at)


def _read(folder: Path) -> PastRun:
    run = FolderReader(folder)
    status = as_abandoned(status_of(run.job)) if run.abandoned else status_of(run.job)
    is_over = run.abandoned or not job_state(run.job).phase.live
    return PastRun(
        folder=str(folder),
        name=status.name,
        phase=status.phase,
        cause=status.cause,
        restarts=status.restarts,
        began_at=_written(folder / "run.json"),
        # The process may be a notebook's, which outlives its runs.
        ended_at=_written(folder / "job.json") if is_over else None,
        bytes=_size(folder),
    )


def _written(file: Path) -> datetime:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # A run that goes on may have removed it.
                total += Path(parent, name).lstat().st_size
    return total
