"""Two versions of MPIJob in one CRD, on a real API server."""

import base64
import json

from oarlock.install.manifests import manifests
from oarlock.kinds.registry import kind_named
from oarlock.manifest.writer import to_yaml
from testbed.apiserver import ApiServer
from tests.kinds.built import Built
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, mpi_v2_job
from tests.support.operator import Operator, install_crds
from tests.support.waiting import eventually


def v1_job(name):
    return kubeflow_job("MPIJob", name, {"Launcher": 1, "Worker": 1}, spec={"mainContainer": "mpi"})


def test_each_job_is_run_as_it_was_written_and_listed_once(cluster):
    old, new = cluster.create(v1_job("old")), cluster.create(mpi_v2_job("new", workers=1))
    assert "sshd" in str(cluster.pods(new, count=2)) and "sshd" not in str(cluster.pods(old, 2))
    key = cluster.get("secrets", "new-ssh")["data"]["ssh-privatekey"]
    assert b"PRIVATE KEY" in base64.b64decode(key)

    cluster.start("new-worker-0", "new-launcher")
    cluster.wait(new, phase="Running")
    rows = cluster.oarlock("get", "mpijob").stdout.splitlines()[1:]
    assert sorted(row.split()[0].rpartition("/")[2] for row in rows) == ["new", "old"]
    assert "Running" in cluster.oarlock("why", "mpijob/new").stdout
    cluster.finish("new-launcher")
    cluster.wait(new, phase="Succeeded")


def test_a_job_cannot_change_its_version(tenant):
    tenant.kubectl("create", "-f", "-", input=json.dumps(mpi_v2_job()))
    refused = tenant.kubectl("replace", "-f", "-", input=json.dumps(v1_job("train")), check=False)
    assert "exists in another apiVersion" in refused.stderr


def test_a_launcher_that_upstreams_batch_job_made_is_followed_to_its_end(tenant, operate):
    job = tenant.create(mpi_v2_job(workers=1))
    launcher, worker = Built(job).all("Pod").values()
    batch_job = {"apiVersion": "batch/v1", "kind": "Job", "name": "train-launcher", "uid": "1"}
    launcher["metadata"] |= {
        "name": "train-launcher-x7k2p",
        "ownerReferences": [batch_job | {"controller": True}],
    }
    launcher["spec"] = {"containers": [{"name": "mpi", "image": "i"}], "restartPolicy": "OnFailure"}
    for pod in (launcher, worker):
        del pod["metadata"]["labels"]["oarlock/attempt"], pod["metadata"]["annotations"]
        tenant.start(tenant.create(pod)["metadata"]["name"])
    running = {"conditions": [{"type": "Running", "status": "True"}]}
    tenant.patch("MPIJob.v2beta1", "train", {"status": running}, "status")

    with operate():
        tenant.wait(job, phase="Running")
        tenant.finish("train-launcher-x7k2p")
        tenant.wait(job, phase="Succeeded")
    assert set(tenant.pods(job)) == {"train-launcher-x7k2p", "train-worker-0"}


def test_a_job_that_was_stored_before_the_second_version_came_keeps_working(tmp_path):
    with ApiServer(tmp_path) as server:
        only_v1 = to_yaml(manifests(image=None, kinds=[kind_named("mpijob")]))
        server.kubectl("apply", "-f", "-", input=only_v1)
        server.wait_for_crds()
        tenant = Tenant(server)
        job = tenant.create(v1_job("old"))

        install_crds(server)
        shown = eventually(lambda: tenant.get("MPIJob.v2beta1", "old"))
        assert (shown["spec"]["dialect"], shown["spec"]["mainContainer"]) == ("v1", "mpi")
        with Operator(server):
            assert "kubectl-delivery" in str(tenant.pods(job, count=2))
            tenant.start("old-worker-0", "old-launcher")
            tenant.wait(job, phase="Running")
        assert tenant.get("MPIJob.v2beta1", "old")["spec"]["dialect"] == "v1"
