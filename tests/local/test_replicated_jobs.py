"""TrainJobs and JobSets with no cluster."""

import os
import socket
from contextlib import suppress

import psutil
import pytest
import yaml

from oarlock.model.problem import InvalidJob
from testbed.environments import environment
from tests.support.local import Trial
from tests.support.replicated import (
    MPIRUN,
    assert_two_ranks_summed,
    endless_at_first,
    staged_runtime,
    trainjob,
)

JAX = """
import os, jax, numpy as np
rank, world = int(os.environ["JAX_PROCESS_ID"]), int(os.environ["JAX_NUM_PROCESSES"])
jax.distributed.initialize(os.environ["JAX_COORDINATOR_ADDRESS"], world, rank)
total = jax.pmap(lambda value: jax.lax.psum(value, "i"), axis_name="i")(np.array([rank + 1]))
print(f"RESULT rank={rank} world={world} sum={int(total[0])}")
"""
XGBOOST = """
import os, numpy as np
from xgboost import collective, tracker
rank, world = int(os.environ["DMLC_TASK_ID"]), int(os.environ["DMLC_NUM_WORKER"])
host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
if rank == 0:
    (server := tracker.RabitTracker(world, host, port, sortby="task")).start()
options = {"dmlc_tracker_uri": host, "dmlc_tracker_port": port, "dmlc_retry": 8}
with collective.CommunicatorContext(dmlc_task_id=str(rank), **options):
    total = collective.allreduce(np.array([rank + 1.0]), collective.Op.SUM)
print(f"RESULT rank={rank} world={world} sum={int(total[0])}")
if rank == 0:
    server.wait_for()
"""


def kill_where(**variables):
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if variables.items() <= process.environ().items():
                process.kill()


@pytest.mark.frameworks
@pytest.mark.parametrize(("example", "role"), [("trainjob", "node"), ("jobset", "workers")])
async def test_the_example_recovers_from_a_killed_rank(example, role):
    with socket.create_server(("127.0.0.1", 0)) as free:
        text = endless_at_first(example).replace("23456", str(free.getsockname()[1]))

    async with Trial(*yaml.safe_load_all(text)) as trial:
        await trial.printed("step 2 done", f"{role}-0-1", timeout=200)
        kill_where(HOSTNAME=f"{example}-{role}-0-1")

    assert_two_ranks_summed("\n".join(trial.assert_succeeded().lines()))
    assert [str(ending.replica) for ending in trial.state.history] == [f"{role}-0-1"]


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("name", "script"), [("jax", JAX), ("xgboost", XGBOOST)], ids=["jax", "xgb"]
)
async def test_a_policys_variables_join_its_real_framework(name, script, monkeypatch):
    monkeypatch.setenv("PATH", str(environment(name) / "bin"), prepend=os.pathsep)
    job = trainjob(2, f"{name}-distributed", trainer={"command": ["python", "-c", script]})
    trial = (await Trial(job)).assert_succeeded()
    assert_two_ranks_summed("\n".join(trial.lines()))
    assert trial.state.restarts == 0


@pytest.mark.frameworks
@pytest.mark.parametrize("version", ["openmpi4", "openmpi5"])
async def test_an_mpi_launcher_forks_its_ranks_and_recovers_from_a_kill(version, monkeypatch):
    monkeypatch.setenv("PATH", str(environment(version) / "bin"), prepend=os.pathsep)

    async with Trial(trainjob(2, "deepspeed-distributed", trainer={"command": MPIRUN})) as trial:
        await trial.printed("step 2 done", timeout=200)
        kill_where(OMPI_COMM_WORLD_RANK="1")

    assert_two_ranks_summed("\n".join(trial.assert_succeeded().lines()))
    assert trial.state.retries == 1


@pytest.mark.frameworks
async def test_the_agent_fills_the_trainer_status():
    script = """
import time, torch
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
for _ in range(30):
    optimizer.step()
    time.sleep(0.1)
"""
    trial = await Trial(trainjob(1, trainer={"command": ["python", "-c", script]}))
    progress = trial.assert_succeeded().job["status"]["trainerStatus"]
    assert progress["progressPercentage"] == 100
    assert progress["metrics"] == [{"name": "current_step", "value": "30"}]


def test_a_missing_command_is_asked_for_where_a_trainjob_writes_it():
    with pytest.raises(InvalidJob, match=r"spec\.trainer\.command: is required here"):
        Trial(trainjob())


async def test_what_an_initializer_downloads_once_is_there_for_every_attempt():
    own = staged_runtime('echo "$STORAGE_URI" >> /workspace/data')
    script = 'echo "read $(cat /workspace/data)."; [ "$OARLOCK_ATTEMPT" = 1 ]'
    initializer = {"dataset": {"storageUri": "hf://words"}}
    job = trainjob(1, "own", trainer={"command": ["sh", "-c", script]}, initializer=initializer)
    trial = (await Trial(job, own)).assert_succeeded()
    assert trial.lines("node-0-0") == ["read hf://words."] * 2
