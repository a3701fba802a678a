"""What `why` says about nodes: that failures share one, and what to do about it by name."""

from collections import Counter

from oarlock.client.read.status import job_kind
from oarlock.model.cause import Trait
from oarlock.model.job import Json
from oarlock.model.state import State
from oarlock.model.text import printable


def suspect_node(state: State) -> tuple[str, str] | None:
    """The evidence and the advice, if at least two failures, and most, were on one node."""
    ends = (end for end in state.history if not end.cause.has(Trait.ANY_NODE))
    nodes = Counter(printable(end.node) for end in ends if end.node)
    for node, failures in nodes.most_common(1):
        if failures >= 2 and 2 * failures > nodes.total():
            share = "The" if failures == nodes.total() else f"{failures} of the"
            return (
                f"{share} last {nodes.total()} failures were on the node {node}.",
                f"If the program runs well elsewhere, suspect {node}: see `kubectl describe node"
                f" {node}`, and `kubectl cordon {node}` to keep new pods off it.",
            )
    return None


def advice_on_unreachable_node(job: Json, state: State) -> str | None:
    """The remedy for NodeUnreachable, with commands that can be run as they stand."""
    recorded = state.last_end.node if state.last_end else None
    if not (node := printable(state.unreachable_node or recorded or "")):
        return None
    inspect = f"The program is not at fault. See `kubectl describe node {node}`."
    if state.phase.final:
        return f"{inspect} Under restartPolicy OnFailure, the job would restart at no cost."
    if not state.waits_for_node:
        return inspect
    metadata = job["metadata"]
    kind = job_kind(job)
    target = f"{kind.plural}.{kind.group} {metadata['name']} -n {metadata['namespace']}"
    return (
        f"{inspect} To give up on it and restart elsewhere, run"
        f" `kubectl annotate --overwrite {target} oarlock/node-timeout=30s`, or"
        f" `kubectl delete node {node}` if it is gone for good. A node that is only cut off may"
        " still run its ranks, and write checkpoints."
    )
