"""A job's manifest and status can change under it."""

from oarlock.model.cause import Cause, Obstacle
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job

IDENTITY = {"name": "train", "namespace": "default", "uid": "1"}
INVALID = Obstacle(Cause.INVALID, "the API server refused it")


def set_workers(job, count):
    (roles,) = (each for key, each in job.manifest["spec"].items() if key.endswith("Specs"))
    roles["Worker"]["replicas"] = count
    return job.reload()


def test_a_job_that_finishes_while_its_manifest_is_invalid_succeeds_once_that_is_fixed():
    job = Bench(pytorch_job()).start()
    job.job = job.kind.load_blocked(
        job.manifest | {"metadata": IDENTITY}, Obstacle(Cause.INVALID, "It has a typo.")
    )
    assert job.exit(*job.pods).state.cause is Cause.INVALID
    assert job.reload().state.phase is Phase.SUCCEEDED


def test_an_invalid_object_fails_a_new_job_but_not_one_that_trains():
    new, training = Bench(pytorch_job()), Bench(pytorch_job()).start()
    for job in (new, training):
        job.circumstances = {"admitted": False, "obstacle": INVALID}
    assert (new.settle().state.phase, training.settle().state.phase) == (
        Phase.FAILED,
        Phase.RUNNING,
    )


def test_a_resize_before_the_first_status_does_not_mix_world_sizes():
    job = Bench(pytorch_job()).settle()
    del job.manifest["status"]
    assert set_workers(job, 3).reap().attempts == dict.fromkeys(job.pods, 1)
    assert len(job.pods) == 4


def test_scaling_up_is_no_restart():
    job = set_workers(Bench(kubeflow_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 2})).start(), 3)
    assert job.state.phase is Phase.RUNNING
    assert "Waiting for worker-2" in job.state.message


def test_a_lost_status_catches_up_with_the_attempt_of_its_pods():
    job = Bench(pytorch_job()).start().exit("worker-0", code=1).reap().start()
    del job.manifest["status"]
    assert (job.settle().state.attempt, job.actions) == (1, [])
    assert job.decide(live=False).actions == ()


def test_time_in_the_gang_schedulers_queue_does_not_count_against_the_deadline():
    job = Bench(pytorch_job(activeDeadlineSeconds=60))
    job.circumstances = {"admitted": False}
    assert job.settle().wait(3600).state.phase is Phase.CREATED
    job.circumstances = {}
    assert job.settle().wait(60).state.cause is Cause.DEADLINE


def test_deleting_the_failed_pod_of_a_volcano_job_brings_a_new_one():
    job = Bench(volcano_job()).start().exit("worker-0", code=1)
    assert job.attempts["worker-0"] == 0
    assert job.lose("worker-0").attempts == {"master-0": 0, "worker-0": 1, "worker-1": 0}
    assert (job.state.failed, job.state.retries) == (frozenset(), 0)


def test_a_task_waits_until_the_one_that_it_depends_on_is_ready():
    job = Bench(volcano_job(tasks=[task("master", dependsOn={"name": ["worker"]}), task("worker")]))
    assert "master-0" not in job.settle().change("worker-0", ready=False).start().pods
    assert "master-0" in job.change("worker-0", ready=True).pods
