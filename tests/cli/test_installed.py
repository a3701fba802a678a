"""The package as a user gets it: installed, with no checkout in sight."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.package import ROOT, install


def git_url(folder):
    """A repository of the working tree as it is now, committed or not."""
    git = ["git", f"--git-dir={folder / 'oarlock.git'}", f"--work-tree={ROOT}"]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "init", "--quiet", "--bare", folder / "oarlock.git"], check=True)
    subprocess.run([*git, "add", "--all"], check=True, cwd=ROOT)
    subprocess.run([*git, *author, "commit", "--quiet", "--message=Snapshot"], check=True)
    return f"git+{(folder / 'oarlock.git').as_uri()}"


@pytest.mark.training
def test_an_install_from_git_has_the_agent_and_trains_the_example(tmp_path):
    venv = install(git_url(tmp_path), tmp_path / "venv", sys.executable)
    argv = [venv / "bin/oarlock", "run", "--", "printenv", "OARLOCK_PROBE"]
    assert "master-0 | oarlock-" in subprocess.check_output(argv, cwd=tmp_path, text=True)
    shutil.copy(ROOT / "examples/pytorch.yaml", tmp_path)
    # The ranks find PyTorch through PATH. Oarlock has only the dependencies that it declares.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])

    done = subprocess.run(
        [venv / "bin/oarlock", "run", "pytorch.yaml"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "STEPS": "40"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "RESULT world=3 steps=40" in done.stdout
