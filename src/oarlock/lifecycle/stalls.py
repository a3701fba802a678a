"""Whether a job has stopped making progress, and which rank is holding it up.

Only the agents' own measurements count, and only while every one of them is heard: a job that
cannot be seen is never taken for hung.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oarlock.agent import protocol
from oarlock.diagnosis.stacks import describe, find_culprits, not_waiting
from oarlock.model.agent import Rank, Report
from oarlock.model.state import Phase
from .facts import Facts

# A pause is a stall once it is this many times the longest that came to an end.
GAP_FACTOR = 5
# Before the first step the least limit is this many times longer.
START_UP_FACTOR = 10

_RECHECK = 0.5
_RECHECK_STALLED = 2.0


class Stall(NamedTuple):
    message: str
    # None if no rank stands out.
    culprit: Rank | None
    ranks: Sequence[Rank]
    # oarlock/hang-timeout has run out.
    hung: bool


def find_stall(facts: Facts) -> Stall | None:
    reports = _reports(facts)
    if not reports:
        return None
    quiet = min(report.quiet for report in reports)
    limit = _limit(facts, reports)
    timeout = facts.job.settings.hang_timeout
    fixed = timeout if isinstance(timeout, float) else float("inf")
    if quiet < min(limit, fixed):
        return None
    ranks = [rank for report in reports for rank in report.ranks]
    # A rank that waits may spin, as NCCL does. So may one that is stuck with the GIL.
    working = (rank for rank in not_waiting(ranks) if not rank.silent)
    frozen = all(r.frozen >= limit for r in reports) and all(rank.idle >= limit for rank in working)
    hung = quiet >= fixed or (timeout == "auto" and frozen)
    # With no steps to go by, silence alone says nothing.
    if not (hung or frozen or any(report.steps for report in reports)):
        return None
    culprits = find_culprits(ranks)
    # In whole minutes, or every pass would have a new message to store.
    lasted = f"{quiet // 60:.0f} min" if quiet >= 60 else f"{min(limit, fixed):.0f} s"
    message = f"No progress for {lasted}. {describe(culprits, ranks)}".strip()
    return Stall(message, culprits[0] if culprits else None, ranks, hung)


def timers(facts: Facts) -> Iterator[float]:
    """Heartbeats wake nobody, so this is when a limit would run out if nothing moved."""
    if reports := _reports(facts):
        quiet_since = max(report.at - report.quiet for report in reports)
        for limit in (_limit(facts, reports), facts.job.settings.hang_timeout):
            if isinstance(limit, float):
                late = facts.now - (quiet_since + limit)
                yield facts.now + max(-late, _RECHECK if late < 5 else _RECHECK_STALLED)


def _reports(facts: Facts) -> list[Report]:
    """The reports of all that run, or none unless the job is at work and every agent is heard."""
    if facts.state.phase is not Phase.RUNNING or facts.goal_reached_at is not None:
        return []
    reports = []
    for replica in facts.running - facts.failed:
        member = facts.current[replica]
        is_heard = member.phase == protocol.RUNNING and not facts.due(member.silent_at)
        if not (is_heard and member.report):
            return []
        reports.append(member.report)
    return reports


def _limit(facts: Facts, reports: Sequence[Report]) -> float:
    stored = facts.state.training.longest_gap if facts.state.training else 0.0
    longest = max(stored, *(report.longest_gap for report in reports))
    factor = 1 if any(report.steps for report in reports) else START_UP_FACTOR
    return float(max(facts.job.settings.stall_after * factor, GAP_FACTOR * longest))
