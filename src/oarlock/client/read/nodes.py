"""What `why` says about nodes: that failures share one, and what to do about it by name."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from oarlock.client.read.status import job_kind
from oarlock.model.cause import Trait
from oarlock.model.job import Json
from oarlock.model.state import State
from oarlock.model.text import printable


class SharedNode(NamedTuple):
    name: str
    failures: int
    out_of: int

    def __str__(self) -> str:
        share = "The" if self.failures == self.out_of else f"{self.failures} of the"
        return f"{share} last {self.out_of} failures were on the node {self.name}."


def shared_node(state: State) -> SharedNode | None:
    """The node of most of the recorded failures, if it had at least two."""
    ends = (end for end in state.history if not end.cause.has(Trait.ANY_NODE))
    nodes = Counter(end.node for end in ends if end.node)
    for name, failures in nodes.most_common(1):
        if failures >= 2 and 2 * failures > nodes.total():
            return SharedNode(printable(name), failures, nodes.total())
    return None


def advice_on_shared_node(state: State) -> Iterator[str]:
    if shared := shared_node(state):
        yield (
            f"If the program runs well elsewhere, suspect {shared.name}: see"
            f" `kubectl describe node {shared.name}`, and `kubectl cordon {shared.name}` to keep"
            " new pods off it."
        )


def advice_on_unreachable_node(job: Json, state: State) -> str | None:
    """The remedy for NodeUnreachable, with commands that can be run as they stand."""
    recorded = state.history[-1].node if state.history else None
    if not (node := printable(state.unreachable_node or recorded or "")):
        return None
    metadata, kind = job["metadata"], job_kind(job)
    look = f"The program is not at fault. See `kubectl describe node {node}`."
    if state.phase.final:
        return f"{look} Under restartPolicy OnFailure, the job would restart at no cost."
    if not state.waits_for_node:
        return look
    target = f"{kind.plural}.{kind.group} {metadata['name']} -n {metadata['namespace']}"
    return (
        f"{look} To give up on it and restart elsewhere, run"
        f" `kubectl annotate --overwrite {target} oarlock/node-timeout=30s`, or"
        f" `kubectl delete node {node}` if it is gone for good. A node that is only cut off may"
        " still run its ranks, and write checkpoints."
    )
