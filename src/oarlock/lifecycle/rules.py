"""The lifecycle: one ordered list of rules, of which the first that applies decides.

The package's docstring says how it works. docs/status.md is generated from this list.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from oarlock.model.cause import Cause
from oarlock.model.job import RESTARTS, Job, PolicyRule, Response, Trigger
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Action, Create, DeleteJob, Plan, ReadLive, Release
from oarlock.model.state import Phase, State
from . import agents, apart, explain, nodes, progress, stalls, teardown, transitions, trial
from .adoption import adopt
from .blame import Incident, answer_at, crash_loop
from .describe import with_cut_write
from .situation import MAX_REJECTIONS, Situation
from .usage import with_usage

CREATED, RUNNING, RESTARTING, SUSPENDED, SUCCEEDED, FAILED = Phase
LIVE = (CREATED, RUNNING, RESTARTING)
OPEN = (*LIVE, SUSPENDED)
FINAL = (SUCCEEDED, FAILED)

# A stray pod that has no labels goes without a sign.
STRAY_POLL = 2.0

_STOPS = {Response.FAIL: None, Response.ABORT: Cause.ABORTED, Response.TERMINATE: Cause.TERMINATED}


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


def _is_wrongly_apart(s: Situation) -> bool:
    if s.job.settings.independent is not False or (left := apart.time_to_proof(s)) is None:
        return False
    return left == 0 or s.done


def _stop(s: Situation) -> State:
    policy = s.blamed.policy
    why = f"It is not restarted: {policy.source}." if policy.source else ""
    return transitions.fail_because(s, s.blamed, why, _STOPS[policy.response], policy.reason)


def _give_up(s: Situation, incident: Incident) -> State:
    assert s.retry_limit
    why = f"No retries are left: {s.retry_limit.source}."
    return transitions.fail_because(s, incident, why, Cause.RETRIES_USED, s.retry_limit.reason)


def _give_up_on_crash_loop(s: Situation) -> State:
    policy = PolicyRule("", frozenset({Trigger.CRASH_LOOP}), Response.FAIL)
    return _give_up(s, crash_loop(s.current.values(), policy))


def _give_up_on_node(s: Situation) -> State:
    return transitions.fail_because(s, s.blamed, f"It has done so {MAX_REJECTIONS} times in a row.")


def _end_on_request(s: Situation) -> State:
    if s.seen.interrupted:
        return transitions.end(s, FAILED, Cause.INTERRUPTED, "The run was interrupted.")
    return transitions.end(s, FAILED, Cause.CANCELLED, "The job was cancelled.")


def _exceed_deadline(s: Situation) -> State:
    message = f"The job ran past its deadline: activeDeadlineSeconds is {s.job.deadline:.0f}."
    if s.state.phase is not RUNNING and not s.job.blocked:
        message += f" {explain.explain_waiting(s)[1]}"
    return transitions.end(s, FAILED, Cause.DEADLINE, message)


def _stay_suspended(s: Situation) -> State:
    cause, trouble = explain.explain_lost_pods(s) or (Cause.SUSPENDED, "")
    if (last := s.state.last_end) and last.cause is Cause.SUSPENDED and last.cut_file:
        return replace(s.state, cause=cause, message=f"{last.message} {trouble}".strip())
    return replace(s.state, cause=cause, message=f"{s.job.suspended} {trouble}".strip())


def _hold(s: Situation) -> State:
    assert s.job.blocked
    kept = "" if s.never_started else "The pods are left alone until the job is fixed. "
    return replace(s.state, cause=s.job.blocked.cause, message=kept + s.job.blocked.detail)


def _running(s: Situation) -> State:
    cause, message = explain.explain_running(s)
    return transitions.go_on(s, RUNNING, cause, f"{message} {agents.explain_trouble(s)}".strip())


def _awaiting_culprit(s: Situation) -> State:
    victim = s.incidents[0]
    message = f"{victim.replica} has lost a peer. Waiting to learn which replica or node failed."
    if s.told_to_stop:
        message = f"{victim.message} Waiting for it to end."
    return transitions.go_on(s, s.state.phase, Cause.PEER_LOST, message)


def _empty(s: Situation) -> State:
    message = "The job has no replicas, so nothing runs."
    return transitions.go_on(s, CREATED, Cause.NO_REPLICAS, message)


def _waiting(s: Situation) -> State:
    return transitions.go_on(s, s.state.phase, *explain.explain_waiting(s))


def _converge(s: Situation) -> Iterator[Action]:
    """End the pods of ended attempts, open the gates that may open, and create what is due."""
    ended = [member for member in s.stale if member.attempt < s.state.attempt_of(member.replica)]
    yield from teardown.end_attempts(s, ended)
    busy = s.job.roles_restarted_whole & {member.replica.role for member in ended}
    ready = s.creatable - busy if s.may_launch and not s.unaccounted else frozenset()
    for replica, member in s.current.items():
        if member.held and member.stage is Stage.PENDING:
            # A pod that is reused starts when a new one could be created, and once that is stored.
            stored = replica.role in ready and replica in s.state.launched and not s.ahead
            is_open = replica.role in s.open_gates or not s.job.gate_of(replica)
            if is_open and (stored or not member.reuses_pod):
                yield Release(member.pod, member.attempt)
    taken = s.launched.union(s.succeeded, (member.replica for member in s.stale))
    avoid = nodes.nodes_to_avoid(s.state, s.now)
    for replica in s.job.replicas:
        if replica not in taken and replica.role in ready:
            yield Create(
                replica,
                s.state.attempt_of(replica),
                released=replica.role in s.open_gates,
                avoid=avoid,
                joins=s.adopted,
                agent=agents.why_no_agent(s, s.job.roles[replica.role]) is None,
            )


# fmt: off
RULES = (
    Rule("expire", FINAL, None,
         "ttlSecondsAfterFinished has passed", "Delete the job",
         lambda s: s.due(s.expires_at), actions=lambda s: [DeleteJob()]),
    Rule("leave alone", FINAL, None,
         "Another controller finished the job", "Nothing",
         lambda s: s.state.foreign),
    Rule("clean up", FINAL, None,
         "Always", "Stop or delete pods, as cleanPodPolicy says",
         lambda s: True, actions=teardown.clean_up),
    Rule("interrupt", OPEN, FAILED,
         "The user ran `oarlock cancel`, or interrupted a local run", "End the job",
         lambda s: s.seen.cancel_asked or s.seen.interrupted, _end_on_request),
    Rule("invalid manifest", OPEN, FAILED,
         "The manifest is invalid, and the job never had a pod", "Name every problem",
         lambda s: s.invalid_manifest and s.never_started,
         lambda s: transitions.end(s, FAILED, Cause.INVALID, s.invalid_manifest)),
    Rule("read live", OPEN, None,
         "The next step is destructive and the cache may be stale",
         "Read the job and its pods from the API server",
         lambda s: s.needs_live_read, actions=lambda s: [ReadLive()]),
    Rule("never met", LIVE, FAILED,
         "The replicas train apart, and oarlock/independent is false", "End the job",
         _is_wrongly_apart,
         lambda s: transitions.end(s, FAILED, Cause.NEVER_MET, apart.MESSAGE)),
    Rule("succeed", LIVE, SUCCEEDED,
         "The success condition is met, and the other trainers have exited"
         " or had their finish grace",
         "Record the result",
         lambda s: s.done and not s.required_replica_failed, _succeed),
    Rule("suspend", LIVE, SUSPENDED,
         "The job is suspended", "End the attempt, spending no retry",
         lambda s: s.job.suspended, transitions.suspend),
    Rule("stay suspended", (SUSPENDED,), None,
         "The job is suspended", "Delete every pod",
         lambda s: s.job.suspended, _stay_suspended, lambda s: teardown.remove(s, s.members)),
    Rule("resume", (SUSPENDED,), CREATED,
         "Always", "Reset the deadline",
         lambda s: True, transitions.resume),
    Rule("deadline", LIVE, FAILED,
         "activeDeadlineSeconds has passed", "Say what it was waiting for",
         lambda s: s.due(s.deadline_at), _exceed_deadline),
    Rule("beyond repair", LIVE, FAILED,
         "A pod of an adopted job has failed, and the manifest is invalid", "Name both",
         lambda s: s.beyond_repair, transitions.fail_unserved),
    Rule("hold", LIVE, None,
         "The manifest is invalid, or names an object that is missing",
         "Name every problem, and leave the pods alone",
         lambda s: s.job.blocked, _hold),
    Rule("invalid object", (CREATED,), FAILED,
         "The API server found a pod or another object invalid", "Quote the server's error",
         lambda s: s.invalid_object,
         lambda s: transitions.end(s, FAILED, Cause.INVALID, s.invalid_object)),
    Rule("resize", LIVE, RESTARTING,
         "A job of fixed size was given other replica counts",
         "Start a new attempt, spending no retry",
         lambda s: s.resized, transitions.resize),
    Rule("start over", LIVE, RESTARTING,
         "The status has no record of pods that are under way, and some of their peers are missing"
         " or of another attempt",
         "Start a new attempt, spending no retry",
         lambda s: (s.unaccounted or s.half_restarted) and not s.incidents, transitions.start_over),
    Rule("restart on request", LIVE, RESTARTING,
         "The user asked for it with `oarlock restart`", "Start a new attempt, spending no retry",
         lambda s: s.seen.restart_asked, transitions.restart_on_request),
    Rule("no Python", LIVE, RESTARTING,
         "The agent cannot start in the image", "Make the pods again without it, spending no retry",
         agents.lack_python, transitions.drop_agent),
    Rule("in place failed", LIVE, RESTARTING,
         "An attempt that restarted in place fails or stalls before it gets under way",
         "Make new pods, now and at every later restart, spending no retry",
         lambda s: s.failed_in_place, transitions.give_up_in_place),
    Rule("refund", LIVE, None,
         "The last retry went to a replica that only lost a peer, and a node or an eviction now"
         " explains that", "Give the retry back, and correct the record",
         lambda s: s.refundable, transitions.refund),
    Rule("fail", LIVE, FAILED,
         "The blamed replica's policy ends the job", "Record the failure",
         lambda s: s.calls_for(*_STOPS), _stop),
    Rule("retries used up", LIVE, FAILED,
         "A failure calls for a restart, and no retry is left", "Record the failure",
         lambda s: s.calls_for(*RESTARTS) and not s.blamed.is_free and s.over_limit(more=1),
         lambda s: _give_up(s, s.blamed)),
    Rule("always rejected", LIVE, FAILED,
         f"One kubelet has rejected a pod, or a GPU has failed, {MAX_REJECTIONS} times in a row",
         "Record the failure",
         lambda s: s.calls_for(*RESTARTS) and (s.always_rejected or s.always_gpu_faults),
         _give_up_on_node),
    Rule("restart", LIVE, RESTARTING,
         "The blamed replica's policy restarts it, its role or the group",
         "Record the failure and start a new attempt; a disruption spends no retry",
         lambda s: s.calls_for(*RESTARTS),
         lambda s: transitions.restart(s, s.blamed, s.answered_by(*RESTARTS))),
    Rule("tolerate", LIVE, None,
         "The blamed replica's policy lets the job go on", "Record the failure and leave the pod",
         lambda s: s.calls_for(Response.TOLERATE),
         lambda s: transitions.tolerate(s, s.answered_by(Response.TOLERATE))),
    Rule("crash loop", LIVE, FAILED,
         "The kubelet's restarts have used up the retries", "Record the failure",
         lambda s: s.retries_spent > s.state.retries and s.over_limit(), _give_up_on_crash_loop),
    Rule("too few succeeded", LIVE, FAILED,
         "The job is over, but tolerated failures rule out success", "Name the first of them",
         lambda s: s.done or s.cannot_finish, transitions.end_without_success),
    Rule("give way", (CREATED, RESTARTING), RESTARTING,
         "The attempt has not run, and a job ahead needs its room, or only part of its pods found"
         " any within the placement timeout", "Start a new attempt later, spending no retry",
         lambda s: s.must_give_way, transitions.give_way),
    Rule("await culprit", LIVE, None,
         "Every replica that has failed only lost a peer", "Wait for news of the real failure",
         lambda s: s.awaits_culprit, _awaiting_culprit, _converge),
    Rule("no replicas", LIVE, CREATED,
         "The job is scaled to zero", "Delete every pod",
         lambda s: not s.job.replicas, _empty, _converge),
    Rule("run", LIVE, RUNNING,
         "Every required replica has started", "Create, release and delete pods as needed",
         lambda s: s.enough_started, _running, _converge),
    Rule("replica down", (RUNNING,), RESTARTING,
         "The kubelet is restarting a required replica's container", "Say which",
         lambda s: s.replica_is_down, lambda s: replace(_waiting(s), phase=RESTARTING)),
    Rule("wait", LIVE, None,
         "Always", "Create, release and delete pods as needed, and say what is awaited",
         lambda s: True, _waiting, _converge),
)
# fmt: on


def decide(job: Job, state: State, seen: Observation, now: float) -> Plan:
    return plan_for(assess(job, state, seen, now))


def assess(job: Job, state: State, seen: Observation, now: float) -> Situation:
    state = adopt(state, seen, now)
    return Situation(job if state.adopted_at is None else job.as_adopted, state, seen, now)


def plan_for(s: Situation) -> Plan:
    rule = next(rule for rule in RULES if s.state.phase in rule.phases and rule.applies(s))
    state = _with_notes(s, with_usage(s, progress.with_training(s, rule.state(s))))
    after = s if state.only_progress_since(s.state) else Situation(s.job, state, s.seen, s.now)
    timers = (at for at in _timers(after) if at is not None and s.now < at < float("inf"))
    return Plan(
        rule=rule.name,
        state=state,
        counts=after.counts,
        actions=(*rule.actions(s), *agents.orders(s)),
        wake_at=min(timers, default=None),
    )


def _with_notes(s: Situation, state: State) -> State:
    """Add what holds whichever rule has decided."""
    if not s.state.phase.final and state.waits_for_node != nodes.waits_for_node(s):
        state = replace(state, waits_for_node=not state.waits_for_node)
    if s.seen.agents and not s.state.phase.final:
        history = with_cut_write(s, state.history)
        state = state if history is state.history else replace(state, history=history)
    # A rule that leaves the state alone has kept the notes of an earlier decision.
    if state.phase.live and state.message is not s.state.message:
        no_agent = agents.explain_absence(s) if s.job.settings.asks_for_agent else ""
        if notes := " ".join(filter(None, (s.seen.note, no_agent))):
            state = replace(state, message=f"{state.message} {notes}")
    return state


def _timers(s: Situation) -> Iterator[float | None]:
    yield from teardown.timers(s)
    if s.state.phase.final:
        yield s.expires_at
    elif s.state.phase is not SUSPENDED:
        yield from (s.deadline_at, s.finish_by, s.state.not_before)
        yield from s.settling.values()
        yield s.now + STRAY_POLL if s.seen.strays else None
        yield from (agents.next_silence(s), *stalls.timers(s), *progress.timers(s))
        yield from (*trial.timers(s), *apart.timers(s))
        yield None if s.state.phase is RUNNING else s.placement_ends_at
        for incident in s.incidents:
            yield from (answer_at(incident, s), answer_at(incident, s, patient=False))
