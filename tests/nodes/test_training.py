"""Real PyTorch across three nodes, two of which lose power."""

import re

import pytest
import yaml

from tests.support.node import EXAMPLES
from tests.support.nodes import assert_named_promptly, causes
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.slow, pytest.mark.timeout(1500)]

# Importing torch can take minutes on a busy machine.
PATIENCE = 400


def example(name, device, step_seconds):
    """With room for one rank on a node, no retry, and a checkpoint of its own."""
    job, *others = yaml.safe_load_all((EXAMPLES / "pytorch.yaml").read_text())
    job["metadata"] = {"name": name, "annotations": {"oarlock/node-timeout": "5s"}}
    job["spec"]["runPolicy"]["backoffLimit"] = 0
    for title, role in job["spec"]["pytorchReplicaSpecs"].items():
        spec = role["template"]["spec"]
        spec["nodeSelector"] = {"example.com/role": title}
        env = {"CHECKPOINT": f"/checkpoints/{name}.pt", "STEP_SECONDS": str(step_seconds)}
        spec["containers"][0] |= {
            "image": "python:3.11-slim",
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "resources": {"requests": {"cpu": "1"}, "limits": {device: 1}},
        }
    return job, others


def weights(log):
    return re.search(r"^weights (\w+)$", log, re.MULTILINE)[1]


def offer(site, node, role):
    site.kubectl("label", "--overwrite", "node", node, f"example.com/role={role}")
    site.offer(**{node: 1})


def lose(site, job, node, attempt):
    """Cut the node's power once this attempt has saved a checkpoint."""
    site.wait(job, PATIENCE, attempt=attempt, cause="Training")
    eventually(lambda: " loss " in site.log("ddp-master-0"), PATIENCE, interval=0.5)
    site.nodes[node].off()
    assert_named_promptly(site, job, node)


def test_training_outlives_a_workers_node_and_then_the_masters_with_the_same_weights(site):
    for node, role in {"node-1": "Master", "node-2": "Worker", "node-3": "Worker"}.items():
        offer(site, node, role)
    calm, others = example("calm", site.device, step_seconds=0)
    for body in others:
        site.create(body)
    site.wait(site.create(calm), PATIENCE, phase="Succeeded")
    undisturbed = site.log("calm-master-0")

    job = site.create(example("ddp", site.device, step_seconds=0.2)[0])
    site.wait(job, PATIENCE, phase="Running")
    offer(site, "node-0", "Worker")
    lose(site, job, "node-2", attempt=0)
    # Repaired, it is the next spare.
    site.wait(job, PATIENCE, attempt=1)
    offer(site, "node-2", "Master")
    site.wait(job, PATIENCE, phase="Running")
    site.nodes["node-2"].on()
    lose(site, job, "node-1", attempt=1)

    record = site.wait(job, PATIENCE, phase="Succeeded", retries=0)["oarlock"]
    assert causes(record) == [("NodeUnreachable", "node-2"), ("NodeUnreachable", "node-1")]
    assert re.search(r"resumed from step [1-9]", site.log("ddp-master-0"))
    assert weights(site.log("ddp-master-0")) == weights(undisturbed)
