"""Nothing that befalls standard output ends or freezes a run."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually

FLOOD = "for n in range(30_000): print(n, 'x' * 300)\nopen('printed', 'w')\n"


def run(spawn, script, **streams):
    return spawn("run", "--run-dir", "out", "--", "python", "-c", script, **streams)


def log():
    return Path("out/logs/master-0/0/pytorch.log").read_text()


def test_a_full_disk_under_stdout_is_a_warning(spawn):
    with Path("/dev/full").open("w") as full:
        process = run(spawn, "import time; print('a'); time.sleep(.3); print('b')", stdout=full)
    assert process.stderr.read().count("No space left on device") == 1
    assert process.wait(60) == 0
    assert log() == "a\nb\n"


def test_a_full_disk_fails_a_command_that_only_prints(spawn, save):
    with Path("/dev/full").open("w") as full:
        process = spawn("render", save(pytorch_job()), stdout=full)
    assert process.stderr.read() == "oarlock: cannot write the output: No space left on device\n"
    assert process.wait(60) == 1


@pytest.mark.parametrize("closed", [(1, 2), (0, 3)], ids=["stdout", "all"])
def test_a_run_needs_no_stdout(spawn, closed):
    process = run(spawn, "print('a')", preexec_fn=lambda: os.closerange(*closed))
    assert "Traceback" not in process.stderr.read()
    assert process.wait(60) == 0
    assert log() == "a\n"


def test_an_unread_pipe_holds_up_neither_training_nor_a_signal(spawn):
    process = run(spawn, FLOOD + "import time; time.sleep(600)")
    eventually(Path("printed").exists, 120)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130


def test_a_reader_that_comes_late_is_told_what_it_missed_and_gets_the_result(spawn):
    process = run(spawn, FLOOD)
    eventually(Path("printed").exists, 120)
    lines = process.stdout.read().splitlines()
    assert process.wait(60) == 0
    (notice,) = (line for line in lines if "were not read in time" in line)
    missed = int(notice.split()[1].replace(",", ""))
    assert missed + sum("xxx" in line for line in lines) == log().count("\n") == 30_000
    assert lines[-1].startswith("Run folder")
