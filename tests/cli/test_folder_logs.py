"""`oarlock logs` on a run folder."""

import re
import shutil
import tracemalloc
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oarlock as api
from oarlock.local import log_files
from oarlock.local.log_files import LogCursor
from oarlock.model.text import last_frame
from tests.support.local import pytorch_job, role, shell

OLD_FOLDER = Path(__file__).parents[1] / "release/965d4cf/run"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    script = "n=$OARLOCK_ATTEMPT; echo early $n; sleep 0.2; echo late $n; [ $n = 1 ]"
    job = pytorch_job(role(shell(script), restart="OnFailure"))
    return api.run(job, run_dir=tmp_path_factory.mktemp("logs") / "run")


def texts(result):
    return [line.partition(" | ")[2] for line in result.out.splitlines()]


def test_one_attempt_can_be_chosen(oarlock, run):
    assert texts(oarlock("logs", run.folder, "--previous")) == ["early 0", "late 0"]
    assert texts(oarlock("logs", run.folder, "--attempt", 1, "--tail", 1)) == ["late 1"]
    assert [line.text for line in run.logs(previous=True, tail=1)] == ["late 0"]
    with pytest.raises(api.Error, match="there is no attempt 2: the attempts are 0 to 1"):
        list(run.logs(attempt=2))


def test_lines_have_times_and_can_be_chosen_by_them(oarlock, run):
    lines = list(run.logs(timestamps=True))

    assert oarlock("logs", run.folder, "--timestamps").out.splitlines() == list(map(str, lines))
    assert re.fullmatch(r"master-0 \| \d{4}-\S+T\S+Z early 0", str(lines[0]))
    between = (lines[2].time - timedelta(microseconds=10)).isoformat()
    assert texts(oarlock("logs", run.folder, "--since", between)) == ["early 1", "late 1"]
    assert list(run.logs(since="1h")) == list(run.logs())
    assert list(run.logs(since=timedelta(0))) == []


@pytest.mark.parametrize("flags", [["--since", "yesterday"], ["--previous", "--attempt", 0]])
def test_bad_flags_are_named(oarlock, run, flags):
    assert flags[0] in oarlock("logs", run.folder, *flags, exits=2).err


def test_a_folder_without_times_shows_every_line_and_says_so(oarlock):
    timed = oarlock("logs", OLD_FOLDER, "--timestamps", "--since", "1s")

    assert timed.out == oarlock("logs", OLD_FOLDER).out != ""
    assert "has no times" in timed.err


@pytest.mark.parametrize("end", [b"\n", b"\r"], ids=["lines", "one progress bar"])
def test_the_last_line_of_a_huge_log_takes_little_memory(oarlock, tmp_path, end):
    folder = shutil.copytree(OLD_FOLDER, tmp_path / "run")
    log = folder / "logs/master-0/1/pytorch.log"
    with log.open("wb") as file:
        file.writelines((b"x" * 99 + end) * 10_000 for _ in range(100))
        file.write(b"done\n")
    command = "logs", folder, "--tail", 1, "--attempt", 1, "--role", "master", "-c", "pytorch"
    oarlock("logs", OLD_FOLDER)  # Its imports are not to be measured.

    tracemalloc.start()
    try:
        shown, peak = oarlock(*command), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        log.unlink()

    assert texts(shown) == ["done"]
    assert peak < 5 * 2**20


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([b"\n", b"\r", b"ab\n", b"cd\r", b"e\r\n"])),
    st.none() | st.integers(0, 5),
)
def test_reading_in_blocks_gives_the_same_lines(tmp_path_factory, pieces, tail):
    content, path = b"".join(pieces), tmp_path_factory.getbasetemp() / "blocks.log"
    path.write_bytes(content)
    lines = list(map(last_frame, content.removesuffix(b"\n").split(b"\n"))) if content else []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_files, "_BLOCK", 4)
        read = [line.text for line in LogCursor(path, tail).lines(growing=False)]

    assert read == (lines if tail is None else lines[max(0, len(lines) - tail) :])
