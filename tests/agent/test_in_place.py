"""A restart in place is as good as a new container, or gives way to one at no cost."""

import os
from pathlib import Path

import pytest

from oarlock.agent.leftovers import Leftovers
from oarlock.model.cause import Cause
from oarlock.model.events import Snapshot
from tests.agent.jobs import annotated
from tests.support.local import Trial, pytorch_job, role, shell

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
IN_SCRATCH = {
    "workingDir": "/scratch",
    "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
}
CRASH_ONCE = "[ $OARLOCK_ATTEMPT != 0 ]"
# Posts a step, so that the next interpreter is parked, and crashes once the file `crash` exists.
PRELOADING = """
import json, os, sys, time, urllib.request
{first}
import heavy
print(heavy.WHAT, flush=True)
if os.environ["OARLOCK_ATTEMPT"] == "0":
    status = dict(trainerStatus=dict(metrics=[dict(name="current_step", value=1)]))
    urllib.request.urlopen(os.environ["KUBEFLOW_TRAINER_SERVER_URL"], json.dumps(status).encode())
    while not os.path.exists("crash"):
        time.sleep(0.02)
    sys.exit(1)
"""
HEAVY = """
import os, sys
WHAT = os.environ.get("THREADS", "default")
os.environ["SET_BY_THE_IMPORT"] = "1"
if os.environ["OARLOCK_ATTEMPT"] == "1":
    open("parked", "w")
"""


def job_of(script, limit=3, container=IN_SCRATCH, **settings):
    master = role(shell(script, **container), restart="OnFailure", **SCRATCH)
    job = pytorch_job(master, runPolicy={"backoffLimit": limit})
    return annotated(job, agent="true", stall_after="2s", **settings)


def causes(trial):
    return [end.cause for end in trial.state.history]


def count_pods(trial):
    return len({pod.uid for event in trial.of(Snapshot) for pod in event.pods})


@pytest.mark.parametrize("taking", ["mkdir lock", "until mkdir lock 2>&-; do sleep 0.5; done"])
async def test_a_left_over_that_fails_or_holds_the_next_attempt_costs_no_retry(taking):
    trial = (await Trial(job_of(f"{taking} && {CRASH_ONCE}", limit=1))).assert_succeeded()

    assert causes(trial) == [Cause.CRASHED, Cause.IN_PLACE_FAILED]
    assert (trial.state.retries, count_pods(trial)) == (1, 2)


async def test_a_job_that_always_crashes_at_its_start_loses_one_bet_and_stops_at_its_limit():
    trial = await Trial(job_of("exit 3", limit=2))

    assert causes(trial) == [Cause.CRASHED, Cause.IN_PLACE_FAILED, Cause.CRASHED, Cause.CRASHED]
    assert (trial.state.cause, trial.state.retries) == (Cause.RETRIES_USED, 2)


@pytest.mark.parametrize("field", ["livenessProbe", "startupProbe", "lifecycle"])
async def test_a_container_with_a_probe_or_a_hook_gets_a_new_pod(field):
    action = {"exec": {"command": ["true"]}}
    container = {field: {"preStop": action} if field == "lifecycle" else action}

    trial = (await Trial(job_of(CRASH_ONCE, container=container))).assert_succeeded()

    assert (causes(trial), count_pods(trial)) == ([Cause.CRASHED], 2)


def test_only_what_an_attempt_has_added_is_removed(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/staged").touch()
    leftovers = Leftovers(str(tmp_path))
    (tmp_path / "data/new/deeper").mkdir(parents=True)
    (tmp_path / "segment").touch()
    (tmp_path / "link").symlink_to(tmp_path / "data")

    leftovers.remove()

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "staged"]


@pytest.mark.parametrize(
    ("first", "beside_script", "reason"),
    [
        ("", False, None),
        (
            "os.environ['THREADS'] = '1'",
            False,
            "the script changes THREADS before it imports heavy",
        ),
        ("sys.path.append('/lib')", False, "the script changes sys.path before it imports heavy"),
        ("", True, "the script's folder has its own heavy"),
    ],
)
async def test_a_preloaded_attempt_is_as_a_cold_one_or_is_left_out(
    tmp_path, monkeypatch, first, beside_script, reason
):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/heavy.py").write_text(HEAVY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    if beside_script:
        Path("heavy.py").write_text("WHAT = 'vendored'")
    Path("job.py").write_text(PRELOADING.format(first=first))
    job = job_of("", container={"command": ["python", "job.py"]}, preload="heavy")

    def is_settled():
        said = any(f"Nothing is preloaded: {reason}." in state.message for state in trial.states)
        return said if reason else Path("parked").exists()

    async with Trial(job) as trial:
        await trial.until(is_settled, 30)
        Path("crash").touch()

    cold, second = trial.assert_succeeded().lines()
    assert second == cold


async def test_a_command_that_cannot_be_preloaded_says_why():
    async with Trial(job_of("exec sleep 600", preload="json")) as trial:
        said = "Nothing is preloaded: the command is sh, and not python or torchrun."
        await trial.until(lambda: any(said in state.message for state in trial.states))
        trial.run.interrupt()
