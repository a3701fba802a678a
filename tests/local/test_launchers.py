"""What a local run tells launchers of its devices, and what it says of ranks that never met."""

import sys

import pytest

from oarlock.client.read.diagnosis import diagnose
from tests.support.local import Trial, pytorch_job, role, shell

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def two_nodes(container):
    return pytorch_job(worker=role(container, replicas=2))


def python(script):
    return {"name": "pytorch", "image": "unused", "command": [sys.executable, "-c", script]}


@pytest.mark.parametrize(
    ("visible", "asked", "line"),
    [("", 0, "true/"), ("", 1, "true/"), ("0,1", 1, "/0"), ("0,1,2,3", 2, "/"), ("0,1", 0, "/")],
)
async def test_accelerate_is_told_of_the_devices_that_are_here(visible, asked, line, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr("oarlock.local.machine._OTHER_DEVICES", ())
    resources = {"limits": {"nvidia.com/gpu": asked}}

    trial = await Trial(
        two_nodes(shell("echo $ACCELERATE_USE_CPU/$LOCAL_RANK", resources=resources))
    )

    assert trial.lines() == [line] * 2


async def test_nodes_that_would_share_every_gpu_are_told_how_to_get_their_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")

    (warning,) = (await Trial(two_nodes(shell("true")))).warnings

    assert "--gpus" in warning


@on_linux
@pytest.mark.training
async def test_ranks_that_never_met_do_not_pass_in_silence():
    trial = await Trial(two_nodes(python("import time, torch; time.sleep(1)")))

    assert trial.assert_succeeded().state.cause == "NeverMet"
    why = str(diagnose(trial.job, "job", local=True))
    assert "trained alone" in why and "torchrun" in why and "Nothing is wrong" not in why


@on_linux
@pytest.mark.training
async def test_ranks_that_met_for_a_moment_are_not_doubted():
    # Without the barrier, one rank may leave while the other still connects.
    script = "import torch.distributed as d; d.init_process_group('gloo'); d.barrier()"

    assert (await Trial(two_nodes(python(script)))).state.cause == "Completed"
