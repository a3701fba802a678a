"""Each example, with its real framework."""

import os

import pytest

from testbed.environments import environment
from tests.support.examples import assert_results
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
