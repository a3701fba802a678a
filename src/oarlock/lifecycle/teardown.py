"""Which pods must go, and how gently."""

from collections.abc import Iterable, Iterator

from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.nodes import force_deletion_at, gives_up_at
from oarlock.model.cause import Trait
from oarlock.model.job import CleanPodPolicy
from oarlock.model.member import AgentState, Member
from oarlock.model.observation import Pod, Stage
from oarlock.model.plan import Action, Delete, Stop
from oarlock.model.state import Phase
from oarlock.model.timing import TIMING

# After a crash the survivors are blocked in a collective and have nothing to save.
CRASH_GRACE = 2


def remove(facts: Facts, members: Iterable[Member]) -> Iterator[Action]:
    for member in members:
        pod = member.pod
        # If nothing runs in a pod, its name need not wait for the kubelet to tidy up.
        if (not pod.alive and not pod.force_deleted) or facts.due(_force_at(facts, pod)):
            yield Delete(pod, 0)
        elif pod.deletion_deadline is None:
            yield Delete(pod, grace(facts, member))


def clean_up(facts: Facts) -> Iterator[Action]:
    policy = facts.job.cleanup
    if policy is CleanPodPolicy.NONE:
        return
    for member in facts.members:
        pod = member.pod
        if facts.is_unreachable(pod) and facts.due(gives_up_at(facts, pod)):
            yield from remove(facts, [member])
        elif member.agent is AgentState.FAILED:
            continue  # The agent is told to leave instead, and its pod then ends by itself.
        elif not _is_kept(policy, member):
            yield from remove(facts, [member])
        elif pod.alive and not pod.stopped and pod.deletion_deadline is None:
            yield Stop(pod)


def overdue(pods: Iterable[Pod], now: float) -> list[Pod]:
    return [
        pod
        for pod in pods
        if pod.deletion_deadline and now >= pod.deletion_deadline + TIMING.stuck_after
    ]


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


def grace(facts: Facts, member: Member) -> int | None:
    """None is the pod's own grace period."""
    state, role = facts.state, facts.job.roles.get(member.replica.role)
    crashed = state.last_end and state.last_end.cause.has(Trait.NOTHING_TO_SAVE)
    ended = member.attempt < state.attempt_of(member.replica)
    restarting = ended and state.phase is Phase.RESTARTING
    written = role is None or "terminationGracePeriodSeconds" in role.template["spec"]
    return CRASH_GRACE if crashed and restarting and not written else None
