"""The lifecycle: one ordered list of rules, of which the first that applies decides.

Rules ask about current facts, never about events, because watches lose events. A rule either
makes a transition or acts on the stored state, never both: what it destroys is always accounted
for. docs/lifecycle.md is generated from this list.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from oarlock.lifecycle import explain, teardown, transitions
from oarlock.lifecycle.blame import Incident, answer_at, find_incidents
from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause
from oarlock.model.job import LOSSES, RESTARTS, Job, PolicyRule, Response, Trigger
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Action, Create, DeleteJob, Plan, ReadLive, Release
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State

CREATED, RUNNING, RESTARTING, SUSPENDED, SUCCEEDED, FAILED = Phase
LIVE = (CREATED, RUNNING, RESTARTING)
OPEN = (*LIVE, SUSPENDED)
FINAL = (SUCCEEDED, FAILED)

_STOPS = {Response.FAIL: None, Response.ABORT: Cause.ABORTED, Response.TERMINATE: Cause.TERMINATED}


class Situation(Facts):
    """The facts, and the questions that the rules ask of them."""

    @cached_property
    def incidents(self) -> list[Incident]:
        return find_incidents(self)

    @cached_property
    def _due(self) -> list[Incident]:
        return [each for each in self.incidents if self.due(answer_at(each, self))]

    @cached_property
    def lost(self) -> set[Replica]:
        """The replicas whose loss is unanswered."""
        return {each.replica for each in self.incidents if each.trigger in LOSSES}

    @property
    def blamed(self) -> Incident:
        return self._due[0]

    def calls_for(self, *responses: Response) -> bool:
        return bool(self._due) and self.blamed.policy.response in responses

    @property
    def in_doubt(self) -> bool:
        """Whether the next step would do harm if the observation were an old one."""
        if self.seen.live:
            return False
        if self.state.phase is SUSPENDED:
            return bool(self.current)
        gives_up = self.due(self.deadline_at) or (self.due(self.finish_by) and self.unfinished)
        starts_again = self.state.attempt and not self.launched and self.may_launch
        return bool(self.lagging or self._due or gives_up or starts_again or self.stumbles)

    @property
    def stumbles(self) -> bool:
        if self.state.phase is not RUNNING or self.quorate or self.incidents:
            return False
        # Replicas that a scale-up has added are awaited, and that is no restart.
        down = (pod for replica, pod in self.current.items() if replica not in self.started)
        return any(pod.exit or pod.container_restarts for pod in down)

    def answered_by(self, *responses: Response) -> list[Incident]:
        """The blamed incident, and the like of it that have no delay of their own left to wait."""
        return [
            each
            for each in self.incidents
            if each.policy.response in responses
            and (not each.policy.delay or self.due(answer_at(each, self)))
        ]

    @property
    def done(self) -> bool:
        if self.calls_for(Response.COMPLETE):
            return self.blamed.trigger in LOSSES or not self.lost
        return self.due(self.finish_by) and not self.lost

    @property
    def spoiled(self) -> bool:
        return any(self.job.roles[replica.role].must_succeed for replica in self.failed | self.lost)

    @property
    def exhausted(self) -> bool:
        """Whoever has yet to finish depends on replicas that have failed."""
        return bool(self.failed) and not any(
            each in self.launched or each.role in self.creatable for each in self.unfinished
        )

    @property
    def outgrown(self) -> bool:
        if self.job.resizable:
            return False
        # Pods can be older than the first status that names them.
        shapes = {pod.shape for pod in self.current.values()} - {"", self.job.shape}
        return bool(shapes) or self.state.sizes not in ({}, self.job.sizes)

    @property
    def untouched(self) -> bool:
        return not (self.state.attempt or self.state.launched or self.seen.pods)

    @property
    def rejection(self) -> str:
        refusals = filter(None, (self.seen.obstacle, *self.seen.refusals.values()))
        return next((each.detail for each in refusals if each.cause is Cause.INVALID), "")

    @property
    def expires_at(self) -> float | None:
        if self.job.ttl is None or self.state.ended_at is None or self.state.cause is Cause.ABORTED:
            return None
        return self.state.ended_at + self.job.ttl

    @property
    def quorate(self) -> bool:
        if self.state.phase is RUNNING and self.goal_reached_at is not None:
            return True  # Servers may go once the work is done.
        return all(quorum.met_by(self.started) for quorum in self.job.runs_when)

    def over_limit(self, more: int = 0) -> bool:
        limit = self.job.retry_limit
        return limit is not None and self.retries_spent + more > limit.allowed


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    phases: tuple[Phase, ...]
    # None: the phase stays.
    target: Phase | None
    when: str
    then: str
    applies: Callable[[Situation], object]
    state: Callable[[Situation], State] = lambda s: s.state
    actions: Callable[[Situation], Iterable[Action]] = lambda s: ()


def _succeed(s: Situation) -> State:
    by_policy = s.calls_for(Response.COMPLETE)
    return transitions.complete(s, s.blamed, s.lost) if by_policy else transitions.succeed(s)


def _stop(s: Situation) -> State:
    source = s.blamed.policy.source
    why = f"It is not restarted: {source}." if source else ""
    return transitions.fail_over(s, s.blamed, why, _STOPS[s.blamed.policy.response])


def _give_up(s: Situation, incident: Incident) -> State:
    why = f"No retries are left: {s.job.retry_limit and s.job.retry_limit.source}."
    return transitions.fail_over(s, incident, why, Cause.RETRIES_USED)


def _give_up_on_crash_loop(s: Situation) -> State:
    pod = max(s.current.values(), key=lambda pod: pod.container_restarts)
    policy = PolicyRule(pod.replica.role, frozenset({Trigger.CRASH_LOOP}), Response.FAIL)
    return _give_up(s, Incident(pod.replica, Trigger.CRASH_LOOP, policy, s.now, pod))


def _overrun(s: Situation) -> State:
    words = f"The job ran past its deadline: activeDeadlineSeconds is {s.job.deadline:.0f}."
    if s.state.phase is not RUNNING and not s.job.blocked:
        words += f" {explain.explain_waiting(s)[1]}"
    return transitions.end(s, FAILED, Cause.DEADLINE, words)


def _stay_suspended(s: Situation) -> State:
    stuck = explain.explain_stuck(s)
    words = f"{s.job.suspended} {stuck}" if stuck else str(s.job.suspended)
    return replace(
        s.state, cause=Cause.STUCK_TERMINATING if stuck else Cause.SUSPENDED, message=words
    )


def _hold(s: Situation) -> State:
    words = f"The pods are left alone until the job is mended. {s.job.blocked}"
    return replace(s.state, cause=Cause.INVALID, message=words)


def _running(s: Situation) -> State:
    cause, words = explain.explain_running(s)
    return replace(transitions.noted(s), phase=RUNNING, cause=cause, message=words)


def _waiting(s: Situation) -> State:
    cause, words = explain.explain_waiting(s)
    return replace(transitions.noted(s), cause=cause, message=words)


def _converge(s: Situation) -> Iterator[Action]:
    disowned = [pod for pod in s.stale if pod.attempt < s.state.attempt_of(pod.replica)]
    yield from teardown.remove(s, disowned)
    for replica, pod in s.current.items():
        if pod.held and pod.stage is Stage.PENDING and replica.role in s.open_gates:
            yield Release(pod)
    if not s.may_launch:
        return
    taken = s.launched.union(pod.replica for pod in s.stale)
    as_one = {each.role for each in s.job.policy_rules if each.response is Response.RESTART_ROLE}
    ready = s.creatable - (as_one & {pod.replica.role for pod in disowned})
    for replica in s.job.replicas:
        if replica.role in ready and replica not in taken:
            yield Create(replica, s.state.attempt_of(replica), replica.role in s.open_gates)


# fmt: off
RULES = (
    Rule("expire", FINAL, None,
         "The time to live has passed", "Delete the job",
         lambda s: s.due(s.expires_at), actions=lambda s: [DeleteJob()]),
    Rule("clean up", FINAL, None,
         "Always", "Stop or delete pods, as the clean-up policy says",
         lambda s: True, actions=teardown.clean_up),
    Rule("refuse", OPEN, FAILED,
         "The manifest is invalid, and the job never had a pod", "Name every problem",
         lambda s: s.job.blocked and s.untouched,
         lambda s: transitions.end(s, FAILED, Cause.INVALID, str(s.job.blocked))),
    Rule("look again", OPEN, None,
         "A cache calls for a step that would do harm if it lagged: to answer a loss, to give up on"
         " a replica, to start again",
         "Read the job and its pods live",
         lambda s: s.in_doubt, actions=lambda s: [ReadLive()]),
    Rule("succeed", LIVE, SUCCEEDED,
         "The goal is reached, and the other trainers have ended or had their finish grace",
         "Store the result",
         lambda s: s.done and not s.spoiled, _succeed),
    Rule("suspend", LIVE, SUSPENDED,
         "The job is suspended", "End the attempt, at no cost",
         lambda s: s.job.suspended, transitions.suspend),
    Rule("stay suspended", (SUSPENDED,), None,
         "The job is suspended", "Delete every pod",
         lambda s: s.job.suspended, _stay_suspended, lambda s: teardown.remove(s, s.seen.pods)),
    Rule("resume", (SUSPENDED,), CREATED,
         "Always", "Start the deadline again",
         lambda s: True, transitions.resume),
    Rule("overrun", LIVE, FAILED,
         "The deadline has passed", "Say what it was waiting for",
         lambda s: s.due(s.deadline_at), _overrun),
    Rule("hold", LIVE, None,
         "The manifest is invalid", "Name every problem, and leave the pods alone",
         lambda s: s.job.blocked, _hold),
    Rule("reject", (CREATED,), FAILED,
         "The API server found a pod or another object invalid", "Quote the server",
         lambda s: s.rejection, lambda s: transitions.end(s, FAILED, Cause.INVALID, s.rejection)),
    Rule("resize", LIVE, RESTARTING,
         "A job of fixed size was given other replica counts", "Start a new attempt, at no cost",
         lambda s: s.outgrown, transitions.resize),
    Rule("fail", LIVE, FAILED,
         "The blamed replica's policy ends the job", "Keep the evidence",
         lambda s: s.calls_for(*_STOPS), _stop),
    Rule("give up", LIVE, FAILED,
         "A failure calls for a restart, and no retry is left", "Keep the evidence",
         lambda s: s.calls_for(*RESTARTS) and not s.blamed.is_disruption and s.over_limit(more=1),
         lambda s: _give_up(s, s.blamed)),
    Rule("restart", LIVE, RESTARTING,
         "The blamed replica's policy restarts it, its role or the group",
         "Keep the evidence and start a new attempt; a disruption costs no retry",
         lambda s: s.calls_for(*RESTARTS),
         lambda s: transitions.restart(s, s.blamed, s.answered_by(*RESTARTS))),
    Rule("tolerate", LIVE, None,
         "The blamed replica's policy lets the job go on", "Keep the evidence and leave the pod",
         lambda s: s.calls_for(Response.TOLERATE),
         lambda s: transitions.tolerate(s, s.answered_by(Response.TOLERATE))),
    Rule("stop a crash loop", LIVE, FAILED,
         "The kubelet's restarts have used up the retries", "Keep the evidence",
         lambda s: s.retries_spent > s.state.retries and s.over_limit(), _give_up_on_crash_loop),
    Rule("fall short", LIVE, FAILED,
         "The job is over, but tolerated failures rule out success", "Name the first of them",
         lambda s: s.done or s.exhausted, transitions.fall_short),
    Rule("run", LIVE, RUNNING,
         "Every required replica has started", "Create, release and delete pods as needed",
         lambda s: s.quorate, _running, _converge),
    Rule("stumble", (RUNNING,), RESTARTING,
         "A required replica is down, and no rule above answers it", "Say which",
         lambda s: s.stumbles, lambda s: replace(_waiting(s), phase=RESTARTING)),
    Rule("wait", LIVE, None,
         "Always", "Create, release and delete pods as needed, and say what is awaited",
         lambda s: True, _waiting, _converge),
)
# fmt: on


def decide(job: Job, state: State, seen: Observation, now: float) -> Plan:
    situation = Situation(job, state, seen, now)
    rule = next(each for each in RULES if state.phase in each.phases and each.applies(situation))
    following = rule.state(situation)
    after = (
        situation if following.only_progress_since(state) else Situation(job, following, seen, now)
    )
    timers = (each for each in _timers(after) if each is not None and now < each < float("inf"))
    return Plan(
        rule=rule.name,
        state=following,
        counts=after.counts,
        actions=tuple(rule.actions(situation)),
        wake_at=min(timers, default=None),
    )


def _timers(s: Situation) -> Iterator[float | None]:
    yield from teardown.timers(s)
    if s.state.phase.final:
        yield s.expires_at
    elif s.state.phase is not SUSPENDED:
        yield from (s.deadline_at, s.finish_by, s.state.not_before)
        yield from (answer_at(each, s) for each in s.incidents)
