"""Gangs under Volcano's real scheduler.

It is not ours to install, so these run only where OARLOCK_TESTBED names a cluster that has it.
"""

import pytest

from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job
from tests.support.node import CASES, EXAMPLES, apply
from tests.support.operator import Operator, install_crds

pytestmark = pytest.mark.volcano


@pytest.fixture
def gangs(node):
    install_crds(node)
    tenant = Tenant(node)
    with Operator(node, "--gang-scheduler-name=volcano", f"--namespace={tenant.namespace}"):
        yield tenant
    tenant.delete("namespaces", tenant.namespace)


@pytest.mark.parametrize("example", ["pytorch", "volcano-pytorch"])
def test_a_master_and_its_workers_train_as_one_gang(gangs, example):
    job = apply(gangs, EXAMPLES / f"{example}.yaml")
    gangs.wait(job, 180, phase="Succeeded", restarts=0)
    assert {pod["spec"]["schedulerName"] for pod in gangs.pods(job).values()} == {"volcano"}


def test_a_gang_that_can_never_fit_names_the_shortfall(gangs):
    job = apply(gangs, CASES / "unschedulable-gang-names-the-shortfall.yaml")
    status = gangs.wait(job, 30, cause="GangNotAdmitted", saying="5000 cpu (5000 for each worker)")
    assert status["state"]["phase"] == "Pending"
    assert not any("nodeName" in pod["spec"] for pod in gangs.pods(job).values())


@pytest.mark.parametrize("free", [2, 11], ids=["held in the queue", "enqueued but unplaceable"])
def test_a_gang_that_does_not_fit_starts_no_pod_until_there_is_room(gangs, free):
    def offer(count):
        amounts = {"example.com/gpu": str(count)}
        gangs.patch(
            "nodes", "node-0", {"status": {"capacity": amounts, "allocatable": amounts}}, "status"
        )

    offer(free)
    job = pytorch_job()
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["template"]["spec"]["containers"][0]["resources"] = {"limits": {"example.com/gpu": 4}}
    gangs.create(job)
    gangs.wait(job, 30, cause="GangNotAdmitted", saying="needs 12 example.com/gpu")
    gangs.wait(job, saying=f"the cluster has only {free}")
    assert not any("nodeName" in pod["spec"] for pod in gangs.pods(job).values())
    offer(12)
    gangs.wait(job, 120, phase="Succeeded", restarts=0)
