"""A report is untrusted: whatever arrives gives a report or a named problem."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.agent import protocol
from oarlock.diagnosis.stacks import describe
from oarlock.diagnosis.waits import Waits
from oarlock.model.agent import MAX_RANKS, BadReport, read_report
from oarlock.model.replica import Replica
from oarlock.model.text import printable

WORKER = Replica("worker", 0)
RAISED = {"errors": ["ValueError: x"], "where": "a.py:1", "stack": ["a"], "rank": 1}
RANK = {"rank": 1, "where": "a.py:1", "stack": ["a"], "groups": {"0": 1}, "sizes": {"0": 2}}
RANK |= {"pending": {"0": "barrier"}, "peer": 0, "doing": "waits", "raised": RAISED}
WHOLE = {
    "attempt": 0,
    "phase": "failed",
    "age": 1,
    "address": "10.0.0.1",
    "log": "x",
    "look": "a",
    "quiet": 1,
    "still": 1,
    "gap": 1,
    "waits": [[0, 0.5]],
    "ranks": [RANK, RANK],
    "note": "",
    "raised": [RAISED],
    "trial": {"ran": 1, "took": 1, "stepped": True},
    "cut": {"attempt": 0, "path": "a"},
    "exit": {"code": 1, "age": 0, "reason": "Error"},
    "steps": {"count": 1, "first": 1, "last": 0, "rate": 1, "total": 2, "loss": "0.5"},
}
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def read(said):
    return read_report(json.dumps(said).encode(), WORKER, 1000.0)


def paths(value, path=()):
    yield path
    inner = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in inner:
        yield from paths(child, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(list(paths(WHOLE))), ANY)
def test_any_value_in_any_field_is_read_or_refused(path, value):
    with suppress(BadReport):
        ranks = read(replaced(WHOLE, path, value)).ranks
        message = describe(Waits(ranks))
        assert printable(message) == message


@pytest.mark.parametrize(
    "line",
    [b"", b"\xff", b"[" * 100_000, b'{"attempt": NaN}', b" " * protocol.MAX_REPORT_BYTES + b"{}"],
    ids=["empty", "not text", "deep", "NaN", "huge"],
)
def test_what_is_no_report_is_refused(line):
    with pytest.raises(BadReport):
        read_report(line, WORKER, 0)


def test_texts_and_lists_are_cut_and_the_replica_is_not_the_agents_to_say():
    rank = RANK | {"where": "\x1b[2J" + "x" * 1000, "replica": "master-0"}

    ranks = read(WHOLE | {"ranks": [rank] * 300}).ranks

    assert (len(ranks), ranks[0].where, ranks[0].replica) == (MAX_RANKS, "x" * 197 + "...", WORKER)
