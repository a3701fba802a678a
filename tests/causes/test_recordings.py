"""Blame, on the output of real jobs.

The logs in recordings/ are those of PyTorch 2.13, accelerate and Open MPI 4, with shorter paths.
LAUNCHER-MISTAKE-RANK.N.log is that of the Nth replica of a job in which that rank went wrong.
"""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from oarlock.diagnosis.failures import read_failure, summarize
from oarlock.model.cause import Cause
from oarlock.model.failure import Symptom
from oarlock.model.observation import Exit, Stage
from oarlock.model.state import Phase
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

RECORDINGS = Path(__file__).with_name("recordings")
RUNS = None


def recorded(name):
    return (RECORDINGS / f"{name}.log").read_text()


def until(log, text):
    return log[: log.rindex("\n", 0, log.index(text))]


def failing(logs, codes, restart="Never", readable=True):
    """A job whose replicas have just ended with these codes, or still run."""
    bench = Bench(pytorch_job(workers=len(logs) - 1, restart=restart)).start()
    if readable:
        uids = (pod.uid for pod in bench.pods.values())
        bench.circumstances["logs"] = dict(zip(uids, map(summarize, logs), strict=True))
    bench.circumstances["local"] = True
    for (name, pod), log, code in zip(list(bench.pods.items()), logs, codes, strict=True):
        if code is not RUNS:
            end = Exit(code, bench.now, log=log.encode()[-2048:].decode(errors="ignore"))
            stage = Stage.FAILED if code else Stage.SUCCEEDED
            bench.pods[name] = replace(pod, stage=stage, exit=end, alive=False)
    return bench.settle()


def replay(name, codes, **options):
    return failing([recorded(f"{name}.{index}") for index in range(len(codes))], codes, **options)


KEY_ERROR = "with exit code 1, at train.py:10 in load_batch: \"KeyError: 'labels'\"."
GPU = "ran out of GPU memory on node-1 with exit code 1, at train.py:14 in load_batch"
WAITED = "timed out at train.py:23 waiting for"
ODD = "timed out at train.py:22, while the other ranks waited at train.py:23."


@pytest.mark.parametrize(
    ("name", "codes", "cause", "beginning"),
    [
        ("plain2-raise-1", [1, 1], "Crashed", f"Rank 1 (worker-0) failed on node-1 {KEY_ERROR}"),
        ("plain2-cudaoom-1", [1, 1], "GpuOutOfMemory", f"Rank 1 (worker-0) {GPU}"),
        ("plain2-pdb-1", [1, 1], "Crashed", "Rank 1 (worker-0) failed"),
        ("plain2-segv-1", [1, 139], "Crashed", "worker-0 was killed by SIGSEGV"),
        ("plain2-exit0-1", [1, 0], "LeftEarly", "worker-0 exited with 0 while master-0 still"),
        ("plain2-block-1", [1, RUNS], "PeerTimeout", f"master-0 {WAITED} worker-0"),
        (
            "plain4-block-2",
            [1, 1, RUNS, 1],
            "PeerTimeout",
            f"master-0, worker-0, worker-2 {WAITED} worker-1",
        ),
        ("plain4-skip-1", [1, 1, 1, 1], "PeerTimeout", f"Rank 1 (worker-0) {ODD}"),
        ("plain2-skip-1", [1, 1], "PeerTimeout", "The ranks timed out in different places, rank 0"),
        ("torchrun-raise-3", [1, 1], "Crashed", f"Rank 3 (worker-0) failed on node-1 {KEY_ERROR}"),
        ("torchrun-cudaoom-3", [1, 1], "GpuOutOfMemory", f"Rank 3 (worker-0) {GPU}"),
        ("torchrun-pdb-1", [1, 1], "Crashed", "Rank 1 (master-0) failed"),
        ("torchrun-segv-1", [1, 1], "Crashed", "Rank 1 (master-0) was killed by SIGSEGV"),
        ("torchrun-exit0-3", [1, 1], "LeftEarly", "Rank 3 (worker-0) exited with 0 while other"),
        ("torchrun-exit0-0", [1, 1], "LeftEarly", "Rank 0 (master-0) exited with 0 while other"),
        ("torchrun-block-3", [1, 1], "PeerTimeout", f"The other ranks {WAITED} rank 3 (worker-0)"),
        ("torchrun-stop-1", [1, 1], "PeerTimeout", f"The other ranks {WAITED} rank 1 (master-0)"),
        ("torchrun-skip-3", [1, 1], "PeerTimeout", f"Rank 3 (worker-0) {ODD}"),
    ],
)
def test_the_rank_that_went_wrong_is_named(name, codes, cause, beginning):
    state = replay(name, codes).wait(3).state

    assert (state.phase, state.cause) == (Phase.FAILED, cause)
    assert state.message.startswith(beginning)


