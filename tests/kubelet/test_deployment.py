"""The operator as it is shipped: built into a wheel, run by its Deployment, with its own RBAC."""

import subprocess

import pytest

from testbed.environments import environment
from testbed.node import Node
from testbed.package import as_in_the_image
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, role, volcano_job

pytestmark = pytest.mark.kubelet

IMAGE = "oarlock.test/oarlock:1"
MX_MODE = {"jobMode": "MXTrain"}
EXEC = "import subprocess as s; s.run(['/etc/mpi/kubexec.sh', 'mpi-worker-0', 'true'], check=True)"
IDLE = "import time; time.sleep(600)"

JOBS = [
    kubeflow_job("PyTorchJob", "pytorch", {"Master": 1, "Worker": 1}),
    kubeflow_job("TFJob", "tensorflow", {"Worker": 2}),
    kubeflow_job("MXJob", "mxnet", {"Scheduler": 1, "Worker": 1}, spec=MX_MODE),
    kubeflow_job("XGBoostJob", "xgboost", {"Master": 1}),
    kubeflow_job("PaddleJob", "paddle", {"Worker": 1}),
    kubeflow_job("JAXJob", "jax", {"Worker": 1}),
    kubeflow_job("MPIJob", "mpi", {"Launcher": role(1, EXEC), "Worker": role(1, IDLE)}),
    volcano_job("volcano", plugins={"pytorch": [], "ssh": [], "env": []}),
]


@pytest.fixture
def installed(tmp_path):
    """A node of its own, since the shared one has an operator already."""
    venv = as_in_the_image(tmp_path)
    command = [venv / "bin/oarlock", "manifests", "--image", IMAGE, "--volcano-jobs"]
    with Node(tmp_path / "node") as node:
        node.load_self_contained_image(IMAGE, venv, environment("python"), user="65532")
        node.kubectl("create", "namespace", "kubeflow")
        node.kubectl("label", "namespace/kubeflow", "pod-security.kubernetes.io/enforce=restricted")
        node.kubectl("apply", "-f", "-", input=subprocess.check_output(command, text=True))
        node.kubectl("-n", "kubeflow", "rollout", "status", "deployment/oarlock", "--timeout=150s")
        yield node


@pytest.mark.timeout(600)
def test_a_job_of_each_kind_ends_under_the_shipped_deployment(installed):
    tenant = Tenant(installed)
    for job in JOBS:
        tenant.create(job)
    for job in JOBS:
        tenant.wait(job, 180, phase="Succeeded", restarts=0)
    logs = installed.kubectl(
        "-n", "kubeflow", "logs", "-l", "app.kubernetes.io/name=oarlock", "--tail=-1"
    )
    assert logs.stdout.count('"event": "leading"') == 1
    assert '"level": "error"' not in logs.stdout and '"level": "warning"' not in logs.stdout
