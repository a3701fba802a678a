"""Restarts in place under an operator that dies, agents that die, and links that are cut.

The lifecycle, the hub and the stored record are real. Agents and pods are imitated.
"""

from dataclasses import replace
from random import Random

import pytest

from oarlock.agent import protocol
from oarlock.kinds.registry import kind_of
from oarlock.lifecycle import decide, in_place
from oarlock.model import record
from oarlock.model.agent import Agent, Report, Steps, template_digest
from oarlock.model.cause import Cause
from oarlock.model.observation import Exit, Observation, Pod, Stage
from oarlock.model.plan import Create, Delete, Dismiss, ReadLive, Release, Restart
from oarlock.model.state import Phase, State
from oarlock.reconcile.hub import Hub, order_for
from tests.agent.jobs import annotated
from tests.support.manifests import pytorch_job

SEEDS = range(40)
EPOCH, TICK, CHAOS_LASTS, TRAINS_FOR = 1_800_000_000.0, 0.5, 80, 25


class FakePod:
    """A pod as its kubelet shows it, and what its agent knows."""

    def __init__(self, seen, now):
        self.seen, self.attempt, self.first = seen, seen.attempt, seen.attempt
        self.phase, self.since, self.heard_at = protocol.WAITING, now, now
        self.stops_at = self.following = self.cut_until = self.goes_at = self.hung_at = None

    @property
    def runs(self):
        return self.seen.alive and self.phase == protocol.RUNNING

    def end(self, code, now, log=""):
        stage = Stage.FAILED if code else Stage.SUCCEEDED
        self.seen = replace(self.seen, stage=stage, alive=False, exit=Exit(code, now, log=log))

    def report(self, now):
        failed, moved_at = self.phase == protocol.FAILED, self.hung_at or now
        steps = Steps(2, self.since, moved_at, 1.0) if self.runs else None
        end = {"exit_code": 1, "exit_at": self.failed_at} if failed else {}
        return Report(
            now, self.attempt, self.phase, self.since, quiet=now - moved_at, steps=steps, **end
        )


