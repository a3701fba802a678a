"""Real PyTorch, in each way that a manifest can start it."""

import asyncio
import os
import re
import signal

import pytest

from tests.support.local import EXAMPLES, Trial, documents_in, pytorch_job, role, variables

pytestmark = pytest.mark.training

ALL_REDUCE = documents_in(EXAMPLES / "volcano-pytorch.yaml")[1]


def example(name, workers, **env):
    manifest, *companions = documents_in(EXAMPLES / f"{name}.yaml")
    manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = workers
    for each in manifest["spec"]["pytorchReplicaSpecs"].values():
        [container] = each["template"]["spec"]["containers"]
        kept = [entry for entry in container.get("env", ()) if entry["name"] not in env]
        container["env"] = kept + variables(**env)
    return Trial(manifest, *companions)


def all_reducers(launcher, replicas=1):
    container = {
        "name": "pytorch",
        "image": "unused",
        "command": [launcher, "/script/allreduce.py"],
        "volumeMounts": [{"name": "script", "mountPath": "/script"}],
    }
    volume = {"name": "script", "configMap": {"name": ALL_REDUCE["metadata"]["name"]}}
    return role(container, replicas=replicas, volumes=[volume])


def results(trial):
    output = "\n".join(trial.assert_succeeded().lines())
    return sorted(re.findall(r"RESULT rank=(\d+) world=(\d+) sum=(\d+)", output))


def sums(world):
    return [(str(rank), str(world), str(world * (world + 1) // 2)) for rank in range(world)]


async def test_a_killed_worker_costs_one_restart_and_changes_no_weight():
    steps = {"STEPS": "100", "SAVE_EVERY": "10"}

    async with example("pytorch", 1, **steps) as calm, example("pytorch", 1, **steps) as troubled:
        [greeting] = await troubled.printed("pid", "worker-0")
        await troubled.printed("step 20 ")
        os.kill(int(greeting.split()[-1]), signal.SIGKILL)

    [ending] = troubled.assert_succeeded().state.history
    assert (str(ending.replica), ending.exit_code) == ("worker-0", 137)
    assert (troubled.state.restarts, calm.assert_succeeded().state.restarts) == (1, 0)
    assert any(line.startswith("resumed from step") for line in troubled.lines("master-0"))
    assert await troubled.printed("weights ") == await calm.printed("weights ")
    losses = [float(line.split()[-1]) for line in await calm.printed(" loss ")]
    assert losses[-1] < losses[0] / 2
    assert calm.warnings == []


async def test_two_jobs_of_one_name_never_meet():
    workers_only = Trial(pytorch_job(worker=all_reducers("python", 2)), ALL_REDUCE)
    master_only = Trial(pytorch_job(all_reducers("python")), ALL_REDUCE)

    await asyncio.gather(workers_only, master_only)

    assert (results(workers_only), results(master_only)) == (sums(2), sums(1))


async def test_static_torchrun_starts_several_trainers_on_each_replica():
    job = pytorch_job(all_reducers("torchrun"), all_reducers("torchrun"), nprocPerNode="2")

    assert results(await Trial(job, ALL_REDUCE)) == sums(4)


async def test_a_volcano_job_joins_its_ranks():
    trial = await Trial(*documents_in(EXAMPLES / "volcano-pytorch.yaml"))

    assert (results(trial), trial.warnings) == (sums(3), [])


@pytest.mark.timeout(240)
async def test_an_elastic_job_loses_a_worker_and_goes_on():
    async with example("pytorch-elastic", 3, STEPS="30", STEP_SECONDS="0.1") as trial:
        await trial.printed("step 10 world=3", "worker-2")
        *_, greeting = await trial.printed("torchrun ", "worker-2")
        os.kill(int(greeting.split()[-1]), signal.SIGKILL)

    [ending] = trial.assert_succeeded().state.history
    assert (str(ending.replica), trial.state.attempt) == ("worker-2", 0)
    assert results(trial) in (sums(2), sums(3))
    assert len(await trial.printed("step 5 ", "worker-0")) == 1
