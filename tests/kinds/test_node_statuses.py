"""What a node did, read from statuses that the testbed's kubelets cannot be made to write."""

import pytest

from oarlock.kinds.registry import kind_named
from oarlock.pods.observe import observe
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

SHUTDOWN = "Pod was terminated in response to imminent node shutdown."
PRESSURE = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi."
NO_DEVICE = "Pod was rejected: Allocate failed due to no healthy devices present"


@pytest.mark.parametrize("policy", ["OnFailure", "ExitCode"])
@pytest.mark.parametrize(
    ("reason", "message", "code", "cause"),
    [
        ("Terminated", SHUTDOWN, 1, "NodeRestarted"),
        ("Evicted", PRESSURE, 1, "Evicted"),
        ("UnexpectedAdmissionError", NO_DEVICE, None, "NodeRejected"),
    ],
)
def test_it_costs_no_retry_whatever_the_exit_code(policy, reason, message, code, cause):
    ended = [{"name": "pytorch", "state": {"terminated": {"exitCode": code}}}] if code else []
    labels = {"replica-type": "worker", "replica-index": "0"}
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    pod = {
        "metadata": {"name": "train-worker-0", "uid": "uid", "labels": labels},
        "spec": {
            "nodeName": "node-2",
            "restartPolicy": "Never",
            "containers": [{"name": "pytorch"}],
        },
        "status": {
            "phase": "Failed",
            "reason": reason,
            "message": message,
            "containerStatuses": ended,
        },
    }
    bench = Bench(pytorch_job(restart=policy, backoffLimit=0)).start()
    bench.pods["worker-0"] = observe(kind_named("pytorchjob"), pod)
    state = bench.settle().state
    assert (state.phase, state.retries) == ("Restarting", 0)
    assert [(ending.cause, ending.node) for ending in state.history] == [(cause, "node-2")]
