import pytest

from oarlock.model.cause import Cause, Obstacle
from oarlock.model.plan import Delete, DeleteJob, Stop
from oarlock.model.state import Phase
from tests.lifecycle.bench import START, Bench
from tests.support.manifests import kubeflow_job, pytorch_job

MX = {"jobMode": "MXTrain"}


@pytest.mark.parametrize(
    ("kind", "roles", "spec", "too_few", "last"),
    [
        ("PyTorchJob", {"Master": 1, "Worker": 1}, {}, ["worker-0"], "master-0"),
        ("PyTorchJob", {"Worker": 2}, {}, ["worker-1"], "worker-0"),
        ("PyTorchJob", {"Worker": 2}, {"elasticPolicy": {}}, [], "worker-1"),
        ("TFJob", {"Chief": 1, "PS": 1, "Worker": 1}, {}, ["worker-0", "ps-0"], "chief-0"),
        ("TFJob", {"Worker": 3}, {}, ["worker-1"], "worker-0"),
        ("TFJob", {"Worker": 2}, {"successPolicy": "AllWorkers"}, ["worker-0"], "worker-1"),
        ("MXJob", {"Scheduler": 1, "Worker": 2}, MX, ["scheduler-0", "worker-0"], "worker-1"),
        ("MXJob", {"TunerTracker": 1, "Tuner": 1}, {"jobMode": "MXTune"}, [], "tuner-0"),
        ("XGBoostJob", {"Master": 1, "Worker": 1}, {}, ["worker-0"], "master-0"),
        ("PaddleJob", {"Master": 1, "Worker": 2}, {}, ["worker-0"], "worker-1"),
        ("JAXJob", {"Worker": 2}, {}, ["worker-0"], "worker-1"),
        ("MPIJob", {"Launcher": 1, "Worker": 2}, {}, ["worker-0"], "launcher-0"),
    ],
)
def test_whose_success_is_the_jobs(kind, roles, spec, too_few, last):
    job = Bench(kubeflow_job(kind, "job", roles, spec=spec), finish_grace="0s").start()
    assert job.exit(*too_few).state.phase is Phase.RUNNING
    assert job.exit(last).state.phase is Phase.SUCCEEDED


def test_the_other_trainers_get_the_finish_grace():
    job = Bench(pytorch_job()).start().exit("master-0", "worker-0")
    assert (job.state.cause, job.wake_at) == (Cause.FINISHING, START + 120)
    assert job.wait(119).state.phase is Phase.RUNNING
    assert job.wait(1).state.phase is Phase.SUCCEEDED
    assert job.state.message.endswith("It did not wait any longer for worker-1.")


def test_a_failure_within_the_finish_grace_counts():
    job = Bench(pytorch_job(restart="Never")).start().exit("master-0").wait(60)
    assert job.exit("worker-0", code=7).state.phase is Phase.FAILED


def test_evaluators_are_waited_for_but_servers_are_not():
    job = Bench(kubeflow_job("TFJob", "tf", {"Chief": 1, "PS": 2, "Evaluator": 1})).start()
    assert job.exit("chief-0").exit("ps-0", code=1).state.phase is Phase.RUNNING
    assert job.exit("evaluator-0").state.phase is Phase.SUCCEEDED


def test_a_success_is_remembered_when_its_pod_is_collected():
    job = Bench(pytorch_job(restart="Never")).start().exit("worker-0").lose("worker-0")
    assert (job.state.phase, job.actions) == (Phase.RUNNING, [])
    assert job.exit("master-0", "worker-1").state.phase is Phase.SUCCEEDED


@pytest.mark.parametrize(
    ("policy", "stopped", "deleted"),
    [
        (None, {"master-0", "worker-2"}, {"worker-1"}),
        ("None", set(), set()),
        ("Running", {"worker-2"}, {"master-0", "worker-1"}),
        ("All", set(), {"master-0", "worker-0", "worker-1", "worker-2"}),
    ],
)
def test_clean_pod_policy(policy, stopped, deleted):
    job = Bench(pytorch_job(workers=3, restart="Never", cleanPodPolicy=policy))
    # worker-1 is never placed, and a sidecar keeps worker-2 alive.
    job.start("master-0", "worker-0", "worker-2").exit("worker-2", alive=True)
    job.exit("worker-0", code=1)
    assert (job.targets(Stop), job.targets(Delete)) == (stopped, deleted)


def test_a_final_status_outlives_the_pods():
    job = Bench(pytorch_job(restart="Never")).start().exit("worker-0", code=1)
    assert job.exit("master-0").writes == 0
    assert (job.lose(*job.pods).suspend().writes, job.pods) == (0, {})


