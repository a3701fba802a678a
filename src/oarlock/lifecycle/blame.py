"""Finds what went wrong, and which replica or node is to blame when several fail together.

One failure takes its peers down with it, and the news arrives in any order. A rank that lost its
connection exits at once, while the launcher of the rank that crashed may take 30 s to exit, and
Kubernetes 50 s to notice a dead node. So each loss becomes an incident, and they are sorted:
what the cluster did comes first, then failures with an error of their own, then the victims.

When only victims are known, the first is replaced by the best explanation there is: a node that
was unreachable, a disruption just before, or whoever `culprit` finds. With none, the incident
waits for more news. It waits briefly before a restart, because the retry can be refunded, and
longer before the end of the job, which cannot be taken back.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from oarlock.model.cause import Cause, Trait
from oarlock.model.failure import KILLED, Failure, Symptom
from oarlock.model.job import DISRUPTIONS, LOSSES, RESTARTS, PolicyRule, Response, Role, Trigger
from oarlock.model.member import Member
from oarlock.model.observation import STOPPED, Exit, Stage
from oarlock.model.podspec import grace_period
from oarlock.model.replica import Replica, name_some
from . import nodes
from .adoption import is_left_to_kubelet
from .culprit import Culprit, find_culprit
from .facts import Facts
from .stalls import find_stall

# As SIGTERM ends a process.
_TERMINATED = 143
_ORDER = [Trigger.DELETED, Trigger.EVICTED, Trigger.FAILED, Trigger.CRASH_LOOP, Trigger.PENDING]


@dataclass(frozen=True, slots=True)
class Incident:
    replica: Replica
    trigger: Trigger
    policy: PolicyRule
    at: float
    # None when the pod is gone.
    member: Member | None
    exit: Exit | None = None
    failure: Failure = field(default_factory=Failure)
    # What happened, where the pod itself does not show it.
    cause: Cause | None = None
    message: str = ""
    # The member that `message` blames, if that is another one.
    culprit: Member | None = None
    # The rank that `message` blames, and its line, where they are known.
    rank: int | None = None
    line: str = ""
    # How long to wait for a better explanation: before a restart, and before the job's end.
    wait: float = 0.0
    last_wait: float = 0.0
    # The replica only stands for the job, to find a policy, and is not recorded.
    is_anonymous: bool = False
    # The policy was chosen by an exit code that only the log gives.
    code_from_log: bool = False

    @property
    def is_free(self) -> bool:
        """Whether a restart for it spends no retry."""
        return self.trigger in DISRUPTIONS or self.policy.free


def find_incidents(facts: Facts) -> list[Incident]:
    """What a policy rule covers and the job has not answered, the likeliest cause first."""
    if facts.job.blocked:
        return []
    found = [*_losses(facts)]
    found += _node_faults(facts, found)
    found = found or [*_hang(facts)]
    for policy in facts.job.policy_rules:
        found.extend(_conditions(facts, policy))
    found.sort(key=_suspicion)
    if found and found[0].failure.is_victim:
        victims = [incident for incident in found if incident.failure.is_victim]
        first = _explain_victims(facts, victims)
        found = [first, *(other for other in found if other.replica != first.replica)]
        found[1:] = (_behind(first, i) if i.failure.is_victim else i for i in found[1:])
    return found


def answer_at(incident: Incident, facts: Facts, *, patient: bool = True) -> float:
    """When to answer the incident. Unless `patient`: when to read logs, which may end the wait."""
    response = incident.policy.response
    wait = incident.wait
    goes_on = response is Response.TOLERATE or (response in RESTARTS and facts.retries_left)
    if patient and not goes_on:
        wait = max(wait, incident.last_wait)
    news_may_come = facts.running or facts.settling or not facts.due(facts.agents_heard_by)
    # A time that lies ahead comes from a node's skewed clock, and must not hold the job.
    if wait and news_may_come and incident.at <= facts.now:
        return max(incident.at + max(wait, incident.policy.delay), facts.agents_heard_by)
    return incident.at + incident.policy.delay if incident.policy.delay else facts.now


def ends_attempt(facts: Facts, replica: Replica) -> bool:
    """Whether the loss of this replica ends its peers too, whatever it turns out to be due to."""
    role = facts.job.roles.get(replica.role)
    if not role or role.pod_restart != "Never" or facts.goal_reached_at is not None:
        return False
    ends_all = (Response.RESTART_GROUP, Response.FAIL, Response.ABORT, Response.TERMINATE)
    triggers = (Trigger.EVICTED, Trigger.FAILED)
    policies = (_policy_for(facts, role, each, _TERMINATED, _TERMINATED) for each in triggers)
    return all(policy.response in ends_all and not policy.delay for policy in policies)


def _suspicion(incident: Incident) -> tuple[object, ...]:
    """Disruptions, then culprits before victims, then by time.

    Kubernetes gives times in whole seconds. Within one, a signal or a chosen exit code is
    likelier to be the cause than the 1 of an uncaught exception.
    """
    code = incident.failure.exit_code or (incident.exit and incident.exit.code) or 0
    order = _ORDER.index(incident.trigger) if incident.trigger in _ORDER else len(_ORDER)
    return order, incident.failure.is_victim, incident.at, code in (1, 134), incident.replica


def _losses(facts: Facts) -> Iterator[Incident]:
    for replica in facts.launched - facts.succeeded:
        role = facts.job.roles[replica.role]
        if role.is_server and facts.goal_reached_at is not None:
            continue
        if incident := _loss(facts, role, replica):
            # A tolerated failure stays answered, unless deleting its pod asks for a new one.
            renews = incident.trigger is Trigger.DELETED and incident.policy.response in RESTARTS
            if replica not in facts.failed or renews:
                yield incident


def _loss(facts: Facts, role: Role, replica: Replica) -> Incident | None:
    if not (member := facts.current.get(replica)):
        return _incident(facts, replica, Trigger.DELETED, None)
    pod, end = member.pod, member.exit
    if pod.deletion_deadline is not None:
        return _incident(facts, replica, Trigger.DELETED, end)
    if member.disruption is not None:
        return _incident(facts, replica, Trigger.EVICTED, end)
    if is_left_to_kubelet(facts.state, pod):
        return None
    # A pod taken over from another operator may restart in place although its role must not.
    crashed = end is not None and end.code != 0 and role.pod_restart == "Never"
    if crashed or member.stage is Stage.FAILED:
        return _incident(facts, replica, Trigger.FAILED, end)
    if pod.failed_sidecar and (role.restarts_sidecars or member.stage is Stage.SUCCEEDED):
        return _incident(facts, replica, Trigger.FAILED, pod.failed_sidecar)
    if pod.last_crash:
        incident = _incident(facts, replica, Trigger.FAILED, pod.last_crash)
        # A policy's timeout gives the container that long to come back.
        if incident.policy.in_place and not (incident.policy.delay and replica in facts.running):
            return incident
    return None


def _node_faults(facts: Facts, losses: list[Incident]) -> Iterator[Incident]:
    """Pods that look well, on nodes that are not. They count as deleted, which they will be."""
    lost = {incident.replica for incident in losses}
    somebody_failed = any(incident.trigger is Trigger.FAILED for incident in losses)
    for replica, pod in facts.pods.items():
        troubled = facts.is_unreachable(pod) or (pod.alive and pod.node_problem)
        if not troubled or replica in lost or replica in facts.ended:
            continue
        incident = _incident(facts, replica, Trigger.DELETED, None)
        if facts.is_unreachable(pod):
            if somebody_failed or facts.due(nodes.gives_up_at(facts, pod)):
                yield incident
        # A warning is no reason to end a job that could not start again.
        elif nodes.should_leave(facts, pod) and incident.policy.response in RESTARTS:
            message = f"Node {pod.node}, which has {replica}, is unhealthy: {pod.node_problem}."
            yield replace(incident, cause=Cause.NODE_UNHEALTHY, message=message)
    if peer := facts.moved_peer:
        replica = peer.replica
        message = f"{replica} has a new address, as after a reboot of its node {peer.pod.node}."
        restart = PolicyRule(replica.role, DISRUPTIONS, Response.RESTART_GROUP)
        incident = Incident(replica, Trigger.EVICTED, restart, facts.now, peer)
        yield replace(incident, cause=Cause.NODE_RESTARTED, message=message)


def _behind(first: Incident, victim: Incident) -> Incident:
    """No other victim is answered while the first one waits, and none is said to have crashed."""
    waiting = replace(victim, at=first.at, wait=first.wait, last_wait=first.last_wait)
    return replace(waiting, cause=Cause.PEER_LOST, message=f"{victim.replica} lost a peer.")


def _hang(facts: Facts) -> Iterator[Incident]:
    """A hang counts as a failure of the culprit, as if that had been killed."""
    stall = facts.job.settings.hang_timeout and find_stall(facts)
    if not stall or not stall.hung:
        return
    running = facts.running - facts.failed
    replica = stall.culprit.replica if stall.culprit else min(running)
    incident = _incident(facts, replica, Trigger.FAILED, Exit(KILLED))
    policy = incident.policy
    if facts.job.roles[replica.role].pod_restart != "Never":
        # The role's failures are left to the kubelet, which sees none.
        policy = PolicyRule(replica.role, LOSSES, Response.RESTART_GROUP)
    stack = "\n".join(stall.culprit.stack[-20:]) if stall.culprit else ""
    yield Incident(
        replica,
        Trigger.FAILED,
        replace(policy, delay=0),
        facts.now,
        incident.member,
        Exit(None, log=stack),
        cause=Cause.STALLED,
        message=stall.message,
        rank=stall.culprit.number if stall.culprit else None,
        line=stall.culprit.where if stall.culprit else "",
        is_anonymous=stall.culprit is None and len(running) > 1,
    )


def _explain_victims(facts: Facts, victims: list[Incident]) -> Incident:
    first = victims[0]
    state = facts.state
    members = [victim.member for victim in victims if victim.member]
    if saving := facts.told_to_stop:
        grace = max(grace_period(role.template["spec"]) for role in facts.job.roles.values())
        message = f"{name_some(m.replica for m in saving)} was told to stop, and so its peers were."
        return replace(
            first, cause=Cause.PEER_LOST, message=message, wait=grace + nodes.NOTICE_TIME
        )
    culprit = find_culprit(facts, members)
    if culprit.member and culprit.cause is None:
        own = _incident(facts, culprit.member.replica, Trigger.FAILED, Exit(None))
        return replace(own, at=first.at, wait=culprit.wait)

    excused = _incident(facts, first.replica, Trigger.DELETED, first.exit)
    if state.unreachable_at and first.at < state.unreachable_at + 2 * nodes.LONGEST_COLLECTIVE:
        message = f"Node {state.unreachable_node} was unreachable, so {first.replica} lost a peer."
        return replace(excused, cause=Cause.NODE_UNREACHABLE, message=message)
    if (last := state.last_end) and last.cause.has(Trait.DISRUPTION):
        was_there = first.member and first.member.began_at < last.at
        if was_there and first.at < last.at + nodes.NOTICE_TIME:
            message = f"{first.replica} lost a peer: {last.message}"
            return replace(excused, cause=last.cause, message=message)

    line = ""
    gave_up = any(v.failure.symptom in (Symptom.TIMED_OUT, Symptom.AMBIGUOUS) for v in victims)
    if gave_up and (awaited := state.awaited) and awaited.replica in facts.current:
        message = f"A collective timed out, after a stall. {awaited.message}"
        member, line = facts.current[awaited.replica], awaited.line
        culprit = Culprit(member, Cause.PEER_TIMEOUT, message, awaited.rank)
    # A dead node shows as a timeout, and an eviction that is under way as a lost connection.
    heard = {m.pod.node for m in members} | {m.pod.node for m in facts.current.values() if m.log}
    silent = any(facts.pods[replica].node not in heard for replica in facts.running)
    unsure = culprit.cause is Cause.PEER_LOST or (culprit.cause is Cause.PEER_TIMEOUT and silent)
    unsure = unsure and not line
    return replace(
        first,
        cause=culprit.cause,
        message=culprit.message,
        culprit=culprit.member,
        rank=culprit.rank,
        line=line,
        wait=culprit.wait,
        last_wait=nodes.NOTICE_TIME if unsure and not facts.seen.local else culprit.last_wait,
    )


def _incident(facts: Facts, replica: Replica, trigger: Trigger, end: Exit | None) -> Incident:
    role = facts.job.roles[replica.role]
    member = facts.current.get(replica)
    failure = Failure()
    own_code = None
    if member and end and trigger is Trigger.FAILED:
        failure = facts.failure_of(member, end)
        # A sidecar fails its pod with 1, and so in the end does a launcher that still runs.
        if end.sidecar or (end.code is None and member.stage is Stage.RUNNING):
            own_code = 1
        elif not end.init_container:
            own_code = _TERMINATED if end.reason == STOPPED else end.code
    policy = _policy_for(facts, role, trigger, own_code, failure.exit_code or own_code, end)
    # A local run has no other GPU to go to.
    if is_gpu_fault := failure.symptom is Symptom.GPU_FAULT and not facts.seen.local:
        as_disruption = _policy_for(facts, role, Trigger.EVICTED, None, None)
        policy = replace(policy if policy.response in RESTARTS else as_disruption, free=True)
    # A delay that began anew with every decision would never end.
    undated = member.began_at if member and policy.delay else facts.now
    incident = Incident(replica, trigger, policy, (end and end.at) or undated, member, end, failure)
    if failure.host and failure.symptom is Symptom.UNKNOWN:
        incident = _on_its_host(facts, incident)
    by_own_code = _policy_for(facts, role, trigger, own_code, own_code, end)
    if failure.exit_code and policy != by_own_code and not is_gpu_fault:
        return replace(incident, code_from_log=True)
    if member and trigger is Trigger.DELETED and facts.is_unreachable(member.pod):
        message = nodes.name_unreachable(facts, member.pod)
        return replace(incident, cause=Cause.NODE_UNREACHABLE, message=message)
    return incident


def _on_its_host(facts: Facts, incident: Incident) -> Incident:
    """mpirun reports a rank that a signal has ended in a worker, whose container may live on."""
    failure = incident.failure
    hosts = (m for m in facts.current.values() if m.pod.name == failure.host.partition(".")[0])
    if not (host := next(hosts, None)) or host is incident.member:
        return incident
    role = facts.job.roles[host.replica.role]
    resources = role.main_container(role.template["spec"]).get("resources", {})
    limit = resources.get("limits", {}).get("memory")
    cause, how = Cause.CRASHED, f"was killed by signal {(failure.exit_code or 128) - 128}"
    if failure.exit_code == KILLED and limit:
        cause = Cause.OUT_OF_MEMORY
        how = f"was killed, most likely for passing its memory limit of {limit}"
    message = f"{failure.subject(host.replica)} on {host.pod.node} {how}."
    return replace(incident, cause=cause, message=message, culprit=host, rank=failure.rank)


def _policy_for(
    facts: Facts,
    role: Role,
    trigger: Trigger,
    own_code: int | None,
    trainer_code: int | None,
    end: Exit | None = None,
) -> PolicyRule:
    if role.optional_at_end and _follows_goal(facts, trigger, end):
        return PolicyRule(role.name, LOSSES, Response.TOLERATE)
    for policy in facts.job.policy_rules:
        code = own_code if policy.launcher_codes else trainer_code
        covers_code = policy.exit_codes is None or (code is not None and code in policy.exit_codes)
        used_up = policy.until_retries is not None and facts.state.retries >= policy.until_retries
        if policy.role == role.name and trigger in policy.triggers and covers_code and not used_up:
            spoils = role.must_succeed and policy.response is Response.COMPLETE
            return replace(policy, response=Response.FAIL) if spoils else policy
    return PolicyRule(role.name, LOSSES, Response.FAIL)


def _follows_goal(facts: Facts, trigger: Trigger, end: Exit | None) -> bool:
    """A disruption that may have come first can be why the others exited with 0."""
    if facts.goal_reached_at is None or trigger not in DISRUPTIONS:
        return facts.goal_reached_at is not None
    stored = facts.state.goal_reached_at
    # A pod's status gives the reason a moment after the exit, when the goal may be stored already.
    return stored is not None and not (end and end.at and end.at <= stored)


def _conditions(facts: Facts, policy: PolicyRule) -> Iterator[Incident]:
    """The triggers that are no loss of a pod."""
    if policy.triggers <= LOSSES:
        return
    replicas = facts.job.roles[policy.role].members
    members = list(filter(None, map(facts.current.get, replicas)))
    if Trigger.PENDING in policy.triggers:
        for member in members:
            if member.stage is Stage.PENDING and member.exit is None:
                yield Incident(member.replica, Trigger.PENDING, policy, member.began_at, member)
    if Trigger.CRASH_LOOP in policy.triggers:
        looping = [m for m in members if m.pod.alive and m.pod.container_restarts]
        if looping and sum(m.pod.container_restarts for m in looping) >= policy.restarts:
            yield crash_loop(looping, policy)
    if Trigger.ROLE_COMPLETED in policy.triggers and facts.confirmed.issuperset(replicas):
        ends = [member.exit.at for member in members if member.exit and member.exit.at]
        at = max(ends, default=facts.state.launched_at or facts.now)
        yield Incident(replicas[0], Trigger.ROLE_COMPLETED, policy, at, None)


def crash_loop(members: Iterable[Member], policy: PolicyRule) -> Incident:
    """The incident of the member that the kubelet has restarted most often."""
    worst = max(members, key=lambda member: member.pod.container_restarts)
    end = worst.exit or worst.pod.last_crash
    at = (end and end.at) or worst.began_at
    return Incident(worst.replica, Trigger.CRASH_LOOP, policy, at, worst, end)
