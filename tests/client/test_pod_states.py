import pytest

from oarlock.client.read.pod_states import pod_detail, pod_phase
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.observation import Exit, Pod, Stage
from oarlock.model.replica import Replica


@pytest.mark.parametrize(
    ("facts", "phase", "detail"),
    [
        ({}, "Waiting", "starting"),
        ({"held": True}, "Waiting", "waiting for its peers"),
        ({"obstacle": Obstacle(Cause.IMAGE_PULL, "no such image")}, "Pending", "no such image"),
        ({"stage": Stage.RUNNING}, "Running", ""),
        ({"stage": Stage.FAILED, "exit": Exit(3)}, "Failed", "failed with exit code 3"),
        ({"stage": Stage.RUNNING, "deletion_deadline": 1e12}, "Stopping", "terminating"),
        ({"stopped": True, "alive": False}, "Stopped", "stopped when the job ended"),
        ({"node": "gpu-7", "unreachable_at": 1}, "Unknown", "unknown, since gpu-7 is unreachable"),
        ({"stage": Stage.RUNNING, "unreachable_at": 1e12}, "Running", ""),
    ],
)
def test_a_pod_in_words(facts, phase, detail):
    pod = Pod("", "", Replica("worker", 0), **facts)
    assert (pod_phase(pod), pod_detail(pod)) == (phase, detail)
