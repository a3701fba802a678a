"""Each example, with its real framework."""

import os
from contextlib import suppress

import psutil
import pytest
import yaml

from testbed.environments import environment
from tests.support.examples import LAUNCHES, assert_one_model_resumed, assert_results, launched_with
from tests.support.local import EXAMPLES, Trial, documents_in

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(900)]


@pytest.mark.parametrize(
    ("example", "framework"),
    [
        ("mpi", "openmpi4"),
        ("mpi", "openmpi5"),
        ("tensorflow-ps", "tensorflow"),
        *((name, name) for name in ("byteps", "jax", "mxnet", "paddle", "tensorflow", "xgboost")),
    ],
)
async def test_the_example_computes_its_checked_value(example, framework, monkeypatch):
    monkeypatch.setenv("PATH", str(environment(framework) / "bin"), prepend=os.pathsep)
    manifest, *companions = documents_in(EXAMPLES / f"{example}.yaml")
    manifest["spec"]["runPolicy"] = {"activeDeadlineSeconds": 240}

    trial = (await Trial(manifest, *companions)).assert_succeeded()

    assert_results(example, "\n".join(trial.lines()))
    assert (trial.state.restarts, trial.warnings) == (0, [])


@pytest.mark.parametrize(("example", "program"), LAUNCHES.values(), ids=LAUNCHES)
async def test_a_library_trains_one_model_and_resumes_after_a_kill(example, program, monkeypatch):
    monkeypatch.setenv("PATH", str(environment("huggingface") / "bin"), prepend=os.pathsep)
    documents = yaml.safe_load_all(launched_with(EXAMPLES / f"{example}.yaml", program))

    async with Trial(*documents) as trial:
        await trial.printed("step 20 done", "worker-1", timeout=300)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.environ().get("HOSTNAME") == f"{example}-worker-1":
                    process.kill()

    assert_one_model_resumed("\n".join(trial.assert_succeeded().lines()))
    assert [str(ending.replica) for ending in trial.state.history] == ["worker-1"]
    assert (trial.state.cause, trial.warnings) == ("Completed", [])
