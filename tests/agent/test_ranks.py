"""Real PyTorch ranks under the agent, in local runs."""

import asyncio
import os

import pytest

from oarlock.client.read.status import status_of
from oarlock.model.cause import Cause
from testbed.environments import environment
from tests.agent.jobs import HANGS, assert_each_hang_was_named, training
from tests.support.local import EXAMPLES, Trial, documents_in
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.timeout(900)

# The limit is 3 s, and 30 s before the first step. Each pause lasts twice as long.
UNEVEN = ("first-step=60", "download=60", "evaluation=8", "checkpoint=8", "last-save=8", "silent")


async def test_a_rank_that_hangs_in_its_loader_is_named_while_its_peer_waits_for_it(tmp_path):
    job = training(tmp_path, "loader", nodes=2, hang_timeout="auto", stall_after="2s")

    trial = (await Trial(job)).assert_succeeded()

    assert_each_hang_was_named(trial.state, ["loader"], tmp_path, torchrun=False, nodes=2)


@pytest.mark.parametrize("torchrun", [False, True])
@pytest.mark.slow
async def test_the_culprit_of_each_hang_is_named_and_the_job_recovers(tmp_path, torchrun):
    job = training(tmp_path, *HANGS, torchrun=torchrun, hang_timeout="auto", stall_after="2s")

    trial = (await Trial(job)).assert_succeeded()

    assert_each_hang_was_named(trial.state, HANGS, tmp_path, torchrun=torchrun)


@pytest.mark.slow
async def test_auto_restarts_no_healthy_job_however_uneven(tmp_path):
    async def run(pause):
        (folder := tmp_path / pause).mkdir()
        job = training(folder, pause, nodes=2, hang_timeout="auto", stall_after="3s")
        return (await Trial(job)).assert_succeeded()

    trials = dict(zip(UNEVEN, await asyncio.gather(*map(run, UNEVEN)), strict=True))

    assert {pause: trial.state.restarts for pause, trial in trials.items()} == dict.fromkeys(
        UNEVEN, 0
    )
    stalled = [p for p, t in trials.items() if any(s.cause is Cause.STALLED for s in t.states)]
    assert stalled == ["evaluation=8", "checkpoint=8", "last-save=8"]


@pytest.mark.parametrize("torchrun", [False, True])
@pytest.mark.slow
async def test_a_preloaded_attempt_takes_over_after_a_crash(tmp_path, monkeypatch, torchrun):
    (tmp_path / "early.py").write_text("import os\nprint('imported by', os.getpid())")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    job = training(tmp_path, "loader", "raise", torchrun=torchrun, nodes=2, preload="torch,early")
    job["metadata"]["annotations"] |= {"oarlock/hang-timeout": "auto", "oarlock/stall-after": "3s"}

    trial = (await Trial(job)).assert_succeeded()

    crash = trial.state.history[1].message
    assert f"Rank {3 if torchrun else 1} (worker-0)" in crash and "ValueError: bad batch" in crash
    # Only a parked interpreter imports it. Under torchrun: each launcher, and its two ranks.
    imports = [e for e in trial.events if getattr(e, "text", "").startswith("imported")]
    assert sum(line.attempt == 1 for line in imports) == (6 if torchrun else 2)


@pytest.mark.slow
async def test_a_rank_that_is_steadily_slower_is_named(tmp_path):
    async with Trial(training(tmp_path, "slow", steps=10_000)) as trial:
        slow = await eventually_async(
            lambda: trial.states and trial.states[-1].training and trial.states[-1].training.slow,
            300,
        )
        trial.run.interrupt()

    assert slow == "Rank 2 (worker-1)"


@pytest.mark.slow
async def test_hugging_faces_trainer_shows_its_step_and_loss(monkeypatch):
    monkeypatch.setenv("PATH", str(environment("huggingface") / "bin"), prepend=os.pathsep)
    job, *others = documents_in(EXAMPLES / "huggingface.yaml")
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 1

    trial = (await Trial(job, *others)).assert_succeeded()

    progress = status_of(trial.job).progress
    assert (progress.step, progress.total_steps) == (80, 80)
    assert 0 < progress.loss < 5
