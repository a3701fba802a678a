"""Upstream's pods with real ranks in them, and a real Helm release."""

from pathlib import Path

import pytest

from testbed.environments import environment
from testbed.node import Node
from testbed.package import as_in_the_image
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job
from tests.support.node import apply
from tests.support.operator import Operator, install_crds
from tests.support.waiting import eventually
from tests.takeover.helm import CHART, helm
from tests.takeover.recorded import Recorded

pytestmark = [pytest.mark.kubelet, pytest.mark.slow, pytest.mark.timeout(900)]

IMAGE = "oarlock.test/oarlock:1"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A node of its own, since the shared one has an operator already."""
    with Node(tmp_path_factory.mktemp("bare")) as node:
        yield node


def test_helm_installs_a_working_operator_and_uninstalls_no_job(bare, tmp_path):
    venv = as_in_the_image(tmp_path)
    bare.load_self_contained_image(IMAGE, venv, environment("python"), user="65532")
    release = "oarlock", "--namespace=kubeflow"
    options = f"--set=image={IMAGE},replicas=1", "--create-namespace", "--take-ownership", "--wait"
    helm("install", *release, CHART, *options, env=bare.env)
    tenant = Tenant(bare)
    done = tenant.create(pytorch_job("done", workers=1))
    running = tenant.create(pytorch_job("running", 1, script="import time; time.sleep(900)"))
    tenant.wait(done, 180, phase="Succeeded")
    tenant.wait(running, 180, phase="Running")
    assert tenant.oarlock("doctor").returncode == 0
    jobs, pods = tenant.list("pytorchjobs"), tenant.pods(running)
    helm("uninstall", *release, "--wait", env=bare.env)
    assert not bare.kubectl("-n", "kubeflow", "get", "deployments", "-o", "name").stdout
    assert (tenant.list("pytorchjobs"), tenant.pods(running)) == (jobs, pods)
    tenant.delete("namespaces", tenant.namespace)


def test_adopted_torchrun_ranks_lose_a_worker_and_train_on(bare):
    install_crds(bare)
    tenant, names = Tenant(bare), ("e-torch-worker-0", "e-torch-worker-1")
    job = Recorded("elastic-torchrun").restore(tenant, statuses=False)
    eventually(lambda: all("FORMED" in tenant.log(name) for name in names), 300, interval=1)
    adopted = tenant.get("pods", names[0])["metadata"]["uid"]
    with Operator(bare, f"--namespace={tenant.namespace}"):
        tenant.wait(job, phase="Running", restarts=0)
        assert tenant.get("pods", names[0])["metadata"]["uid"] == adopted
        tenant.delete("pods", names[1], grace=1)
        eventually(lambda: len(tenant.pods(job, attempt=1)) == 2, 120)
        # A group forms only once both are in it.
        eventually(lambda: "FORMED" in tenant.log(names[1]), 300, interval=1)
        tenant.wait(job, phase="Running", restarts=1, cause="Training")


def test_an_mpi_launcher_keeps_its_account_and_workers_share_the_nodes_network(bare):
    install_crds(bare)
    tenant = Tenant(bare)
    with Operator(bare, f"--namespace={tenant.namespace}"):
        job = apply(tenant, Path(__file__).with_name("mpi-keeps-the-service-account.yaml"))
        tenant.wait(job, 180, phase="Succeeded")
    assert tenant.get("pods", "mpi-sa-launcher")["spec"]["serviceAccountName"] == "bucket-reader"
    assert tenant.log("mpi-sa-launcher").split() == ["up", "up", "TRAINED"]
