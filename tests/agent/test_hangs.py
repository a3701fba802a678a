"""Hangs, failures and healthy pauses of real ranks: the right rank is named, or none."""

import asyncio
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from oarlock.client.local.folder_reader import FolderReader
from oarlock.model.cause import Cause
from tests.agent.jobs import PROGRAMS, annotated, hanging, marked_line
from tests.support.local import Trial, pytorch_job, role, shell
from tests.support.waiting import eventually_async

GLOO, NCCL = "gloo", "nccl"
LIMIT = 2


class Hang(NamedTuple):
    case: str
    # Of four ranks in two pods. None: nobody may be named.
    culprit: int | None
    # Whether `auto` has proof.
    is_ended: bool
    saying: str = ""
    backends: tuple[str, ...] = (GLOO, NCCL)


HANGS = [
    Hang("queue_", 3, True, "the other 3 wait in all_reduce"),
    Hang("sleep", 3, False),
    Hang("lock", 3, True),
    Hang("gil", 3, False, "does not release the GIL"),
    Hang("stop", 3, True, "is stopped"),
    Hang("reply", 3, False),
    Hang("child", 3, False),
    Hang("worker", 3, True),
    Hang("autograd_thread", 3, False),
    Hang("barrier", 3, True),
    Hang("finally_", 3, True, "ValueError: shard 7 has no labels"),
    Hang("extra_recv", None, True, "rank 3 waits in recv"),
    Hang("leave", 3, True, "has ended", (NCCL,)),
    Hang("every_two", 1, False, "rank 3 is awaited too"),
    Hang("every_gil", 3, False, backends=(NCCL,)),
    Hang("every_wedge", None, True, "suspect a GPU or the network", (NCCL,)),
    Hang("every_fake_group", 3, False),
    Hang("every_subgroup", 3, False, " in all_reduce for rank 3"),
    Hang("every_pipeline", 2, False),
    Hang("every_ddp", 0, True, backends=(GLOO,)),
    Hang("every_async", 3, False),
    Hang("every_exit", 0, True, "has ended its script, and its thread uploader", (GLOO,)),
    Hang("every_heartbeat", 3, False),
]
# Of three ranks, each in a pod of its own. The last is the culprit.
FAILURES = [
    ("raise_", Cause.CRASHED, (GLOO, NCCL)),
    ("raise_to_a_file", Cause.CRASHED, (GLOO, NCCL)),
    ("segfault", Cause.CRASHED, (GLOO, NCCL)),
    ("kill", Cause.CRASHED, (GLOO, NCCL)),
    ("ecc", Cause.GPU_FAULT, (NCCL,)),
    ("every_helper", Cause.LEFT_EARLY, (GLOO,)),
    ("every_watchdog", Cause.PEER_TIMEOUT, (NCCL,)),
]
PAUSES = [
    *(
        (GLOO, case)
        for case in re.findall(r"@case\ndef (\w+)", (PROGRAMS / "pauses.py").read_text())
    ),
    *((NCCL, case) for case in ("sleep", "reply", "evaluation", "future")),
]
# The rest are slow.
QUICK = {("queue_", GLOO), ("every_subgroup", NCCL), ("queue_fed_from_a_socket", GLOO)}


def row(name, backend, *values):
    marks = () if (name, backend) in QUICK else pytest.mark.slow
    return pytest.param(backend, *values, id=f"{name}-{backend}", marks=marks)


def names(trial):
    """Each rank that any status of the run has blamed."""
    messages = {state.message for state in trial.states}
    return {int(rank) for each in messages for rank in re.findall(r"Rank (\d+) \(", each)}


@pytest.mark.parametrize(
    ("backend", "hang"), [row(hang.case, each, hang) for hang in HANGS for each in hang.backends]
)
async def test_a_hang_names_its_culprit_and_auto_ends_it_only_on_proof(backend, hang):
    job = hanging(backend, hang.case, hang_timeout="auto", stall_after=f"{LIMIT}s")
    expected = ("No progress", hang.saying, marked_line(hang.case))

    def is_explained():
        return any(all(part in state.message for part in expected) for state in trial.states)

    async with Trial(job) as trial:
        await trial.until(is_explained, 120)
        await asyncio.wait([trial.task], timeout=30 if hang.is_ended else 2 * LIMIT)
        trial.run.interrupt()

    assert names(trial) == {hang.culprit} - {None}
    assert trial.state.cause is (Cause.STALLED if hang.is_ended else Cause.INTERRUPTED)


