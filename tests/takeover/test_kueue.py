"""A PyTorchJob's whole life under Kueue's real manager."""

import pytest

from testbed.apiserver import ApiServer
from tests.support.cluster import Tenant
from tests.support.kueue import PRIORITY_LABEL, QUEUE_LABEL, Kueue, needs_kueue
from tests.support.manifests import pytorch_job
from tests.support.operator import Operator, install_crds
from tests.support.waiting import eventually

pytestmark = [needs_kueue, pytest.mark.slow]


@pytest.fixture
def queued(tmp_path):
    with ApiServer(tmp_path) as server:
        install_crds(server)
        with Operator(server), Kueue(server, "kubeflow.org/pytorchjob") as kueue:
            tenant = Tenant(server)
            kueue.queue(tenant, cpu=2)
            kueue.priority("high", 100)
            yield tenant, kueue


def two_cores(name, **labels):
    job = pytorch_job(name, workers=1, backoffLimit=0)
    job["metadata"]["labels"] = {QUEUE_LABEL: "queue", **labels}
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 1}}
    return job


def test_a_job_is_queued_admitted_preempted_held_and_finished(queued):
    tenant, kueue = queued

    def why_says(*phrases):
        def said():
            text = " ".join(tenant.oarlock("why", "train").stdout.split())
            assert all(phrase in text for phrase in phrases), text
            return True

        eventually(said, 60)

    def run(job):
        tenant.wait(job, 60, phase="Created")
        tenant.start(*tenant.pods(job, 2))
        tenant.wait(job, phase="Running", retries=0)

    def finish(job):
        tenant.finish(*tenant.pods(job))
        eventually(lambda: "Finished" in kueue.conditions(tenant, job))

    run(first := tenant.create(two_cores("first")))
    job = tenant.create(two_cores("train"))
    why_says("queued in queue", "insufficient unused quota for cpu")
    finish(first)

    # Pending pods hold their quota too.
    pending = {"active": 1, "pending": 1}.items()
    eventually(lambda: pending <= tenant.status(job)["replicaStatuses"]["Master"].items())
    run(job)
    why_says("Running")

    urgent = tenant.create(two_cores("urgent", **{PRIORITY_LABEL: "high"}))
    why_says("Kueue preempted it, which cost no retry")
    run(urgent)
    assert not tenant.pods(job)
    finish(urgent)
    run(job)

    assert tenant.oarlock("suspend", "train").returncode == 0
    tenant.wait(job, phase="Suspended")
    # Another job gets the quota, and when that is free again this one still does not.
    run(later := tenant.create(two_cores("later")))
    finish(later)
    why_says("holds it until it is resumed", "oarlock resume train")
    assert not tenant.pods(job) and "Admitted" not in kueue.conditions(tenant, job)
    assert tenant.oarlock("resume", "train").returncode == 0
    run(job)
    finish(job)
    tenant.wait(job, phase="Succeeded", retries=0)
    why_says("Succeeded")
