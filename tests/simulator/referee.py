"""Holds what the operator does against what really happened."""

from oarlock.kinds.registry import state_of
from oarlock.lifecycle import rules
from oarlock.lifecycle.rules import decide
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import CleanPodPolicy, Response
from oarlock.model.observation import Observation, Stage
from oarlock.model.record import decode, encode
from oarlock.model.state import Phase, State

FREE = Trait.DISRUPTION | Trait.NODE_FAULT | Trait.PLANNED


class Referee:
    def __init__(self, world):
        self.world, self.state = world, State()
        self.rules_used, self.blamed = set(), set()
        self.restarts_in_place = self.culprits_named = 0
        # The status was wiped, or is another controller's. Who paid for what is then not checked.
        self.lost_track = False

    def check_plan(self, state, plan):
        rule = next(each for each in rules.RULES if each.name == plan.rule)
        self.rules_used.add(rule.name)
        assert state.phase in rule.phases
        assert plan.state.phase is (rule.target or state.phase), "an undeclared transition"

    def check_creation(self, run):
        if not self.lost_track:
            assert self.state.phase.live, "a pod was created for a job that is not live"
            due = self.state.attempt_of(run.pod.replica)
            assert run.attempt == due, "a pod of another attempt was created"
        self._check_alone(run, [pod.run for pod in self.world.pods.values() if pod.alive])

    def check_start(self, run):
        if run.pod.agent and run.attempt > run.pod.agent.first_attempt:
            self.restarts_in_place += 1
            runs = (pod.run for pod in self.world.pods.values() if pod.alive)
            self._check_alone(run, [other for other in runs if other.started and not other.ended])
            is_stored = self.lost_track or self.state.attempt_of(run.pod.replica) > run.attempt
            assert is_stored or run.pod.replica in self.state.launched, (
                "started before it was stored"
            )

    def _check_alone(self, run, others):
        """No pod of an ended attempt is left beside it."""
        state, job, role = self.state, self.world.job, run.pod.replica.role
        as_one = {each.role for each in job.policy_rules if each.response is Response.RESTART_ROLE}
        for other in others:
            replica = other.pod.replica
            least = state.attempt_of(replica) if replica.role == role in as_one else state.attempt
            if self.lost_track:
                group = state.attempt if run.pod.replica in state.replaced else run.attempt
                least = 0 if any(map(job.replaces_alone, job.replicas)) else group
            if job.has(replica):
                assert other.attempt >= min(least, run.attempt), "attempts overlap"

    def check_removal(self, run, force=False):
        state, pod = self.state, run.pod
        if force and pod.alive and run.started:
            timeout = self.world.job.settings.node_timeout
            assert timeout is not None, "attempts overlap: a live pod lost its name"
        disowned = run.attempt < state.attempt_of(pod.replica) or not state.phase.live
        waits = pod.agent and not run.started
        assert disowned or waits or self.lost_track, "destroyed before its reason was stored"

    def check_notice(self, run):
        is_disowned = run.attempt < self.state.attempt_of(run.pod.replica)
        agents = (each.pod.agent for each in self.world.history.values() if each.pod.agent)
        is_relayed = any(agent.stopped_by == "signal" for agent in agents)
        assert is_disowned or is_relayed or self.lost_track, "stopped before its reason was stored"

    def check_change(self, after, rule):
        before = self.state
        if before.phase.final:
            assert after == before, "a final state changed"
        elif after.phase is Phase.SUCCEEDED and not after.foreign:
            self._check_success(after)
        assert after.cause is not Cause.NEVER_MET or self.world.trains_apart, "they have met"
        if not self.lost_track:
            self._check_cost(before, after, rule)
        if after.awaited and after.awaited != before.awaited and not self.lost_track:
            self._check_named(after.awaited.replica, before)
        self.state = decode(encode(after))

    def _check_named(self, replica, state):
        run = self.world.history[replica, state.attempt_of(replica)]
        self.culprits_named += 1
        assert run.held_up, "an innocent rank is blamed for a stall"

    def _check_cost(self, before, after, rule):
        cost = after.retries - before.retries
        ending = after.last_end if after.last_end != before.last_end else None
        if rule == "refund":
            assert cost == -1 and before.last_end.cause.has(Trait.UNEXPLAINED), (
                "a crash was refunded"
            )
        elif rule == "in place failed":
            assert cost == 0 and not before.new_pods_only, "a lost bet costs a retry, or recurs"
            runs = (pod.run for pod in self.world.pods.values() if pod.agent)
            assert any(run.attempt > run.pod.agent.first_attempt for run in runs), "no bet was made"
        elif ending and ending.cause is Cause.STALLED and not ending.replica:
            assert any(pod.run.ever_hung for pod in self.world.pods.values()), (
                "a healthy job is hung"
            )
        elif ending and ending.replica and ending.cause not in (Cause.POLICY, Cause.CRASH_LOOP):
            self._check_blame(ending, before, after)
            charged = after.restarts > before.restarts and not ending.cause.has(FREE)
            assert cost == charged, "a failure costs one retry, and a disruption none"
        elif not ending or not ending.replica:
            assert cost == 0, "a retry was spent with nobody to blame"
        limit = self.world.job.retry_limit
        assert not limit or after.retries <= limit.allowed, "it was retried past its limit"

    def _check_blame(self, ending, before, after):
        world, cause = self.world, ending.cause
        run = world.history[ending.replica, before.attempt_of(ending.replica)]
        is_free = cause.has(FREE)
        if ending.replica in before.failed:
            return  # The pod of a tolerated failure was removed, which asks for a new one.
        assert run not in self.blamed, "one failure was answered twice"
        # One that was only waited for has not failed yet.
        if cause is not Cause.PEER_TIMEOUT or run.fate == "victim":
            self.blamed.add(run)
        if cause in (Cause.NODE_UNREACHABLE, Cause.NODE_RESTARTED):
            assert world.lost_a_node, "a healthy node is blamed"
        elif cause is Cause.STALLED:
            runs = (pod.run for pod in world.pods.values() if not pod.run.finished)
            is_alone = sum(each.hung_at is not None for each in runs) == 1
            # It still waits for peers that were cut off, and have been replaced without it.
            is_left = is_alone and run.hung_at and before.replaced
            assert run.ever_hung or run.held_up or is_left, "a healthy job is taken for hung"
            assert run.held_up or is_alone, "an innocent rank is blamed for a stall"
            if world.job.settings.hang_timeout == "auto":
                assert run.sight not in ("asleep", "holds the GIL"), "auto kills without proof"
        elif run.fate == "spoiled":
            is_unheard = world.operator.life > 1 or run.pod.agent.cut_off_until
            assert is_free or is_unheard or before.goal_reached_at or after.goal_reached_at, (
                "a left-over costs a retry"
            )
        elif cause is Cause.SIDECAR_FAILED:
            code = run.pod.sidecar["terminated"]["exitCode"]
            assert code == 2, "a sidecar that was stopped is blamed"
        elif run.fate == "victim" or cause.has(Trait.UNEXPLAINED | Trait.BLAMES_PEER):
            assert cause is not Cause.CRASHED, "a victim is blamed"
            assert is_free or not self._silent_pods(before), "a node's fault is overlooked"
            if not is_free and run.fate == "victim":
                self._check_culprit_was_hidden(run.culprit, after)
        elif run.fate == "disrupted":
            had_failed = run.pod.last_state or run.log.count("\n") > 1 or run.ended
            assert is_free or had_failed, "a disruption is blamed"
        elif run.fate == "removed" and run.pod.agent and not run.started:
            # The simulator's cache shows the operator's own deletions late, unlike the real one.
            assert is_free, "a pod that was removed is blamed"
        else:
            crashed = run.fate == "crashed" or run.pod.last_state
            assert crashed or run.fate == "stranded", f"a pod that was {run.fate} is blamed"
            assert crashed or is_free, "a node's fault is blamed on the program"

    def _silent_pods(self, state):
        """Those of this attempt whose node Kubernetes has declared unreachable."""
        job, ended = self.world.job, state.failed | state.succeeded
        return [
            pod
            for pod in self.world.observed.values()
            if pod.unreachable_at and job.has(pod.replica) and pod.replica not in ended
            if pod.attempt == state.attempt_of(pod.replica) and pod.stage is Stage.RUNNING
        ]

    def _check_culprit_was_hidden(self, culprit, state):
        """Only then may a victim's failure be answered in its place."""
        world, job, pod = self.world, self.world.job, culprit.pod
        if not job.has(pod.replica) or pod.replica in state.failed or culprit in self.blamed:
            return
        work_is_done = self.state.goal_reached_at or state.goal_reached_at
        excused = work_is_done and job.roles[pod.replica.role].is_server
        # A pod that was gone before any status named it has left no trace.
        unknown = pod.replica not in self.state.launched and culprit.fate == "disrupted"
        seen = world.observed.get(pod.name)
        unnoticed = pod.node in world.silent and not (seen and seen.unreachable_at)
        # Kubernetes gives no sign of a silent node on a pod that was not Ready.
        was_ready = unnoticed and pod.body["status"]["conditions"][1]["status"] == "True"
        assert not (was_ready and state.phase.final), "a node's fault ended the job"
        # Nor does a node that was cut off, and came back while no operator ran.
        no_fault = culprit.fate in (None, "victim")
        unknown = unknown or (world.operator.life > 1 and world.lost_a_node and no_fault)
        # Nor a command that was killed, while its agent cannot reach the operator.
        unknown = unknown or (pod.alive and pod.agent and pod.agent.cut_off_until > world.now)
        assert excused or unknown or unnoticed or culprit.finished, "a victim is blamed"

    def _check_success(self, state):
        job = self.world.job
        for pod in self.world.observed.values():
            if job.has(pod.replica) and pod.attempt == state.attempt_of(pod.replica):
                role = job.roles[pod.replica.role]
                tolerated = role.is_server or (
                    pod.replica in state.failed and not role.must_succeed
                )
                if pod.stage is Stage.FAILED and pod.replica not in state.succeeded:
                    assert tolerated, "Succeeded follows an unanswered failure"
                named = pod.replica.role in state.message and "did not wait" in state.message
                # Of a job that cannot be loaded, the operator knows no roles to name.
                if pod.stage is Stage.RUNNING and not tolerated and self.world.loaded[1]:
                    assert named, "a replica that is stopped in mid-work is not named"
                if pod.sidecars and pod.replica in state.succeeded:
                    assert "sidecar helper" in state.message, (
                        "a sidecar that is stopped is not named"
                    )
        for replica in state.succeeded:
            # An initializer's success outlasts a restart.
            attempts = range(state.attempt_of(replica), -1, -1)
            latest = next(filter(None, (self.world.history.get((replica, n)) for n in attempts)))
            if self.lost_track and not latest.finished:
                latest = latest.pod.run  # The status may have missed a restart in place.
            # With the status wiped, a pod that has gone too leaves no sign of why its peers ended.
            untraceable = self.lost_track and latest.fate == "victim"
            assert latest.finished or untraceable, "Succeeded is false"

    def check_rest(self):
        world, state = self.world, self.state
        if world.manifest is None or state.foreign:
            return
        job, pods = world.loaded[0], tuple(world.observed.values())
        endless = any(role.pod_restart == "Always" for role in job.roles.values())
        assert state.phase.final or (endless and state.phase is Phase.RUNNING), "the job is stuck"
        if state.phase.final and job.cleanup is not CleanPodPolicy.NONE and not state.adopted_at:
            assert not any(pod.alive for pod in pods), "a process outlives its job"
        for later, live in ((0, False), (0, True), (86_400, False)):
            now, stored = world.now + later, state_of(world.kind, world.manifest)
            plan = decide(job, stored, Observation(pods, live), now)
            status = world.kind.status(world.manifest, job, plan, now)
            assert (plan.actions, plan.wake_at) == ((), None), "a settled job causes writes"
            assert status == world.manifest["status"], "a settled job causes writes"
