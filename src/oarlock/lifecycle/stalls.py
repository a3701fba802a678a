"""Whether a job has stopped making progress, and which rank is holding it up.

Only the agents' own measurements count, and only while every one of them is heard: a job that
cannot be seen is never taken for hung.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from oarlock.agent import protocol
from oarlock.lifecycle.facts import Facts
from oarlock.model.agent import Rank, Report
from oarlock.model.state import Phase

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
    quiet, still = min(r.quiet for r in reports), min(r.still for r in reports)
    limit, timeout = _limit(facts, reports), facts.job.settings.hang_timeout
    fixed = timeout if isinstance(timeout, float) else float("inf")
    if quiet < min(limit, fixed):
        return None
    ranks = [rank for report in reports for rank in report.ranks]
    # A rank that waits may spin, as NCCL does. So may one that is stuck with the GIL.
    working = (rank for rank in _not_waiting(ranks) if not rank.silent)
    frozen = still >= limit and all(rank.idle >= limit for rank in working)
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


def find_culprits(ranks: Sequence[Rank]) -> list[Rank]:
    """The first of these that singles some ranks out, in the order of their numbers.

    Counts of collectives are compared only within a process group, since they rightly differ
    between the stages of a pipeline.
    """
    ahead, behind = _compare(ranks)
    free = _not_waiting(ranks)
    waits_seen = len(free) < len(ranks)
    stacks = Counter(rank.stack for rank in ranks)
    usual, majority = stacks.most_common(1)[0] if ranks else ((), 0)
    for suspects in (
        [rank for rank in ranks if rank.stopped],
        [rank for rank in ranks if rank.silent],
        [rank for rank in free if id(rank) in behind],
        # A process with no probe, such as an idle MPI worker, is not known to be awaited.
        [rank for rank in free if rank.stack] if waits_seen else [],
        [rank for rank in ranks if id(rank) in behind and id(rank) not in ahead],
        [rank for rank in ranks if rank.stack != usual] if 2 * majority > len(ranks) else [],
    ):
        if suspects and len(suspects) < len(ranks):
            return sorted(suspects, key=_order)
    return list(ranks) if len(ranks) == 1 else []


def describe(culprits: Sequence[Rank], ranks: Sequence[Rank]) -> str:
    if not culprits:
        places = Counter(_doing(rank, plural=True) for rank in ranks if rank.stack)
        listed = "; ".join(f"{count} {doing}" for doing, count in places.most_common(2))
        return f"No rank stands out{': ' * bool(listed)}{listed}." if ranks else ""
    first = culprits[0]
    how = f"is at {first.where}" if first.where else "shows no Python stack"
    if first.stopped:
        how = "is stopped, by a signal or a debugger"
    elif first.silent:
        how += ", and does not release the GIL" if first.where else ", and does not answer"
    if len(culprits) > 1:
        how += f", and {len(culprits) - 1} more may be to blame"
    blamed = set(map(id, culprits))
    others = [rank for rank in ranks if id(rank) not in blamed and rank.stack]
    if not others:
        return f"{first} {how}."
    doing, count = Counter(_doing(rank, len(others) > 1) for rank in others).most_common(1)[0]
    who = "the other" if len(others) == 1 else f"the other {len(others)}"
    if count < len(others):
        return f"{first} {how}; {who} are in several places."
    return f"{first} {how}; {who} {doing}."


def fold(ranks: Collection[Rank]) -> list[list[Rank]]:
    """Ranks with like stacks together, the rarest first."""
    alike: dict[object, list[Rank]] = defaultdict(list)
    for rank in sorted(ranks, key=_order):
        alike[rank.stack, rank.stopped, rank.silent].append(rank)
    return sorted(alike.values(), key=len)


def _order(rank: Rank) -> tuple[object, ...]:
    return rank.number is None, rank.number, rank.replica


def _doing(rank: Rank, plural: bool) -> str:
    inner = [frame.rpartition(" in ")[2] for frame in rank.stack[-3:]]
    if call := rank.collective or ("backward" if "backward" in inner else ""):
        return f"{'wait' if plural else 'waits'} in {call}"
    return f"{'are' if plural else 'is'} at {rank.where}"


def _compare(ranks: Sequence[Rank]) -> tuple[set[int], set[int]]:
    """The ids of the ranks that are ahead of a peer in some group, and of those behind one."""
    counts: dict[str, set[int]] = defaultdict(set)
    for rank in ranks:
        for group, count in rank.groups.items():
            counts[group].add(count)
    entries = [(id(rank), n, counts[group]) for rank in ranks for group, n in rank.groups.items()]
    ahead = {rank for rank, count, among in entries if count > min(among)}
    return ahead, {rank for rank, count, among in entries if count < max(among)}


def _not_waiting(ranks: Sequence[Rank]) -> list[Rank]:
    ahead, _ = _compare(ranks)
    return [rank for rank in ranks if not rank.collective and id(rank) not in ahead]


def _reports(facts: Facts) -> list[Report]:
    """Those of all that run, or none unless the job is at work and every agent is heard."""
    if facts.state.phase is not Phase.RUNNING or facts.goal_reached_at is not None:
        return []
    reports = []
    for replica in facts.running - facts.failed:
        agent = facts.current[replica].agent
        if not (agent and agent.report) or facts.due(agent.silent_at):
            return []
        if agent.report.phase != protocol.RUNNING:
            return []
        reports.append(agent.report)
    return reports


def _limit(facts: Facts, reports: Sequence[Report]) -> float:
    stored = facts.state.training.longest_gap if facts.state.training else 0.0
    longest = max(stored, *(report.longest_gap for report in reports))
    factor = 1 if any(report.steps for report in reports) else START_UP_FACTOR
    return float(max(facts.job.settings.stall_after * factor, GAP_FACTOR * longest))
