"""Accelerator-seconds: those of the pods that are on a node, whether they train or not."""

from dataclasses import replace

from oarlock.model.podspec import known_accelerators
from oarlock.model.state import State, Usage
from .facts import Facts


def with_usage(facts: Facts, following: State) -> State:
    """It changes only when pods come and go, and so rides on the writes that those cause."""
    if facts.state.phase.final or facts.seen.local:
        return following
    sizes = {
        name: sum(map(known_accelerators, role.template["spec"]["containers"]))
        for name, role in facts.job.roles.items()
    }
    old = following.usage or Usage()
    held = 0
    if any(sizes.values()) and not following.phase.final:
        placed = (pod for pod in facts.seen.pods if pod.node and pod.alive)
        held = sum(sizes.get(pod.replica.role, 0) for pod in placed)
    if held == old.accelerators:
        return following
    return replace(following, usage=Usage(held, facts.now, round(old.until(facts.now), 1)))
