"""Whether a job has stopped making progress, and whether that may end its attempt.

Only the agents' own measurements count, and only while every one of them is heard: a job that
cannot be seen is never taken for hung.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oarlock.agent import protocol
from oarlock.diagnosis.stacks import describe
from oarlock.model.agent import Rank, Report
from oarlock.model.member import Member
from oarlock.model.state import Awaited, Phase
from .facts import Facts

# A pause is a stall once it is this many times the longest that came to an end.
GAP_FACTOR = 5
# Before the first step the least limit is this many times longer.
START_UP_FACTOR = 10
# The request for the stacks that only a signal gets, and how long a kill waits for them.
LAST_LOOK, LAST_LOOK_TIME = "before the kill", 4.0

RECHECK = 0.5
_RECHECK_STALLED = 2.0


class Stall(NamedTuple):
    message: str
    # None if no rank stands out.
    culprit: Rank | None
    # oarlock/hang-timeout has run out.
    hung: bool
    # It has, and the kill waits for the stacks of these.
    unseen: Sequence[Member] = ()


def find_stall(facts: Facts) -> Stall | None:
    watched = watched_members(facts)
    if not watched:
        return None
    reports = list(watched.values())
    quiet = min(report.quiet for report in reports)
    limit = _limit(facts, reports)
    timeout = facts.job.settings.hang_timeout
    fixed = timeout if isinstance(timeout, float) else float("inf")
    if quiet < min(limit, fixed):
        return None
    # The pause may be that of a node which was cut off, and its agent with it.
    witnessed = min(quiet, facts.now - max(member.heard_since for member in watched))
    has_stepped = any(report.has_stepped for report in reports)
    is_due = timeout == "auto" and has_stepped and witnessed >= limit
    hung = witnessed >= fixed or (is_due and facts.waits.is_deadlock(max(limit / 3, 1)))
    # With no steps to go by, silence alone says nothing.
    if not (hung or has_stepped or all(report.still >= limit for report in reports)):
        return None
    may_look = fixed <= witnessed < fixed + LAST_LOOK_TIME
    unseen = [member for member in watched if may_look and _lacks_stacks(facts, member, quiet)]
    # In whole minutes, or every pass would have a new message to store.
    lasted = f"{quiet // 60:.0f} min" if quiet >= 60 else f"{min(limit, fixed):.0f} s"
    message = f"No progress for {lasted}. {describe(facts.waits)}".strip()
    return Stall(message, next(iter(facts.waits.culprits), None), hung and not unseen, unseen)


def awaited(facts: Facts) -> Awaited | None:
    """The culprit of the latest stall, unless a step has been made since."""
    known = facts.state.awaited
    culprit = stall.culprit if (stall := find_stall(facts)) else None
    if culprit and any(map(facts.waits.is_waiting, facts.waits.ranks)):
        found = culprit.replica, culprit.number
        if not known or (known.replica, known.rank) != found or (culprit.where and not known.line):
            message = describe(facts.waits)
            return Awaited(culprit.replica, facts.now, message, culprit.number, culprit.where)
        return known
    return None if known and has_stepped_since(facts, known.at) else known


def has_stepped_since(facts: Facts, moment: float) -> bool:
    reports = (member.report for member in facts.current.values())
    return any(each and each.steps and each.steps.last_at > moment for each in reports)


def timers(facts: Facts) -> Iterator[float]:
    """Heartbeats wake nobody, so this is when a limit would run out if nothing moved."""
    if reports := list(watched_members(facts).values()):
        quiet_since = max(report.at - report.quiet for report in reports)
        for limit in (_limit(facts, reports), facts.job.settings.hang_timeout):
            if isinstance(limit, float):
                late = facts.now - (quiet_since + limit)
                yield facts.now + max(-late, RECHECK if late < 5 else _RECHECK_STALLED)


def watched_members(facts: Facts) -> dict[Member, Report]:
    is_at_work = facts.state.phase is Phase.RUNNING and facts.goal_reached_at is None
    return heard_members(facts) if is_at_work else {}


def heard_members(facts: Facts) -> dict[Member, Report]:
    """All that run, or none unless every agent is heard."""
    watched = {}
    for replica in facts.running - facts.failed:
        member = facts.current[replica]
        is_heard = member.phase == protocol.RUNNING and not facts.due(member.silent_at)
        is_going = member.stopped_by or facts.is_unreachable(member.pod)
        if is_going or not (is_heard and member.report):
            return {}
        watched[member] = member.report
    return watched


def _lacks_stacks(facts: Facts, member: Member, quiet: float) -> bool:
    agent = facts.seen.agents[member.pod.uid]
    if agent.answer and agent.answer.request == LAST_LOOK and agent.answer.at > facts.now - quiet:
        return False
    unseen = (r for r in agent.report.ranks if r.doing == protocol.UNSEEN and not r.stopped)
    return not agent.report.ranks or any(unseen)


def _limit(facts: Facts, reports: Sequence[Report]) -> float:
    stored = facts.state.training.longest_gap if facts.state.training else 0.0
    longest = max(stored, *(report.longest_gap for report in reports))
    factor = 1 if any(report.has_stepped for report in reports) else START_UP_FACTOR
    return float(max(facts.job.settings.stall_after * factor, GAP_FACTOR * longest))
