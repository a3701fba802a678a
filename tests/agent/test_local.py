"""The real agent around shell scripts and plain Python, in local runs."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.status import status_of
from oarlock.model.cause import Cause
from oarlock.model.events import Snapshot
from oarlock.model.stacks import curve_in
from testbed.environments import environment
from tests.agent.jobs import annotated
from tests.support.local import Trial, is_alive, pytorch_job, role, shell, variables
from tests.support.waiting import eventually_async

POST_STEPS = """
import json, os, time, urllib.request
assert open(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read(), "Hugging Face would post nothing"
for step in range(1, 5):
    metrics = {"current_step": step, "total_steps": 4, "loss": "nan" if step == 4 else 1 / step}
    status = {"metrics": [{"name": name, "value": str(n)} for name, n in metrics.items()]}
    body = json.dumps({"trainerStatus": status}).encode()
    urllib.request.urlopen(os.environ["KUBEFLOW_TRAINER_SERVER_URL"], body)
    time.sleep(1.1)
"""


def python(source, name="job.py"):
    Path(name).write_text(source)
    return {"name": "pytorch", "image": "unused", "command": ["python", name]}


def job_of(master, worker=None, **settings):
    roles = (each and role(each, restart="OnFailure") for each in (master, worker))
    return annotated(pytorch_job(*roles), **settings)


def uids(trial):
    return {pod.uid for event in trial.of(Snapshot) for pod in event.pods}


async def test_a_restart_keeps_the_pods_and_ends_every_process_of_the_last_attempt():
    survivor = """
        echo "$0 $OUT $OARLOCK_ATTEMPT"
        if [ $OARLOCK_ATTEMPT = 0 ]; then setsid sleep 600 & echo $! > new; mv new pid; wait; fi
        ! kill -0 $(cat pid) 2> /dev/null"""
    master = shell(survivor, args=["$(OARLOCK_ATTEMPT)"], env=variables(OUT="o$(OARLOCK_ATTEMPT)"))
    worker = shell("until [ -e pid ]; do sleep 0.05; done; [ $OARLOCK_ATTEMPT = 1 ]")

    trial = (await Trial(job_of(master, worker))).assert_succeeded()

    assert trial.lines("master-0") == ["0 o0 0", "1 o1 1"]
    assert (len(uids(trial)), trial.state.retries) == (2, 1)
    assert (trial.run.folder.path / "logs/master-0/1/pytorch.log").read_text() == "1 o1 1\n"


async def test_output_and_exit_code_pass_through_untouched():
    script = r"printf 'a\377\0b\r'; printf 'to stderr' >&2; printf '\nend'; exit 42"

    trial = await Trial(pytorch_job(role(shell(script))))

    log = trial.run.folder.path / "logs/master-0/0/pytorch.log"
    assert log.read_bytes() == b"a\xff\0b\rto stderr\nend"
    assert trial.state.history[0].exit_code == 42


async def test_signals_are_forwarded_and_orphans_reaped():
    script = """
        trap 'echo got it; exit 0' USR1
        (sleep 0.1 & echo orphan $!); echo agent $PPID; while :; do sleep 0.05; done"""
    async with Trial(job_of(shell(script))) as trial:
        (agent,), (orphan,) = await trial.printed("agent"), await trial.printed("orphan")
        await eventually_async(lambda: not psutil.pid_exists(int(orphan.split()[1])))
        os.kill(int(agent.split()[1]), signal.SIGUSR1)

    assert trial.assert_succeeded().lines()[-1] == "got it"


async def test_the_images_own_sitecustomize_still_runs_and_no_module_is_hidden(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("WHOSE = 'theirs'")
    for name in ("json", "socket", "ast"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    source = "import ast, json, sitecustomize, socket\n"
    source += "print(sitecustomize.WHOSE, json.MINE, socket.MINE, ast.MINE)"
    container = python(source) | {"env": variables(PYTHONPATH=str(tmp_path / "site"))}

    assert (await Trial(job_of(container))).lines() == ["theirs True True True"]


async def test_a_fault_in_the_agent_does_not_end_the_command(tmp_path):
    script = "echo started; until [ -e go ]; do sleep 0.05; done; echo finished"
    async with Trial(job_of(shell(script))) as trial:
        await trial.printed("started")
        pod = next(iter(trial.run._pods.values()))
        pod.tell_agent({"not": "an order"})
        await trial.printed("the agent failed, and the command goes on")
        (tmp_path / "go").touch()

    assert trial.assert_succeeded().lines()[-1] == "finished"
    assert trial.state.restarts == 0


@pytest.mark.parametrize("agent", ["true", "false"])
async def test_a_requested_restart_makes_new_pods_and_costs_no_retry(agent):
    script = "echo attempt $OARLOCK_ATTEMPT; [ $OARLOCK_ATTEMPT = 1 ] || exec sleep 600"
    async with Trial(annotated(pytorch_job(role(shell(script))), agent=agent)) as trial:
        await trial.printed("attempt 0")
        await FolderReader(trial.run.folder.path).restart()

    state = trial.assert_succeeded().state
    assert (state.restarts, state.retries) == (1, 0)
    assert state.history[0].cause is Cause.RESTART_REQUESTED
    assert len(uids(trial)) == 2


async def test_stacks_are_folded_and_give_the_line_even_with_the_gil_held():
    source = """import os, re, time
print("ready")
if os.environ["RANK"] == "2":
    re.match("(a+)+$", "a" * 60 + "b")
time.sleep(600)"""
    job = pytorch_job(role(python(source)), role(python(source), replicas=2))
    async with Trial(job) as trial:
        await trial.printed("ready", count=3)
        stacks = await FolderReader(trial.run.folder.path).stacks()
        trial.run.interrupt()

    odd, usual = stacks.stacks
    assert odd.ranks == (2,) and odd.where.startswith("job.py:4 in re.match")
    assert (usual.ranks, usual.where) == ((0, 1), "job.py:5 in time.sleep(600)")


async def test_a_hang_is_a_failure_of_the_stopped_rank_and_its_stacks_are_kept():
    source = """import os, time
if os.environ["OARLOCK_ATTEMPT"] == "0":
    print(os.getpid())
    os.kill(os.getpid(), 19) if os.environ["RANK"] == "1" else time.sleep(600)"""

    trial = await Trial(job_of(python(source), python(source), hang_timeout="3s"))

    (ending,) = trial.assert_succeeded().state.history
    assert (ending.cause, str(ending.replica), trial.state.retries) == ("Stalled", "worker-0", 1)
    assert ending.message.startswith("No progress for 3 s.") and "is stopped" in ending.message
    assert not any(map(is_alive, trial.lines()))
    kept = await FolderReader(trial.run.folder.path).stacks()
    assert (kept.attempt, {stack.state for stack in kept.stacks}) == (0, {"", "stopped"})


async def test_posted_progress_reaches_the_status_and_the_curve():
    trial = (await Trial(job_of(python(POST_STEPS)))).assert_succeeded()

    progress = status_of(trial.job).progress
    assert str(progress) == "step 4 of 4, loss nan, diverged"
    assert 0 < progress.goodput < 1 and "Starting" in progress.seconds_lost
    curve = curve_in(await FolderReader(trial.run.folder.path).archive())
    assert curve[-1].step == 4 and curve[0].loss == 1 / curve[0].step


@pytest.mark.slow
async def test_it_runs_on_python_3_8(monkeypatch):
    oldest = str(environment("oldest") / "bin/python")
    monkeypatch.setattr("oarlock.local.agent.PYTHON", oldest)
    container = python('import os, time\ntime.sleep(600 * (os.environ["OARLOCK_ATTEMPT"] == "0"))')
    container["command"][0] = oldest

    trial = (await Trial(job_of(container, hang_timeout="2s"))).assert_succeeded()

    assert "Rank 0 (master-0) is at job.py:2 in time.sleep" in trial.state.history[0].message
