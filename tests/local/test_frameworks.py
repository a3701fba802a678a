"""Each example, with its real framework."""

import os
import re

import pytest

from testbed.environments import environment
from tests.support.local import EXAMPLES, Trial, documents_in

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(900)]


def sums(world):
    return [f"rank={rank} world={world} sum={world * (world + 1) // 2}" for rank in range(world)]


@pytest.mark.parametrize(
    ("example", "framework", "results"),
    [
        ("mpi", "openmpi4", sums(2)),
        ("mpi", "openmpi5", sums(2)),
        ("byteps", "byteps", [f"DMLC_WORKER_ID={worker} workers=2" for worker in range(2)]),
        ("xgboost", "xgboost", sums(3)),
        ("jax", "jax", sums(2)),
        ("mxnet", "mxnet", sums(2)),
        ("paddle", "paddle", sums(2)),
        ("tensorflow", "tensorflow", sums(2)),
        ("tensorflow-ps", "tensorflow", [r"device=/job:ps/\S+ sum=6"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_example_computes_its_checked_value(example, framework, results, monkeypatch):
    monkeypatch.setenv("PATH", str(environment(framework) / "bin"), prepend=os.pathsep)
    manifest, *companions = documents_in(EXAMPLES / f"{example}.yaml")
    manifest["spec"]["runPolicy"] = {"activeDeadlineSeconds": 240}

    trial = (await Trial(manifest, *companions)).assert_succeeded()

    output = "\n".join(trial.lines())
    assert output.count("RESULT") == len(results), trial.report
    assert all(re.search(f"RESULT {result}", output) for result in results), trial.report
    assert (trial.state.restarts, trial.warnings) == (0, [])
