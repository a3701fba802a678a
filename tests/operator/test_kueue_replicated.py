"""Real Kueue, with TrainJobs, JobSets and MPIJobs of v2beta1."""

import pytest

from testbed.apiserver import ApiServer
from tests.support.cluster import Tenant
from tests.support.kueue import PRIORITY_LABEL, QUEUE_LABEL, Kueue, needs_kueue
from tests.support.manifests import mpi_v2_job
from tests.support.operator import Operator, install_crds
from tests.support.replicated import jobset, replicated, runtime, trainjob
from tests.support.waiting import eventually

pytestmark = [needs_kueue, pytest.mark.slow]

ONE_CORE = {"requests": {"cpu": "1"}}


def mpijob(name):
    job = mpi_v2_job(name, workers=1)
    for role in job["spec"]["mpiReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0]["resources"] = ONE_CORE
    return job


JOBS = {
    "mpijob": mpijob,
    "trainjob": lambda name: trainjob(2, "own", name=name, trainer={"resourcesPerNode": ONE_CORE}),
    "jobset": lambda name: jobset(replicated("node", 2, main={"resources": ONE_CORE}), name=name),
}


@pytest.fixture(scope="module")
def kueue(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kueue")) as server:
        install_crds(server)
        integrations = (
            "trainer.kubeflow.org/trainjob",
            "jobset.x-k8s.io/jobset",
            "kubeflow.org/mpijob",
        )
        with Operator(server), Kueue(server, *integrations) as running:
            yield running


@pytest.mark.parametrize("kind", JOBS)
def test_kueue_admits_preempts_and_finishes(kueue, kind):
    tenant = Tenant(kueue.server)
    tenant.create(runtime())
    queue = kueue.queue(tenant, cpu=2)

    def submit(name, priority):
        job = JOBS[kind](name)
        labels = {QUEUE_LABEL: queue, PRIORITY_LABEL: kueue.priority(name, priority)}
        job["metadata"]["labels"] = labels
        return tenant.create(job)

    def finish(job):
        pods = tenant.pods(job, count=2)
        tenant.start(*pods)
        tenant.wait(job, phase="Running")
        tenant.finish(*(pod for pod in pods if "-worker-" not in pod))
        tenant.wait(job, 90, phase="Succeeded", retries=0)
        eventually(lambda: "Finished" in kueue.conditions(tenant, job), 60)

    low = submit("low", 1)
    assert low["spec"].get("runPolicy", low["spec"])["suspend"]
    tenant.wait(low, 90, phase="Created", cause="Starting")
    for pod in tenant.pods(low, count=2):
        tenant.bind(pod)
        tenant.start(pod)
    tenant.wait(low, phase="Running")

    high = submit("high", 2)
    tenant.wait(low, 90, phase="Suspended")
    tenant.wait(high, phase="Suspended", saying="queued")
    assert "Admitted" not in kueue.conditions(tenant, high), "the old pods still hold the room"
    for pod in tenant.pods(low, count=2):
        tenant.delete("pods", pod, grace=0)
    tenant.wait(high, 90, phase="Created", cause="Starting")
    finish(high)
    tenant.wait(low, 90, phase="Created", cause="Starting")
    finish(low)
