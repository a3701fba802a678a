"""Describes an incident, for the job's message and its history."""

import re
import signal
from dataclasses import replace

from oarlock.lifecycle.blame import Incident
from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause
from oarlock.model.job import Trigger
from oarlock.model.observation import Exit
from oarlock.model.state import AttemptEnd
from oarlock.model.text import counted, one_line

KEPT_HISTORY = 10

_EXCEPTION = re.compile(r"\b\w+(Error|Exception): \S")
_SIGNALS = {128 + number.value: number.name for number in signal.Signals}


def ending_of(incident: Incident, facts: Facts) -> AttemptEnd:
    cause, message = _account(incident)
    pod, end = incident.pod, incident.exit
    return AttemptEnd(
        attempt=facts.state.attempt_of(incident.replica),
        cause=cause,
        message=message,
        at=min(incident.at, facts.now) if incident.trigger is Trigger.FAILED else facts.now,
        began_at=pod.created_at if pod else facts.state.launched_at,
        replica=incident.replica,
        node=pod.node if pod else None,
        exit_code=end.code if end else None,
        reason=end.reason if end else "",
        log=end.log if end else "",
    )


def with_ending(history: tuple[AttemptEnd, ...], latest: AttemptEnd) -> tuple[AttemptEnd, ...]:
    """Status must not grow with attempts: keep a few, and one log."""
    earlier = history[1 - KEPT_HISTORY :]
    return (*(replace(old, log="") if latest.log else old for old in earlier), latest)


def describe_exit(end: Exit, where: str = "") -> tuple[Cause, str]:
    """A predicate whose subject is the replica."""
    if end.code is None:
        return Cause.CRASHED, f"failed{where} ({end.reason or 'no reason given'}){_said(end, ':')}"
    cause, how = Cause.CRASHED, "failed"
    if end.reason == "OOMKilled":
        limit = f" (its limit is {end.memory_limit})" if end.memory_limit else ""
        cause, how = Cause.OUT_OF_MEMORY, f"ran out of memory{limit}"
    elif end.reason in ("StartError", "ContainerCannotRun"):
        return cause, f"could not start{where} (exit code {end.code}){_said(end, ':')}"
    elif end.reason == "DeadlineExceeded":
        how = "ran past its pod's activeDeadlineSeconds"
    elif end.code in _SIGNALS:
        how = f"was killed by {_SIGNALS[end.code]}"
    elif end.code == 0:
        how = "ended"
    if end.init_container:
        how += f" in init container {end.init_container}"
        cause = Cause.INIT_FAILED if cause is Cause.CRASHED else cause
    return cause, f"{how}{where} with exit code {end.code}{_said(end, ', after printing')}"


def _account(incident: Incident) -> tuple[Cause, str]:
    replica, pod = incident.replica, incident.pod
    where = f" on {pod.node}" if pod and pod.node else ""
    match incident.trigger:
        case Trigger.ROLE_COMPLETED:
            return Cause.POLICY, f"Every {replica.role} replica has succeeded."
        case Trigger.PENDING:
            why = f" ({pod.obstacle.detail})" if pod and pod.obstacle else ""
            return Cause.POLICY, f"{replica} was pending for {incident.policy.delay:g} s{why}."
        case Trigger.CRASH_LOOP if pod:
            restarts = counted(pod.container_restarts, "container restart")
            last = f" and last {describe_exit(pod.exit, where)[1]}" if pod.exit else ""
            return Cause.CRASH_LOOP, f"{replica} needed {restarts}{last}."
    if pod and pod.disruption:
        return Cause.EVICTED, f"{replica} was evicted{where}: {pod.disruption.rstrip('.')}."
    if pod is None or incident.trigger is Trigger.DELETED:
        return Cause.DELETED, f"The pod of {replica}{where} was deleted."
    cause, how = describe_exit(pod.exit or Exit(None), where)
    return cause, f"{replica} {how}."


def _said(end: Exit, lead: str) -> str:
    """The most telling line of the output: the last exception near its end, else its last words."""
    lines = [line for line in end.log.splitlines() if re.search(r"\w", line)][-8:]
    if not lines:
        return ""
    line = next(filter(_EXCEPTION.search, reversed(lines)), lines[-1])
    return f'{lead} "{one_line(line, 240)}"'