@pytest.mark.parametrize(
    ("backend", "case", "cause"),
    [row(case, each, case, cause) for case, cause, backends in FAILURES for each in backends],
)
async def test_a_failure_names_its_culprit(backend, case, cause):
    limit = f"{LIMIT}s" if cause is Cause.PEER_TIMEOUT else "60s"

    trial = await Trial(hanging(backend, case, pods=3, per_pod=1, stall_after=limit))

    (end,) = trial.state.history
    assert (end.cause, str(end.replica)) == (cause, "worker-1"), trial.report
    assert marked_line(case) in end.message and names(trial) <= {2}


@pytest.mark.slow
async def test_stacks_show_the_chain_of_waits():
    async with Trial(hanging(GLOO, "every_subgroup", stall_after=f"{LIMIT}s")) as trial:
        await eventually_async(lambda: names(trial), 120)
        stacks = await FolderReader(trial.run.folder.path).stacks()
        trial.run.interrupt()

    waits = {rank: stack.waits_for for stack in stacks.stacks for rank in stack.ranks}
    assert waits == {0: (2,), 1: (3,), 2: (3,), 3: ()}


@pytest.mark.slow
async def test_a_line_that_only_repeats_hides_no_hang_from_a_fixed_timeout():
    trial = await Trial(hanging(GLOO, "every_heartbeat", hang_timeout="20s"))

    assert trial.state.cause is Cause.STALLED and names(trial) == {3}


def under_auto(container):
    return annotated(pytorch_job(role(container)), hang_timeout="auto", stall_after=f"{LIMIT}s")


def pausing(backend, case):
    return under_auto(
        shell(f"exec python {PROGRAMS / 'pauses.py'} {backend} {3 * LIMIT + 1} {case}")
    )


@pytest.mark.parametrize(("backend", "case"), [row(case, each, case) for each, case in PAUSES])
async def test_auto_ends_no_healthy_job_that_looks_dead(backend, case):
    trial = (await Trial(pausing(backend, case))).assert_succeeded()

    assert case == "frozen" or trial.state.training.longest_gap >= 2 * LIMIT


@pytest.mark.slow
@pytest.mark.timeout(1200)
async def test_auto_ends_none_of_them_on_a_starved_machine():
    """They share one core with each other and with busy loops."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    hogs = [await asyncio.create_subprocess_shell("while :; do :; done") for _ in range(6)]
    try:
        trials = await asyncio.gather(*(Trial(pausing(*each)) for each in PAUSES))
    finally:
        os.sched_setaffinity(0, cores)
        for hog in hogs:
            hog.kill()
            await hog.wait()

    assert [str(trial.state.cause) for trial in trials] == ["Completed"] * len(PAUSES)
    gaps = [trial.state.training.longest_gap for trial in trials]
    assert sum(gap >= 2 * LIMIT for gap in gaps) >= len(PAUSES) - 1  # A frozen agent sees none.


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        f"sleep {30 * LIMIT}",
        f"python -c 'import threading; threading.Event().wait()' & sleep {30 * LIMIT}",
        f"python {PROGRAMS / 'pauses.py'} gloo 0 sleep; sleep {3 * LIMIT + 1}",
    ],
    ids=["no Python", "an idle helper", "after training"],
)
async def test_auto_ends_nothing_before_the_first_step_or_after_the_last_rank(script):
    (await Trial(under_auto(shell(script)))).assert_succeeded()


async def test_a_helper_beside_the_trainer_is_no_rank(started_in_background):
    Path("train.py").write_text("""import os, time
if os.environ["RANK"] == "0":
    time.sleep(600)  # Stands for MPI's comm.barrier()
time.sleep(600)""")
    container = shell("python -c 'import time; time.sleep(600)' & python train.py")

    trial = await Trial(annotated(pytorch_job(role(container), role(container)), hang_timeout="3s"))

    assert "Rank 1 (worker-0) is at train.py:4 in time.sleep(600)" in trial.state.message
