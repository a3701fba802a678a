"""`why` on a cluster: what it adds to the status, and what it says when that is absent."""

import time

import pytest
import yaml

from oarlock.install.manifests import LEASE_NAME
from oarlock.lifecycle import teardown
from oarlock.model.text import format_time
from oarlock.model.timing import Timing
from testbed.apiserver import ApiServer
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job, volcano_job
from tests.support.operator import install_crds
from tests.support.replicated import runtime, trainjob
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def _unserved(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("unserved")) as server:
        install_crds(server)
        yield server


@pytest.fixture
def unserved(_unserved, aim, monkeypatch):
    """A namespace with the CRDs and no operator, and a `why` that has no patience."""
    for name in ("FIRST_STATUS_SECONDS", "RECHECK_SECONDS"):
        monkeypatch.setattr(f"oarlock.client.cluster.why.{name}", 0)
    tenant = Tenant(_unserved)
    aim(_unserved, tenant.namespace)
    return tenant


def write_status(tenant, plural, status):
    tenant.patch(plural, "train", {"status": status}, "status")


def ours(phase, cause, message):
    counts = {"attempt": 0, "restarts": 0, "retries": 0}
    return {"oarlock": {"version": 1, "phase": phase, "cause": cause, "message": message, **counts}}


def test_a_crash_comes_with_its_evidence_and_attempts(oarlock, cluster):
    job = pytorch_job(workers=1, backoffLimit=1)
    cluster.create(job)
    for attempt in range(2):
        cluster.pods(job, 2, attempt)
        cluster.finish("train-worker-0", code=137, reason="OOMKilled", log=f"\x1b[2Jtry {attempt}")
    status = cluster.wait(job, phase="Failed")
    out = oarlock("why", "train").out
    headline, sentence, *_ = out.splitlines()
    assert headline == "PyTorchJob train: Failed, RetriesUsedUp (1 restart)"
    assert sentence == status["conditions"][-1]["message"]
    assert "worker-0: attempt 1, exit code 137, OOMKilled\n    | try 1\n" in out
    assert "resources.limits.memory" in out and "raise backoffLimit" not in out
    assert out.count("OutOfMemory: worker-0, exit code 137") == 2


def test_a_pod_that_outstays_its_ended_job_is_named(oarlock, cluster, monkeypatch):
    monkeypatch.setattr(teardown, "TIMING", Timing(stuck_after=0))
    job = cluster.create(pytorch_job(workers=1))
    cluster.edit(job, {"metadata": {"annotations": {"oarlock/finish-grace": "0s"}}})
    cluster.pods(job, 2)
    cluster.bind("train-worker-0", node="dead-node")
    cluster.finish("train-master-0")
    cluster.wait(job, phase="Succeeded")
    assert "worker-0 never ran" in oarlock("why", "train").out

    cluster.delete("pods", "train-worker-0", grace=1)
    eventually(lambda: "stuck terminating" in oarlock("why", "train").out)
    out = " ".join(oarlock("why", "train").out.split())
    assert "Pod train-worker-0 is stuck terminating on dead-node." in out
    assert "--force" in out


def test_replicas_with_one_cause_make_one_line(oarlock, cluster):
    job = pytorch_job(workers=12, master=False)
    cluster.create(job)
    refusal = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes: untolerated taint"}
    for name, pod in cluster.pods(job, 12).items():
        cluster.patch("pods", name, {"status": {"conditions": [refusal]}}, "status")
        about = {"kind": "Pod", **{k: pod["metadata"][k] for k in ("name", "namespace", "uid")}}
        event = {"type": "Warning", "reason": "FailedScheduling", "message": f"{name} has no node"}
        cluster.create(
            {"kind": "Event", "metadata": {"name": name}, "involvedObject": about, **event}
        )
    cluster.wait(job, saying="worker-0..11: unschedulable")
    why = oarlock("why", "train", "-o", "json").json()
    assert why["cause"] == "Unschedulable"
    assert [each["text"] for each in why["evidence"]] == [
        "worker-0..11: unschedulable, no node fits (0/1 nodes: untolerated taint)",
        "Event for worker-0..11, FailedScheduling: POD has no node",
    ]


