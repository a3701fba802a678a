import pytest

from oarlock.install.health_signals import parse_signals
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.operator.placement.node_health import read_node, with_node_health

USUAL = parse_signals("usual")


def node(conditions=(), labels=None, taints=(), since=1000):
    when = {"lastTransitionTime": format_time(since)}
    return {
        "metadata": {"name": "node-1", "labels": labels},
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
        "status": {
            "conditions": [{"type": t, "status": s, **when} for t, s in dict(conditions).items()]
        },
    }


def pod(**fields):
    return Pod("train-master-0", "uid", Replica("master", 0), node="node-1", **fields)


@pytest.mark.parametrize(
    ("sick", "well"),
    [
        (node({"GpuMemWatch": "True"}), node({"GpuMemWatch": "False"})),
        (node({"KernelReady": "False"}), node({"KernelReady": "Unknown"})),
        (
            node(
                labels={"sagemaker.amazonaws.com/node-health-status": "UnschedulablePendingReboot"}
            ),
            node(labels={"sagemaker.amazonaws.com/node-health-status": "Schedulable"}),
        ),
        (
            node(taints=["cloud.google.com/impending-node-termination"]),
            node(taints=["nvidia.com/gpu"]),
        ),
    ],
)
def test_the_usual_signals_mind_each_vendors_polarity(sick, well):
    assert read_node(USUAL, sick).problem
    assert read_node(USUAL, well).problem is None
    assert read_node(parse_signals("none"), sick).problem is None


def test_a_site_adds_signals_of_its_own():
    signals = parse_signals("usual, taint:example.com/xid")
    assert (
        read_node(signals, node(taints=["example.com/xid"])).problem
        == "it has the taint example.com/xid"
    )
    assert read_node(signals, node({"KernelDeadlock": "True"})).problem


@pytest.mark.parametrize(
    "text", ["KernelDeadlock", "condition:KernelDeadlock", "label:", "taint:[a"]
)
def test_a_bad_signal_is_refused_with_the_forms(text):
    with pytest.raises(ValueError, match="is not a signal: use condition:TYPE=True"):
        parse_signals(text)


def test_a_silent_node_is_unreachable_for_every_live_pod_from_its_creation_on():
    silent = read_node(USUAL, node({"Ready": "Unknown"}))
    assert with_node_health(pod(ready=False), silent).unreachable_at == 1000
    assert with_node_health(pod(created_at=1200), silent).unreachable_at == 1200
    assert with_node_health(pod(alive=False), silent).unreachable_at is None


def test_only_a_node_that_has_returned_overrules_the_pod():
    ready = read_node(USUAL, node({"Ready": "True"}))
    assert with_node_health(pod(unreachable_at=900), ready).unreachable_at is None
    assert with_node_health(pod(unreachable_at=1100), ready).unreachable_at == 1100
