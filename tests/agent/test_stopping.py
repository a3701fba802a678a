"""No stop cuts a save short, whatever is in between, and no survivor is waited for in vain."""

import signal
from pathlib import Path

import pytest

from tests.agent.jobs import PROGRAMS, annotated, hanging
from tests.support.local import Trial, pytorch_job, role, shell

SAVER = f"python {PROGRAMS / 'saver.py'}"
WRAPPER = 'python -c \'import subprocess, sys; subprocess.run(sys.argv[1:]); open("next", "w")\''


def job_of(script, nodes=2, **pod):
    container = shell("") | {"command": ["bash", "-c", script.replace("$", "$$")]}
    each = role(container, restart="OnFailure", **pod)
    return annotated(pytorch_job(each, each if nodes > 1 else None), agent="true")


@pytest.mark.parametrize(
    "script",
    [
        "exec {saver}",
        "{saver}; touch next",
        "{saver} | tee log | cat; touch next",
        "exec > >(tee log); for run in 1 2; do {saver}; done; touch next",
        "trap 'kill $pid; wait $pid; exit' TERM; {saver} & pid=$!; wait; touch next",
        "trap 'rm -f checkpoint' EXIT; {saver}; touch next",
        "{saver} & wait; touch next",
        "sh -c '{saver}; touch next'; touch next",
        WRAPPER + " {saver}",
        pytest.param("torchrun --standalone {program} 1 loading", marks=pytest.mark.slow),
    ],
)
async def test_a_trainer_gets_one_signal_and_its_time_and_no_next_command_starts(script):
    script = script.format(saver=f"{SAVER} 0.5", program=PROGRAMS / "saver.py")
    async with Trial(job_of(script, nodes=1)) as trial:
        await trial.printed("training")
        trial.run.interrupt()

    assert Path("saved").read_text() == "after 1 signals"
    assert "saved" in trial.lines() and not Path("next").exists()


async def test_a_run_in_the_background_still_knows_its_foreground_trainer(started_in_background):
    script = f"sleep 600 & trap 'kill $!' TERM; {SAVER} 0.5; touch next"
    async with Trial(job_of(script, nodes=1, terminationGracePeriodSeconds=10)) as trial:
        await trial.printed("training")
        trial.run.interrupt()

    assert Path("saved").read_text() == "after 1 signals"


@pytest.mark.parametrize(("how", "signals"), [("", 1), ("writing", 0)])
async def test_a_peers_crash_leaves_a_save_its_time(how, signals):
    async with Trial(job_of(f"set -o pipefail; {SAVER} 3 {how} | tee log")) as trial:
        await trial.printed("training", count=2)
        Path("crash").touch()

    assert f"found after {signals} signals" in trial.assert_succeeded().lines("master-0")


async def test_a_write_that_outlasts_the_grace_period_is_named():
    async with Trial(job_of(f"{SAVER} 600", terminationGracePeriodSeconds=2)) as trial:
        await trial.printed("training", count=2)
        Path("crash").touch()

    (end,) = trial.assert_succeeded().state.history
    assert f"master-0 was still writing {Path('checkpoint').resolve()}" in end.message


async def test_when_one_pod_is_told_to_stop_its_peers_save_too_and_that_is_no_success():
    script = f"[ $RANK = 0 ] || export RANK=2; {SAVER} $((RANK + 1))"
    async with Trial(job_of(script)) as trial:
        await trial.printed("training", count=2)
        worker = list(trial.run._pods.values())[1]
        worker._trainer._process.signal(signal.SIGTERM)

    assert trial.lines("master-0")[2] == trial.lines("worker-0")[2] == "saved"
    (end,) = trial.assert_succeeded().state.history
    assert str(end.replica) == "worker-0" and "was told to stop" in end.message


@pytest.mark.slow
async def test_a_survivor_that_only_waits_is_not_waited_for(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import signal; signal.signal(15, lambda *_: None)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = hanging("nccl", "raise_", per_pod=1)
    job["spec"]["runPolicy"] = {"backoffLimit": 1}
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["restartPolicy"] = "OnFailure"
        each["template"]["spec"]["terminationGracePeriodSeconds"] = 3600

    async with Trial(job) as trial:
        await trial.until(lambda: trial.states and len(trial.states[-1].history) == 2)
        trial.run.interrupt()
        trial.run.interrupt()
