"""Which rank holds a stalled job up, by the ranks' stacks and their counts of collectives."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from oarlock.model.agent import Rank


def find_culprits(ranks: Sequence[Rank]) -> list[Rank]:
    """The first of these that singles some ranks out, in the order of their numbers.

    Counts of collectives are compared only within a process group, since they rightly differ
    between the stages of a pipeline.
    """
    ahead, behind = _compare(ranks)
    free = not_waiting(ranks)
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
        if listed:
            return f"No rank stands out: {listed}."
        return "No rank stands out." if ranks else ""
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


def not_waiting(ranks: Sequence[Rank]) -> list[Rank]:
    ahead, _ = _compare(ranks)
    return [rank for rank in ranks if not rank.collective and id(rank) not in ahead]
