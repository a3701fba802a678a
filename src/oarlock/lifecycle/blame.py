"""Finds what went wrong, and which replica is to blame when several fail together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from oarlock.lifecycle.facts import Facts
from oarlock.model.job import LOSSES, RESTARTS, PolicyRule, Response, Role, Trigger
from oarlock.model.observation import Exit, Pod, Stage
from oarlock.model.replica import Replica

# A culprit's node may report after its victim's, so a likely victim is not blamed at once.
CULPRIT_WAIT = 3.0

_ORDER = [Trigger.DELETED, Trigger.EVICTED, Trigger.FAILED, Trigger.CRASH_LOOP, Trigger.PENDING]


@dataclass(frozen=True, slots=True)
class Incident:
    replica: Replica
    trigger: Trigger
    policy: PolicyRule
    at: float
    # None when the pod is gone.
    pod: Pod | None
    victim: bool = False

    @property
    def exit(self) -> Exit | None:
        return self.pod.exit if self.pod else None

    @property
    def is_disruption(self) -> bool:
        return self.trigger in (Trigger.EVICTED, Trigger.DELETED)


def find_incidents(facts: Facts) -> list[Incident]:
    """What a policy rule covers and the job has not answered, the likeliest cause first."""
    if facts.job.blocked:
        return []
    found = [*_losses(facts)]
    for policy in facts.job.policy_rules:
        found.extend(_conditions(facts, policy))
    return sorted(found, key=_suspicion)


def answer_at(incident: Incident, facts: Facts) -> float:
    # A time that lies ahead comes from a node's skewed clock, and must not hold the job.
    if incident.victim and facts.running and incident.at <= facts.now:
        return incident.at + max(CULPRIT_WAIT, incident.policy.delay)
    return incident.at + incident.policy.delay if incident.policy.delay else facts.now


def _suspicion(incident: Incident) -> tuple[object, ...]:
    """Disruptions, then culprits before victims, then by time.

    Kubernetes gives times in whole seconds. Within one, a signal or a chosen exit code is
    likelier to be the cause than the 1 of an uncaught exception.
    """
    code = (incident.exit and incident.exit.code) or 0
    rank = _ORDER.index(incident.trigger) if incident.trigger in _ORDER else len(_ORDER)
    return rank, incident.victim, incident.at, code in (1, 134), incident.replica


def _losses(facts: Facts) -> Iterator[Incident]:
    for replica in facts.launched - facts.succeeded:
        role, pod = facts.job.roles[replica.role], facts.current.get(replica)
        trigger = _loss(role, pod)
        if trigger is None or (role.is_server and facts.goal_reached_at is not None):
            continue
        end = pod.exit if pod else None
        signs, policy = facts.job.lost_peer_pattern, _policy_for(facts, role, trigger, end)
        # A failure that was tolerated stays answered, unless deleting its pod asks for a new one.
        if replica in facts.failed and not (
            trigger is Trigger.DELETED and policy.response in RESTARTS
        ):
            continue
        # A delay that began anew with every decision would never end.
        undated = pod.created_at if pod and policy.delay else facts.now
        yield Incident(
            replica,
            trigger,
            policy,
            at=end.at if end and end.at else undated,
            pod=pod,
            victim=bool(trigger is Trigger.FAILED and signs and end and re.search(signs, end.log)),
        )


def _loss(role: Role, pod: Pod | None) -> Trigger | None:
    if pod is None or pod.deletion_deadline is not None:
        return Trigger.DELETED
    if pod.disruption is not None:
        return Trigger.EVICTED
    # A pod taken over from another operator may restart in place although its role must not.
    crashed = pod.exit is not None and pod.exit.code != 0 and role.pod_restart == "Never"
    return Trigger.FAILED if crashed or pod.stage is Stage.FAILED else None


def _policy_for(facts: Facts, role: Role, trigger: Trigger, end: Exit | None) -> PolicyRule:
    code = end.code if end and trigger is Trigger.FAILED and not end.init_container else None
    for policy in facts.job.policy_rules:
        codes = policy.exit_codes
        covers_code = codes is None or (code is not None and code in codes)
        if policy.role == role.name and trigger in policy.triggers and covers_code:
            spoils = role.must_succeed and policy.response is Response.COMPLETE
            return replace(policy, response=Response.FAIL) if spoils else policy
    return PolicyRule(role.name, LOSSES, Response.FAIL)


def _conditions(facts: Facts, policy: PolicyRule) -> Iterator[Incident]:
    """The triggers that are no loss of a pod."""
    if policy.triggers <= LOSSES:
        return
    members = facts.job.roles[policy.role].members
    pods = [pod for member in members if (pod := facts.current.get(member))]
    if Trigger.PENDING in policy.triggers:
        for pod in pods:
            if pod.stage is Stage.PENDING and pod.exit is None:
                yield Incident(pod.replica, Trigger.PENDING, policy, pod.created_at, pod)
    if Trigger.CRASH_LOOP in policy.triggers:
        looping = [pod for pod in pods if pod.alive and pod.container_restarts]
        if looping and sum(pod.container_restarts for pod in looping) >= policy.restarts:
            worst = max(looping, key=lambda pod: pod.container_restarts)
            at = (worst.exit and worst.exit.at) or worst.created_at
            yield Incident(worst.replica, Trigger.CRASH_LOOP, policy, at, worst)
    if Trigger.ROLE_COMPLETED in policy.triggers and facts.succeeded.issuperset(members):
        ends = [pod.exit.at for pod in pods if pod.exit and pod.exit.at]
        at = max(ends, default=facts.state.launched_at or facts.now)
        yield Incident(members[0], Trigger.ROLE_COMPLETED, policy, at, None)
