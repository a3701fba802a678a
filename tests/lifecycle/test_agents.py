"""When a job restarts in place, and what it does where the agent cannot run."""

from dataclasses import replace

import pytest

from oarlock.agent import UNFIT
from oarlock.model.agent import Steps, Trial
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.observation import Exit, Stage
from oarlock.model.plan import Delete
from tests.lifecycle.bench import Bench
from tests.lifecycle.test_loop import hear, orders, with_agents
from tests.simulator.world import OWN_ERROR
from tests.support.manifests import pytorch_job
from tests.support.replicated import jobset, replicated


def crash(job, **said):
    return hear(job, "worker-0", phase="failed", log=OWN_ERROR, **said)


def in_second_attempt(job):
    hear(hear(crash(job), *job.pods, phase="waiting", attempt=1), *job.pods, attempt=1)
    return job.wait(1)


@pytest.mark.parametrize("change", [{"oarlock/agent": "false"}, {"oarlock/preload": "torch"}])
def test_a_job_whose_agent_settings_have_changed_gets_new_pods(change):
    job = with_agents()
    job.manifest["metadata"]["annotations"] |= change

    assert crash(job.reload()).targets(Delete) == set(job.pods)


def test_a_job_that_asks_for_the_agent_late_says_how_to_get_it():
    job = Bench(pytorch_job()).start()
    job.manifest["metadata"]["annotations"]["oarlock/hang-timeout"] = "5m"

    assert "`oarlock restart` makes new ones" in job.reload().state.message


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({"trial": Trial(ran=900, took=60, stepped=True)}, Cause.IN_PLACE_FAILED),
        ({"trial": Trial(900, 60, True), "steps": Steps(1, 0, 0)}, Cause.CRASHED),
        ({"trial": Trial(ran=70, took=60, stepped=False)}, Cause.IN_PLACE_FAILED),
        ({"trial": Trial(ran=90, took=60, stepped=False)}, Cause.CRASHED),
    ],
)
def test_a_failure_is_free_until_the_first_step_or_the_time_of_the_last_start(said, cause):
    state = crash(in_second_attempt(with_agents()), attempt=1, **said).state

    assert (state.last_end.cause, state.retries) == (cause, 1 + (cause is Cause.CRASHED))
    assert "ValueError: bad shard" in state.message


def test_a_failure_that_repeats_where_a_secret_is_read_gets_new_pods():
    job = Bench(pytorch_job(workers=2, restart="OnFailure"), agent="true")
    for role in job.manifest["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    job = in_second_attempt(with_agents(job=job.reload()))

    crash(job, attempt=1, trial=Trial(900, 60, True), steps=Steps(1, 0, 0))

    assert job.state.last_end.cause is Cause.IN_PLACE_FAILED


def test_an_initializer_that_stalls_in_place_gets_a_new_pod():
    stages = replicated("worker"), replicated("train", after={"worker": "Complete"})
    job = with_agents(job=Bench(jobset(*stages), agent="true"))
    hear(job, "worker-0-0", phase="failed", log=OWN_ERROR)
    hear(job.wait(1), "worker-0-0", phase="waiting", attempt=1)

    hear(job, "worker-0-0", attempt=1, trial=Trial(900, 60, stepped=False), still=890)

    assert job.state.last_end.cause is Cause.IN_PLACE_FAILED


def test_a_start_that_is_slow_but_at_work_keeps_its_pods():
    job = in_second_attempt(with_agents())
    trial = Trial(ran=900, took=60, stepped=True)

    hear(
        hear(job, "master-0", attempt=1, trial=trial),
        "worker-0",
        "worker-1",
        attempt=1,
        trial=trial,
        still=800,
    )
    assert job.state.restarts == 1

    hear(job, "master-0", attempt=1, trial=trial, still=30)
    assert job.state.cause is Cause.IN_PLACE_FAILED


def test_at_a_suspension_every_agent_is_told_at_once():
    job = with_agents().suspend()

    assert orders(job) == dict.fromkeys(job.pods, ("stop", 0))


CRI_O = "executable file `python3` not found in $PATH: No such file or directory"


@pytest.mark.parametrize(
    "pod",
    [
        {"exit": Exit(128, reason="StartError", log='exec: "python3": executable file not found')},
        {"exit": Exit(1, log=f"{UNFIT}, with all of its standard library: no json")},
        {"exit": Exit(127, log="Error: python3 is not found, or not executable")},
        {"exit": Exit(127, log="pyenv: python3: command not found")},
        {"obstacle": Obstacle(Cause.MISSING_OBJECT, f"container create failed: {CRI_O}")},
    ],
)
def test_however_the_lack_of_a_python_shows_the_pods_are_made_without_the_agent(pod):
    job = Bench(pytorch_job(restart="Never"), agent="true").settle()
    stage = Stage.FAILED if "exit" in pod else Stage.PENDING
    job.pods["master-0"] = replace(job.pods["master-0"], stage=stage, node="node-1", **pod)

    state = job.settle().state

    assert (state.cause, state.without_agent, state.retries) == (Cause.NO_PYTHON, True, 0)
