"""Describes an incident, for the job's message and its history."""

import signal
from dataclasses import replace

from oarlock.diagnosis.failures import Failure, Symptom, read_failure
from oarlock.lifecycle.blame import Incident
from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause
from oarlock.model.job import Trigger
from oarlock.model.observation import Exit, Pod
from oarlock.model.state import AttemptEnd
from oarlock.model.text import counted

KEPT_HISTORY = 10

_SIGNALS = {128 + number.value: number.name for number in signal.Signals}
# They come from outside, so whatever was printed last has nothing to do with them.
_SENT = ("SIGKILL", "SIGTERM")
_DISRUPTIONS = {
    Cause.EVICTED: "was evicted",
    Cause.NODE_RESTARTED: "was lost in a reboot or shutdown",
    Cause.NODE_REJECTED: "was rejected by the kubelet",
}


def ending_of(incident: Incident, facts: Facts) -> AttemptEnd:
    cause, message = (incident.cause, incident.message) if incident.cause else _account(incident)
    pod = incident.culprit or incident.pod
    end = incident.exit if pod is incident.pod else None
    node = pod.node if pod else None
    if cause is Cause.NODE_UNREACHABLE and pod not in facts.unreachable:
        node = facts.state.unreachable_node  # It has come back, and the pod is a victim's.
    return AttemptEnd(
        attempt=facts.state.attempt_of(incident.replica),
        cause=cause,
        message=message,
        at=min(incident.at, facts.now) if incident.trigger is Trigger.FAILED else facts.now,
        began_at=pod.created_at if pod else facts.state.launched_at,
        replica=pod.replica if pod else incident.replica,
        node=node,
        exit_code=(incident.failure.exit_code or end.code) if end else None,
        reason=end.reason if end else "",
        log=(incident.failure.excerpt or end.log) if end else "",
        rank=incident.rank if incident.cause else incident.failure.rank,
        line=incident.line if incident.cause else incident.failure.where,
        container=(end.init_container or end.sidecar or "") if end else "",
    )


def with_ending(history: tuple[AttemptEnd, ...], latest: AttemptEnd) -> tuple[AttemptEnd, ...]:
    """Status must not grow with attempts: keep a few, and one log."""
    earlier = history[1 - KEPT_HISTORY :]
    return (*(replace(old, log="") if latest.log else old for old in earlier), latest)


def describe_exit(end: Exit, where: str = "", failure: Failure | None = None) -> tuple[Cause, str]:
    """A predicate whose subject is the replica."""
    failure = failure or read_failure(end.log, end.code)
    code, quote = failure.exit_code or end.code, f'"{failure.error}"' if failure.error else ""
    if end.pod_message:
        return Cause.OUT_OF_STORAGE, f"was evicted{where}: {end.pod_message.rstrip('.')}"
    if end.reason in ("StartError", "ContainerCannotRun"):
        return Cause.CRASHED, f"could not start{where} (exit code {code}){quote and ': '}{quote}"
    if code is None and not failure.where:
        return (
            Cause.CRASHED,
            f"failed{where} ({end.reason or 'no reason given'}){quote and ': '}{quote}",
        )

    cause, how = Cause.CRASHED, "failed"
    if end.reason == "OOMKilled":
        limit = f" (its limit is {end.memory_limit})" if end.memory_limit else ""
        cause, how, quote = Cause.OUT_OF_MEMORY, f"ran out of memory{limit}", ""
    elif failure.symptom is Symptom.GPU_MEMORY:
        cause, how = Cause.GPU_OUT_OF_MEMORY, "ran out of GPU memory"
    elif end.reason == "DeadlineExceeded":
        how = "ran past its pod's activeDeadlineSeconds"
    elif code in _SIGNALS:
        how, quote = f"was killed by {_SIGNALS[code]}", "" if _SIGNALS[code] in _SENT else quote
    elif code == 0:
        how = "ended"
    if end.init_container:
        how += f" in init container {end.init_container}"
        cause = Cause.INIT_FAILED if cause is Cause.CRASHED else cause
    elif end.sidecar:
        cause, how = Cause.SIDECAR_FAILED, f"lost its sidecar {end.sidecar}, which {how}"
    how += where + (f" with exit code {code}" if code is not None else "")
    if failure.where:
        return cause, f"{how}, at {failure.where}{quote and ': '}{quote}"
    return cause, f"{how}{quote and ', after printing '}{quote}"


def describe_disruption(pod: Pod) -> tuple[Cause, str]:
    what = _DISRUPTIONS[pod.disruption_cause] + (f" on {pod.node}" if pod.node else "")
    return pod.disruption_cause, f"{pod.replica} {what}: {str(pod.disruption).rstrip('.')}."


def _account(incident: Incident) -> tuple[Cause, str]:
    replica, pod, end = incident.replica, incident.pod, incident.exit
    where = f" on {pod.node}" if pod and pod.node else ""
    match incident.trigger:
        case Trigger.ROLE_COMPLETED:
            return Cause.POLICY, f"Every {replica.role} replica has succeeded."
        case Trigger.PENDING:
            why = f" ({pod.obstacle.detail})" if pod and pod.obstacle else ""
            return Cause.POLICY, f"{replica} was pending for {incident.policy.delay:g} s{why}."
        case Trigger.CRASH_LOOP if pod:
            restarts = counted(pod.container_restarts, "container restart")
            last = f" and last {describe_exit(end, where)[1]}" if end else ""
            return Cause.CRASH_LOOP, f"{replica} needed {restarts}{last}."
    if pod is None:
        return Cause.DELETED, f"The pod of {replica} was deleted, and its result was never seen."
    if pod.disruption:
        return describe_disruption(pod)
    if incident.trigger is Trigger.DELETED:
        return Cause.DELETED, f"The pod of {replica}{where} was deleted."
    cause, how = describe_exit(end or Exit(None), where, incident.failure)
    return cause, f"{incident.failure.subject(replica)} {how}."
