"""The changes of state that end an attempt or a job."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from oarlock.model.cause import Cause
from oarlock.model.job import LOSSES, Rerun, Response, Trigger
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import AttemptEnd, Phase, State
from oarlock.model.text import counted
from . import apart
from .adoption import restarts_made
from .blame import Incident
from .describe import describe_disruption, describe_exit, ending_of, with_ending
from .explain import explain_obstacles
from .facts import Facts
from .nodes import name_unreachable
from .progress import has_trained
from .situation import Situation
from .stalls import awaited, has_stepped_since

# An attempt that lives this long resets the back-off.
BACKOFF_RESET = 120.0
MAX_BACKOFF = 300.0

_FREE_RESTART = "Restarting the whole group (costs no retry)."


def with_progress(facts: Facts) -> State:
    """The stored state, plus all that the pods have shown since. Every transition starts here.

    Pods can be deleted at any time, so which replicas were launched and which succeeded is copied
    into the state. Two cases change attempt numbers as well:

    - A replica that was scaled away is moved on to its next attempt. Its pod then counts as old,
      and is deleted, and a later scale-up does not mistake the missing pod for a loss.
    - Pods with a higher attempt than the state mean that the status was wiped, as it is on a way
      back to upstream. The state then catches up with them.
    """
    state = facts.state
    surplus = {
        member.replica: member.attempt + 1
        for member in facts.stale
        if member.attempt >= state.attempt_of(member.replica) and not facts.job.has(member.replica)
    }
    attempt = state.attempt
    ahead = {}
    if facts.ahead and facts.current:
        attempt = max(attempt, min(member.attempt for member in facts.current.values()))
        ahead = {m.replica: m.attempt for m in facts.current.values() if m.attempt > attempt}
    silent = next((pod for pod in facts.unreachable if facts.pods.get(pod.replica) is pod), None)
    replaced = {replica: number for replica, number in state.replaced.items() if number > attempt}
    # A node that has come back explains nothing once the ranks have stepped together again.
    if not silent and state.unreachable_at and has_stepped_since(facts, state.unreachable_at):
        state = replace(state, unreachable_node=None, unreachable_at=None)
    return replace(
        state,
        attempt=attempt,
        replaced={**replaced, **ahead, **surplus},
        started_at=state.started_at or (None if facts.queued else facts.now),
        launched_at=state.launched_at or (facts.now if facts.launched else None),
        sizes=facts.job.sizes if facts.launched else {},
        launched=facts.launched,
        succeeded=facts.confirmed,
        failed=facts.failed,
        goal_reached_at=facts.goal_reached_at,
        unreachable_node=silent.node if silent else state.unreachable_node,
        unreachable_at=silent.unreachable_at if silent else state.unreachable_at,
        awaited=awaited(facts) if facts.seen.agents else state.awaited,
    )


def go_on(facts: Facts, phase: Phase, cause: Cause, message: str) -> State:
    return replace(with_progress(facts), phase=phase, cause=cause, message=message)


def end(facts: Facts, phase: Phase, cause: Cause, message: str) -> State:
    return replace(go_on(facts, phase, cause, message), ended_at=facts.now)


def succeed(facts: Facts) -> State:
    left = list(_left_unfinished(facts))
    failed = [f"{name_some(facts.failed)} failed, which did not matter."] if facts.failed else []
    why = " ".join([f"{name_some(facts.succeeded)} succeeded.", *left, *failed])
    return _succeeded(facts, Cause.CUT_SHORT if left else Cause.COMPLETED, why)


def complete(facts: Facts, incident: Incident, lost: set[Replica]) -> State:
    """Succeed because a policy says so."""
    what = ending_of(incident, facts).message
    why = f"{what} That completes the job: {incident.policy.source}."
    why = " ".join([why, *_left_unfinished(facts, lost)])
    state = _succeeded(facts, Cause.COMPLETED, why)
    return replace(state, failed=state.failed | lost)


def end_without_success(facts: Facts) -> State:
    """End a job whose tolerated failures leave it no way to succeed."""
    blamed = facts.first_failure
    total = f"{len(facts.succeeded)} of {len(facts.job.replicas)} replicas succeeded."
    if not blamed:
        return end(facts, Phase.FAILED, Cause.POLICY, f"Only {total}")
    return end(facts, Phase.FAILED, blamed.cause, f"{blamed.message} {total}")


def fail_because(
    facts: Facts, incident: Incident, why: str, cause: Cause | None = None, policy: str = ""
) -> State:
    ending = replace(ending_of(incident, facts), policy=policy)
    state = end(facts, Phase.FAILED, cause or ending.cause, f"{ending.message} {why}".strip())
    history = with_ending(state.history, ending)
    return replace(state, failed=state.failed | _lost([incident]), history=history)


def fail_unserved(facts: Situation) -> State:
    pod = facts.beyond_repair
    assert pod and pod.exit and facts.job.blocked
    cause, what = describe_exit(pod.exit)
    why = f"{pod.replica} {what}. It cannot be restarted. {facts.job.blocked.detail}"
    return replace(end(facts, Phase.FAILED, cause, why), failed=frozenset({pod.replica}))


def tolerate(facts: Facts, incidents: Sequence[Incident]) -> State:
    """Only the first failure is kept as evidence, or its victims would crowd it out."""
    state = with_progress(facts)
    if facts.first_failure is None:
        evidence = with_ending(state.history, ending_of(incidents[0], facts))
        state = replace(state, history=evidence)
    return replace(state, failed=state.failed | _lost(incidents))


def restart(facts: Facts, incident: Incident, incidents: Sequence[Incident]) -> State:
    """One restart, charged to `incident`, answers all the `incidents` that came with it."""
    ending = ending_of(incident, facts)
    if replicas := _restart_scope(facts, incidents):
        state, what = _replacing(facts, replicas), name_some(replicas)
    else:
        state, what = _next_attempt(facts), "the whole group"
    retries = state.retries + (not incident.is_free)
    if facts.adopted and facts.job.upstream_terms:
        # The restarts that upstream counted would be forgotten with their pods.
        going = (pod for pod in facts.pods.values() if not replicas or pod.replica in replicas)
        retries += sum(map(restarts_made, going))
    streak, not_before = (1, None) if has_trained(facts) else _back_off(facts.state, ending)
    if ending.cause is Cause.STALLED:
        not_before = None  # The hang timeout has been its back-off.
    limit = facts.job.retry_limit
    cost = f"retry {retries}" + (f" of {limit.allowed}" if limit else "")
    cost = "costs no retry" if incident.is_free else cost
    state = _restarting(state, ending, f"Restarting {what} ({cost}).")
    return replace(state, retries=retries, streak=streak, not_before=not_before)


def give_up_in_place(facts: Situation) -> State:
    members = facts.failed_in_place
    if facts.incidents:
        ending = ending_of(facts.blamed, facts)
        said = f"{ending.message} It had restarted in place, which may be why."
    else:
        names = name_some(member.replica for member in members)
        said = f"{names} did not get under way after a restart in place."
        ending = replace(_interruption(facts, Cause.STALLED, said), attempt=members[0].attempt)
    ending = replace(ending, cause=Cause.IN_PLACE_FAILED, message=said, suspects_node=False)
    if all(member.replica in facts.state.replaced for member in members):
        roles = facts.job.roles_restarted_whole & {member.replica.role for member in members}
        replicas = {member.replica for member in members} | facts.lost.intersection(
            [ending.replica]
        )
        state = _replacing(
            facts, replicas.union(*(facts.job.roles[role].members for role in roles))
        )
    else:
        state = _next_attempt(facts)
    state = _restarting(state, ending, "Making new pods, from now on (costs no retry).")
    return replace(state, new_pods_only=True, not_before=None)


def refund(facts: Situation) -> State:
    assert facts.refundable
    pod = facts.refundable.pod
    state = with_progress(facts)
    last = state.history[-1]
    if facts.is_unreachable(pod):
        cause, message = Cause.NODE_UNREACHABLE, name_unreachable(facts, pod)
    else:
        cause, message = describe_disruption(facts.refundable)
    ending = AttemptEnd(last.attempt, cause, message, last.at, last.began_at, pod.replica, pod.node)
    return replace(state, retries=state.retries - 1, history=(*state.history[:-1], ending))


def give_way(facts: Situation) -> State:
    other = facts.seen.yields_to
    timeout = facts.job.settings.placement_timeout or 0
    why = f"{other} needs the room" if other else f"oarlock/placement-timeout is {timeout:g} s"
    message = f"Only part of its pods found room, and {why}. {explain_obstacles(facts)[1]}"
    if not facts.partly_placed:
        message = f"Its pods took the room that {other} left in order to restart."
    then = "Giving up its pods, to try again later."
    state = _start_anew(facts, Cause.PARTLY_PLACED, message, then)
    # After a timeout, others get as long to take the room as this job held it.
    return replace(state, not_before=None if other else facts.now + min(timeout, MAX_BACKOFF))


def resize(facts: Facts) -> State:
    message = f"The job was resized to {counted(len(facts.job.replicas), 'replica')}."
    return _start_anew(facts, Cause.RESIZED, message, "Restarting the whole group.")


def start_over(facts: Situation) -> State:
    message = "The status lost its record in the middle of a restart."
    if absent := facts.unaccounted:
        message = f"The status had no record of the job's pods, and {name_some(absent)} had none."
    return _start_anew(facts, Cause.DELETED, message)


def restart_on_request(facts: Facts) -> State:
    return _start_anew(facts, Cause.RESTART_REQUESTED, "A restart was requested.")


def drop_agent(facts: Facts) -> State:
    message = "The image has no Python that can run the agent."
    state = _start_anew(facts, Cause.NO_PYTHON, message, "Making the pods again (costs no retry).")
    return replace(state, without_agent=True)


def suspend(facts: Facts) -> State:
    state = facts.state
    message = facts.job.suspended or ""
    # Pods may exist that were never recorded; a new attempt ends those too.
    if facts.launched or facts.seen.pods or state.started_at is not None:
        history = with_ending(state.history, _interruption(facts, Cause.SUSPENDED, message))
        following = _next_attempt(facts, restart=False)
        state = replace(following, started_at=state.started_at, history=history)
    return replace(state, phase=Phase.SUSPENDED, cause=Cause.SUSPENDED, message=message)


def resume(facts: Facts) -> State:
    return replace(
        # The suspension may have missed pods that it then deleted.
        _next_attempt(facts, restart=False) if facts.current else facts.state,
        phase=Phase.CREATED,
        cause=Cause.STARTING,
        message="The job was resumed.",
        started_at=facts.now,
        streak=0,
        not_before=None,
    )


def _succeeded(facts: Facts, cause: Cause, why: str) -> State:
    if apart.have_trained_apart(facts):
        cause, why = Cause.NEVER_MET, f"{why} {apart.MESSAGE}"
    return end(facts, Phase.SUCCEEDED, cause, why)


def _left_unfinished(facts: Facts, lost: Collection[Replica] = ()) -> Iterator[str]:
    """Sentences that name all that a successful job does not see through to its end."""
    unfinished = set(facts.unfinished).difference(lost)
    if busy := unfinished & facts.running:
        yield f"It did not wait any longer for {name_some(busy)}."
    if unfinished - busy:
        yield f"{name_some(unfinished - busy)} never ran."
    pods = [pod for replica, pod in sorted(facts.pods.items()) if replica in facts.succeeded]
    if waiting := [pod for pod in pods if pod.sidecars]:
        names = ", ".join(sorted({name for pod in waiting for name in pod.sidecars})[:4])
        of = name_some(pod.replica for pod in waiting)
        yield f"It did not wait any longer for the sidecar {names} of {of}."
    if failed := next((pod for pod in pods if pod.failed_sidecar), None):
        assert failed.failed_sidecar
        yield f"{failed.replica} {describe_exit(failed.failed_sidecar)[1]}."


def _lost(incidents: Sequence[Incident]) -> set[Replica]:
    fatal = LOSSES | {Trigger.CRASH_LOOP}
    return {incident.replica for incident in incidents if incident.trigger in fatal}


def _restart_scope(facts: Facts, incidents: Sequence[Incident]) -> set[Replica] | None:
    """None is the whole group."""
    replicas, roles = set(), set()
    for incident in incidents:
        response = incident.policy.response
        if response is Response.RESTART_GROUP or incident.replica == facts.job.anchor:
            return None
        replicas.add(incident.replica)
        if response is Response.RESTART_ROLE:
            roles.add(incident.replica.role)
    return replicas.union(*(facts.job.roles[role].members for role in roles))


def _interruption(facts: Facts, cause: Cause, message: str) -> AttemptEnd:
    return AttemptEnd(facts.state.attempt, cause, message, facts.now, facts.state.launched_at)


def _start_anew(facts: Facts, cause: Cause, message: str, then: str = _FREE_RESTART) -> State:
    return _restarting(_next_attempt(facts), _interruption(facts, cause, message), then)


def _restarting(state: State, ending: AttemptEnd, message: str) -> State:
    return replace(
        state,
        phase=Phase.RESTARTING,
        cause=ending.cause,
        message=f"{ending.message} {message}",
        restarts=state.restarts + 1,
        history=with_ending(state.history, ending),
    )


def _next_attempt(facts: Facts, *, restart: bool = True) -> State:
    state = facts.state
    kept = (Rerun.NEVER,) if restart else (Rerun.NEVER, Rerun.AT_RESTART)
    done = (role.members for role in facts.job.roles.values() if role.rerun in kept)
    used = [state.attempt, *state.replaced.values(), *(m.attempt for m in facts.members)]
    return State(
        started_at=state.started_at or facts.now,
        attempt=max(used) + 1,
        succeeded=frozenset[Replica]().union(*filter(facts.confirmed.issuperset, done)),
        restarts=state.restarts,
        retries=state.retries,
        streak=state.streak,
        history=state.history,
        training=state.training,
        usage=state.usage,
        without_agent=state.without_agent,
        new_pods_only=state.new_pods_only,
    )


def _replacing(facts: Facts, replicas: Collection[Replica]) -> State:
    state = with_progress(facts)
    used = {
        replica: m.attempt if (m := facts.current.get(replica)) else state.attempt_of(replica)
        for replica in replicas
    }
    return replace(
        state,
        replaced={**state.replaced, **{replica: attempt + 1 for replica, attempt in used.items()}},
        launched=state.launched.difference(replicas),
        succeeded=state.succeeded.difference(replicas),
        failed=state.failed.difference(replicas),
    )


def _back_off(state: State, ending: AttemptEnd) -> tuple[int, float | None]:
    """The new streak, and when pods may be created again."""
    began_at = ending.began_at or ending.at
    if state.streak == 0 or ending.at - began_at >= BACKOFF_RESET:
        return 1, None
    if state.replaced and state.history and ending.attempt <= state.history[-1].attempt:
        # Replicas that failed together count once.
        return state.streak, state.not_before
    return state.streak + 1, ending.at + min(2.0 ** min(state.streak - 1, 16), MAX_BACKOFF)
