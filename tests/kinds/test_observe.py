import pytest

from oarlock.kinds.registry import kind_named
from oarlock.model.cause import Cause
from oarlock.model.observation import Stage
from oarlock.model.replica import Replica
from oarlock.pods.observe import observe

PENDING, RUNNING, SUCCEEDED, FAILED = Stage
NOON = "2030-01-01T12:00:00Z"
UP = {"state": {"running": {}}}
TARGET = [{"type": "DisruptionTarget", "status": "True", "message": "Preempted by a higher one"}]
GPUS = {"resources": {"limits": {"nvidia.com/gpu": 8, "memory": "1Gi"}}}


def ended(code, at=NOON, **more):
    return {"state": {"terminated": {"exitCode": code, "finishedAt": at, **more}}}


def waiting(reason, message="", after=None):
    last = {"lastState": ended(after)["state"]} if after is not None else {}
    return {"state": {"waiting": {"reason": reason, "message": message}}, **last}


def seen(phase, main=None, *, others=None, inits=None, meta=(), spec=(), trainer=(), **status):
    """A PyTorchJob's pod. An init container named `proxy` is a native sidecar."""
    mains, inits = {"pytorch": main, **(others or {})}, inits or {}
    labels = {"replica-type": "worker", "replica-index": "3"}
    pod = {
        "metadata": {
            "name": "j-worker-3",
            "uid": "uid",
            "labels": {f"training.kubeflow.org/{key}": value for key, value in labels.items()},
            **dict(meta),
        },
        "spec": {
            "nodeName": "node-1",
            "restartPolicy": "Never",
            "containers": [{"name": name, **dict(trainer)} for name in mains],
            "initContainers": [
                {"name": name, "restartPolicy": "Always" if name == "proxy" else None}
                for name in inits
            ],
            **dict(spec),
        },
        "status": {"phase": phase, **status},
    }
    for key, states in (("containerStatuses", mains), ("initContainerStatuses", inits)):
        listed = [{"name": name, "image": "img", **each} for name, each in states.items() if each]
        pod["status"][key] = listed
    return observe(kind_named(status.get("kind", "pytorchjob")), pod)


ON_FAILURE, ALWAYS = {"restartPolicy": "OnFailure"}, {"restartPolicy": "Always"}
DELETED_AT_NOON = {"deletionTimestamp": "2030-01-01T12:00:30Z", "deletionGracePeriodSeconds": 30}
BACKING_OFF = waiting("CrashLoopBackOff", after=1)
OURS = {"annotations": {"oarlock/decided-by": "pytorch"}}
RULES = {"restartPolicyRules": [{"action": "Restart"}]}

# The pod, then its stage, exit code and container restarts.
CASES = {
    "new": (seen("Pending"), PENDING, None, 0),
    "running": (seen("Running", UP), RUNNING, None, 0),
    "running before its sidecar": (seen("Pending", UP), RUNNING, None, 0),
    "done": (seen("Succeeded", ended(0)), SUCCEEDED, 0, 0),
    "crashed": (seen("Failed", ended(3)), FAILED, 3, 0),
    "failed with no container": (seen("Failed", reason="OutOfcpu"), FAILED, None, 0),
    "done, sidecar runs": (
        seen("Running", ended(0), others={"logs": UP}, meta=OURS),
        SUCCEEDED,
        0,
        0,
    ),
    "done, upstream's sidecar runs": (
        seen("Running", ended(0), others={"logs": UP}),
        RUNNING,
        None,
        0,
    ),
    "done, sidecar failed": (seen("Failed", ended(0), others={"logs": ended(1)}), SUCCEEDED, 0, 0),
    "crashed, sidecar runs": (seen("Running", ended(3), others={"logs": UP}), FAILED, 3, 0),
    "sidecar crashed": (seen("Running", UP, others={"logs": ended(1)}), RUNNING, None, 0),
    "native sidecar loops": (
        seen("Running", UP, inits={"proxy": {**BACKING_OFF, "restartCount": 9}}),
        RUNNING,
        None,
        0,
    ),
    "init failed": (
        seen("Failed", waiting("PodInitializing"), inits={"get": ended(2)}),
        FAILED,
        2,
        0,
    ),
    "crash loop": (seen("Running", {**BACKING_OFF, "restartCount": 2}, spec=ALWAYS), PENDING, 1, 3),
    "restarted and running": (
        seen("Running", {**UP, "lastState": ended(1)["state"], "restartCount": 1}, spec=ON_FAILURE),
        RUNNING,
        None,
        1,
    ),
    "exit 0 under Always": (seen("Running", ended(0), spec=ALWAYS), PENDING, 0, 1),
    "upstream's wait timed out and goes on": (
        seen(
            "Pending", inits={"init-pytorch": {**BACKING_OFF, "restartCount": 4}}, spec=ON_FAILURE
        ),
        PENDING,
        None,
        0,
    ),
    "restart rules may restart it": (seen("Running", ended(42), trainer=RULES), RUNNING, None, 0),
    "restart rules did not": (seen("Failed", ended(1), trainer=RULES), FAILED, 1, 0),
    "exit 0 on SIGTERM": (seen("Succeeded", ended(0), meta=DELETED_AT_NOON), FAILED, 0, 0),
    "done, then deleted": (
        seen("Succeeded", ended(0, "2030-01-01T11:00:00Z"), meta=DELETED_AT_NOON),
        SUCCEEDED,
        0,
        0,
    ),
    "exit 0 at its deadline": (seen("Failed", ended(0), reason="DeadlineExceeded"), FAILED, 0, 0),
}


