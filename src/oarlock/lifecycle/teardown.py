"""Which pods must go, how gently, and which restart in place instead.

A restart in place has three steps. The new attempt is stored. Every agent is told to stop, and
confirms by reporting the new attempt. Once no pod of the old attempt is left, all are released.
"""

from collections.abc import Iterable, Iterator, Sequence

from oarlock.agent import protocol
from oarlock.model.agent import template_digest
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import CleanPodPolicy
from oarlock.model.member import Member
from oarlock.model.observation import Pod, Stage
from oarlock.model.plan import Action, Delete, Stop, Tell
from oarlock.model.podspec import can_restart_in_place, grace_period
from oarlock.model.timing import TIMING
from .agents import ask_to_stop, why_no_agent
from .facts import Facts
from .nodes import force_deletion_at, gives_up_at, nodes_to_avoid

# After a crash, an agent ends its processes once none has been saving for this long.
CRASH_PATIENCE = 2
# After so many failures in a row with no progress, new pods may cure what new processes did not.
MAX_STREAK = 3


def end_attempts(facts: Facts, members: Sequence[Member]) -> Iterator[Action]:
    """Restart in place those of `members` that can, and delete the pods of the others."""
    state, job = facts.state, facts.job
    last = state.last_end
    is_futile = state.new_pods_only or state.streak >= MAX_STREAK
    none_can = not any(member.pod.template for member in members)
    if is_futile or none_can or not last or last.cause.has(Trait.NEW_PODS):
        yield from remove(facts, members)
        return
    digests = {
        name: template_digest(role.template, job.settings.preload)
        for name, role in job.roles.items()
        if can_restart_in_place(role) and not why_no_agent(facts, role)
    }
    # With every pod on one node, nothing shows that there is another to go to.
    spread = len({pod.node for pod in facts.seen.pods}) > 1
    avoided = nodes_to_avoid(state, facts.now) if spread else ()
    for member in members:
        pod, replica = member.pod, member.replica
        is_unchanged = pod.template == digests.get(replica.role, "") and pod.shape == job.shape
        fits = job.has(replica) and is_unchanged
        moves = replica == last.replica and pod.node in avoided
        if fits and not moves and _can_restart(facts, member):
            order: protocol.Order = {"do": "restart", "attempt": state.attempt_of(replica)}
            order["grace"] = grace_period(job.roles[replica.role].template["spec"])
            if patience := _patience(facts, member):
                order["patience"] = patience
            yield Tell(pod, order)
        else:
            yield from remove(facts, [member])


def _can_restart(facts: Facts, member: Member) -> bool:
    pod = member.pod
    listens = member.silent_at is not None and not facts.due(member.silent_at)
    # An agent that runs and has not reported yet may be looking for a new leader.
    has_started = member.report is not None or member.stage is Stage.RUNNING
    is_going = pod.deletion_deadline is not None or pod.stopped or member.disruption
    is_sick = pod.failed_sidecar or pod.node_problem or facts.is_unreachable(pod)
    return listens and has_started and not is_going and not is_sick


def remove(facts: Facts, members: Iterable[Member]) -> Iterator[Action]:
    for member in members:
        pod = member.pod
        # If nothing runs in a pod, its name need not wait for the kubelet to tidy up.
        if (not pod.alive and not pod.force_deleted) or facts.due(_force_at(facts, pod)):
            yield Delete(pod, 0)
            continue
        if pod.deletion_deadline is None:
            yield Delete(pod)
        # An agent hears sooner than its kubelet, and all at once.
        patience = _patience(facts, member)
        is_news = not member.stopped_by or patience
        listens = member.stage is Stage.RUNNING and member.report
        if listens and is_news and not facts.state.phase.final:
            yield from ask_to_stop(facts, member, patience)


def clean_up(facts: Facts) -> Iterator[Action]:
    policy = facts.job.cleanup
    if policy is CleanPodPolicy.NONE:
        if facts.state.cause is not Cause.CANCELLED:
            return
        policy = CleanPodPolicy.STOP
    for member in facts.members:
        pod = member.pod
        if facts.is_unreachable(pod) and facts.due(gives_up_at(facts, pod)):
            yield from remove(facts, [member])
        elif member.phase == protocol.FAILED:
            continue  # The agent is told to leave instead, and its pod then ends by itself.
        elif not _is_kept(policy, member):
            yield from remove(facts, [member])
        elif pod.alive and not pod.stopped and pod.deletion_deadline is None:
            yield Stop(pod)


def timers(facts: Facts) -> Iterator[float | None]:
    for pod in facts.seen.pods:
        if pod.deletion_deadline is not None:
            yield pod.deletion_deadline + TIMING.stuck_after
        if pod.deletion_deadline or pod.unreachable_at:
            yield from (pod.unreachable_at, _force_at(facts, pod))


def _is_kept(policy: CleanPodPolicy, member: Member) -> bool:
    """Whether a finished job keeps the pod, and with it the log."""
    pod = member.pod
    staying = pod.deletion_deadline is None
    if policy is CleanPodPolicy.RUNNING:
        # A replica that has its result is evidence, although a sidecar may keep it alive.
        return not pod.alive or (staying and member.stage in (Stage.SUCCEEDED, Stage.FAILED))
    # A pod that no node has taken has no kubelet to stop it, and no log to keep.
    placed = pod.node is not None or member.stage is not Stage.PENDING
    return policy is CleanPodPolicy.STOP and staying and placed


def _force_at(facts: Facts, pod: Pod) -> float | None:
    if pod.force_deleted:
        return None
    times = gives_up_at(facts, pod), force_deletion_at(facts, pod)
    return min(filter(None, times), default=None)


def _patience(facts: Facts, member: Member) -> float | None:
    state = facts.state
    crashed = state.last_end and state.last_end.cause.has(Trait.STRANDS_PEERS)
    ended = member.attempt < state.attempt_of(member.replica)
    return CRASH_PATIENCE if crashed and ended and state.phase.live else None
