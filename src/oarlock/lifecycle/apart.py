"""Replicas that were told of a rendezvous and train without it, each a model of its own."""

from collections.abc import Iterator

from oarlock.model.cause import Cause
from oarlock.model.observation import Stage
from .facts import Facts

# For so long every replica must have made steps. A few before it meets the others are no proof.
PATIENCE = 30.0
_SHORTEST_WAIT = 2.0

MESSAGE = "The replicas never connected to each other, so each has trained alone."


def time_to_proof(facts: Facts) -> float | None:
    """For how much longer the replicas must step apart. None unless they all do."""
    if facts.job.settings.independent or not facts.seen.agents:
        return None
    members = facts.current.values()
    lone = {m: m.report.apart for m in members if m.report and m.report.apart}
    roles = {member.replica.role for member in lone}
    if len(lone) < max(2, sum(facts.job.sizes.get(role, 0) for role in roles)) or _has_met(facts):
        return None
    addresses = {member.address for member in members}
    if any(not apart.contacts.isdisjoint(addresses) for apart in lone.values()):
        return None
    running = (apart for member, apart in lone.items() if member.stage is not Stage.SUCCEEDED)
    return max(PATIENCE - min((apart.lasted for apart in running), default=PATIENCE), 0)


def are_training_apart(facts: Facts) -> bool:
    return time_to_proof(facts) == 0


def have_trained_apart(facts: Facts) -> bool:
    """Of a job whose work is done. A runtime may have seen it where no agent has."""
    if facts.job.settings.independent or _has_met(facts):
        return False
    known = facts.state.cause is Cause.NEVER_MET or facts.seen.never_met
    return known or time_to_proof(facts) is not None


def timers(facts: Facts) -> Iterator[float]:
    if left := time_to_proof(facts):
        yield facts.now + max(left, _SHORTEST_WAIT)


def _has_met(facts: Facts) -> bool:
    return any(member.report and member.report.met for member in facts.current.values())
