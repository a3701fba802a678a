"""The real Helm, from conda-forge."""

import subprocess
from pathlib import Path

from testbed.cache import conda_prefix

CHART = str(Path(__file__).parents[2] / "deploy/chart")


def helm(*args, env=None):
    program = conda_prefix("helm", "kubernetes-helm 4.*") / "bin/helm"
    done = subprocess.run([program, *args], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
