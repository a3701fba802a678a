"""A short soak, and that its checker can fail."""

import subprocess
import sys

import pytest

from soak.checker import Checker
from soak.run import soak


@pytest.mark.timeout(600)
async def test_a_hundred_faults_break_no_invariant(unserved):
    outcome = await soak(unserved, [sys.executable, "-m", "oarlock", "operator"], 100, seed=1)
    assert outcome.violations == []
    assert outcome.faults.total() >= 100
    assert outcome.pods > 16 * 3


def test_the_soak_imports_nothing_of_oarlock():
    script = "import sys; sys.modules['oarlock'] = None; import soak.__main__"
    subprocess.run([sys.executable, "-c", script], check=True)


def pod(change, rank, phase="Pending", attempt=0, uid="first"):
    metadata = {"name": f"j-{rank}-0", "labels": {"oarlock/attempt": str(attempt)}}
    body = {"metadata": metadata | {"ownerReferences": [{"uid": uid}]}, "status": {"phase": phase}}
    return lambda checker: checker.see_pod(change, body)


def job(phase="Running", **counts):
    record = {"phase": phase, "attempt": 0, "restarts": 0, "retries": 0} | counts
    body = {"metadata": {"name": "j", "uid": "first"}, "status": {"oarlock": record}}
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
        ([job("Succeeded")], "its master never finished"),
        ([job("Succeeded"), job()], "had succeeded"),
        ([job(restarts=1), job()], "went back"),
        ([job(retries=1)], "1 retries on 0 crashes"),
    ],
)
def test_the_checker_notices(events, violation):
    checker = Checker(ranks=2)
    for event in (pod("ADDED", "master", "Running"), pod("ADDED", "worker", "Running"), job()):
        event(checker)
    assert checker.conclude() == []
    for event in events:
        event(checker)
    assert violation in " ".join(checker.conclude())
