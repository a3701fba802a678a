"""Jobs that hang in every way, and what must be said of each. Both runtimes' tests use them."""

from pathlib import Path

import pytest

from oarlock.model.cause import Cause
from tests.support.manifests import pytorch_job

TRAIN = Path(__file__).with_name("programs") / "train.py"
HANGS = ("loader", "skip", "gil", "stop", "deadlock", "pipeline", "absent")
STEPS = 40


def annotated(job, **settings):
    annotations = {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
    job["metadata"]["annotations"] = annotations
    return job


def containers(job):
    roles = job["spec"]["pytorchReplicaSpecs"].values()
    return [role["template"]["spec"]["containers"][0] for role in roles]


def training(folder, *plan, name="train", torchrun=False, nodes=3, steps=STEPS, **settings):
    """Under torchrun, two nodes of two ranks. `plan` says what happens in each attempt."""
    spec = {"nprocPerNode": "2"} if torchrun else {}
    workers = 1 if torchrun else nodes - 1
    job = pytorch_job(name, workers, restart="OnFailure", spec=spec, backoffLimit=len(plan))
    for container in containers(job):
        launcher = "torchrun" if torchrun else "python"
        container["command"] = [launcher, str(TRAIN), str(folder), str(steps), *plan]
    return annotated(job, **settings)


def assert_each_hang_was_named(state, hangs, folder, *, torchrun, nodes=3):
    world, worker = (4, 0) if torchrun else (nodes, nodes - 2)
    culprit = f"Rank {world - 1} (worker-{worker})"
    lines = TRAIN.read_text().splitlines()
    assert [end.cause for end in state.history] == [Cause.STALLED] * len(hangs), state.history
    for hang, end in zip(hangs, state.history, strict=True):
        marked = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {hang}")]
        where = f"is at train.py:{marked[0]} in " if marked else "is stopped"
        assert f"{culprit} {where}" in end.message, hang
    assert state.retries == len(hangs)
    step, weight = (folder / "checkpoint").read_text().split()
    assert (int(step), float(weight)) == (STEPS, pytest.approx((world - 1) / 2 * (1 - 0.9**STEPS)))
