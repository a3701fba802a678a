"""Real PyTorch ranks under the agent, in local runs: steps, launchers and preloading."""

import json
import os
import sys

import pytest

from oarlock.client.read.status import status_of
from testbed.environments import environment
from tests.agent.jobs import PROGRAMS, annotated, marked_line, training
from tests.support.local import EXAMPLES, Trial, documents_in, pytorch_job, role, shell
from tests.support.manifests import mpi_v2_job

pytestmark = pytest.mark.timeout(900)


def stepping(case, nodes=1, python=sys.executable):
    container = shell(f"exec {python} {PROGRAMS / 'steps.py'} {case}")
    return pytorch_job(role(container), role(container, replicas=nodes - 1) if nodes > 1 else None)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("case", "nodes", "prefix"),
    [
        ("partitions", 1, "pytorch"),
        slow("compiled", 1, "pytorch"),
        slow("ddp", 2, "oldest"),
        slow("ddp", 2, "newest"),
        slow("zero2", 2, "deepspeed"),
        slow("zero3", 2, "deepspeed"),
        slow("fsdp2", 4, "pytorch"),
        slow("pipeline", 2, "pytorch"),
    ],
)
async def test_each_step_is_counted_once_although_the_script_ends_abruptly(case, nodes, prefix):
    trial = await Trial(stepping(case, nodes, environment(prefix) / "bin/python"))

    assert trial.assert_succeeded().state.training.step == 20


@pytest.mark.slow
async def test_steps_that_cannot_be_counted_still_show_life():
    job = annotated(stepping("one_graph"), stall_after="2s")

    trial = (await Trial(job)).assert_succeeded()

    uncounted = [state for state in trial.states if "cannot be counted" in state.message]
    assert uncounted and uncounted[-1].cause == "Training"


@pytest.mark.parametrize("torchrun", [False, True])
@pytest.mark.slow
async def test_a_preloaded_attempt_takes_over_after_a_hang(tmp_path, monkeypatch, torchrun):
    (tmp_path / "early.py").write_text("import os\nprint('imported by', os.getpid())")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    job = training(tmp_path, "loader", "raise", torchrun=torchrun, nodes=2, preload="torch,early")
    job["metadata"]["annotations"] |= {"oarlock/hang-timeout": "auto", "oarlock/stall-after": "25s"}

    trial = (await Trial(job)).assert_succeeded()

    hang, crash = (end.message for end in trial.state.history)
    culprit = f"Rank {3 if torchrun else 1} (worker-0)"
    assert f"{culprit} is at {marked_line('loader', 'train.py')}" in hang
    assert culprit in crash and "ValueError: bad batch" in crash
    # Only a parked interpreter imports it. Under torchrun: each launcher, and its two ranks.
    imports = [e for e in trial.events if getattr(e, "text", "").startswith("imported")]
    assert sum(line.attempt == 1 for line in imports) == (6 if torchrun else 2)
    assert not any("Nothing is preloaded" in state.message for state in trial.states)


@pytest.mark.slow
async def test_a_rank_that_mpirun_has_started_is_named(monkeypatch):
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    job = annotated(mpi_v2_job(), hang_timeout="auto", stall_after="2s")
    launcher = job["spec"]["mpiReplicaSpecs"]["Launcher"]
    launcher["restartPolicy"], job["spec"]["runPolicy"] = "Never", {"backoffLimit": 0}
    mpirun = [str(environment("openmpi4") / "bin/mpirun"), "--oversubscribe", "-n", "3"]
    mpirun += ["-x", "MASTER_ADDR=127.0.0.1", "-x", "MASTER_PORT=29612"]
    ranks = [sys.executable, str(PROGRAMS / "hangs.py"), "gloo", "1", "lock"]
    launcher["template"]["spec"]["containers"][0]["command"] = [*mpirun, *ranks]

    trial = await Trial(job)

    assert f"Rank 2 (launcher-0) is at {marked_line('lock')}" in trial.state.message


@pytest.mark.slow
async def test_a_rank_that_is_steadily_slower_is_named(tmp_path):
    async with Trial(training(tmp_path, "slow", steps=10_000)) as trial:
        await trial.until(lambda: any(s.training and s.training.slow for s in trial.states), 300)
        trial.run.interrupt()

    assert trial.state.training.slow == "Rank 2 (worker-1)"


@pytest.mark.slow
async def test_no_rank_is_called_slow_where_a_device_hides_the_waits():
    trial = (await Trial(stepping("logs_on_rank_0", 2))).assert_succeeded()

    assert not any(state.training and state.training.slow for state in trial.states)


@pytest.mark.slow
async def test_hugging_faces_trainer_shows_its_step_and_loss(monkeypatch):
    monkeypatch.setenv("PATH", str(environment("huggingface") / "bin"), prepend=os.pathsep)
    job, *others = documents_in(EXAMPLES / "huggingface.yaml")
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 1

    trial = (await Trial(job, *others)).assert_succeeded()

    progress = status_of(trial.job).progress
    assert (progress.step, progress.total_steps) == (80, 80)
    assert 0 < progress.loss < 5


@pytest.mark.slow
async def test_the_trainers_evaluation_numbers_arrive_unasked():
    python = environment("huggingface") / "bin/python"
    job = pytorch_job(role(shell(f"exec {python} {PROGRAMS / 'evaluates.py'}")))

    trial = (await Trial(job)).assert_succeeded()

    numbers = status_of(trial.job).numbers
    assert numbers.keys() == {"loss", "eval_loss", "eval_accuracy"}
    assert [numbers["eval_loss"], numbers["eval_accuracy"]] == pytest.approx(
        json.loads(trial.lines()[-1]), rel=1e-3
    )