def test_the_job_is_deleted_when_its_time_to_live_ends():
    job = Bench(pytorch_job(ttlSecondsAfterFinished=60)).start().wait(5)
    assert job.exit(*job.pods).wake_at == START + 65
    assert (job.wait(59).actions, job.wait(1).actions) == ([], [DeleteJob()])


def test_the_deadline_has_a_timer_and_counts_waiting():
    job = Bench(pytorch_job(activeDeadlineSeconds=2_000_000)).start("master-0")
    assert job.wake_at == START + 2_000_000
    assert job.wait(2_000_000).state.cause is Cause.DEADLINE
    assert "activeDeadlineSeconds is 2000000. Waiting for worker-0..1" in job.state.message


def test_a_job_that_starts_suspended_has_no_pods_and_no_timers():
    job = Bench(pytorch_job(suspend=True, ttlSecondsAfterFinished=0, activeDeadlineSeconds=1))
    job.settle().wait(1000)
    assert (job.state.phase, job.pods, job.wake_at) == (Phase.SUSPENDED, {}, None)
    assert "startTime" not in job.status
    assert set(job.suspend(False).attempts.values()) == {0}


def test_a_quick_suspend_and_resume_costs_nothing_and_restarts_the_deadline():
    job = Bench(pytorch_job(restart="Never", backoffLimit=0, activeDeadlineSeconds=100)).start()
    job.exit("worker-0").wait(90).suspend().suspend(False).exit("master-0", code=143).reap()
    assert job.attempts == {"master-0": 1, "worker-0": 1, "worker-1": 1}
    assert (job.start().state.phase, job.wake_at) == (Phase.RUNNING, START + 190)


def test_pods_that_a_suspension_did_not_know_of_are_not_lost_on_resume():
    job = Bench(pytorch_job(restart="Never", suspend=True)).settle()
    job.add("worker-0")
    assert job.settle().suspend(False).reap().start().state.phase is Phase.RUNNING


def scale(job, workers):
    job.manifest["spec"][job.kind.spec.replica_field()]["Worker"]["replicas"] = workers
    return job.reload()


def test_a_job_of_fixed_size_restarts_when_resized_at_no_cost():
    job = scale(Bench(pytorch_job(restart="Never", backoffLimit=0)).start(), 1)
    assert (job.state.cause, job.state.retries) == (Cause.RESIZED, 0)
    assert job.reap().attempts == {"master-0": 1, "worker-0": 1}


def test_an_elastic_job_is_resized_in_place_and_its_own_deletions_are_no_loss():
    policy = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
    job = Bench(pytorch_job(master=False, restart="Never", spec=policy)).start()
    assert scale(job, 1).targets(Delete) == {"worker-1"}
    assert scale(job, 3).reap().attempts == {"worker-0": 0, "worker-1": 1, "worker-2": 0}
    assert (job.state.phase, job.state.restarts) == (Phase.RUNNING, 0)


def test_an_invalid_job_fails_with_the_cause_and_still_expires():
    job = Bench(pytorch_job(ttlSecondsAfterFinished=5))
    job.job = job.kind.load_blocked(job.manifest, Obstacle(Cause.INVALID, "spec: is wrong"))
    assert (job.settle().state.phase, job.state.message) == (Phase.FAILED, "spec: is wrong")
    assert job.wait(5).actions == [DeleteJob()]


def test_a_live_job_that_is_edited_to_be_invalid_is_held_until_fixed():
    job = Bench(pytorch_job()).start().exit("worker-0").lose("worker-0")
    job.job = job.kind.load_blocked(job.manifest, Obstacle(Cause.INVALID, "spec: is wrong"))
    assert (job.settle().state.cause, job.actions) == (Cause.INVALID, [])
    counts = job.status["replicaStatuses"]["Worker"]
    assert (counts["active"], counts["succeeded"]) == (1, 1)
    assert (job.reload().state.cause, job.actions) == (Cause.TRAINING, [])


def test_an_eviction_that_shows_late_is_why_an_elastic_jobs_workers_exited_with_0():
    job = Bench(kubeflow_job("PyTorchJob", "job", {"Worker": 3}, spec={"elasticPolicy": {}}))
    job.start().exit("worker-0", "worker-2", settled=False)
    assert job.state.goal_reached_at is not None

    job.change("worker-0", settled=True, disruption="The node was low on memory").wait(30)

    assert (job.state.phase, job.state.last_end.cause) == (Phase.RESTARTING, Cause.EVICTED)
