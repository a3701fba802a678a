"""Whose logs are worth reading: to name the cause of a failure, and to keep past a restart."""

from collections.abc import Iterable

from oarlock.lifecycle.facts import Facts
from oarlock.model.archive import Importance
from oarlock.model.member import Member
from oarlock.model.observation import Stage
from oarlock.model.state import Phase

# How many failed pods are read, and how many others.
MOST_PODS = 32


def has_new_failure(facts: Facts) -> bool:
    failed = (member for member in facts.current.values() if member.stage is Stage.FAILED)
    return facts.state.phase.live and any(
        member.replica not in facts.state.failed and not member.pod.deletion_deadline
        for member in failed
    )


def was_cut_off(facts: Facts, member: Member) -> bool:
    """Whether the member's attempt has ended in a restart, a suspension or the job's failure."""
    state = facts.state
    restarted = not state.phase.final and member.attempt < state.attempt_of(member.replica)
    return restarted or state.phase is Phase.FAILED


def most_telling(facts: Facts, members: Iterable[Member]) -> dict[Member, Importance]:
    """The first to fail and some others, with the culprit and the leader before the rest."""
    blamed = {(end.replica, end.attempt) for end in facts.state.history}

    def importance(member: Member) -> Importance:
        if (member.replica, member.attempt) in blamed:
            return Importance.CAUSE
        return Importance.LEADER if member.replica == facts.job.leader else Importance.CONTEXT

    def order(member: Member) -> tuple[object, ...]:
        return -importance(member), (member.exit and member.exit.at) or 0, member.replica

    have_run = (m for m in members if m.stage is not Stage.PENDING or m.exit)
    readable = (m for m in have_run if m.pod.node and not facts.due(m.pod.unreachable_at))
    ordered = sorted(readable, key=order)
    failed = [member for member in ordered if member.stage is Stage.FAILED]
    others = [member for member in ordered if member.stage is not Stage.FAILED]
    return {member: importance(member) for member in failed[:MOST_PODS] + others[:MOST_PODS]}
