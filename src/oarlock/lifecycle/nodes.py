"""What nodes have done to a job: which are unreachable, and which later attempts avoid."""

from collections import Counter

from oarlock.model.cause import Cause, Trait
from oarlock.model.observation import Pod
from oarlock.model.replica import name_some
from oarlock.model.state import State
from oarlock.model.text import format_time
from .facts import Facts

# How long a node is avoided. A reboot fixes many faults, and some signals never clear.
AVOID_FOR = 3600.0
# Kubernetes takes up to 50 s to notice that a node has gone.
NOTICE_TIME = 60.0
# A collective that lost packets to a node times out this much later, at PyTorch's default.
LONGEST_COLLECTIVE = 1800.0


def nodes_to_avoid(state: State, now: float) -> tuple[str, ...]:
    """The nodes that failed, and those that two crashes have pointed at."""
    recent = [end for end in state.history if now < end.at + AVOID_FOR]
    faulty = {end.node for end in recent if end.cause.has(Trait.NODE_FAULT)}
    crashes = Counter(end.node for end in recent if end.suspects_node)
    suspects = faulty.union(node for node, count in crashes.items() if count >= 2)
    return tuple(sorted(filter(None, suspects)))


def gives_up_at(facts: Facts, pod: Pod) -> float | None:
    """When `oarlock/node-timeout` ends for this pod."""
    timeout = facts.job.settings.node_timeout
    return None if timeout is None or pod.unreachable_at is None else pod.unreachable_at + timeout


def force_deletion_at(facts: Facts, pod: Pod) -> float | None:
    """When `oarlock/force-delete-after` ends for this pod."""
    wait = facts.job.settings.force_delete_after
    return None if wait is None or pod.deletion_deadline is None else pod.deletion_deadline + wait


def should_leave(facts: Facts, pod: Pod) -> bool:
    """Whether the pod's node is unhealthy, unless it came back there for want of another."""
    return bool(pod.node_problem) and not any(
        ending.cause is Cause.NODE_UNHEALTHY and ending.node == pod.node
        for ending in facts.state.history
        if facts.now < ending.at + AVOID_FOR or ending.at < pod.created_at < ending.at + AVOID_FOR
    )


def name_unreachable(facts: Facts, pod: Pod) -> str:
    there = name_some(other.replica for other in facts.unreachable if other.node == pod.node)
    since = format_time(pod.unreachable_at or facts.now)
    return f"Node {pod.node}, which has {there or pod.replica}, is unreachable since {since}."


def waits_for_node(facts: Facts) -> bool:
    """Whether a node is unreachable, and nothing will remove its pods by force."""
    if not facts.unreachable or facts.job.settings.node_timeout is not None:
        return False
    pod = facts.unreachable[0]
    never_deleted = pod.deletion_deadline is None and pod.toleration is None
    return facts.job.settings.force_delete_after is None or never_deleted


def explain_unreachable(facts: Facts) -> str | None:
    """Names the node, and says what happens next and when."""
    if not facts.unreachable:
        return None
    pod = facts.unreachable[0]
    sentences = [name_unreachable(facts, pod)]
    if others := len({other.node for other in facts.unreachable}) - 1:
        sentences.append(f"So are {others} more.")
    forced_at = gives_up_at(facts, pod) or force_deletion_at(facts, pod)
    if not forced_at and pod.deletion_deadline is None and pod.toleration is not None:
        evicted_at = (pod.unreachable_at or facts.now) + pod.toleration
        sentences.append(f"Kubernetes evicts its pods at about {format_time(evicted_at)}.")
    if forced_at:
        then = f"Unless it returns, its pods are removed by force at {format_time(forced_at)}."
    elif waits_for_node(facts):
        then = "The job waits until the node returns or is deleted, since its pods may still run."
    else:
        then = "After that, oarlock/force-delete-after removes them."
    return " ".join([*sentences, then])
