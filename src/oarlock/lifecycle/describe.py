"""Describes an incident, for the job's message and its history."""

import signal
from dataclasses import replace

from oarlock.model.cause import Cause, Trait
from oarlock.model.failure import Failure, Symptom
from oarlock.model.job import Trigger
from oarlock.model.member import Member
from oarlock.model.observation import STOPPED, Exit
from oarlock.model.state import AttemptEnd
from oarlock.model.text import counted
from .blame import Incident
from .facts import Facts

KEPT_HISTORY = 10

_SIGNALS = {128 + number.value: number.name for number in signal.Signals}
# Signals that come from outside, so whatever was printed last has nothing to do with them.
_SENT = ("SIGKILL", "SIGTERM")
# Signals that a bad machine sends more often than a bad program does.
_OF_MACHINE = ("SIGBUS", "SIGILL")
_SYMPTOMS = {
    Symptom.GPU_MEMORY: (Cause.GPU_OUT_OF_MEMORY, "ran out of GPU memory"),
    Symptom.GPU_FAULT: (Cause.GPU_FAULT, "had a GPU fault"),
    Symptom.SHARED_MEMORY: (Cause.OUT_OF_SHARED_MEMORY, "ran out of room in /dev/shm"),
}
_DISRUPTIONS = {
    Cause.EVICTED: "was evicted",
    Cause.NODE_RESTARTED: "was lost in a reboot or shutdown",
    Cause.NODE_REJECTED: "was rejected by the kubelet",
}


def ending_of(incident: Incident, facts: Facts) -> AttemptEnd:
    cause, message = (incident.cause, incident.message) if incident.cause else _describe(incident)
    member = incident.culprit or incident.member
    end = incident.exit if member is incident.member else None
    node = member.pod.node if member else None
    if cause is Cause.NODE_UNREACHABLE and not (member and facts.is_unreachable(member.pod)):
        node = facts.state.unreachable_node  # The node has come back, and the pod is a victim's.
    ending = AttemptEnd(
        attempt=facts.state.attempt_of(incident.replica),
        cause=cause,
        message=message,
        at=min(incident.at, facts.now) if incident.trigger is Trigger.FAILED else facts.now,
        began_at=member.began_at if member else facts.state.launched_at,
        replica=member.replica if member else incident.replica,
        node=node,
        exit_code=(incident.failure.exit_code or end.code) if end else None,
        reason=end.reason if end else "",
        log=(incident.failure.excerpt or end.log) if end else "",
        rank=incident.rank if incident.cause else incident.failure.rank,
        line=incident.line if incident.cause else incident.failure.where,
        container=(end.init_container or end.sidecar or "") if end else "",
        suspects_node=cause.has(Trait.CRASH) and _points_at_node(incident, facts, node),
    )
    return replace(ending, replica=None, node=None) if incident.is_anonymous else ending


def _points_at_node(incident: Incident, facts: Facts, node: str | None) -> bool:
    """The fault is of a kind that nodes cause, or nothing explains it and peers run elsewhere."""
    failure = incident.failure
    code = failure.exit_code or (incident.exit and incident.exit.code)
    if failure.of_machine or _SIGNALS.get(code or 0) in _OF_MACHINE:
        return True
    elsewhere = {pod.node for pod in facts.pods.values()} - {node, None}
    return failure.symptom is Symptom.UNKNOWN and bool(elsewhere)


def with_ending(history: tuple[AttemptEnd, ...], latest: AttemptEnd) -> tuple[AttemptEnd, ...]:
    """Status must not grow with attempts: keep a few, and one log."""
    earlier = history[1 - KEPT_HISTORY :]
    return (*(replace(old, log="") if latest.log else old for old in earlier), latest)


def with_cut_write(facts: Facts, history: tuple[AttemptEnd, ...]) -> tuple[AttemptEnd, ...]:
    """Add to the last attempt's record that its grace period ran out in the middle of a write."""
    cuts = ((m.replica, m.report.cut) for m in facts.members if m.report and m.report.cut)
    for replica, cut in cuts:
        if history and history[-1].attempt == cut.attempt and not history[-1].cut_file:
            message = (
                f"{history[-1].message} {replica} was still writing {cut.path} when its grace"
                " period ran out, so that may be incomplete: raise terminationGracePeriodSeconds."
            )
            return (*history[:-1], replace(history[-1], message=message, cut_file=cut.path))
    return history


