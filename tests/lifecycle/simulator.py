"""The real lifecycle under a fallible operator, in a world where things go wrong.

`simulate(seed)` is deterministic, and raises AssertionError where a promise is broken.
"""

from copy import deepcopy
from dataclasses import replace
from random import Random

from oarlock.kinds.registry import state_of
from oarlock.lifecycle import decide, rules
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import CleanPodPolicy, Response
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Create, Delete, DeleteJob, ReadLive, Release, Stop
from oarlock.model.state import Phase, State
from tests.lifecycle.jobs import random_job
from tests.lifecycle.world import EPOCH, World

CHAOS_LASTS = 70
UNEXPLAINED = (Cause.PEER_LOST, Cause.PEER_TIMEOUT)
FREE = (*(cause for cause in Cause if cause.has(Trait.DISRUPTION)), Cause.SUSPENDED, Cause.RESIZED)
PROGRESS_WAITS = 3


class Crash(Exception):
    pass


class Operator:
    """Runs only when a cache changes or a timer fires, so a lost wake-up leaves a job stuck.

    Its job cache holds its own writes, as the real one does. Its pod cache holds not even those.
    """

    def __init__(self, world, referee):
        self.world, self.referee, self.random = world, referee, world.random
        self.life = self.timer = 0
        self.lags = self.random.choice([(0,), (0, 0.1, 1), (0.1, 2, 9)])
        world.on_job_change, world.on_pod_change = self._send_job, self._send_pods
        self._boot()

    def _boot(self):
        self.up, self.unstored_since, self.pods_arrive_at = True, None, 0
        self.job, self.pods = self._read_job(), self._read_pods()
        self.world.after(0, self.reconcile)

    def _read_job(self):
        return self.world.version, self.world.manifest, self.world.workload

    def _read_pods(self):
        return tuple(self.world.observed.values())

    def _send_job(self):
        self.world.after(self.random.choice(self.lags), self._hear_job, self._read_job())

    def _hear_job(self, job):
        if job[0] > self.job[0]:
            self.job = job
            self.reconcile()

    def _send_pods(self):
        lag = max(self.random.choice(self.lags), self.pods_arrive_at - self.world.now + 1e-4)
        self.pods_arrive_at = self.world.now + lag
        self.world.after(lag, self._hear_pods, self.life, self._read_pods())

    def _hear_pods(self, life, pods):
        if life == self.life:
            self.pods = pods
            self.reconcile()

    def _wake(self, timer):
        if timer == self.timer:
            self.reconcile()

    def reconcile(self):
        if not self.up:
            return
        try:
            wake_at = self._settle()
        except Crash:
            self.up = False
            self.world.after(self.random.choice([0.1, 5, 20]), self._reboot)
            return
        self.timer += 1
        if wake_at is not None:
            self.world.after(wake_at - self.world.now + 1e-3, self._wake, self.timer)

    def _reboot(self):
        self.life += 1
        self._boot()

    def _settle(self):
        world, seen = self.world, Observation(self.pods)
        for _ in range(20):
            version, manifest, workload = self.job
            if manifest is None:
                return None
            state = state_of(world.kind, manifest) or State()
            plan = decide(workload.job, state, seen, world.now)
            self.referee.check_plan(state, plan)
            if ReadLive() in plan.actions:
                assert not seen.live, "it asked to look again at a live observation"
                self.job = self._read_job()
                seen = Observation(self._read_pods(), live=True, logs=world.logs())
                continue
            if created := self._perform(workload, plan.actions):
                seen = replace(seen, pods=(*seen.pods, *created))
                plan = decide(workload.job, state, seen, world.now)
                if ReadLive() in plan.actions:
                    continue
            status = world.kind.status(manifest, workload.job, plan, world.now)
            if status == manifest.get("status") or world.manifest is None:
                self.unstored_since = None
                return plan.wake_at
            if plan.state.only_progress_since(state):
                self.unstored_since = self.unstored_since or world.now
                if world.now < (store_at := self.unstored_since + PROGRESS_WAITS):
                    return min(store_at, plan.wake_at or store_at)
            if version != world.version:
                return None  # A conflict. The newer job is on its way.
            self.referee.check_change(state, plan.state, plan.rule)
            world.edit({**manifest, "status": status})
            self.job, self.unstored_since = self._read_job(), None
            self._may_crash()
        raise AssertionError("the job never settles: each decision leads to another")

    def _perform(self, workload, actions):
        world, created = self.world, []
        for action in actions:
            match action:
                case Create() if pod := world.create(workload, action):
                    self.referee.check_creation(pod)
                    created.append(world.observed[pod.name])
                case Release(seen) if pod := world.find(seen):
                    world.release(pod)
                case Stop(seen) if pod := world.find(seen):
                    self.referee.check_removal(pod)
                    world.stop(pod)
                case Delete(seen, grace) if pod := world.find(seen):
                    self.referee.check_removal(pod, force=grace == 0)
                    world.delete(pod, "removed", grace)
                case DeleteJob():
                    assert self.referee.state.phase.final, "a live job was deleted"
                    world.edit(None)
            self._may_crash()
        return created

    def _may_crash(self):
        if self.world.now < EPOCH + CHAOS_LASTS and self.random.random() < 0.05:
            raise Crash