@pytest.mark.parametrize(("pod", "stage", "code", "restarts"), CASES.values(), ids=CASES)
def test_the_training_container_decides(pod, stage, code, restarts):
    assert (pod.stage, pod.exit and pod.exit.code, pod.container_restarts) == (
        stage,
        code,
        restarts,
    )
    assert (pod.replica, pod.attempt) == (Replica("worker", 3), 0)


@pytest.mark.parametrize(
    ("pod", "disrupted"),
    [
        (seen("Running", UP, conditions=TARGET), False),
        (seen("Running", UP, conditions=TARGET, meta=DELETED_AT_NOON), True),
        (seen("Running", ended(137), others={"logs": UP}, conditions=TARGET), True),
        (seen("Failed", ended(137), conditions=TARGET), True),
        (seen("Failed", ended(137)), False),
        (seen("Failed", reason="Evicted", message="The node was low on memory"), True),
        (seen("Failed", reason="Evicted", message="Usage exceeds the limit 1Gi"), False),
        (seen("Failed", reason="OutOfnvidia.com/gpu"), True),
    ],
)
def test_a_disruption_is_judged_once_the_pod_is_lost(pod, disrupted):
    assert (pod.disruption is not None) == disrupted


@pytest.mark.parametrize(
    ("annotations", "stage"), [({}, RUNNING), ({"oarlock/decided-by": "pytorch,logs"}, FAILED)]
)
def test_a_pod_that_volcano_made_runs_while_any_container_does(annotations, stage):
    meta = {"annotations": {"volcano.sh/task-spec": "worker", **annotations}}
    pod = seen("Running", UP, others={"logs": ended(1)}, meta=meta, kind="vcjob")
    assert (pod.stage, pod.replica) == (stage, Replica("worker", 3))


def test_evidence_is_short_and_safe_to_print():
    log = "old\n" * 50 + "10%\r99%\n\x1b[31mred\x1b[0m\x07\n"
    end = seen("Failed", ended(137, reason="OOMKilled", message=log), trainer=GPUS).exit
    assert (end.reason, end.memory_limit) == ("OOMKilled", "1Gi")
    assert end.log.splitlines() == ["old"] * 18 + ["99%", "red"]


def unplaced(message, **spec):
    conditions = [{"type": "PodScheduled", "status": "False", "message": message}]
    return seen("Pending", conditions=conditions, trainer=GPUS, spec={"nodeName": None, **spec})


@pytest.mark.parametrize(
    ("pod", "cause", "words"),
    [
        (
            unplaced("0/2 nodes are available: 2 Insufficient nvidia.com/gpu. preemption: no."),
            Cause.UNSCHEDULABLE,
            "no node has room for 8 nvidia.com/gpu",
        ),
        (unplaced("", schedulingGates=[{"name": "kueue"}]), Cause.UNSCHEDULABLE, "gate kueue"),
        (unplaced('persistentvolumeclaim "x" not found'), Cause.MISSING_OBJECT, '"x" not found'),
        (seen("Pending", waiting("ErrImagePull", "denied")), Cause.IMAGE_PULL, "image img"),
        (
            seen("Pending", waiting("CreateContainerConfigError", 'secret "s" not found')),
            Cause.MISSING_OBJECT,
            'secret "s"',
        ),
        (seen("Pending", inits={"get": UP}), Cause.INIT_RUNNING, "init container get"),
    ],
)
def test_obstacles(pod, cause, words):
    assert pod.obstacle.cause is cause
    assert words in pod.obstacle.detail


def test_waiting_at_the_gate_is_no_obstacle_of_the_pods_own():
    meta = {"annotations": {"oarlock/peers": ""}}
    pod = seen("Pending", inits={"wait-for-peers": UP}, meta=meta)
    assert (pod.held, pod.obstacle) == (True, None)


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
def test_a_pod_lingers_while_its_opened_gate_still_runs(policy):
    meta, spec = {"annotations": {"oarlock/peers": "# Peers"}}, {"restartPolicy": policy}
    assert seen("Pending", inits={"wait-for-peers": UP}, meta=meta, spec=spec).ignores_release
