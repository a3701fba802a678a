"""A loss is answered by what its role means to the job, and by whether it still matters."""

import pytest

from oarlock.model.cause import Cause
from oarlock.model.observation import Exit, Stage
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import kubeflow_job, pytorch_job, role, task, volcano_job

ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}


def mpi_job(launcher, script="pass"):
    roles = {
        "Launcher": role(1, script, launcher, container="mpi"),
        "Worker": role(2, restart="Never", container="mpi"),
    }
    return Bench(kubeflow_job("MPIJob", "job", roles)).start("worker-0", "worker-1").start()


def tf_job(restart):
    sizes = {"Chief": 1, "Worker": 1, "Evaluator": 1}
    roles = {name: role(n, restart=restart, container="tensorflow") for name, n in sizes.items()}
    return Bench(kubeflow_job("TFJob", "job", roles)).start()


def test_the_loss_of_an_mpi_worker_restarts_a_launcher_that_may_restart():
    job = mpi_job("OnFailure").evict("worker-0")
    assert (job.state.phase, job.state.attempt, job.state.retries) == (Phase.RESTARTING, 1, 0)


@pytest.mark.parametrize(
    ("launcher", "script"), [("Never", "pass"), ("OnFailure", "/etc/mpi/discover_hosts.sh")]
)
def test_an_mpi_worker_is_made_again_alone_under_an_elastic_or_a_one_shot_launcher(
    launcher, script
):
    job = mpi_job(launcher, script).lose("worker-0")
    assert job.attempts == {"launcher-0": 0, "worker-0": 1, "worker-1": 0}


def test_an_mpi_launcher_waits_until_its_workers_are_ready():
    job = Bench(kubeflow_job("MPIJob", "job", {"Launcher": 1, "Worker": 1})).settle()
    job.change("worker-0", stage=Stage.RUNNING, ready=False)
    assert job.pods["launcher-0"].held and "worker-0 is ready" in job.state.message
    assert not job.change("worker-0", ready=True).pods["launcher-0"].held


@pytest.mark.parametrize("restart", ["Never", "OnFailure"])
def test_the_loss_of_an_evaluator_leaves_the_trainers_alone(restart):
    job = tf_job(restart).lose("evaluator-0")
    assert job.attempts == {"chief-0": 0, "worker-0": 0, "evaluator-0": 1}


@pytest.mark.parametrize(("code", "group"), [(1, True), (137, False)])
def test_a_torchrun_that_gives_up_ends_the_rendezvous_and_a_killed_one_does_not(code, group):
    job = Bench(pytorch_job(workers=3, master=False, spec=ELASTIC)).start()
    job.exit("worker-1", code=code)
    assert (job.state.retries, job.state.attempt) == (1, int(group))
    assert bool(job.pods["worker-0"].deletion_deadline) == group


def test_an_elastic_worker_that_fails_after_the_work_is_done_does_not_matter():
    job = Bench(pytorch_job(workers=2, master=False, spec=ELASTIC)).start()
    job.exit("worker-0").exit("worker-1", code=1)
    assert (job.state.phase, job.state.restarts) == (Phase.SUCCEEDED, 0)
    assert "worker-1 failed, which did not matter" in job.state.message


def test_a_job_that_is_scaled_to_zero_is_not_running():
    job = Bench(manifest := volcano_job(tasks=[task("worker", 2)])).start()
    manifest["spec"]["tasks"][0]["replicas"] = 0
    job.reload()
    assert (job.state.phase, job.state.cause) == (Phase.CREATED, Cause.NO_REPLICAS)
    assert all(pod.deletion_deadline for pod in job.pods.values())


def crash_in_place(job, restarts):
    crash = Exit(3, job.now, log="ValueError: bad shard")
    return job.change("worker-0", last_crash=crash, container_restarts=restarts)


def test_the_kubelets_restarts_count_against_max_retry():
    job = Bench(volcano_job(tasks=[task("worker", 2, restart="OnFailure")], maxRetry=3)).start()
    assert crash_in_place(job, 2).state.phase is Phase.RUNNING
    assert crash_in_place(job, 3).state.cause is Cause.RETRIES_USED
    assert "bad shard" in job.state.message


def test_a_pod_failed_policy_answers_a_crash_that_the_kubelet_restarted():
    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    tasks = [task("worker", 2, restart="OnFailure")]
    job = crash_in_place(Bench(volcano_job(tasks=tasks, policies=policies)).start(), 1)
    assert (job.state.phase, job.state.attempt) == (Phase.RESTARTING, 1)