class Referee:
    """Holds each write against what really happened."""

    def __init__(self, world):
        self.world, self.state = world, State()
        self.rules_used, self.blamed = set(), set()

    def check_plan(self, state, plan):
        rule = next(each for each in rules.RULES if each.name == plan.rule)
        self.rules_used.add(rule.name)
        assert state.phase in rule.phases
        assert plan.state.phase is (rule.target or state.phase), "an undeclared transition"

    def check_creation(self, pod):
        state, job = self.state, self.world.workload.job
        assert state.phase in rules.LIVE, "a pod was created for a job that is not live"
        assert pod.attempt == state.attempt_of(pod.replica), "a pod of another attempt was created"
        as_one = {each.role for each in job.policy_rules if each.response is Response.RESTART_ROLE}
        for other in self.world.pods.values():
            together = other.replica.role == pod.replica.role and pod.replica.role in as_one
            attempt = state.attempt_of(other.replica) if together else state.attempt
            if other.alive and job.has(other.replica):
                assert other.attempt >= attempt, "attempts overlap"

    def check_removal(self, pod, force=False):
        state, job = self.state, self.world.workload.job
        if force and pod.alive and pod.started:
            assert job.settings.node_timeout is not None, "a live pod lost its name"
        disowned = pod.attempt < state.attempt_of(pod.replica)
        assert disowned or state.phase not in rules.LIVE, "destroyed before its reason was stored"

    def check_change(self, before, after, rule):
        if before.phase.final:
            assert after == before, "a final state changed"
        cost = after.retries - before.retries
        ending = after.history[-1] if after.history[-1:] != before.history[-1:] else None
        if rule == "refund":
            assert cost == -1 and before.history[-1].cause in UNEXPLAINED, "a crash was refunded"
        elif ending and ending.replica and ending.cause not in (Cause.POLICY, Cause.CRASH_LOOP):
            self._check_blame(ending, before, after)
            charged = after.restarts > before.restarts and ending.cause not in FREE
            assert cost == charged, "a failure costs one retry, and a disruption none"
        elif not ending or not ending.replica:
            assert cost == 0, "a retry was spent with nobody to blame"
        limit = self.world.workload.job.retry_limit
        assert not limit or after.retries <= limit.allowed, "it was retried past its limit"
        if after.phase is Phase.SUCCEEDED and not before.phase.final:
            self._check_success(after)
        self.state = after

    def _check_blame(self, ending, before, after):
        world, cause = self.world, ending.cause
        pod = world.history[ending.replica, before.attempt_of(ending.replica)]
        if ending.replica in before.failed:
            return  # The pod of a tolerated failure was removed, which asks for a new one.
        assert pod not in self.blamed, "one failure was answered twice"
        # One that was only waited for has not failed yet.
        if cause is not Cause.PEER_TIMEOUT or pod.fate == "victim":
            self.blamed.add(pod)
        if cause in (Cause.NODE_UNREACHABLE, Cause.NODE_RESTARTED):
            assert world.lost_a_node, "a healthy node is blamed"
        elif cause is Cause.SIDECAR_FAILED:
            assert pod.sidecar["terminated"]["exitCode"] == 2, (
                "a sidecar that was stopped is blamed"
            )
        elif pod.fate == "victim" or cause in (*UNEXPLAINED, Cause.LEFT_EARLY):
            assert cause is not Cause.CRASHED, "a victim is blamed"
            assert cause in FREE or not self._silent_pods(before), "a node's fault is overlooked"
            if cause not in FREE and pod.fate == "victim":
                self._check_culprit_was_hidden(pod.culprit, after)
        elif pod.fate == "disrupted":
            assert cause in FREE or pod.last_state or pod.log.count("\n") > 1, (
                "a disruption is blamed"
            )
        else:
            crashed = pod.fate == "crashed" or pod.last_state
            assert crashed or pod.fate == "stranded", f"a pod that was {pod.fate} is blamed"
            assert crashed or cause in FREE, "a node's fault is blamed on the program"

    def _silent_pods(self, state):
        """Those of this attempt whose node Kubernetes has declared unreachable."""
        job, ended = self.world.workload.job, state.failed | state.succeeded
        return [
            pod
            for pod in self.world.observed.values()
            if pod.unreachable_at and job.has(pod.replica) and pod.replica not in ended
            if pod.attempt == state.attempt_of(pod.replica) and pod.stage is Stage.RUNNING
        ]

    def _check_culprit_was_hidden(self, culprit, state):
        """Only then may a victim's failure be answered in its place."""
        world, job = self.world, self.world.workload.job
        if (
            not job.has(culprit.replica)
            or culprit.replica in state.failed
            or culprit in self.blamed
        ):
            return
        work_is_done = self.state.goal_reached_at or state.goal_reached_at
        excused = work_is_done and job.roles[culprit.replica.role].is_server
        # A pod that was gone before any status named it has left no trace.
        unknown = culprit.replica not in self.state.launched and culprit.fate == "disrupted"
        seen = world.observed.get(culprit.name)
        unnoticed = culprit.node in world.silent and not (seen and seen.unreachable_at)
        # Kubernetes gives no sign of a silent node on a pod that was not Ready.
        if (
            unnoticed
            and state.phase.final
            and culprit.body["status"]["conditions"][1]["status"] == "True"
        ):
            raise AssertionError("a node's fault ended the job")
        assert excused or unknown or unnoticed or culprit.finished, "a victim is blamed"

    def _check_success(self, state):
        job = self.world.workload.job
        for pod in self.world.observed.values():
            if job.has(pod.replica) and pod.attempt == state.attempt_of(pod.replica):
                role = job.roles[pod.replica.role]
                tolerated = role.is_server or (
                    pod.replica in state.failed and not role.must_succeed
                )
                if pod.stage is Stage.FAILED and pod.replica not in state.succeeded:
                    assert tolerated, "Succeeded follows an unanswered failure"
                named = pod.replica.role in state.message and "did not wait" in state.message
                if pod.stage is Stage.RUNNING and not (role.is_server or tolerated):
                    assert named, "a replica that is stopped in mid-work is not named"
                if pod.sidecars and pod.replica in state.succeeded:
                    assert "sidecar helper" in state.message, (
                        "a sidecar that is stopped is not named"
                    )
        for replica in state.succeeded:
            pod = self.world.history[replica, state.attempt_of(replica)]
            assert pod.finished, "Succeeded is false: a replica that did not finish counts"

    def check_rest(self):
        world, state = self.world, self.state
        if world.manifest is None:
            return
        job, pods = world.workload.job, tuple(world.observed.values())
        endless = any(role.pod_restart == "Always" for role in job.roles.values())
        assert state.phase.final or (endless and state.phase is Phase.RUNNING), "the job is stuck"
        if state.phase.final and job.cleanup is not CleanPodPolicy.NONE:
            assert not any(pod.alive for pod in pods), "a process outlives its job"
        for later, live in ((0, False), (0, True), (86_400, False)):
            now, stored = world.now + later, state_of(world.kind, world.manifest)
            plan = decide(job, stored, Observation(pods, live), now)
            status = world.kind.status(world.manifest, job, plan, now)
            assert (plan.actions, plan.wake_at) == ((), None), "a settled job causes writes"
            assert status == world.manifest["status"], "a settled job causes writes"


