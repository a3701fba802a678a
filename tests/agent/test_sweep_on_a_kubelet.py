"""The words of a local sweep, on a node where agents reach the operator."""

import pytest

from tests.cli.conftest import aim, oarlock
from tests.cli.test_sweeps import COMMAND, IMAGE, RATES, project, rank_fetch_and_remove
from tests.support.node import operating

__all__ = ["aim", "oarlock", "project"]


@pytest.mark.kubelet
def test_six_trials(oarlock, aim, project, tenant):
    aim(tenant.server, tenant.namespace)
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}}
    tenant.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "work"}, "spec": claim})
    words = "--group=g", "--code=.", "--results=work", f"--sweep=lr={RATES}", *IMAGE, *COMMAND
    with operating(tenant):
        oarlock("submit", *words)
        assert len(tenant.list("secrets", "oarlock/carried")) == 1
        oarlock("wait", "--group", "g", "--timeout", "4m")
        rank_fetch_and_remove(oarlock, project)
