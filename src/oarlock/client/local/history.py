"""The runs that were made in the current directory."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from oarlock.client.errors import Error
from oarlock.client.read.status import status_of
from oarlock.local.folder import RUNS, NotARunFolder, RunFolder
from oarlock.model.cause import Cause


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
    """The oldest first. Whatever else lies among them is left out, and so is never pruned."""
    found = []
    for path in RUNS.glob("*"):
        with suppress(NotARunFolder, OSError, Error):
            if not path.is_symlink():
                found.append(_read(RunFolder.open(path)))
    return sorted(found, key=lambda run: run.began_at)


def _read(folder: RunFolder) -> PastRun:
    # In this order, or a run that ends between the two reads would look abandoned.
    active, status = folder.active, status_of(folder.job())
    is_over = status.finished or status.phase == "Suspended"
    abandoned = not (active or is_over)
    return PastRun(
        folder=str(folder.path),
        name=status.name,
        phase="Unknown" if abandoned else status.phase,
        cause=Cause.ABANDONED.value if abandoned else status.cause,
        restarts=status.restarts,
        began_at=_written(folder.path / "run.json"),
        # The process may be a notebook's, which outlives its runs.
        ended_at=_written(folder.path / "job.json") if is_over or abandoned else None,
        bytes=_size(folder.path),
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