def _disturb(world):
    random = world.random
    if world.manifest is None:
        return
    faults = ["evict", "delete", "collect", "suspend", "scale", "crash_sidecar"]
    fault = random.choice(["crash"] * 5 + ["lose_node"] * 2 * (len(world.silent) < 2) + faults)
    pods = [pod for pod in world.pods.values() if pod.node not in world.silent]
    healthy = [pod for pod in pods if pod.fate is None]
    running = [pod for pod in healthy if pod.started]
    if fault in ("crash", "evict", "crash_sidecar", "lose_node") and running:
        getattr(world, fault)(random.choice(running))
    elif fault == "delete" and healthy:
        world.delete(pod := random.choice(healthy), "disrupted")
        world.spread(pod, politely=True)
    elif fault == "collect":
        for pod in pods:
            if not world.observed[pod.name].alive:
                pod.fate = "disrupted"
                world.collect(pod)
    elif fault == "suspend":
        _suspend(world, True)
        world.after(random.choice([0.1, 1, 10]), _suspend, world, False)
    elif fault == "scale":
        _scale(world, +1)
        world.after(random.choice([1, 10]), _scale, world, -1)
        world.after(random.choice([11, 15]), _scale, world, +1)


def _suspend(world, suspend):
    if manifest := deepcopy(world.manifest):
        if "tasks" in manifest["spec"]:
            manifest["metadata"]["annotations"] = {"oarlock/suspend": str(suspend).lower()}
        else:
            manifest["spec"].setdefault("runPolicy", {})["suspend"] = suspend
        world.edit(manifest)


def _scale(world, more):
    if manifest := deepcopy(world.manifest):
        spec = manifest["spec"]
        workers = (
            spec["tasks"][-1]
            if "tasks" in spec
            else spec[world.kind.spec.replica_field()]["Worker"]
        )
        workers["replicas"] += more
        world.edit(manifest)


def simulate(seed):
    """Returns the referee, who saw it all."""
    random = Random(seed)
    world = World(random_job(random), random)
    referee = Referee(world)
    Operator(world, referee)
    for _ in range(random.choice([0, 1, 2, 4, 8])):
        world.after(random.uniform(0, CHAOS_LASTS) * random.random(), _disturb, world)
    try:
        assert world.run(most_events=5000), "the job never settles"
        referee.check_rest()
    except AssertionError as error:
        error.add_note(f"seed {seed}, {world.now - EPOCH:.1f} s in: {referee.state}")
        raise
    return referee
