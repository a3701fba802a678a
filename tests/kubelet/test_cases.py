"""Each manifest in tests/cases gives the outcome that its header states."""

from collections import defaultdict
from itertools import pairwise

import pytest

from tests.support.cases import Cases
from tests.support.node import CASES, processes
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet

NEEDS_A_GANG_SCHEDULER = "unschedulable-gang-names-the-shortfall"


@pytest.fixture(scope="module")
def cases(_live):
    manifests = [path for path in CASES.glob("*.yaml") if path.stem != NEEDS_A_GANG_SCHEDULER]
    cases = Cases(_live, manifests, in_turn=True)
    yield cases
    cases.delete("namespaces", cases.namespace)


def true_conditions(status):
    return {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}


def state(pod, container=0):
    return pod["status"]["containerStatuses"][container]["state"]


def all_stopped(cases, case):
    pods = cases.pods(cases.jobs[case]).values()
    return all(each["status"]["phase"] in ("Succeeded", "Failed") for each in pods)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("gpu-request-without-limit", ["Worker", "nvidia.com/gpu", "resources.limits"]),
        ("name-too-long-for-the-last-replica", ["metadata.name", "63", "53"]),
        (
            "training-container-cannot-be-identified",
            ["spec.tfReplicaSpecs.Worker", '"tensorflow"', '"fit"', '"uploader"'],
        ),
    ],
)
def test_a_bad_job_is_refused_and_starts_nothing(cases, case, words):
    message = cases.outcome(case, "Failed")["message"]
    assert all(each in message for each in words)
    name = cases.jobs[case]["metadata"]["name"]
    assert not [each for each in (*cases.list("pods"), *cases.list("services")) if name in each]


def test_failed_job_stops_surviving_ranks(cases):
    cases.outcome("failed-job-stops-surviving-ranks", "Failed")
    eventually(lambda: all_stopped(cases, "failed-job-stops-surviving-ranks"), 60)
    master, worker = (cases.get("pods", f"no-survivors-{each}-0") for each in ("master", "worker"))
    assert state(worker)["terminated"]["exitCode"] == 6
    assert not processes(master)
    assert cases.request("GET", "pods", "no-survivors-worker-0", "log").ok


def test_first_failure_is_named_not_its_victims(cases):
    message = cases.outcome("first-failure-is-named-not-its-victims", "Failed")["message"]
    assert all(each in message for each in ("worker-1", "exit code 42", "loss is NaN"))
    assert "master-0" not in message and "worker-0" not in message


def test_byteps_workers_get_ids_and_end_the_job(cases):
    cases.outcome("byteps-workers-get-ids-and-end-the-job", "Succeeded")
    assert [cases.log(f"byteps-ids-worker-{each}") for each in (0, 1)] == ["id 0\n", "id 1\n"]
    eventually(lambda: all_stopped(cases, "byteps-workers-get-ids-and-end-the-job"), 60)


def test_evaluator_finishes_after_chief(cases):
    assert "failed" not in cases.outcome("evaluator-finishes-after-chief", "Succeeded")
    assert cases.log("last-evaluation-evaluator-0") == "final score\n"
    eventually(lambda: cases.get("pods", "last-evaluation-ps-0") is None, 60)


def test_running_only_when_every_rank_runs(cases):
    case = "running-only-when-every-rank-runs"
    cases.outcome(case, "Succeeded")
    started = state(cases.get("pods", "slow-rank-worker-0"))["terminated"]["startedAt"]
    running = next(each for each in cases.statuses(case) if "Running" in true_conditions(each))
    assert running["conditions"][-1]["lastTransitionTime"] >= started
    messages = [each["conditions"][-1]["message"] for each in cases.statuses(case) if each]
    assert any("worker-0: init container stage-data" in each for each in messages)


def test_sidecar_outlives_training_container(cases):
    assert "failed" not in cases.outcome("sidecar-outlives-training-container", "Succeeded")
    eventually(lambda: all_stopped(cases, "sidecar-outlives-training-container"), 60)
    assert cases.kubectl("logs", "lingering-sidecar-master-0", "-c", "pytorch").stdout == "done\n"


def test_worker_fails_after_master_succeeds(cases):
    case = "worker-fails-after-master-succeeds"
    message = cases.outcome(case, "Failed")["message"]
    assert "worker-0" in message and "exit code 7" in message
    assert not any("Succeeded" in true_conditions(each) for each in cases.statuses(case))


def test_worker_resolves_a_late_master_first_time(cases):
    assert cases.outcome("worker-resolves-a-late-master-first-time", "Succeeded")["restarts"] == 0
    assert cases.log("late-master-master-0") == "worker joined\n"


def test_volcano_master_fails_but_min_available_is_met(cases):
    case = "volcano-master-fails-but-min-available-is-met"
    cases.outcome(case, "Failed")
    shown = cases.status(cases.jobs[case])["state"]
    assert shown["phase"] == "Failed"
    assert "master-0" in shown["message"] and "exit code 5" in shown["message"]


def test_volcano_zero_retries_keeps_the_failed_pod(cases):
    assert (
        "bad shard"
        in cases.outcome("volcano-zero-retries-keeps-the-failed-pod", "Failed")["message"]
    )
    assert len({each["metadata"]["uid"] for each in cases.versions["no-retries-master-0"]}) == 1
    assert "bad shard" in cases.log("no-retries-master-0")


def test_one_rank_crash_restarts_the_whole_group(cases):
    ours = cases.outcome("one-rank-crash-restarts-the-whole-group", "Failed")
    assert all(each in ours["message"] for each in ("worker-0", "exit code 9", "backoffLimit"))
    assert ours["retries"] == 2
    attempts = defaultdict(list)
    for name in ("group-restart-master-0", "group-restart-worker-0"):
        runs = set()
        for pod in cases.versions[name]:
            attempts[pod["metadata"]["labels"]["oarlock/attempt"]].append(pod["metadata"])
            runs.update(
                each.get("containerID") for each in pod["status"].get("containerStatuses", ())
            )
        assert len(runs - {None}) == 3
    versions = [[int(each["resourceVersion"]) for each in attempts[number]] for number in "012"]
    assert all(max(earlier) < min(later) for earlier, later in pairwise(versions))


def test_suspended_job_with_ttl_stays_suspended(cases):
    job = cases.jobs["suspended-job-with-ttl-stays-suspended"]
    # By the end of this other job, the time to live has passed many times over.
    cases.outcome("running-only-when-every-rank-runs", "Succeeded")
    cases.wait(job, phase="Suspended")
    assert not cases.pods(job)
    cases.edit(job, {"spec": {"runPolicy": {"suspend": False}}})
    cases.wait(job, 60, phase="Running")
    cases.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
    cases.pods(job, count=0)
    eventually(lambda: cases.status(job)["replicaStatuses"] == {"Worker": {}})
    status = cases.wait(job, phase="Suspended", retries=0)
    assert true_conditions(status) == {"Created", "Suspended"}
