"""What the Nodes say of themselves, for an operator that may read them.

A pod's own status shows a lost node only if the pod was Ready. The Node shows it for every pod,
and also carries the marks that a vendor's health checks leave: conditions, labels and taints.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from sys import intern
from typing import NamedTuple

from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.text import one_line, parse_time


class NodeHealth(NamedTuple):
    name: str
    # Since when its kubelet has been Ready, or else silent.
    ready_at: float | None
    unreachable_at: float | None
    problem: str | None
    cordoned: bool = False


def read_node(signals: re.Pattern[str], node: Json) -> NodeHealth:
    """Nothing in the result moves with a heartbeat, so a heartbeat wakes no job."""
    conditions = (node.get("status") or {}).get("conditions") or []
    ready: Json = next((found for found in conditions if found["type"] == "Ready"), {})
    since = parse_time(ready.get("lastTransitionTime"))
    problems = (said for mark, said in _marks(node, conditions) if signals.match(mark))
    return NodeHealth(
        name=intern(node["metadata"]["name"]),
        ready_at=since if ready.get("status") == "True" else None,
        unreachable_at=since if ready.get("status") == "Unknown" else None,
        problem=one_line(next(problems, ""), 200) or None,
        cordoned=bool((node.get("spec") or {}).get("unschedulable"))
        or "deletionTimestamp" in node["metadata"],
    )


def with_node_health(pod: Pod, node: NodeHealth | None) -> Pod:
    if node is None or not pod.alive:
        return pod
    silent_at = pod.unreachable_at
    if node.unreachable_at:
        silent_at = max(node.unreachable_at, pod.created_at)
    elif silent_at and node.ready_at and node.ready_at > silent_at:
        silent_at = None  # The node is back, and its kubelet has yet to get to this pod.
    if (silent_at, node.problem) == (pod.unreachable_at, pod.node_problem):
        return pod
    return replace(pod, unreachable_at=silent_at, node_problem=node.problem)


def _marks(node: Json, conditions: list[Json]) -> Iterator[tuple[str, str]]:
    """Each as a signal names it, and as a message does."""
    for condition in conditions:
        name, status, reason = condition["type"], condition["status"], condition.get("reason")
        said = f"its condition {name} is {status}" + (f" ({reason})" if reason else "")
        yield f"condition:{name}={status}", said
    for key, value in (node["metadata"].get("labels") or {}).items():
        yield f"label:{key}={value}", f"it has the label {key}={value}"
    for taint in (node.get("spec") or {}).get("taints") or ():
        yield f"taint:{taint['key']}={taint.get('value', '')}", f"it has the taint {taint['key']}"