def test_the_evidence_is_the_culprits_traceback_alone():
    lines = replay("torchrun-raise-3", [1, 1]).state.history[-1].log.splitlines()

    assert (lines[0], lines[-1]) == ("Traceback (most recent call last):", "KeyError: 'labels'")
    assert not any("peer" in line for line in lines)


def test_a_culprit_is_found_while_its_launcher_lingers():
    logs = [recorded("torchrun-raise-3.0"), until(recorded("torchrun-raise-3.1"), "Sending")]

    assert failing(logs, [1, RUNS]).state.message.startswith("Rank 3 (worker-0) failed")


def test_a_frozen_rank_is_found_while_its_launcher_waits_for_it():
    logs = [until(recorded("torchrun-stop-1.0"), "Unable to"), recorded("torchrun-stop-1.1")]

    assert f"{WAITED} rank 1 (master-0)" in failing(logs, [RUNS, 1]).wait(3).state.message


def test_the_end_waits_for_a_launcher_that_has_yet_to_say_how_its_trainer_died():
    died = until(recorded("torchrun-segv-1.0"), "[rank0]")
    logs = [
        f"{died}\nW1226 Sending process 9 closing signal SIGTERM",
        recorded("torchrun-segv-1.1"),
    ]
    bench = failing(logs, [RUNS, 1]).wait(30)
    assert bench.state.phase is Phase.RUNNING

    assert bench.wait(5).state.message.startswith("A process of master-0 died")


def test_a_launcher_that_was_told_to_stop_is_no_culprit():
    told = recorded("torchrun-told")

    assert (
        "Rank 3 (worker-0)" in failing([told, recorded("torchrun-raise-3.1")], [1, 1]).state.message
    )
    state = failing([told, recorded("torchrun-segv-1.1")], [1, 1]).state
    assert state.cause is Cause.PEER_LOST
    assert state.message.startswith("The launcher of master-0 was told to stop")


def test_nobody_is_blamed_when_every_rank_lost_a_peer():
    state = failing([recorded("torchrun-raise-3.0"), recorded("torchrun-segv-1.1")], [1, 1]).state

    assert state.cause is Cause.PEER_LOST and "it is not known which" in state.message


def test_without_the_logs_the_message_says_what_is_not_known():
    message = replay("torchrun-raise-3", [1, 1], readable=False).state.message

    assert "could not be read, so it is not known whether it only lost a peer" in message
    assert "To enable traceback" not in message


@pytest.mark.parametrize(
    ("name", "phase"), [("torchrun-segv-1", Phase.RESTARTING), ("torchrun-raise-3", Phase.FAILED)]
)
def test_the_trainers_exit_decides_under_exit_code(name, phase):
    assert replay(name, [1, 1], restart="ExitCode").state.phase is phase


CORRUPT = "ValueError: shard 17 is corrupt", "simple.py:3 in load"


@pytest.mark.parametrize(
    ("name", "rank", "local_rank", "code", "error"),
    [
        ("unmarked-raise", 1, 1, 1, CORRUPT),
        ("record-raise", 1, 1, 1, CORRUPT),
        ("torchrun-code", 1, 1, 42, None),
        ("accelerate-raise", None, None, 1, CORRUPT),
        ("accelerate-kill", None, None, 137, None),
        ("mpirun-raise", 1, None, 1, CORRUPT),
        ("mpirun-kill", 1, None, 137, None),
        ("mpirun-code", 1, None, 42, None),
        ("spawn-raise", None, 1, 1, CORRUPT),
        ("spawn-kill", None, 1, 137, None),
        ("pool-raise", None, None, None, CORRUPT),
        (
            "faulthandler-segv",
            None,
            None,
            None,
            ("Fatal Python error: Segmentation fault", "simple.py:5 in load"),
        ),
    ],
)
def test_a_failure_is_read_through_its_launcher(name, rank, local_rank, code, error):
    failure = read_failure(recorded(name))

    assert (failure.rank, failure.local_rank, failure.exit_code) == (rank, local_rank, code)
    if error:
        assert (failure.symptom, failure.error, failure.where) == (Symptom.OWN_ERROR, *error)
    else:
        assert (failure.symptom, failure.where) == (Symptom.UNKNOWN, "")
        assert failure.error.endswith("is up")


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.log")), ids=lambda path: path.stem)
def test_the_output_that_is_skipped_before_a_failure_changes_nothing(path, monkeypatch):
    log = "".join(f"step {step} loss 0.{step}\n" for step in range(100)) + path.read_text()
    quickly = summarize(log)

    monkeypatch.setattr("oarlock.diagnosis.failures._first_sign", lambda log: 0)
    monkeypatch.setattr("oarlock.diagnosis.launchers._HINT", re.compile(""))
    assert summarize(log) == quickly
