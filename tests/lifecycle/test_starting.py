import orjson
import pytest

from oarlock.model.cause import Cause, Obstacle
from oarlock.model.plan import Create, Release
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import kubeflow_job, pytorch_job

NO_GPU = Obstacle(Cause.UNSCHEDULABLE, "no node has room for 8 nvidia.com/gpu")


def test_all_pods_are_created_in_one_plan():
    actions = Bench(pytorch_job()).decide(live=False).actions
    assert [(type(each), str(each.replica), each.attempt) for each in actions] == [
        (Create, name, 0) for name in ("master-0", "worker-0", "worker-1")
    ]


def test_running_needs_every_replica_and_names_who_is_awaited():
    job = Bench(pytorch_job()).start("master-0", "worker-0").change("worker-1", obstacle=NO_GPU)
    assert (job.state.phase, job.state.cause) == (Phase.CREATED, Cause.UNSCHEDULABLE)
    assert job.state.message == "Waiting for worker-1: no node has room for 8 nvidia.com/gpu."
    assert job.start("worker-1").state.phase is Phase.RUNNING


def test_an_elastic_job_runs_at_its_minimum():
    policy = {"elasticPolicy": {"minReplicas": 2, "maxReplicas": 4}}
    job = Bench(pytorch_job(workers=3, master=False, spec=policy))
    assert job.start("worker-0").state.phase is Phase.CREATED
    assert job.start("worker-1").state.phase is Phase.RUNNING
    assert job.state.message.startswith("2 of 3 replicas have started. Waiting for worker-2")


@pytest.mark.parametrize("event", [Bench.start, Bench.exit])
def test_workers_are_held_until_the_leader_has_started_or_ended(event):
    job = Bench(pytorch_job()).settle()
    assert "worker-0..1: held until master-0 has started" in job.state.message
    assert event(job, "master-0").targets(Release) == {"worker-0", "worker-1"}


def test_without_a_master_worker_0_leads():
    job = Bench(pytorch_job(master=False)).settle()
    assert {name: pod.held for name, pod in job.pods.items()} == {
        "worker-0": False,
        "worker-1": True,
    }


def test_peers_that_wait_for_each_other_wait_for_addresses_only():
    job = Bench(kubeflow_job("TFJob", "tf", {"Worker": 2})).settle()
    assert not job.change("worker-0", address="10.0.0.1").targets(Release)
    assert job.change("worker-1", address="10.0.0.2").targets(Release) == set(job.pods)


def test_a_role_of_zero_replicas_is_absent():
    job = Bench(kubeflow_job("PyTorchJob", "solo", {"Master": 1, "Worker": 0})).start()
    assert list(job.status["replicaStatuses"]) == ["Master"]
    assert job.exit("master-0").state.phase is Phase.SUCCEEDED


def test_no_pod_is_created_until_the_gang_is_admitted():
    job = Bench(pytorch_job())
    job.circumstances = {"admitted": False, "obstacle": Obstacle(Cause.GANG, "the queue is full")}
    assert job.settle().pods == {}
    assert job.state.message == "Waiting for master-0, worker-0..1: the queue is full."


@pytest.mark.parametrize(
    ("cause", "phase"), [(Cause.QUOTA, Phase.CREATED), (Cause.INVALID, Phase.FAILED)]
)
def test_a_refused_pod_shows_on_its_job_and_ends_it_if_invalid(cause, phase):
    job = Bench(pytorch_job())
    job.circumstances = {"create_errors": {"worker": Obstacle(cause, "the server said no")}}
    state = job.decide().state
    assert (state.phase, state.cause) == (phase, cause)
    assert "the server said no" in state.message


def test_a_thousand_replicas_make_one_line_and_a_small_status():
    job = Bench(pytorch_job(workers=1000)).start("master-0")
    job.change(*(f"worker-{index}" for index in range(1000)), obstacle=NO_GPU)
    assert job.state.message == f"Waiting for worker-0..999: {NO_GPU.detail}."
    assert len(orjson.dumps(job.status)) < 1500


def test_status_does_not_grow_with_attempts():
    job = Bench(pytorch_job())
    for _ in range(40):
        job.start().exit("worker-0", code=1, log="a long line of output\n" * 20).reap().wait(300)
    assert job.state.restarts == 40
    assert [bool(each.log) for each in job.state.history] == [False] * 9 + [True]
    assert len(orjson.dumps(job.status)) < 6000