def describe_exit(end: Exit, where: str = "", failure: Failure | None = None) -> tuple[Cause, str]:
    """The cause, and the rest of a sentence that begins with the replica's name."""
    failure = failure or end.failure
    code = failure.exit_code or end.code
    error = failure.error
    if end.pod_message:
        return Cause.OUT_OF_STORAGE, f"was evicted{where}: {end.pod_message.rstrip('.')}"
    if end.reason in ("StartError", "ContainerCannotRun"):
        return Cause.CRASHED, f"could not start{where} (exit code {code}){_quote(error)}"
    if code is None and not failure.where:
        return Cause.CRASHED, f"failed{where} ({end.reason or 'no reason given'}){_quote(error)}"

    cause, how = Cause.CRASHED, "failed"
    if end.reason == "OOMKilled":
        limit = f" (its limit is {end.memory_limit})" if end.memory_limit else ""
        cause, how = Cause.OUT_OF_MEMORY, f"ran out of memory{limit}"
        error = ""
    elif failure.symptom in _SYMPTOMS:
        cause, how = _SYMPTOMS[failure.symptom]
    elif end.reason == STOPPED:
        how, error = "was told to stop before its end, as after a failed probe, and ended", ""
    elif end.reason == "DeadlineExceeded":
        how = "ran past its pod's activeDeadlineSeconds"
    elif code in _SIGNALS:
        how = f"was killed by {_SIGNALS[code]}"
        error = "" if _SIGNALS[code] in _SENT else error
    elif code == 0:
        how = "ended"
    if end.init_container:
        how += f" in init container {end.init_container}"
        cause = Cause.INIT_FAILED if cause is Cause.CRASHED else cause
    elif end.sidecar:
        cause, how = Cause.SIDECAR_FAILED, f"lost its sidecar {end.sidecar}, which {how}"
    how += where + (f" with exit code {code}" if code is not None else "")
    if failure.where:
        return cause, f"{how}, at {failure.where}{_quote(error)}"
    return cause, how + _quote(error, ", after printing ")


def _quote(error: str, lead: str = ": ") -> str:
    return f'{lead}"{error}"' if error else ""


def describe_disruption(member: Member) -> tuple[Cause, str]:
    pod = member.pod
    what = _DISRUPTIONS[pod.disruption_cause] + (f" on {pod.node}" if pod.node else "")
    return pod.disruption_cause, f"{pod.replica} {what}: {str(member.disruption).rstrip('.')}."


def _describe(incident: Incident) -> tuple[Cause, str]:
    replica, member, end = incident.replica, incident.member, incident.exit
    if incident.trigger is Trigger.ROLE_COMPLETED:
        return Cause.POLICY, f"Every {replica.role} replica has succeeded."
    if member is None:
        return Cause.DELETED, f"The pod of {replica} was deleted, and its result was never seen."
    where = f" on {member.pod.node}" if member.pod.node else ""
    if incident.trigger is Trigger.PENDING:
        why = f" ({member.obstacle.detail})" if member.obstacle else ""
        return Cause.POLICY, f"{replica} was pending for {incident.policy.delay:g} s{why}."
    if incident.trigger is Trigger.CRASH_LOOP:
        restarts = counted(member.pod.container_restarts, "container restart")
        last = f" and last {describe_exit(end, where)[1]}" if end else ""
        return Cause.CRASH_LOOP, f"{replica} needed {restarts}{last}."
    if member.disruption:
        return describe_disruption(member)
    if incident.trigger is Trigger.DELETED:
        return Cause.DELETED, f"The pod of {replica}{where} was deleted."
    cause, how = describe_exit(end or Exit(None), where, incident.failure)
    return cause, f"{incident.failure.subject(replica)} {how}."
