"""Nodes that train apart are told from those that meet, in whatever way and however late."""

import socket
import sys
from pathlib import Path

import pytest

from oarlock import command_job
from oarlock.client.read.report import outcome_lines
from testbed.environments import environment
from tests.support.local import EXAMPLES, Trial, documents_in
from tests.support.manifests import IMAGE
from tests.support.node import operating

APART = str(Path(__file__).with_name("programs") / "apart.py")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def two_nodes(*words, launcher="python", **options):
    return command_job([launcher, APART, *map(str, words)], nodes=2, **options)


def ending(trial):
    return trial.state.phase, trial.state.cause


async def test_a_commands_job_that_has_trained_apart_is_no_success():
    assert ending(await Trial(two_nodes("alone", 0.2))) == ("Failed", "NeverMet")


async def test_a_group_that_is_gone_before_the_agent_looks_has_met(tmp_path):
    trial = await Trial(two_nodes("file", 0.2, tmp_path / "store"))
    assert ending(trial) == ("Succeeded", "Completed"), trial.report


@pytest.mark.slow
@pytest.mark.parametrize("how", ["alone", "own-group"])
async def test_one_that_trains_apart_is_ended_within_a_minute(how):
    state = (await Trial(two_nodes(how, 600))).state
    assert (state.phase, state.cause) == ("Failed", "NeverMet")
    assert state.ended_at - state.started_at < 60


@pytest.mark.slow
async def test_a_manifests_job_runs_on_and_says_so():
    job = two_nodes("alone", 40)
    del job["metadata"]["annotations"]
    trial = await Trial(job)
    assert ("Running", "NeverMet") in [(state.phase, state.cause) for state in trial.states]
    assert ending(trial) == ("Succeeded", "NeverMet")
    assert "but its replicas trained apart" in next(outcome_lines("job", trial.state)).text


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("how", "seconds", "options"),
    [
        ("alone", 35, {"independent": True}),
        ("group", 35, {"launcher": "torchrun", "nproc_per_node": 2}),
        ("rpc", 35, {}),
        ("socket", 35, {}),
        ("late", 600, {}),
    ],
)
async def test_one_that_meets_or_need_not_is_left_alone(how, seconds, options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    trial = await Trial(two_nodes(how, seconds, port, **options))
    assert ending(trial) == ("Succeeded", "Completed"), trial.report


@pytest.mark.frameworks
async def test_lightning_meets(monkeypatch):
    monkeypatch.setenv("PATH", str(environment("huggingface") / "bin"), prepend=":")
    job, *others = documents_in(EXAMPLES / "lightning.yaml")
    job["metadata"]["annotations"] = {"oarlock/independent": "false"}
    trial = await Trial(job, *others)
    assert ending(trial) == ("Succeeded", "Completed"), trial.report


@pytest.mark.slow
@pytest.mark.kubelet
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("how", "seconds", "phase", "cause"),
    [
        ("alone", 600, "Failed", "NeverMet"),
        ("rpc", 35, "Succeeded", "Completed"),
        ("socket", 35, "Succeeded", "Completed"),
    ],
)
def test_on_a_kubelet(tenant, how, seconds, phase, cause):
    command = ["python", "-c", Path(APART).read_text(), how, seconds, 7000]
    job = command_job(command, name="train", nodes=2, image=IMAGE)
    with operating(tenant):
        tenant.create(job)
        tenant.wait(job, 180, phase=phase, cause=cause)