class Simulation:
    def __init__(self, seed):
        self.random, self.now, self.serial = Random(seed), EPOCH, 0
        manifest = annotated(pytorch_job(restart="OnFailure"), hang_timeout="8s")
        self.job = kind_of(manifest).load(manifest).job
        self.stored, self.pods = record.encode(State()), {}
        self.hub, self.back_at, self.asked = Hub(EPOCH), EPOCH, None
        # The attempts in which something went wrong that may cost a retry, and that must.
        self.may_cost, self.crashed, self.rules, self.restarted_in_place = set(), set(), set(), 0

    @property
    def state(self):
        return record.decode(self.stored)

    def run(self):
        while not self.state.phase.final:
            self.now += TICK
            assert self.now < EPOCH + 1500, f"the job is stuck: {self.state.message}"
            if self.now < EPOCH + CHAOS_LASTS:
                self._disturb()
            for pod in list(self.pods.values()):
                self._live(pod)
            if self.now >= self.back_at:
                self._reconcile()
            running = {pod.attempt for pod in self.pods.values() if pod.runs}
            assert len(running) <= 1, "attempts overlap"
        assert self.state.phase is Phase.SUCCEEDED, self.state.message
        return self

    def _disturb(self):
        restarting = self.state.phase is Phase.RESTARTING
        pods = [pod for pod in self.pods.values() if pod.seen.alive]
        if not pods or self.random.random() > (0.25 if restarting else 0.08):
            return
        pod = self.random.choice(pods)
        fault = self.random.choice(["crash", "crash", "hang", "kill", "cut", "operator", "ask"])
        if fault == "crash" and pod.runs and not pod.stops_at:
            pod.phase, pod.failed_at = protocol.FAILED, self.now
            self.may_cost.add(pod.attempt)
            self.crashed.add(pod.attempt)
        elif fault == "hang" and pod.runs:
            self.may_cost.add(pod.attempt)
            for peer in pods:
                peer.hung_at = self.now if peer.runs and not peer.hung_at else peer.hung_at
        elif fault == "kill":
            # Only an operator that saw it wait can know that its command had not begun.
            known = self.hub._reports.get(pod.seen.uid)
            pod.excused = known and (known.phase, known.attempt) == ("waiting", pod.attempt)
            self.may_cost |= set() if pod.excused and pod.attempt > pod.first else {pod.attempt}
            pod.end(137, self.now)
        elif fault == "cut":
            pod.cut_until = self.now + self.random.choice([2, 15, 60])
        elif fault == "operator":
            self._kill_operator()
        elif fault == "ask":
            self.asked = self.state.attempt

    def _kill_operator(self):
        self.back_at = self.now + self.random.choice([1, 15, 60])
        self.hub = Hub(self.back_at)
        self.may_cost |= {pod.attempt for pod in self.pods.values() if hasattr(pod, "excused")}

    def _linked(self, pod):
        return pod.seen.alive and self.now >= max(self.back_at, pod.cut_until or 0)

    def _live(self, pod):
        now = self.now
        if pod.goes_at and now >= pod.goes_at:
            del self.pods[pod.seen.replica]
        elif not pod.seen.alive:
            return
        elif pod.stops_at and now >= pod.stops_at:
            pod.attempt, pod.phase, pod.since = pod.following, protocol.WAITING, now
            pod.stops_at = pod.hung_at = None
        elif pod.phase == protocol.WAITING and pod.attempt == pod.first:
            if not pod.seen.held:
                pod.phase, pod.since = protocol.RUNNING, now
                pod.seen = replace(pod.seen, stage=Stage.RUNNING)
        elif not pod.runs and now - pod.heard_at > 40:
            waits = pod.phase == protocol.WAITING
            pod.end(143 if waits else 1, now, protocol.GAVE_UP * waits)
        elif pod.runs and not (pod.hung_at or pod.stops_at) and now > pod.since + TRAINS_FOR:
            pod.end(0, now)
        if self._linked(pod):
            pod.heard_at = now
            self.hub.hear(pod.seen.uid, pod.report(now))

    def _reconcile(self):
        state, pods = self.state, [pod.seen for pod in self.pods.values()]
        seen = Observation(pods, live=True, restart_asked=self.asked == state.attempt)
        plan = decide(self.job, state, self.hub.observe(seen, state), self.now)
        self.rules.add(plan.rule)
        for action in plan.actions:
            if self.now < EPOCH + CHAOS_LASTS and self.random.random() < 0.02:
                self._kill_operator()
                return
            self._perform(action)
        if self.now < EPOCH + CHAOS_LASTS and plan.state != state and self.random.random() < 0.05:
            self._kill_operator()
            return
        self._check_cost(state, plan.state)
        self.stored = record.encode(plan.state)

    def _check_cost(self, before, after):
        cost = after.retries - before.retries
        assert cost in (0, after.attempt - before.attempt), "a retry is doubled"
        if cost:
            assert before.attempt in self.may_cost, "a retry is spent with nothing to blame"
        elif after.attempt > before.attempt:
            assert after.history[-1].cause not in (Cause.CRASHED, Cause.STALLED), "a retry is lost"
        if after.phase is Phase.SUCCEEDED:
            assert after.attempt not in self.crashed, "a crash is lost"

    def _perform(self, action):
        if isinstance(action, ReadLive):
            return
        if isinstance(action, Create):
            if action.replica not in self.pods:
                self._create(action)
            return
        pod = self.pods[action.pod.replica]
        if isinstance(action, Delete):
            pod.goes_at = (
                pod.goes_at or self.now + self.random.choice([0.5, 3, 20]) * pod.seen.alive
            )
            pod.seen = replace(pod.seen, deletion_deadline=self.now + 30)
        if isinstance(action, Release):
            pod.seen = replace(pod.seen, held=False)
        if isinstance(action, Release | Restart | Dismiss) and self._linked(pod):
            self._obey(pod, order_for(action))

    def _obey(self, pod, order):
        if order["do"] == "restart" and order["attempt"] > pod.attempt:
            pod.following = order["attempt"]
            pod.stops_at = pod.stops_at or self.now + self.random.choice([0.1, 2])
        elif order["do"] == "start" and (order["attempt"], "waiting") == (pod.attempt, pod.phase):
            pod.phase, pod.since = protocol.RUNNING, self.now
            pod.seen = replace(pod.seen, stage=Stage.RUNNING)
            self.restarted_in_place += pod.attempt > pod.first

    def _create(self, action):
        replica, self.serial = action.replica, self.serial + 1
        agent = Agent(action.attempt, template_digest(self.job.roles[replica.role].template))
        held = bool(self.job.gate_of(replica)) and not action.released
        seen = Pod(str(replica), str(self.serial), replica, action.attempt, created_at=self.now)
        seen = replace(seen, node="node", shape=self.job.shape, held=held, agent=agent)
        self.pods[replica] = FakePod(seen, self.now)


def test_attempts_never_overlap_and_no_retry_is_lost_or_doubled():
    runs = [Simulation(seed).run() for seed in SEEDS]

    assert {"restart", "restart on request"} <= set().union(*(run.rules for run in runs))
    assert sum(run.restarted_in_place for run in runs) > len(SEEDS)


@pytest.mark.slow
def test_two_thousand_seeds():
    for seed in range(2000):
        Simulation(seed).run()


@pytest.mark.parametrize(
    ("owner", "name", "mutant", "complaint"),
    [
        (in_place, "is_kept", lambda pod: False, "attempts overlap"),
        ("oarlock.reconcile.hub._ended_waiting", None, lambda *_: False, "nothing to blame"),
    ],
)
def test_the_simulation_notices_a_broken_lifecycle(monkeypatch, owner, name, mutant, complaint):
    monkeypatch.setattr(*filter(None, (owner, name, mutant)))
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            Simulation(seed).run()
