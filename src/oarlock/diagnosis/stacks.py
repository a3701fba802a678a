"""A picture of waits, in words."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from oarlock.agent import protocol
from oarlock.model.agent import Rank
from oarlock.model.text import listed
from .waits import Waits

MOST_NAMED = 4


def describe(waits: Waits) -> str:
    """The culprit, and the chain of waits that leads to it."""
    if not waits.culprits:
        return _describe_without_culprit(waits)
    first, *more = waits.culprits
    said = f"{first} {_where(first, waits)}"
    if more:
        said += f", and {_some(more)} {'are' if more[1:] else 'is'} awaited too"
    waiting = [r for r in waits.ranks if waits.is_waiting(r) and r not in waits.culprits]
    if not waiting:
        return f"{said}."
    alike = _by_state(waiting, waits)
    if len(alike) == 1 and len(waiting) + len(waits.culprits) == len(waits.ranks):
        operation = waits.operation_of(waiting[0])
        who = f"the other {len(waiting)} wait" if waiting[1:] else "the other waits"
        return f"{said}; {who} in {operation.name}." if operation else f"{said}."
    alike.sort(key=lambda ranks: first not in waits.awaited_by(ranks[0]))
    return f"{said}; {_listing(alike, waits)}."


def state_of(rank: Rank, waits: Waits, plural: bool = False) -> str:
    """Such as "stopped" or "waits in all_reduce for rank 3". Empty for one that is at work."""
    if operation := waits.operation_of(rank):
        awaited = waits.awaited_by(rank)
        whom = f" for {_some(awaited)}" if awaited else ""
        return f"{'wait' if plural else 'waits'} in {operation.name}{whom}"
    if rank.stopped or rank.silent:
        return "stopped" if rank.stopped else "holds the GIL"
    return {protocol.ENDED: "ended", protocol.BLOCKED: "deadlocked"}.get(rank.doing, "")


def fold(waits: Waits) -> list[list[Rank]]:
    """Ranks with like stacks and waits together, the rarest first."""
    alike: dict[object, list[Rank]] = defaultdict(list)
    for rank in waits.ranks:
        alike[rank.stack, state_of(rank, waits)].append(rank)
    return sorted(alike.values(), key=len)


def _where(rank: Rank, waits: Waits) -> str:
    if rank.stopped:
        return "is stopped, by a signal or a debugger"
    raised = rank.raised
    error = (
        f'"{raised.errors[0]}"' + (f" at {raised.where}" if raised.where else "") if raised else ""
    )
    if rank.doing == protocol.ENDED:
        return f"has ended, after raising {error}" if raised else "has ended"
    if rank.exiting:
        ending = f"has raised {error}" if raised else "has ended its script"
        return f"{ending}, and its thread {rank.exiting} keeps it alive, at {rank.where}"
    if not rank.where:
        return "does not answer" if rank.silent else "has not begun to train"
    place = f"is at {rank.where}" + (", and does not release the GIL" if rank.silent else "")
    if operation := waits.operation_of(rank):
        place += f", which launched {operation.name}"
    return f"has raised {error}, and {place}" if raised else place


def _describe_without_culprit(waits: Waits) -> str:
    alike = _by_state([rank for rank in waits.ranks if waits.is_waiting(rank)], waits)
    operation = waits.operation_of(alike[0][0]) if alike else None
    if operation and len(alike[0]) == len(waits.ranks) and alike[0][0].pending:
        return (
            f"Every rank has launched {operation.name}, which does not complete: suspect a GPU or"
            " the network."
        )
    places = Counter(r.where for r in waits.ranks if r.where and not waits.is_waiting(r))
    parts = [_listing(alike, waits)] if alike else []
    parts += (f"{n} {'are' if n > 1 else 'is'} at {where}" for where, n in places.most_common(2))
    if parts:
        return f"No rank stands out: {'; '.join(parts)}."
    return "No rank stands out." if waits.ranks else ""


def _by_state(ranks: Sequence[Rank], waits: Waits) -> list[list[Rank]]:
    alike: dict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        alike[state_of(rank, waits)].append(rank)
    return list(alike.values())


def _listing(alike: Sequence[Sequence[Rank]], waits: Waits) -> str:
    shown, rest = alike[: MOST_NAMED - 1], alike[MOST_NAMED - 1 :]
    parts = [f"{_some(ranks)} {state_of(ranks[0], waits, len(ranks) > 1)}" for ranks in shown]
    return "; ".join([*parts, *([f"{sum(map(len, rest))} more wait too"] if rest else ())])


def _some(ranks: Sequence[Rank]) -> str:
    if len(ranks) > MOST_NAMED:
        return f"{len(ranks)} ranks"
    if any(rank.number is None for rank in ranks):
        return listed([str(rank.replica) for rank in ranks], MOST_NAMED)
    numbers = ", ".join(str(rank.number) for rank in ranks)
    return f"ranks {numbers}" if ranks[1:] else f"rank {numbers}"
