"""What a node did, read from statuses that a test on real kubelets cannot call up or hold still."""

import pytest

from oarlock.kinds.registry import kind_named
from oarlock.pods.observe import observe
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

SHUTDOWN = "Pod was terminated in response to imminent node shutdown."
PRESSURE = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi."
NO_DEVICE = "Pod was rejected: Allocate failed due to no healthy devices present"


def worker(restart="Never", **status):
    labels = {"replica-type": "worker", "replica-index": "0"}
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    pod = {
        "metadata": {"name": "train-worker-0", "uid": "uid", "labels": labels},
        "spec": {
            "nodeName": "node-2",
            "restartPolicy": restart,
            "containers": [{"name": "pytorch"}],
        },
        "status": status,
    }
    return observe(kind_named("pytorchjob"), pod)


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
    bench = Bench(pytorch_job(restart=policy, backoffLimit=0)).start()
    bench.pods["worker-0"] = worker(
        phase="Failed", reason=reason, message=message, containerStatuses=ended
    )
    state = bench.settle().state
    assert (state.phase, state.retries) == ("Restarting", 0)
    assert [(ending.cause, ending.node) for ending in state.history] == [(cause, "node-2")]


def test_a_container_that_restarts_in_place_after_a_reboot_is_no_crash_loop():
    lost = {"name": "pytorch", "state": {"terminated": {"exitCode": 255, "reason": "Unknown"}}}
    bench = Bench(pytorch_job(restart="Always", backoffLimit=0)).start()
    bench.pods["worker-0"] = worker("Always", phase="Running", containerStatuses=[lost])
    state = bench.settle().state
    assert (state.phase, state.cause, state.retries) == ("Restarting", "NodeRestarted", 0)