def test_a_queued_job_is_not_to_be_resumed_by_hand(oarlock, cluster, save):
    job = pytorch_job(suspend=True)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "gpus"}
    cluster.create(job)
    out = oarlock("why", "-f", save(job)).out
    assert "Kueue has not admitted it from gpus" in out
    assert "oarlock resume" not in out


def test_a_job_left_to_another_controller(oarlock, cluster):
    cluster.create(pytorch_job(managedBy="kueue.x-k8s.io/multikueue"))
    why = oarlock("why", "train", "-o", "json").json()
    assert why["cause"] == "ManagedElsewhere"
    assert "kueue.x-k8s.io/multikueue" in why["message"]


def test_a_job_with_no_status_has_no_operator(oarlock, unserved):
    unserved.create(pytorch_job())
    assert "No operator is serving this job: it has no status" in oarlock("why", "train").out


def test_a_lease_that_ran_out_means_no_operator(oarlock, unserved):
    unserved.create(pytorch_job())
    write_status(unserved, "pytorchjobs", ours("Running", "Training", "All is well."))
    renewed = format_time(time.time(), precise=True).replace("Z", "000Z")
    spec = {"holderIdentity": "gone", "renewTime": renewed, "leaseDurationSeconds": 600}
    unserved.create({"kind": "Lease", "metadata": {"name": LEASE_NAME}, "spec": spec})
    assert "Running, Training" in oarlock("why", "train").out
    unserved.patch("leases", LEASE_NAME, {"spec": {"leaseDurationSeconds": 1}})
    eventually(lambda: "Lease ran out" in oarlock("why", "train").out)
    unserved.delete("leases", LEASE_NAME)


def test_a_status_that_has_long_lagged_means_no_operator(oarlock, unserved, monkeypatch):
    unserved.create(pytorch_job(suspend=True))
    write_status(unserved, "pytorchjobs", ours("Running", "Training", "All is well."))
    assert "NoOperator" not in oarlock("why", "train").out
    monkeypatch.setattr("oarlock.client.cluster.why.CATCH_UP_SECONDS", 0)
    assert "it should be suspended, but for" in oarlock("why", "train").out


def test_a_trainjob_is_read_with_its_own_runtime(oarlock, unserved, monkeypatch):
    monkeypatch.setattr("oarlock.client.cluster.why.CATCH_UP_SECONDS", 0)
    unserved.create(runtime())
    unserved.create(trainjob(runtime="own", suspend=True))
    write_status(unserved, "trainjobs", ours("Running", "Training", "All is well."))
    assert "it should be suspended, but for" in oarlock("why", "train").out


def test_upstreams_status_is_explained_from_the_pods(oarlock, unserved, save):
    job = unserved.create(pytorch_job(workers=0))
    running = {"type": "Running", "status": "True", "message": "PyTorchJob train is running."}
    write_status(unserved, "pytorchjobs", {"conditions": [running]})
    assert "Running, Training\nPyTorchJob train is running." in oarlock("why", "train").out

    *_, pod = yaml.safe_load_all(oarlock("render", "-n", unserved.namespace, save(job)).out)
    owner = {key: job[key] for key in ("apiVersion", "kind")}
    pod["metadata"]["ownerReferences"] = [owner | {"name": "train", "uid": job["metadata"]["uid"]}]
    unserved.create(pod)
    refusal = {"type": "PodScheduled", "status": "False", "message": "no nodes"}
    unserved.patch("pods", "train-master-0", {"status": {"conditions": [refusal]}}, "status")
    assert "Waiting for master-0: unschedulable" in oarlock("why", "train").out


def test_a_job_that_volcano_aborted(oarlock, unserved):
    unserved.create(volcano_job())
    write_status(unserved, "jobs", {"state": {"phase": "Aborted"}})
    out = oarlock("why", "train").out
    assert out.startswith("VolcanoJob train: Failed, Aborted\nThe job is Aborted.\n")
    assert "AbortJob" in out
