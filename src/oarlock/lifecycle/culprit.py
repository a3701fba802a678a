"""Who is to blame when every replica that has failed says only that it lost a peer.

A victim's error never names the rank that it lost, so the culprit is found by elimination. Every
rank that lost a peer or timed out is cleared. Of the rest, one that has ended with no error left
early, and one that was still running when the others timed out is the one they waited for. If all
of them waited, one that did so at another line than the rest was in another collective.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from oarlock.model.cause import Cause
from oarlock.model.failure import Failure, Symptom
from oarlock.model.member import Member
from oarlock.model.replica import name_some
from .facts import Facts

# A culprit's node may report after its victim's, so a likely victim is not blamed at once.
CULPRIT_WAIT = 3.0
# torchrun gives its processes 30 s to stop, and only then says how the first one ended.
LAUNCHER_WAIT = 35.0

_MOST_PER_REPLICA = 128
_MOST_NAMED = 4


class Culprit(NamedTuple):
    """With no `member` it is not known. With no `cause`, its own log tells what happened."""

    member: Member | None
    cause: Cause | None = None
    message: str = ""
    rank: int | None = None
    # How long after the first victim's exit better evidence may still come.
    wait: float = CULPRIT_WAIT
    # The same, if the job would end.
    last_wait: float = 0.0


class _Suspect(NamedTuple):
    member: Member
    rank: int | None = None
    # The suspect ended with 0. Otherwise it was still running.
    left: bool = False

    def __str__(self) -> str:
        replica = self.member.replica
        return str(replica) if self.rank is None else f"rank {self.rank} ({replica})"

    @property
    def subject(self) -> str:
        return str(self) if self.rank is None else f"R{str(self)[1:]}"


def find_culprit(facts: Facts, victims: Sequence[Member]) -> Culprit:
    """`victims` are in the order of their exits."""
    failures = {member: facts.failure_of(member) for member in (*victims, *_peers(facts, victims))}
    running = [member for member in failures if member.replica in facts.running]
    # A launcher can take half a minute to exit after its trainer has raised.
    for replica in sorted(facts.running):
        failure = facts.failure_of(member := facts.current[replica])
        if failure.fatal and not failure.is_victim:
            return Culprit(member, wait=0)
    by_symptom: dict[Symptom, list[Member]] = {symptom: [] for symptom in Symptom}
    for member in dict.fromkeys((*victims, *running)):
        by_symptom[failures[member].symptom].append(member)
    if told := by_symptom[Symptom.TOLD_TO_STOP]:
        names = name_some(member.replica for member in told)
        message = f"The launcher of {names} was told to stop, and it is not known by whom."
        return Culprit(None, Cause.PEER_LOST, message)

    if unread := by_symptom[Symptom.UNREAD]:
        member = unread[0]
        failure = failures[member]
        message = (
            f"{failure.subject(member.replica)} failed with exit code {failure.exit_code}. Its log"
            " could not be read, so it is not known whether it only lost a peer."
        )
        return Culprit(member, Cause.CRASHED, message, failure.rank)

    timed_out = by_symptom[Symptom.TIMED_OUT]
    vague = by_symptom[Symptom.AMBIGUOUS]
    waiting = timed_out or by_symptom[Symptom.LOST_PEER] or vague or victims
    names = name_some(member.replica for member in waiting)
    error = f': "{failures[waiting[0]].error}"'
    suspects = list(_suspects(facts, failures))
    if left := [suspect for suspect in suspects if suspect.left]:
        others = f", as did {len(left) - 1} more," if left[1:] else ""
        needed = "other ranks" if failures[left[0].member].waiters else names
        message = f"{left[0].subject} exited with 0{others} while {needed} still needed it."
        return Culprit(left[0].member, Cause.LEFT_EARLY, message, left[0].rank)
    if timed_out:
        return _waited_for(suspects, failures, names, error)
    for member in running:
        if failures[member].closing and not failures[member].waiters:
            message = f"A process of {member.replica} died, and its launcher has yet to say how."
            return Culprit(member, Cause.PEER_LOST, message, last_wait=LAUNCHER_WAIT)
    if waiting is vague:
        message = (
            f"{names} gave up on a collective, and it is not known which rank held it up{error}."
        )
        return Culprit(None, Cause.PEER_LOST, message)
    message = f"{names} lost the connection to a peer, and it is not known which{error}."
    if len(suspects) == 1:
        message += f" Only {suspects[0]} has not reported the same."
    return Culprit(None, Cause.PEER_LOST, message)


def _peers(facts: Facts, victims: Sequence[Member]) -> Iterator[Member]:
    """Who could be in a collective with the victims: no server, evaluator or initializer."""
    job = facts.job
    roles = {victim.replica.role for victim in victims}
    stages = {stage for role in job.roles.values() if role.after for stage in role.after.succeeded}
    for replica, member in sorted(facts.current.items()):
        with_them = replica.role in roles or not (replica in stages or job.replaces_alone(replica))
        if with_them and not job.roles[replica.role].is_server:
            yield member


def _waited_for(
    suspects: Sequence[_Suspect], failures: Mapping[Member, Failure], names: str, error: str
) -> Culprit:
    waiters = [
        (_Suspect(member, waiter.rank), waiter.where)
        for member, failure in failures.items()
        for waiter in failure.waiters
        if waiter.where
    ]
    places = Counter(where for _, where in waiters).most_common()
    at = f" at {places[0][0]}" if len(places) == 1 else ""
    if len(suspects) == 1:
        who = "The other ranks" if failures[suspects[0].member].waiters else names
        message = f"{who} timed out{at} waiting for {suspects[0]}{error}."
        return Culprit(suspects[0].member, Cause.PEER_TIMEOUT, message, suspects[0].rank)
    if not suspects and len(places) == 2:
        (usual, most), (odd, fewest) = places
        one = next(who for who, where in waiters if where == odd)
        other = next(who for who, where in waiters if where == usual)
        if fewest == 1 < most:
            message = f"{one.subject} timed out at {odd}, while the other ranks waited at {usual}."
            return Culprit(one.member, Cause.PEER_TIMEOUT, message, one.rank)
        message = (
            f"The ranks timed out in different places, {other} at {usual} and {one} at {odd},"
            " and it is not known which is wrong."
        )
        return Culprit(None, Cause.PEER_TIMEOUT, message)
    few = 0 < len(suspects) <= _MOST_NAMED
    which = f"which of {' and '.join(map(str, suspects))}" if few else "which"
    message = f"{names} timed out{at} waiting for a peer, and it is not known {which}{error}."
    return Culprit(None, Cause.PEER_TIMEOUT, message)


def _suspects(facts: Facts, failures: Mapping[Member, Failure]) -> Iterator[_Suspect]:
    """The ranks, or else the replicas, that did not say that they waited."""
    ends = (m.exit.at for m, failure in failures.items() if failure.is_victim and m.exit)
    failed_at = min(filter(None, ends), default=facts.now)
    lost = any(failure.symptom is Symptom.LOST_PEER for failure in failures.values())
    size = _ranks_per_replica(failures)
    for member, failure in failures.items():
        if member.replica in facts.succeeded:
            # A process closes its connections before it exits, and so can outlast its victims.
            if lost or (member.exit and (member.exit.at or 0) <= failed_at):
                yield _Suspect(member, left=True)
        elif failure.waiters:
            yield from _silent_ranks(member, failure, size)
        elif member.replica in facts.running or failure.symptom is Symptom.AMBIGUOUS:
            yield _Suspect(member, failure.rank)


def _silent_ranks(member: Member, failure: Failure, size: int | None) -> Iterator[_Suspect]:
    cleared = {waiter.rank for waiter in failure.waiters} | {end.rank for end in failure.failed}
    stopped = {ended.rank for ended in failure.stopped}
    known = _ranks(failure)
    if size and known:
        first = min(known) // size * size
        # Once torchrun has named all that it stopped, any other rank had ended by itself, with 0.
        all_named = _has_summary(failure) and failure.closing <= len(stopped)
        for rank in range(first, first + size):
            if rank not in cleared:
                yield _Suspect(member, rank, left=all_named and rank not in stopped)
    elif stopped:
        yield from (_Suspect(member, rank) for rank in sorted(known - cleared))
    elif failure.closing >= len(failure.waiters):
        yield _Suspect(member)


def _has_summary(failure: Failure) -> bool:
    return any(None not in (ended.rank, ended.local_rank) for ended in failure.failed)


def _ranks(failure: Failure) -> set[int]:
    ranks = [waiter.rank for waiter in failure.waiters]
    ranks += (ended.rank for ended in (*failure.failed, *failure.stopped))
    return {rank for rank in ranks if rank is not None}


def _ranks_per_replica(failures: Mapping[Member, Failure]) -> int | None:
    """The one size, if there is just one, at which each replica has a block of ranks to itself."""
    if not any(map(_has_summary, failures.values())):
        return None
    blocks = [(min(ranks), max(ranks)) for ranks in map(_ranks, failures.values()) if ranks]
    numbered = [
        (ended.rank, ended.local_rank)
        for failure in failures.values()
        for ended in (*failure.failed, *failure.stopped)
        if ended.rank is not None and ended.local_rank is not None
    ]
    sizes = [
        size
        for size in range(1, _MOST_PER_REPLICA + 1)
        if all(rank % size == local_rank for rank, local_rank in numbered)
        if all(low // size == high // size < len(failures) for low, high in blocks)
        if len({low // size for low, _ in blocks}) == len(blocks)
    ]
    return sizes[0] if len(sizes) == 1 else None
