"""Succeeded is never false, and says what it did not wait for."""

from dataclasses import replace

import pytest

from oarlock.model.cause import Cause
from oarlock.model.observation import Exit, Stage
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

DEAD_SIDECAR = Exit(2, log="OSError: the bucket is gone", sidecar="uploader")


def test_a_trainer_that_exits_with_0_when_evicted_has_not_succeeded():
    job = Bench(pytorch_job(workers=0, backoffLimit=0)).start()
    job.exit("master-0", settled=False)
    assert (job.state.phase, job.state.succeeded) == (Phase.RUNNING, set())
    job.change("master-0", settled=True, disruption="The node was low on memory")
    assert (job.state.phase, job.state.cause) == (Phase.RESTARTING, Cause.EVICTED)


def test_success_waits_for_the_kubelet_to_confirm_it_but_not_for_ever():
    job = Bench(pytorch_job(workers=0)).start().exit("master-0", settled=False)
    assert job.state.cause is Cause.FINISHING
    assert job.wait(job.wake_at - job.now).state.phase is Phase.SUCCEEDED


def test_a_master_that_exits_with_0_after_a_worker_was_evicted_has_not_succeeded():
    job = Bench(pytorch_job()).start()
    job.pods.pop("worker-1")
    assert job.exit("master-0").state.phase is Phase.RESTARTING


def test_a_failure_that_is_seen_with_the_masters_success_is_answered_first():
    job = Bench(pytorch_job(), finish_grace="0s").start()
    job.pods["worker-1"] = replace(
        job.pods["worker-1"], stage=Stage.FAILED, alive=False, exit=Exit(7, job.now)
    )
    assert job.exit("master-0").state.phase is Phase.RESTARTING


def test_a_sidecar_that_ends_within_its_grace_is_waited_for():
    job = Bench(pytorch_job(workers=0), sidecar_grace="1m").start()
    job.exit("master-0", alive=True, settled=False, sidecars=("uploader",)).wait(59)
    assert (job.state.phase, job.actions) == (Phase.RUNNING, [])
    assert "up to 60 s for the sidecar uploader" in job.state.message
    job.change("master-0", alive=False, settled=True, sidecars=())
    assert (job.state.phase, job.state.cause) == (Phase.SUCCEEDED, Cause.COMPLETED)


def test_a_sidecar_that_outlives_its_grace_is_stopped_and_named():
    job = Bench(pytorch_job(workers=0), sidecar_grace="1m").start()
    job.exit("master-0", alive=True, settled=False, sidecars=("proxy",)).wait(60)
    assert (job.state.phase, job.state.cause) == (Phase.SUCCEEDED, Cause.CUT_SHORT)
    assert "sidecar proxy of master-0" in job.state.message
    assert job.pods["master-0"].stopped


def test_replicas_that_are_stopped_in_mid_work_or_never_ran_are_named():
    job = Bench(pytorch_job(), finish_grace="5s").start("master-0", "worker-0")
    job.exit("master-0").wait(5)
    assert (job.state.phase, job.state.cause) == (Phase.SUCCEEDED, Cause.CUT_SHORT)
    assert "any longer for worker-0. worker-1 never ran." in job.state.message


def test_under_on_failure_a_dead_sidecar_restarts_the_job():
    job = Bench(pytorch_job(restart="OnFailure")).start()
    job.change("worker-0", failed_sidecar=DEAD_SIDECAR)
    assert (job.state.phase, job.state.cause) == (Phase.RESTARTING, Cause.SIDECAR_FAILED)
    assert "uploader" in job.state.message and "the bucket is gone" in job.state.message


@pytest.mark.parametrize("policy", ["Never", "ExitCode"])
def test_otherwise_a_dead_sidecar_is_reported_and_fails_its_replica_at_the_end(policy):
    job = Bench(pytorch_job(workers=0, restart=policy)).start()
    job.change("master-0", failed_sidecar=DEAD_SIDECAR)
    assert (job.state.phase, job.state.cause) == (Phase.RUNNING, Cause.SIDECAR_FAILED)
    job.exit("master-0")
    assert (job.state.phase, job.state.cause) == (Phase.FAILED, Cause.SIDECAR_FAILED)


def test_a_replica_whose_success_was_stored_never_runs_again():
    job = Bench(pytorch_job(), restart_scope="replica").start().exit("worker-0").lose("worker-0")
    job.exit("worker-1", code=1).reap()
    assert job.attempts == {"master-0": 0, "worker-1": 1}


def test_a_replica_that_vanished_unseen_is_called_that():
    job = Bench(pytorch_job(restart="Never")).start().lose("worker-0")
    assert job.state.phase is Phase.FAILED
    assert "worker-0 was deleted, and its result was never seen" in job.state.message


def test_a_pod_that_passed_its_storage_limit_is_to_blame_and_keeps_its_reason():
    limit = "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi."
    job = Bench(pytorch_job()).start()
    job.change("worker-0", stage=Stage.FAILED, alive=False, exit=Exit(0, pod_message=limit))
    assert (job.state.cause, job.state.retries) == (Cause.OUT_OF_STORAGE, 1)
    assert limit in job.state.message
