import re

import pytest

from tests.support.manifests import kubeflow_job, pytorch_job, role
from tests.support.node import EXAMPLES, apply, kill
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet


def weights(log):
    return re.search(r"^weights (\w+)$", log, re.MULTILINE)[1]


def test_the_example_trains_and_a_killed_worker_changes_nothing_but_the_attempt(live):
    job = apply(live, EXAMPLES / "pytorch.yaml")
    live.kubectl("wait", "--for=condition=Succeeded", "pytorchjob/ddp", "--timeout=120s")
    assert live.kubectl("get", "pytorchjobs").stdout.split()[:5] == [
        *("NAME", "STATE", "AGE"),
        *("ddp", "Succeeded"),
    ]
    undisturbed = live.log("ddp-master-0")
    losses = [float(each) for each in re.findall(r"loss (\S+)", undisturbed)]
    assert losses[-1] < losses[0] / 10

    live.kubectl("delete", "-f", str(EXAMPLES / "pytorch.yaml"), "--cascade=foreground")
    apply(live, EXAMPLES / "pytorch.yaml")
    eventually(lambda: "step 20 " in live.log("ddp-master-0"), 120)
    kill(live.get("pods", "ddp-worker-1"))

    ours = live.wait(job, 120, phase="Succeeded", restarts=1, retries=1)["oarlock"]
    assert [(each["replica"], each["exitCode"]) for each in ours["setbacks"]] == [("worker-1", 137)]
    assert re.search(r"resumed from step [1-9]", live.log("ddp-master-0"))
    assert weights(live.log("ddp-master-0")) == weights(undisturbed)


def test_a_worker_reaches_each_new_master_by_name_on_any_port_at_the_first_try(live):
    master = """
import os, socket, sys
server = socket.create_server((os.environ["MASTER_ADDR"], 40123))
server.accept()
sys.exit(os.environ["OARLOCK_ATTEMPT"] == "0")
"""
    worker = """
import os, socket, time
assert os.environ["MASTER_ADDR"] == "names-master-0"
address = socket.gethostbyname("names-master-0")
while socket.socket().connect_ex((address, 40123)):
    time.sleep(0.1)
"""
    roles = {"Master": role(1, master), "Worker": role(1, worker)}
    job = live.create(kubeflow_job("PyTorchJob", "names", roles, activeDeadlineSeconds=90))
    ours = live.wait(job, 120, phase="Succeeded")["oarlock"]
    assert [each["replica"] for each in ours["setbacks"]] == ["master-0"]


def test_the_masters_name_is_in_cluster_dns_too(live):
    job = live.create(pytorch_job("dns", workers=0, script="import time; time.sleep(600)"))
    live.wait(job, 60, phase="Running")
    address = live.get("pods", "dns-master-0")["status"]["podIP"]
    eventually(lambda: address in live.kubectl("get", "endpointslices").stdout)
    name = f"dns-master-0.{live.namespace}.svc.cluster.local."
    lookup = f"import socket; print(socket.gethostbyname('{name}'))"
    assert (
        live.kubectl("exec", "dns-master-0", "--", "python", "-c", lookup).stdout.strip() == address
    )


def test_jobs_run_in_a_namespace_of_the_restricted_security_level(live):
    live.patch(
        "namespaces",
        live.namespace,
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
    )
    job = pytorch_job("restricted", workers=1)
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["template"]["spec"]["containers"][0]["securityContext"] = {
            "runAsNonRoot": True,
            "runAsUser": 1000,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        each["template"]["spec"]["containers"][0] |= {
            "image": "alpine:3.10",
            "command": ["grep", "restricted-master-0", "/etc/hosts"],
        }
    live.wait(live.create(job), 60, phase="Succeeded", restarts=0)
