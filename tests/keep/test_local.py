"""Keeping under the real agent and lifecycle, in local runs."""

import os
import re
import signal
import venv
from contextlib import suppress

import psutil
import pytest
import yaml

from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.diagnosis import diagnose
from oarlock.client.read.status import status_of
from testbed.environments import environment
from tests.agent.jobs import annotated, containers
from tests.keep.group import PROGRAMS
from tests.local.conftest import workplace
from tests.support.local import EXAMPLES, Trial, documents_in, pytorch_job, role, shell

__all__ = ["workplace"]

# In its first attempt it is killed in step 7, three steps after its only snapshot.
THREE_STEPS_LOST = """
import os, time, torch, oarlock
model = torch.nn.Linear(2, 2)
for step in oarlock.keep(model).steps(10):
    time.sleep(1.1 if step == 3 else 0.05)
    if (step, os.environ["OARLOCK_ATTEMPT"]) == (7, "0"):
        os.kill(os.getpid(), 9)
"""


def alone(*command, **variables):
    env = [{"name": name, "value": str(value)} for name, value in variables.items()]
    container = {"name": "pytorch", "image": "unused", "command": list(command), "env": env}
    return pytorch_job(role(container, restart="OnFailure"))


async def test_the_status_has_the_true_step_and_what_the_restart_lost():
    job = alone("python", "-c", THREE_STEPS_LOST, OARLOCK_KEEP_EVERY=1)

    trial = (await Trial(job)).assert_succeeded()

    assert "oarlock: resuming at step 4, from memory" in trial.lines()
    progress = status_of(trial.job).progress
    assert (progress.step, progress.total_steps, progress.steps_lost) == (10, 10, (3,))
    assert progress.seconds_lost["Redone"] > 0
    assert "3 steps lost" in str(diagnose(trial.job, "job", local=True))
    assert (progress.kept.step, progress.kept.where) == (10, "folder")
    assert list(trial.run.folder.kept.glob("*/step-000000010-*/rank-0.pt"))


async def test_a_job_that_asks_and_has_nothing_to_keep_says_so():
    job = annotated(pytorch_job(role(shell("true"))), keep="true")

    trial = (await Trial(job)).assert_succeeded()

    assert trial.lines()[-1].startswith("oarlock: nothing is kept, since the command has run")


async def test_the_agent_supplies_the_module_to_a_python_that_lacks_it(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "oarlock").mkdir()
    code = "import oarlock, sys; print(oarlock.keep.__module__, 'torch' in sys.modules)"
    job = pytorch_job(role(shell(f'cd {tmp_path}; bare/bin/python -c "{code}"')))

    assert (await Trial(job)).assert_succeeded().lines() == ["oarlock.loop False"]


def weights(trial):
    return sorted(re.findall(r"weights[ =]\S+", "\n".join(trial.assert_succeeded().lines())))


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("launcher", ["python", "torchrun"])
async def test_a_kill_a_hang_and_a_restart_change_nothing(undisturbed, launcher):
    """With loader workers, which a launcher's signal to a whole group would kill."""
    options = {"STEPS": 150, "WORKERS": 1}
    # A line that repeats is a sign of life only until the first step, so slow imports are no hang.
    script = f"while sleep 1; do echo starting; done & {launcher} $0"
    program = str(PROGRAMS / "loop.py")
    job = alone("sh", "-c", script, program, PAUSE=0.05, PYTHONUNBUFFERED=1, **options)
    job["spec"]["nprocPerNode"] = "1"
    roles = job["spec"]["pytorchReplicaSpecs"]
    roles["Worker"] = roles["Master"]

    async with Trial(annotated(job, hang_timeout="8s")) as trial:
        for step, fault in ((30, signal.SIGKILL), (60, signal.SIGSTOP)):
            await trial.printed(f"step {step}", timeout=300)
            trainer_of("job-worker-0").send_signal(fault)
        await trial.printed("step 100", timeout=300)
        await FolderReader(trial.run.folder.path).restart()

    assert [each.split()[-1] for each in weights(trial)] == sorted(
        each.split()[-1] for each in undisturbed(ranks=2, **options)
    )
    history = trial.state.history
    assert [(end.cause, str(end.replica)) for end in history[:2]] == [
        ("Crashed", "worker-0"),
        ("Stalled", "worker-0"),
    ]
    assert history[2].steps_lost == 0
    assert any("from the folder" in line for line in trial.lines())


def processes_of(host):
    """Each before its children, and so the agent first."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.environ().get("HOSTNAME") == host:
                found.append(process)
    return found


def trainer_of(host):
    """It comes before its loader's workers."""
    pythons = (each for each in processes_of(host) if each.name().startswith("python"))
    return next(each for each in pythons if not each.cmdline()[1].endswith("torchrun"))


@pytest.mark.slow
async def test_the_example_with_its_own_checkpoints_shows_its_true_step():
    manifest, *companions = documents_in(EXAMPLES / "pytorch.yaml")

    async with Trial(manifest, *companions) as trial:
        await trial.printed("step 60 ", timeout=200)
        trainer_of("ddp-worker-1").kill()

    progress = status_of(trial.assert_succeeded().job).progress
    assert (progress.step, progress.total_steps) == (200, 200)
    assert progress.steps_lost[0] < 20


@pytest.mark.frameworks
@pytest.mark.timeout(900)
async def test_the_trainers_example_ends_with_the_same_weights_after_a_lost_pod(monkeypatch):
    monkeypatch.setenv("PATH", str(environment("huggingface") / "bin"), prepend=os.pathsep)
    text = (EXAMPLES / "huggingface-keep.yaml").read_text()
    plain, *companions = yaml.safe_load_all(text.replace('keep: "true"', 'keep: "false"'))
    job, *_ = yaml.safe_load_all(text)
    for container in containers(job):
        container["env"] = [{"name": "OARLOCK_KEEP_EVERY", "value": "1"}]

    async with Trial(job, *companions) as trial:
        await trial.printed("step 40 done", "worker-1", timeout=300)
        processes_of("huggingface-keep-worker-1")[0].kill()

    assert weights(trial) == weights(await Trial(plain, *companions))
    progress = status_of(trial.job).progress
    assert (progress.step, progress.total_steps) == (120, 120)
    assert progress.steps_lost[0] < 20
