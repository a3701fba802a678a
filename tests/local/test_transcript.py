import errno

import pytest

from oarlock.local.transcript import MAX_LINE, Transcript


@pytest.mark.parametrize(
    ("chunks", "told"),
    [
        ([b"a", b"b\nc"], [("ab", False), ("c", False)]),
        ([b"caf\xc3", b"\xa9\n"], [("café", False)]),
        ([b"a\r", b"\n"], [("a", True), ("a", False)]),
        ([b"\r1%", b"\r2%\r"], [("1%", True), ("2%", True), ("2%", False)]),
        ([b"x" * MAX_LINE, b"y"], [("x" * MAX_LINE, False), ("y", False)]),
    ],
    ids=["line", "character", "line end", "progress bar", "endless line"],
)
def test_nothing_is_lost_where_a_read_cuts_the_output(chunks, told, tmp_path):
    lines = []
    transcript = Transcript(tmp_path / "log", lambda *line: lines.append(line), pytest.fail)

    for chunk in chunks:
        transcript.feed(chunk)
    transcript.close()

    assert lines == told
    assert (tmp_path / "log").read_bytes() == b"".join(chunks)


def test_output_goes_on_when_its_log_cannot_be_written(tmp_path):
    lines, faults = [], []

    Transcript(tmp_path, lambda text, _: lines.append(text), faults.append).feed(b"step 1\n")

    assert lines == ["step 1"]
    assert {fault.errno for fault in faults} == {errno.EISDIR}


def test_a_run_of_carriage_returns_is_passed_once(tmp_path):
    """Searched anew from each of them, this many would take days."""
    lines = []
    transcript = Transcript(tmp_path / "log", lambda *line: lines.append(line), pytest.fail)

    transcript.feed(b"a" + b"\r" * 20_000_000 + b"b\n")

    assert lines == [("a", True), ("b", False)]
