"""The preference by which a pod avoids a node, as Karpenter and the scheduler read it."""

import json

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.replica import Replica
from oarlock.pods.build import Builder
from tests.support.manifests import kubeflow_job, role
from tests.support.waiting import eventually

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize("weights", [[100], [50, 20], [1]])
def test_the_users_preferences_stay_the_heaviest_and_ours_add_up_to_more(weights):
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    own = [{"weight": weight, "preference": zone} for weight in weights]
    workers = role(affinity={"nodeAffinity": {PREFERRED: own}})
    job = kubeflow_job("PyTorchJob", "j", {"Worker": workers})
    pod = Builder(kind_of(job).load(job)).pod(Replica("worker", 0), 1, avoid=("bad",))
    terms = pod["spec"]["affinity"]["nodeAffinity"][PREFERRED]
    assert sorted(terms, key=lambda term: -term["weight"])[: len(own)] == own
    assert sum(term["weight"] for term in terms[len(own) :]) > sum(weights)


@pytest.mark.parametrize(
    ("spec", "is_named"), [({}, True), ({"unschedulable": True}, False), (None, False)]
)
def test_a_node_that_is_gone_or_cordoned_is_not_named(tenant, operate, spec, is_named):
    node = tenant.namespace
    if spec is not None:
        body = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}, "spec": spec}
        tenant.kubectl("create", "-f", "-", input=json.dumps(body))
    job = kubeflow_job("PyTorchJob", "j", {"Worker": role(restart="OnFailure")})
    try:
        with operate():
            (pod,) = tenant.pods(tenant.create(job), 1)
            tenant.bind(pod, node)
            tenant.patch(
                "pods", pod, {"status": {"phase": "Failed", "reason": "NodeLost"}}, "status"
            )
            following = eventually(lambda: tenant.pods(job, attempt=1))[pod]
    finally:
        tenant.kubectl("delete", "node", node, "--ignore-not-found")
    assert (node in str(following["spec"].get("affinity"))) == is_named
