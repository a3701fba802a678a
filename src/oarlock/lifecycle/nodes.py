"""What nodes have done to a job: which are unreachable, and which later attempts avoid."""

from collections import Counter

from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause
from oarlock.model.observation import Pod
from oarlock.model.replica import name_some
from oarlock.model.state import State
from oarlock.model.text import format_time

# How long a node is avoided. A reboot fixes many faults, and some signals never clear.
AVOID_FOR = 3600.0
# Kubernetes takes up to 50 s to notice that a node has gone.
NOTICE_TIME = 60.0
# A collective that lost packets to a node times out this much later, at PyTorch's default.
LONGEST_COLLECTIVE = 1800.0

WAITS_FOR_NODE = "The job waits until the node returns or is deleted, since its pods may still run."

_NODE_FAULTS = (
    Cause.NODE_UNREACHABLE,
    Cause.NODE_RESTARTED,
    Cause.NODE_REJECTED,
    Cause.NODE_UNHEALTHY,
)
_CRASHES = (Cause.CRASHED, Cause.INIT_FAILED, Cause.SIDECAR_FAILED, Cause.GPU_OUT_OF_MEMORY)


def nodes_to_avoid(state: State, now: float) -> tuple[str, ...]:
    """Those that failed, and those on which the blamed replica crashed twice."""
    strikes: Counter[str] = Counter()
    for ending in state.history:
        if ending.node and now < ending.at + AVOID_FOR:
            strikes[ending.node] += 2 * (ending.cause in _NODE_FAULTS) + (ending.cause in _CRASHES)
    return tuple(sorted(node for node, count in strikes.items() if count >= 2))


def gives_up_at(facts: Facts, pod: Pod) -> float | None:
    """When `oarlock/node-timeout` ends for this pod."""
    timeout = facts.job.settings.node_timeout
    return None if timeout is None or pod.unreachable_at is None else pod.unreachable_at + timeout


def should_leave(facts: Facts, pod: Pod) -> bool:
    """Its node is unhealthy. A pod that came back there despite that has nowhere else to go."""
    return bool(pod.node_problem) and not any(
        ending.cause is Cause.NODE_UNHEALTHY and ending.node == pod.node
        for ending in facts.state.history
        if facts.now < ending.at + AVOID_FOR or ending.at < pod.created_at < ending.at + AVOID_FOR
    )


def name_unreachable(facts: Facts, pod: Pod) -> str:
    there = name_some(other.replica for other in facts.unreachable if other.node == pod.node)
    since = format_time(pod.unreachable_at or facts.now)
    return f"Node {pod.node}, which has {there or pod.replica}, is unreachable since {since}."


def explain_unreachable(facts: Facts) -> str | None:
    """Names the node, and says what happens next and when."""
    if not facts.unreachable:
        return None
    pod, job = facts.unreachable[0], facts.job
    others = len({other.node for other in facts.unreachable}) - 1
    named = name_unreachable(facts, pod) + f" So are {others} more." * bool(others)
    if (at := gives_up_at(facts, pod)) is not None:
        return f"{named} Unless it returns, its pods are removed by force at {format_time(at)}."
    if pod.deletion_deadline is not None and job.settings.force_delete_after is not None:
        at = pod.deletion_deadline + job.settings.force_delete_after
        return f"{named} Unless it returns, its pods are removed by force at {format_time(at)}."
    if pod.deletion_deadline is None and pod.toleration is not None:
        at = (pod.unreachable_at or facts.now) + pod.toleration
        named += f" Kubernetes evicts its pods at about {format_time(at)}."
        if job.settings.force_delete_after is not None:
            return f"{named} After that, oarlock/force-delete-after removes them."
    return f"{named} {WAITS_FOR_NODE}"
