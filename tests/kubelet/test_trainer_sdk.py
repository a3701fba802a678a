"""Kubeflow Trainer's own Python SDK, against Oarlock."""

import json
import subprocess
from pathlib import Path

import pytest

from oarlock.kinds.trainer.kind import TRAINJOB
from oarlock.kinds.trainer.stock import stock_runtimes
from oarlock.manifest.writer import to_yaml
from testbed.environments import environment

pytestmark = [pytest.mark.kubelet, pytest.mark.frameworks, pytest.mark.timeout(600)]

USER = Path(__file__).with_name("trainer_sdk_user.py")


def test_the_sdk_trains_a_function_and_follows_it_to_its_end(live):
    runtimes = stock_runtimes()
    live.server.load_image("pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime")
    live.kubectl("apply", "-f", "-", input=to_yaml([*runtimes, *TRAINJOB.install_objects()]))

    argv = [environment("kubeflow") / "bin/python", USER, live.server.kubeconfig, live.namespace]
    env = live.server.env | {"KUBEFLOW_SYSTEM_NAMESPACE": live.namespace}
    ran = subprocess.run(argv, capture_output=True, text=True, env=env)
    assert (ran.returncode, ran.stderr) == (0, "")

    seen = json.loads(ran.stdout)
    assert set(seen["runtimes"]) == {runtime["metadata"]["name"] for runtime in runtimes}
    assert (seen["first"], seen["last"]) == ("Running", "Complete")
    assert seen["steps"] == {"node-0": "Succeeded", "node-1": "Succeeded"}
    assert all("sum=3" in lines for lines in seen["logs"])
    assert any(kind == "TrainJob" and "succeeded" in message for kind, message in seen["events"])
    assert seen["listed"] and seen["left"] == 0
