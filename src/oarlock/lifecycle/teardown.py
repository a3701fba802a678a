"""Which pods must go, and how gently."""

from collections.abc import Iterable, Iterator

from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.nodes import force_deletion_at, gives_up_at
from oarlock.model.cause import Trait
from oarlock.model.job import CleanPodPolicy
from oarlock.model.observation import Pod, Stage
from oarlock.model.plan import Action, Delete, Stop
from oarlock.model.state import Phase
from oarlock.model.timing import TIMING

# After a crash the survivors are blocked in a collective and have nothing to save.
CRASH_GRACE = 2


def remove(facts: Facts, pods: Iterable[Pod]) -> Iterator[Action]:
    for pod in pods:
        if not pod.alive and not pod.force_deleted:
            # Nothing runs in it, so its name need not wait for the kubelet to tidy up.
            yield Delete(pod, 0)
        elif facts.due(_force_at(facts, pod)):
            yield Delete(pod, 0)
        elif pod.deletion_deadline is None:
            yield Delete(pod, grace(facts, pod))


def clean_up(facts: Facts) -> Iterator[Action]:
    # An agent whose command has failed is dismissed instead, and its pod then ends by itself.
    pods = [pod for pod in facts.seen.pods if not pod.awaits_order]
    if facts.job.cleanup is not CleanPodPolicy.NONE:
        lost = [pod for pod in facts.unreachable if facts.due(gives_up_at(facts, pod))]
        yield from remove(facts, lost)
        pods = [pod for pod in pods if pod not in lost]
    match facts.job.cleanup:
        case CleanPodPolicy.ALL:
            yield from remove(facts, pods)
        case CleanPodPolicy.RUNNING:
            yield from remove(facts, (pod for pod in pods if pod.alive and not _is_evidence(pod)))
            yield from _stop(pod for pod in pods if _is_evidence(pod))
        case CleanPodPolicy.STOP:
            yield from remove(facts, (pod for pod in pods if not _can_be_stopped(pod)))
            yield from _stop(filter(_can_be_stopped, pods))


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


def _stop(pods: Iterable[Pod]) -> Iterator[Action]:
    return (
        Stop(pod) for pod in pods if pod.alive and not pod.stopped and pod.deletion_deadline is None
    )


def _is_evidence(pod: Pod) -> bool:
    """It has its result, although a sidecar may keep it alive."""
    return pod.stage in (Stage.SUCCEEDED, Stage.FAILED) and pod.deletion_deadline is None


def _can_be_stopped(pod: Pod) -> bool:
    """A pod that no node has taken has no kubelet to stop it, and no log to keep."""
    return pod.deletion_deadline is None and (
        pod.node is not None or pod.stage is not Stage.PENDING
    )


def _force_at(facts: Facts, pod: Pod) -> float | None:
    if pod.force_deleted:
        return None
    times = gives_up_at(facts, pod), force_deletion_at(facts, pod)
    return min(filter(None, times), default=None)


def grace(facts: Facts, pod: Pod) -> int | None:
    state, role = facts.state, facts.job.roles.get(pod.replica.role)
    crashed = state.last_end and state.last_end.cause.has(Trait.NOTHING_TO_SAVE)
    restarting = state.phase is Phase.RESTARTING and pod.attempt < state.attempt_of(pod.replica)
    written = role is None or "terminationGracePeriodSeconds" in role.template["spec"]
    return CRASH_GRACE if crashed and restarting and not written else None
