"""The Git commit that a job's code comes from."""

import subprocess
from pathlib import Path

from oarlock.model.experiment import DIRTY

_GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
_PATIENCE = 10


def commit_of(folder: Path) -> str | None:
    """Ends in DIRTY if a file in `folder` is changed or new. None without Git or a commit."""
    argv = [*_GIT, "status", "--porcelain=v2", "--branch", "--", ".", ":(exclude).oarlock"]
    try:
        said = subprocess.run(argv, cwd=folder, capture_output=True, check=True, timeout=_PATIENCE)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = said.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ") if lines else ""
    if not commit.isalnum():
        return None
    return commit if all(line.startswith("#") for line in lines) else commit + DIRTY
