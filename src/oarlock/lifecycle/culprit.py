"""Who is to blame when every replica that has failed says only that it lost a peer."""

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.failures import Symptom
from oarlock.model.cause import Cause
from oarlock.model.observation import Pod
from oarlock.model.replica import name_some

# A culprit's node may report after its victim's, so a likely victim is not blamed at once.
CULPRIT_WAIT = 3.0


class Culprit(NamedTuple):
    """With no `pod` it is not known. With no `cause`, the pod's own log tells what happened."""

    pod: Pod | None
    cause: Cause | None = None
    message: str = ""
    # How long after the first victim's exit better evidence may still come.
    wait: float = CULPRIT_WAIT


def find_culprit(facts: Facts, victims: Sequence[Pod]) -> Culprit:
    """`victims` are in the order of their exits."""
    first, names = victims[0], name_some(victim.replica for victim in victims)
    trainers = [
        pod
        for replica, pod in sorted(facts.current.items())
        if pod not in victims and not facts.job.roles[replica.role].is_server
    ]
    running = [pod for pod in trainers if pod.replica in facts.running]
    # A launcher can take half a minute to exit after its trainer has raised.
    for pod in running:
        if facts.failure_of(pod).where and not facts.failure_of(pod).is_victim:
            return Culprit(pod, wait=0)
    failed_at = (first.exit and first.exit.at) or facts.now
    for pod in trainers:
        if pod.replica in facts.succeeded and pod.exit and (pod.exit.at or 0) <= failed_at:
            message = f"{pod.replica} exited with 0 while {names} still needed it."
            return Culprit(pod, Cause.LEFT_EARLY, message)
    error = facts.failure_of(first).error
    if any(facts.failure_of(victim).symptom is Symptom.TIMED_OUT for victim in victims):
        if len(running) == 1:
            message = f'{names} timed out waiting for {running[0].replica}: "{error}".'
            return Culprit(running[0], Cause.PEER_TIMEOUT, message)
        message = f'{names} timed out waiting for a peer, and it is not known which: "{error}".'
        return Culprit(None, Cause.PEER_TIMEOUT, message)
    message = f'{names} lost the connection to a peer, and it is not known which: "{error}".'
    return Culprit(None, Cause.PEER_LOST, message)
