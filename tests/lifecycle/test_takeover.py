"""Jobs whose status and pods were made by upstream's controllers."""

import pytest

from oarlock.model.observation import Exit, Stage
from oarlock.model.plan import DeleteJob
from oarlock.model.state import Phase
from oarlock.model.text import format_time
from tests.lifecycle.bench import START, Bench
from tests.support.manifests import pytorch_job, volcano_job

EARLIER = format_time(START - 1000)
ABORT_ON_DELETION = [{"event": "PodEvicted", "action": "AbortJob"}]


def inherited(manifest, status, **pod_fields):
    job = Bench({**manifest, "status": status})
    for replica in job.job.replicas:
        job.add(str(replica), stage=Stage.RUNNING, node="node-1", foreign=True, **pod_fields)
    return job


def kubeflow_status(*types):
    conditions = [
        {
            "type": each,
            "status": "True",
            "reason": f"PyTorchJob{each}",
            "lastTransitionTime": EARLIER,
        }
        for each in ("Created", *types)
    ]
    return {"conditions": conditions, "startTime": EARLIER}


def volcano_status(phase, **more):
    return {"state": {"phase": phase, "lastTransitionTime": EARLIER}, **more}


def test_a_running_job_runs_on_and_keeps_its_times():
    job = inherited(pytorch_job(activeDeadlineSeconds=1500), kubeflow_status("Running")).settle()
    assert (job.state.phase, job.actions, job.wake_at) == (Phase.RUNNING, [], START + 500)
    assert job.status["conditions"][-1]["lastTransitionTime"] == job.status["startTime"] == EARLIER


def test_container_restarts_count_no_more_than_upstream_counted_them():
    job = inherited(pytorch_job(backoffLimit=3), kubeflow_status("Running"), container_restarts=1)
    job.exit("worker-0", container_restarts=2)
    assert (job.state.phase, job.actions) == (Phase.RUNNING, [])


def test_a_rank_that_then_crashes_in_place_restarts_the_group():
    job = inherited(pytorch_job(), kubeflow_status("Running")).settle()
    job.change("worker-0", stage=Stage.PENDING, exit=Exit(1, START), container_restarts=1)
    assert set(job.reap().attempts.values()) == {1}


@pytest.mark.parametrize(
    ("manifest", "status"),
    [
        (pytorch_job(restart="Never"), kubeflow_status("Suspended")),
        (volcano_job(policies=ABORT_ON_DELETION), volcano_status("Restarting", retryCount=1)),
    ],
)
def test_pods_that_upstream_was_deleting_are_no_loss(manifest, status):
    job = inherited(manifest, status, deletion_deadline=START + 30).settle().reap().start()
    assert job.state.phase is Phase.RUNNING


@pytest.mark.parametrize(
    ("manifest", "status"),
    [
        # Upstream leaves some failed jobs without a completionTime.
        (pytorch_job(ttlSecondsAfterFinished=1001), kubeflow_status("Failed")),
        (pytorch_job(ttlSecondsAfterFinished=1001), kubeflow_status("Succeeded", "Failed")),
        (volcano_job(ttlSecondsAfterFinished=1001), volcano_status("Completed", succeeded=3)),
    ],
)
def test_a_finished_job_is_neither_rewritten_nor_run_again_but_expires(manifest, status):
    job = Bench({**manifest, "status": status}).settle()
    assert (job.writes, job.actions) == (0, [])
    assert job.wait(1).actions == [DeleteJob()]


def test_a_volcano_job_keeps_its_retries_and_can_lose_its_quorum():
    job = inherited(volcano_job(), volcano_status("Running", retryCount=2)).settle()
    assert (job.state.phase, job.status["retryCount"]) == (Phase.RUNNING, 2)
    job.manifest["spec"]["tasks"][1]["replicas"] = 3
    assert job.reload().state.message.startswith("Waiting for worker-2")
