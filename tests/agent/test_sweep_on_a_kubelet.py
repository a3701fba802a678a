"""The words of a local sweep, on a node where agents reach the operator."""

from pathlib import Path

import pytest

import oarlock as api
from tests.cli.conftest import aim, oarlock
from tests.cli.test_sweeps import COMMAND, IMAGE, RANKED, RATES, project, rank_fetch_and_remove
from tests.support.node import operating

__all__ = ["aim", "oarlock", "project"]

pytestmark = pytest.mark.kubelet


@pytest.fixture(autouse=True)
def namespace_with_a_claim(aim, tenant):
    aim(tenant.server, tenant.namespace)
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}}
    tenant.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "work"}, "spec": claim})
    with operating(tenant):
        yield


def test_six_trials(oarlock, project, tenant):
    words = "--group=g", "--code=.", "--results=work", f"--sweep=lr={RATES}", *IMAGE, *COMMAND
    oarlock("submit", *words)
    assert len(tenant.list("secrets", "oarlock/carried")) == 1
    oarlock("wait", "--group", "g", "--timeout", "4m")
    rank_fetch_and_remove(oarlock, project)


@pytest.mark.slow
def test_six_trials_from_python(project, tenant):
    job = api.command_job(COMMAND[1:], image=IMAGE[1])
    group = api.sweep(job, {"lr": RATES.split(",")}, code=".", results="work")
    group.wait(timeout=240)

    ranked = group.statuses("loss")
    assert [status.values["lr"] for status in ranked] == RANKED
    assert ranked[-1].diverged and ranked[0].commit == project
    assert Path(group.best().fetch().destination, "model.txt").read_text() == "0.1"
    group.delete(except_best="loss")
    assert list(tenant.list("pytorchjobs")) == [ranked[0].name]
