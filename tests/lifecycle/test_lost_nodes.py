"""What a node did costs no retry and blames no rank."""

import pytest

from oarlock.lifecycle.nodes import AVOID_FOR
from oarlock.lifecycle.situation import MAX_REJECTIONS
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.plan import Delete
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

LOST_PEER = "RuntimeError: Connection closed by peer"
NO_ROOM = Obstacle(Cause.UNSCHEDULABLE, "0/3 nodes are available")


def spread_job(restart="OnFailure", backoff_limit=0, **settings):
    """Each pod is on a node of its own, such as `node-worker-0`."""
    job = Bench(pytorch_job(restart=restart, backoffLimit=backoff_limit), **settings)
    return spread(job)


def spread(job):
    job.start()
    for name in list(job.pods):
        job.change(name, node=f"node-{name}")
    return job


def silence(job, name):
    return job.change(name, unreachable_at=job.now, toleration=300)


def forced(job):
    deletes = (action for action in job.actions if isinstance(action, Delete))
    return {str(delete.pod.replica) for delete in deletes if delete.grace == 0}


def test_an_unreachable_node_is_named_with_what_happens_next():
    job = silence(spread_job(), "worker-1")
    assert (job.state.phase, job.state.cause) == (Phase.RUNNING, Cause.NODE_UNREACHABLE)
    assert "Node node-worker-1, which has worker-1" in job.state.message
    assert "evicts its pods at about 2027-01-15T08:05:00Z" in job.state.message


def test_a_node_that_returns_in_time_costs_nothing():
    job = silence(spread_job(node_timeout="1m"), "worker-1").wait(59)
    job.change("worker-1", unreachable_at=None).wait(60)
    assert (job.state.cause, job.state.restarts) == (Cause.TRAINING, 0)


def test_by_default_no_new_attempt_starts_while_an_old_pod_may_run():
    job = silence(spread_job(), "worker-1").wait(300)
    job.change("worker-1", deletion_deadline=job.now + 30).lose("master-0", "worker-0")
    job.wait(86_400)
    assert (job.attempts, forced(job)) == ({"worker-1": 0}, set())
    assert job.state.cause is Cause.NODE_UNREACHABLE


@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode"])
def test_after_the_node_timeout_the_job_moves_on_at_no_cost(restart):
    job = silence(spread_job(restart, node_timeout="1m"), "worker-1")
    assert job.wake_at == job.now + 60
    assert forced(job.wait(60)) == {"worker-1"}
    job.reap()
    assert (set(job.attempts.values()), job.state.retries) == ({1}, 0)
    assert job.avoided == ("node-worker-1",)


@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode"])
def test_a_victim_that_reports_before_the_node_does_not_end_the_job(restart):
    job = spread_job(restart).exit("master-0", code=1, log=LOST_PEER).wait(45)
    assert (job.state.phase, job.state.cause) == (Phase.RUNNING, Cause.PEER_LOST)
    silence(job, "worker-1")
    assert (job.state.phase, job.state.retries) == (Phase.RESTARTING, 0)
    assert job.state.history[-1].node == "node-worker-1"


def test_with_no_news_of_a_node_the_victims_policy_decides_in_the_end():
    job = spread_job("ExitCode").exit("master-0", code=1, log=LOST_PEER).wait(60)
    assert (job.state.phase, job.state.cause) == (Phase.FAILED, Cause.PEER_LOST)
    assert "not known which" in job.state.message


def test_a_retry_that_a_victim_spent_is_given_back_when_the_node_is_found_dead():
    job = spread_job(backoff_limit=3).exit("master-0", code=1, log=LOST_PEER).wait(3)
    assert job.state.retries == 1
    silence(job.wait(40), "worker-1")
    assert (job.state.retries, job.state.history[-1].cause) == (0, Cause.NODE_UNREACHABLE)


def test_a_node_on_which_the_culprit_crashed_twice_is_avoided_for_a_while():
    job, avoided = spread_job(backoff_limit=9), []
    for pause in (0, 200, AVOID_FOR):
        job.wait(pause).exit("worker-0", code=1).reap()
        avoided.append(spread(job).avoided)
    assert avoided == [(), ("node-worker-0",), ()]


def test_a_health_signal_moves_the_job_once():
    job = spread_job().change("worker-0", node_problem="GpuUnhealthy")
    assert (job.state.cause, job.state.retries) == (Cause.NODE_UNHEALTHY, 0)
    spread(job.wait(1).reap()).change("worker-0", node_problem="GpuUnhealthy")
    assert (job.avoided, job.state.restarts) == (("node-worker-0",), 1)


def test_a_health_signal_does_not_end_a_job_that_cannot_restart():
    job = spread_job("Never").change("worker-0", node_problem="GpuUnhealthy")
    assert job.state.phase is Phase.RUNNING


def test_a_kubelet_that_rejects_a_pod_costs_no_retry_but_not_for_ever():
    job = Bench(pytorch_job(workers=0, backoffLimit=0))
    rejection = {"disruption": "no healthy devices", "disruption_cause": Cause.NODE_REJECTED}
    for _ in range(MAX_REJECTIONS):
        assert job.state.phase.live
        job.reap().wait(300).start().exit("master-0", code=1, **rejection)
    assert (job.state.phase, job.state.cause) == (Phase.FAILED, Cause.NODE_REJECTED)


def test_peers_start_again_when_a_pod_comes_back_with_a_new_address():
    job = spread_job().change("worker-0", "worker-1", pinned=frozenset({"::1"}))
    job.change("master-0", address="::2")
    assert (job.state.cause, job.state.attempt, job.state.retries) == (Cause.NODE_RESTARTED, 1, 0)


def half_placed(**settings):
    job = Bench(pytorch_job(backoffLimit=0), **settings).settle().change("master-0", node="node-1")
    return job.change("worker-0", "worker-1", obstacle=NO_ROOM)


def test_a_lone_job_that_waits_for_room_keeps_its_pods():
    job = half_placed().wait(86_400)
    assert (job.state.cause, job.actions) == (Cause.UNSCHEDULABLE, [])


def test_a_half_placed_job_gives_way_to_the_one_that_it_blocks():
    job = half_placed()
    job.circumstances = {"yields_to": "team/older"}
    assert "team/older needs the room" in job.settle().state.message
    assert (job.targets(Delete), job.state.retries) == (set(job.pods), 0)


def test_after_the_placement_timeout_a_job_gives_up_its_pods_for_as_long():
    job = half_placed(placement_timeout="1m").wait(60).reap()
    assert (job.state.history[-1].cause, job.pods) == (Cause.PARTLY_PLACED, {})
    assert set(job.wait(60).attempts.values()) == {1}
