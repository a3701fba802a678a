"""Jobs that compete for room, on benches: the test is the scheduler."""

import pytest

from oarlock.model.cause import Cause, Obstacle
from oarlock.model.observation import Observation
from oarlock.model.state import Phase
from oarlock.model.text import format_time
from oarlock.operator.placement.claims import FIRST_HOLD, PATIENCE, WARM_UP, Claimant, Claims
from oarlock.pods.build import Builder
from tests.lifecycle.bench import START, Bench
from tests.support.manifests import pytorch_job

GPU = "nvidia.com/gpu"
NO_GPU = Obstacle(Cause.UNSCHEDULABLE, "unschedulable", frozenset({GPU, "cpu"}))
NO_QUOTA = {"worker": Obstacle(Cause.QUOTA, "no room")}


class Rival(Bench):
    """A master and a worker with a GPU each. A greater `born` is younger."""

    def __init__(self, claims, name, born, labels=None, **pod_spec):
        manifest = pytorch_job(name, workers=1, restart="OnFailure")
        manifest["metadata"] |= {"creationTimestamp": format_time(START - 100 + born)}
        manifest["metadata"]["labels"] = labels or {}
        for role in manifest["spec"]["pytorchReplicaSpecs"].values():
            role["template"]["spec"] |= pod_spec
            role["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: 1, "cpu": 1}}
        super().__init__(manifest)
        self.join(claims)
        self.settle()

    def join(self, claims):
        builder = Builder(self.kind.load(self.manifest))
        self.claimant = Claimant(claims, self.job.name, builder, self.manifest)

    def observe(self, live=True):
        return self.claimant.consider(self.state, super().observe(live), self.now)

    def half_place(self, priority=0):
        self.change("master-0", node="node-1", obstacle=None, priority=priority)
        return self.change("worker-0", obstacle=NO_GPU, priority=priority)

    @property
    def yields(self):
        return sum(ending.cause is Cause.PARTLY_PLACED for ending in self.state.history)


@pytest.fixture
def woken():
    return set()


@pytest.fixture
def claims(woken):
    return Claims(woken.add)


def stand(*jobs, seconds=PATIENCE):
    for wait in (0, seconds):
        for job in jobs:
            job.wait(wait)
    return [job.yields for job in jobs]


def deadlock(claims):
    old, young = Rival(claims, "old", 1).half_place(), Rival(claims, "young", 2).half_place()
    assert stand(old, young) == [0, 1]
    return old, young.reap().wait(WARM_UP)


def test_the_younger_yields_and_makes_no_pods_until_the_older_has_room(claims, woken):
    old, young = deadlock(claims)
    assert (young.pods, young.state.retries) == ({}, 0)
    assert "held back until old has found room" in young.state.message

    woken.clear()
    old.change("worker-0", node="node-2", obstacle=None)
    assert woken == {"young"}
    assert young.settle().attempts == {"master-0": 1, "worker-0": 1}


def test_the_job_that_must_yield_is_woken_when_the_deadlock_closes(claims, woken):
    young, old = Rival(claims, "young", 2).half_place(), Rival(claims, "old", 1)
    old.half_place()
    assert woken == {"young"}
    assert young.settle().claimant.check_at == young.now + PATIENCE


def test_priority_comes_before_age(claims):
    old, young = Rival(claims, "old", 1).half_place(), Rival(claims, "young", 2).half_place(1000)
    assert stand(old, young) == [1, 0]


@pytest.mark.parametrize(
    "managed", [{"labels": {"kueue.x-k8s.io/queue-name": "team"}}, {"schedulerName": "yunikorn"}]
)
def test_a_job_under_kueue_or_another_scheduler_never_yields(claims, managed):
    old, young = Rival(claims, "old", 1), Rival(claims, "young", 2, **managed)
    assert stand(old.half_place(), young.half_place()) == [1, 0]


def test_a_job_that_has_done_work_in_this_attempt_never_yields(claims):
    old, young = Rival(claims, "old", 1), Rival(claims, "young", 2).half_place()
    young.change("master-0", container_restarts=1)
    assert stand(old.half_place(), young) == [1, 0]


def test_jobs_that_do_not_block_each_other_keep_their_pods(claims):
    too_big = Rival(claims, "too-big", 0).change("master-0", "worker-0", obstacle=NO_GPU)
    a100 = Rival(claims, "a100", 1, nodeSelector={"gpu": "a100"}).half_place()
    h100 = Rival(claims, "h100", 2, nodeSelector={"gpu": "h100"}).half_place()
    assert stand(too_big, a100, h100, seconds=3600) == [0, 0, 0]


def test_a_quota_is_room_too(claims):
    jobs = Rival(claims, "old", 1), Rival(claims, "young", 2)
    for job in jobs:
        job.circumstances["create_errors"] = NO_QUOTA
    assert stand(*jobs) == [0, 1]


def test_one_may_hold_the_quota_and_the_other_the_devices(claims):
    old, young = Rival(claims, "old", 1), Rival(claims, "young", 2)
    old.change("master-0", "worker-0", obstacle=NO_GPU)
    young.circumstances["create_errors"] = NO_QUOTA
    assert stand(old, young.change("master-0", node="node-1")) == [0, 1]


def test_the_quota_of_a_restarting_job_is_kept_for_it(claims, woken):
    running, waiting = Rival(claims, "running", 1).start(), Rival(claims, "waiting", 2)
    waiting.circumstances["create_errors"] = NO_QUOTA
    waiting.settle()
    running.exit("worker-0", code=1)
    del waiting.circumstances["create_errors"]
    seen = waiting.claimant.consider(waiting.state, Observation(), waiting.now)
    assert not seen.admitted
    assert "kept for running" in seen.obstacle.detail
    running.reap().start()
    assert "waiting" in woken
    assert waiting.claimant.consider(waiting.state, Observation(), waiting.now).admitted


def test_a_long_queue_is_not_searched(claims):
    for number in range(3):
        Rival(claims, f"queued-{number}", number).change("master-0", "worker-0", obstacle=NO_GPU)
    assert not claims.in_the_way_of(claims.all["queued-2"])


def test_a_hold_expires_and_the_next_is_twice_as_long(claims):
    old, young = deadlock(claims)
    assert young.wait(FIRST_HOLD).pods
    assert stand(old, young.half_place()) == [0, 2]
    assert not young.reap().wait(FIRST_HOLD).pods
    assert young.wait(FIRST_HOLD).pods


def test_a_new_operator_keeps_the_hold_whichever_job_it_sees_first(claims, woken):
    old, young = deadlock(claims)
    successor = Claims(woken.add)
    old.join(successor)
    young.join(successor)
    assert not young.settle().pods
    old.settle()
    assert not young.wait(WARM_UP).pods

    successor.withdraw("old")
    assert young.settle().pods


def test_a_waiting_job_gives_back_the_room_that_a_restart_left(claims):
    running, waiting = Rival(claims, "running", 1).start(), Rival(claims, "waiting", 2)
    waiting.change("master-0", "worker-0", obstacle=NO_GPU)
    assert running.exit("worker-0", code=1).state.phase is Phase.RESTARTING
    waiting.change("master-0", "worker-0", node="node-1", obstacle=None)
    assert waiting.yields == 1
    assert not waiting.reap().wait(WARM_UP).pods
    running.reap().start()
    assert waiting.settle().pods


def test_a_job_that_never_waited_is_not_disturbed_by_a_restart_beside_it(claims):
    running, starting = Rival(claims, "running", 1).start(), Rival(claims, "starting", 2)
    running.exit("worker-0", code=1)
    assert starting.change("master-0", "worker-0", node="node-1").yields == 0


def test_an_ordinary_job_has_no_claim(claims):
    job = Rival(claims, "plain", 1).change("master-0", node="node-1")
    assert job.job.name not in claims.all
