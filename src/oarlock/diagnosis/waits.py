"""Who waits for whom in a stalled job, and so which rank holds it up.

A rank waits in an operation: one that the flight recorder has as launched and not complete; else
one that its count shows it to have launched before its peers; else the call that its stack is in.
An operation of a group waits for the members that have not launched it. The culprit is at the end
of that chain. Where the evidence fits more than one story, nobody is named.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from propcache import cached_property

from oarlock.agent import protocol
from oarlock.model.agent import Rank
from .exceptions import symptom_of_exception

_POINT_TO_POINT = ("send", "recv", "coalesced")
# Nothing shows whom these wait for. It may be a process that is not the job's.
_OPEN_ENDED = ("init_process_group", "new_group", "Work.wait")


class Operation(NamedTuple):
    name: str
    # With neither, it is not known whom it waits for.
    group: str | None = None
    peer: int | None = None
    # Only a count shows it, so its name is a guess and any other of its group may be the same.
    counted: bool = False


class Waits:
    def __init__(self, ranks: Iterable[Rank]) -> None:
        known = (rank for rank in ranks if rank.doing != protocol.NO_RANK or rank.stopped)
        self.ranks = sorted(known, key=lambda r: (r.number is None, r.number, r.replica))
        self._members: dict[str, list[Rank]] = defaultdict(list)
        self._least: dict[str, int] = {}
        for rank in self.ranks:
            for group in rank.sizes.keys() | rank.groups.keys():
                self._members[group].append(rank)
            for group, count in () if rank.silent else rank.groups.items():
                self._least[group] = min(count, self._least.get(group, count))
        # One that has never answered is known to be in each group that has every rank.
        numbered = [rank for rank in self.ranks if rank.number is not None]
        whole = {g for rank in numbered for g, size in rank.sizes.items() if size == len(numbered)}
        self._members.update(dict.fromkeys(whole, numbered))
        self._launched = {rank: self._launched_by(rank) for rank in self.ranks}
        self._waiters: dict[Operation, list[Rank]] = defaultdict(list)
        for rank in filter(self.is_waiting, self.ranks):
            for operation in self._launched[rank]:
                self._waiters[operation].append(rank)

    def is_waiting(self, rank: Rank) -> bool:
        if rank.stopped or rank.silent or rank.doing == protocol.ENDED:
            return False
        # Only a flight recorder tells the agent of a wait outside the call.
        is_ahead = rank.pending is None and self._launched[rank]
        return rank.doing == protocol.WAITS or bool(is_ahead)

    def operation_of(self, rank: Rank) -> Operation | None:
        """The one that it waits in. Of several, one that is known to wait for somebody."""
        launched = self._launched[rank] if self.is_waiting(rank) else []
        return next(filter(self._absent.get, launched), next(iter(launched), None))

    def awaited_by(self, rank: Rank) -> Sequence[Rank]:
        operation = self.operation_of(rank)
        return self._absent[operation] if operation else ()

    @cached_property
    def culprits(self) -> list[Rank]:
        """In the order of their numbers. Several only if each of them is known to be awaited."""
        free = [r for r in self.ranks if not (self.is_waiting(r) or _has_lost_a_peer(r))]
        if not self._waiters:
            return self._stands_out_alone(free)
        absent = {rank for ranks in self._absent.values() for rank in ranks}
        if awaited := [rank for rank in free if rank in absent]:
            # One that cannot be seen may have launched the operation after all.
            seen = [rank for rank in awaited if rank.stopped or not rank.silent]
            return seen or self._if_sure(awaited)
        if any(not (each.group or each.peer is not None) for each in self._waiters):
            possible = [rank for rank in free if rank.number is not None or rank.stopped]
            if possible:
                return [rank for rank in possible if rank.stopped] or self._if_sure(possible)
        return self._odd_ones_out()

    def is_deadlock(self, steady: float) -> bool:
        """Whether nothing outside the job could end its waits, which have lasted for `steady`.

        A rank that has only just ended may have released its peers since they were last seen.
        """
        alive = [rank for rank in self.ranks if rank.doing != protocol.ENDED]
        has_lasted = all(rank.steady >= steady for rank in self.ranks)
        return bool(alive) and has_lasted and all(map(self._is_stuck, alive))

    def _launched_by(self, rank: Rank) -> list[Operation]:
        call = rank.collective
        if rank.peer is not None:
            return [Operation(call, peer=rank.peer)]
        if rank.pending:
            return [
                Operation(name, None if name in _POINT_TO_POINT else group)
                for group, name in rank.pending.items()
            ]
        # Gloo counts send and recv with its collectives, so its counts cannot be compared.
        if rank.pending is None and not (
            rank.synchronous or rank.silent or call in _POINT_TO_POINT
        ):
            ahead = [group for group, count in rank.groups.items() if count > self._least[group]]
            if ahead:
                return [Operation(call or "a collective", group, counted=True) for group in ahead]
        if not call:
            return []
        is_collective = rank.pending is None and call not in (*_POINT_TO_POINT, *_OPEN_ENDED)
        groups = list(rank.sizes or rank.groups)
        return [Operation(call, groups[0] if is_collective and len(groups) == 1 else None)]

    @cached_property
    def _absent(self) -> dict[Operation, list[Rank]]:
        """Whom each operation is known to wait for."""
        numbered = {rank.number: rank for rank in self.ranks if rank.number is not None}
        absent: dict[Operation, list[Rank]] = {}
        for operation in self._waiters:
            if operation.group:
                members = self._members[operation.group]
                absent[operation] = [rank for rank in members if not self._is_in(rank, operation)]
            else:
                absent[operation] = [numbered[operation.peer]] if operation.peer in numbered else []
        return absent

    def _is_in(self, rank: Rank, operation: Operation) -> bool:
        launched = (each for each in self._launched[rank] if each.group == operation.group)
        return any(each == operation or each.counted or operation.counted for each in launched)

    def _is_stuck(self, rank: Rank) -> bool:
        if rank.stopped or rank.doing == protocol.BLOCKED:
            return True
        if rank.doing != protocol.WAITS:
            return False
        # A collective that the flight recorder does not have is of a group that we do not know.
        by_its_stack = rank.pending is None and rank.collective not in _OPEN_ENDED
        is_known = bool(rank.pending) or rank.peer is not None or by_its_stack
        groups = rank.pending or rank.sizes
        are_ours = (len(self._members[group]) == rank.sizes.get(group) for group in groups)
        return is_known and bool(groups) and all(are_ours)

    def _if_sure(self, suspects: list[Rank]) -> list[Rank]:
        """The one that has made fewer steps than all other ranks, or else the only one."""
        if behind := [rank for rank in self._behind if rank in suspects]:
            return behind
        # A rank that holds the GIL may be waiting for its device, like its peers.
        is_async = any(r.groups for r in self.ranks) and not any(r.synchronous for r in self.ranks)
        return [] if suspects[1:] or (suspects[0].silent and is_async) else suspects

    @cached_property
    def _behind(self) -> list[Rank]:
        steps = sorted(rank.steps for rank in self.ranks)
        # Ranks that differ by more do not step together.
        is_clear = len(steps) > 1 and steps[0] + 1 == steps[1] == steps[-1] and steps[0]
        return [rank for rank in self.ranks if is_clear and rank.steps == steps[0]]

    def _stands_out_alone(self, free: list[Rank]) -> list[Rank]:
        """Nobody is seen to wait."""
        alive = [rank for rank in free if rank.doing != protocol.ENDED]
        if len(alive) == 1:
            return alive
        stopped = [rank for rank in alive if rank.stopped]
        if 0 < len(stopped) < len(alive):
            return stopped
        answering = [rank for rank in alive if not rank.silent]
        return answering if answering == self._behind else []

    def _odd_ones_out(self) -> list[Rank]:
        """All wait. If their calls cannot match: the rank that has raised, or the minority."""
        calls = Counter(each.name for each in map(self.operation_of, self.ranks) if each)
        raised = [rank for rank in self.ranks if rank.raised and not _has_lost_a_peer(rank)]
        if len(raised) == 1 and (len(calls) > 1 or any(self._absent.values())):
            return raised
        for operation, waiters in self._waiters.items():
            absent = self._absent[operation]
            is_majority = operation.group and 0 < len(absent) < len(waiters)
            if is_majority and all(map(self._is_outnumbered, absent)):
                return absent
        return []

    def _is_outnumbered(self, rank: Rank) -> bool:
        """A send that is missing and a recv too many look alike, so neither counts."""
        operation = self.operation_of(rank)
        if not (operation and operation.group):
            return False
        return len(self._waiters[operation]) < len(self._absent[operation])


def _has_lost_a_peer(rank: Rank) -> bool:
    return rank.raised is not None and symptom_of_exception(rank.raised).may_be_a_victims
