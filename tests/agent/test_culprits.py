"""The picture of waits, for what real processes on one machine do not show."""

from dataclasses import replace

import pytest

from oarlock.diagnosis.stacks import describe
from oarlock.diagnosis.waits import Waits
from oarlock.model.agent import Raised, Rank
from oarlock.model.replica import Replica


def counted(number, where, call="", **groups):
    """As without a flight recorder."""
    doing = "waits" if call else "works"
    replica = Replica("worker", number // 2)
    return Rank(replica, number, where, (where,), call, groups=groups, doing=doing)


def recorded(number, sizes, steady=60, doing=None, **pending):
    fields = {"sizes": sizes, "groups": dict.fromkeys(sizes, 1), "pending": pending}
    doing = doing or ("waits" if pending else "works")
    return Rank(
        Replica("worker", 0), number, "a.py:1", ("a",), doing=doing, steady=steady, **fields
    )


def culprits(*ranks):
    return [rank.number for rank in Waits(ranks).culprits]


def test_one_rank_of_many_is_named_with_its_line():
    ranks = [counted(n, "train.py:90", "all_reduce", world=26) for n in range(64) if n != 5]

    assert describe(Waits([*ranks, counted(5, "train.py:88 in next(loader)", world=25)])) == (
        "Rank 5 (worker-2) is at train.py:88 in next(loader); the other 63 wait in all_reduce."
    )


def test_ranks_that_wait_outside_a_collective_are_told_by_their_counts():
    assert culprits(counted(0, "loss.item()", world=9), counted(1, "next(loader)", world=8)) == [1]


def test_equal_counts_and_an_odd_stack_name_nobody():
    ranks = [counted(n, "backward", world=9) for n in (1, 2, 3)]

    assert culprits(counted(0, "loss.item()", world=9), *ranks) == []


def test_a_stage_that_waits_for_a_later_one_is_not_blamed_for_being_behind():
    first = counted(0, "a", "all_reduce", world=8, early=90)
    middle = counted(1, "b", "all_reduce", world=7, early=90, late=31)

    assert culprits(first, middle, counted(2, "c", world=7, late=30)) == [2]


def test_of_calls_that_cannot_match_the_minority_is_blamed_and_a_tie_is_not():
    ranks = [counted(n, "a", "barrier", world=4) for n in range(3)]

    assert culprits(*ranks, counted(3, "b", "all_reduce", world=4)) == [3]
    assert culprits(ranks[0], counted(1, "b", "all_reduce", world=4)) == []


def test_a_rank_that_waits_for_one_which_skipped_their_collective_is_not_the_minority():
    others = [recorded(n, {"world": 4}, world="barrier") for n in (0, 1)]
    sizes = {"world": 4, "pair": 2}

    assert not culprits(
        *others, recorded(2, sizes, pair="all_reduce"), recorded(3, sizes, world="barrier")
    )


def test_a_rank_that_holds_the_gil_may_only_be_waiting_for_its_device():
    waiting = [recorded(n, {"world": 3}, world="all_reduce") for n in (0, 1)]
    silent = Rank(Replica("worker", 1), 2, groups={"world": 1}, silent=True)

    assert culprits(*waiting, silent) == []


def test_a_rank_that_has_only_lost_a_peer_is_not_the_one_that_is_awaited():
    lost = Raised(("RuntimeError: Connection closed by peer [10.0.0.1]:4242",))
    victim, gone = (recorded(n, {"world": 3}, doing="ended") for n in (1, 2))

    waiting = recorded(0, {"world": 3}, world="all_reduce")

    assert culprits(waiting, replace(victim, raised=lost), gone) == [2]


@pytest.mark.parametrize(
    ("other", "size", "is_proof"),
    [
        ({"world": "all_reduce"}, 2, True),
        ({"doing": "blocked"}, 2, True),
        ({"doing": "works"}, 2, False),
        ({"doing": "unseen"}, 2, False),
        ({"world": "all_reduce", "steady": 1}, 2, False),
        ({"doing": "ended"}, 2, True),
        ({"doing": "ended", "steady": 0.1}, 2, False),
        ({"world": "all_reduce"}, 3, False),
    ],
)
def test_a_deadlock_needs_every_member_of_the_group_seen_and_stuck(other, size, is_proof):
    ranks = recorded(0, {"world": size}, world="all_reduce"), recorded(1, {"world": size}, **other)

    assert Waits(ranks).is_deadlock(steady=20) is is_proof
