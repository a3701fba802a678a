"""Who is blamed for a stall, in the cases that gloo on one machine does not produce."""

import pytest

from oarlock.diagnosis.stacks import describe, find_culprits
from oarlock.model.agent import Rank
from oarlock.model.replica import Replica


def rank(number, where, collective="", **groups):
    return Rank(Replica("worker", number // 2), number, where, (where,), collective, groups)


def said(*ranks):
    return describe(find_culprits(ranks), ranks)


def test_one_rank_of_many_is_named_with_its_line():
    ranks = [rank(n, "train.py:90", "all_reduce", world=26) for n in range(64) if n != 5]

    assert said(*ranks, rank(5, "train.py:88 in next(loader)", world=25)) == (
        "Rank 5 (worker-2) is at train.py:88 in next(loader); the other 63 wait in all_reduce."
    )


def test_ranks_that_wait_outside_a_collective_as_under_nccl_are_told_by_their_counts():
    ranks = rank(0, "loss.item()", world=9), rank(1, "next(loader)", world=8)

    assert find_culprits(ranks) == [ranks[1]]


def test_a_stage_that_waits_for_a_later_one_is_not_blamed_for_being_behind():
    first = rank(0, "a", "all_reduce", world=8, early=90)
    middle = rank(1, "b", "all_reduce", world=7, early=90, late=31)
    last = rank(2, "c", world=7, late=30)

    assert find_culprits([first, middle, last]) == [last]


def test_among_ranks_that_all_wait_the_odd_stack_is_blamed():
    ranks = [rank(n, "a", "barrier", world=4) for n in range(3)]

    assert find_culprits([*ranks, odd := rank(3, "b", "all_reduce", world=4)]) == [odd]


@pytest.mark.parametrize("second", ["barrier", "all_reduce"])
def test_it_is_said_when_none_stands_out(second):
    ranks = rank(0, "barrier", "barrier", world=4), rank(1, second, second, world=4)

    assert said(*ranks).startswith("No rank stands out: ")
