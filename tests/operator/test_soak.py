"""A short soak, and that its checker can fail."""

import subprocess
import sys

import pytest

from oarlock.kinds.registry import KINDS
from soak import jobs
from soak.checker import Checker
from soak.run import soak
from testbed.apiserver import ApiServer
from tests.support.operator import install_crds


@pytest.fixture
def server(tmp_path):
    """With no CRD for PodGroups, since nothing here would admit a Volcano Job's."""
    with ApiServer(tmp_path) as started:
        install_crds(started)
        yield started


@pytest.mark.timeout(600)
async def test_a_hundred_faults_break_no_invariant(server):
    outcome = await soak(server, [sys.executable, "-m", "oarlock", "operator"], 100, seed=1)
    assert outcome.violations == []
    assert outcome.faults.total() >= 100
    assert outcome.pods > len(jobs.NAMES) * jobs.RANKS
    assert outcome.starts_in_place.total() > 0


def test_the_soak_has_every_kind():
    soaked = {(kind.api_version, kind.name) for kind in jobs.KINDS.values()}
    assert soaked == {(kind.api_version, kind.name) for kind in KINDS}


def test_the_soak_imports_nothing_of_oarlock():
    script = "import sys; sys.modules['oarlock'] = None; import soak.__main__"
    subprocess.run([sys.executable, "-c", script], check=True)


JOB = "pytorch-job"


def pod(change, rank, phase="Pending", attempt=0, uid="first", agent=False):
    metadata = {
        "name": f"{JOB}-{rank}-0",
        "labels": {"oarlock/attempt": str(attempt)},
        "annotations": {"oarlock/agent-template": "digest"} if agent else {},
        "ownerReferences": [{"uid": uid}],
    }
    body = {"metadata": metadata, "status": {"phase": phase}}
    return lambda checker: checker.see_pod(change, body)


def starts(rank):
    return lambda checker: checker.see_start(f"{JOB}-{rank}-0")


def crashes(rank):
    return lambda checker: checker.see_exit(f"{JOB}-{rank}-0", crashed=True)


def waits_for(rank, attempt):
    return lambda checker: checker.see_restart(f"{JOB}-{rank}-0", attempt)


def job(phase="Running", **counts):
    record = {"phase": phase, "attempt": 0, "restarts": 0, "retries": 0} | counts
    body = {"metadata": {"name": JOB, "uid": "first"}, "status": {"oarlock": record}}
    return lambda checker: checker.see_job("MODIFIED", body)


WORKER_GOES = pod("DELETED", "worker")


@pytest.mark.parametrize(
    ("events", "violation"),
    [
        ([WORKER_GOES, pod("ADDED", "worker", uid="second")], "of an earlier job"),
        ([WORKER_GOES, pod("ADDED", "worker", attempt=1)], "attempt 1 was created beside"),
        ([WORKER_GOES, pod("ADDED", "worker")], "was replaced alone"),
        ([WORKER_GOES], "has 1 running pods"),
        ([job("Failed")], "failed, though"),
        ([job("Succeeded")], "its leader never finished"),
        ([job("Succeeded"), job()], "had succeeded"),
        ([job(restarts=1), job()], "went back"),
        ([job(retries=1)], "1 retries on 0 crashes"),
    ],
)
def test_the_checker_notices(events, violation):
    running = [pod("ADDED", "master", "Running"), pod("ADDED", "worker", "Running"), job()]
    assert verdict(running) == ""
    assert violation in verdict(running + events)


WITH_AGENTS = [
    pod("ADDED", "master", "Running", agent=True),
    pod("ADDED", "worker", "Running", agent=True),
    starts("master"),
    starts("worker"),
    job(),
]
WORKER_WAITS = [crashes("worker"), job(attempt=1, retries=1), waits_for("worker", 1)]


def test_the_checker_allows_a_restart_in_place():
    rest = [waits_for("master", 1), starts("master"), starts("worker")]
    assert verdict(WITH_AGENTS + WORKER_WAITS + rest) == ""


@pytest.mark.parametrize(
    ("events", "violation"),
    [
        ([*WORKER_WAITS, starts("worker")], f"attempt 1 while {JOB}-master-0 ran attempt 0"),
        ([*WORKER_WAITS, waits_for("master", 1), starts("master")], "2 running pods and 1 command"),
        ([crashes("worker")], "2 running pods and 1 command"),
        ([crashes("worker"), job(retries=2)], "2 retries on 1 crashes"),
        ([WORKER_GOES, pod("ADDED", "worker", attempt=1, agent=True)], "was created beside"),
        ([WORKER_GOES, pod("ADDED", "worker", agent=True)], "was replaced alone"),
    ],
)
def test_the_checker_notices_with_agents(events, violation):
    assert verdict(WITH_AGENTS) == ""
    assert violation in verdict(WITH_AGENTS + events)


def verdict(events):
    checker = Checker(ranks=2)
    for event in events:
        event(checker)
    return " ".join(checker.conclude())
