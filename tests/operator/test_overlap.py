"""No pod starts beside a rank of an earlier attempt, or of an earlier job of the same name."""

import pytest

from tests.support.manifests import kubeflow_job, pytorch_job, role
from tests.support.waiting import eventually

MASTER, WORKER = "train-master-0", "train-worker-0"


def running(tenant, **options):
    job = tenant.create(pytorch_job(workers=1, **options))
    for pod in tenant.pods(job, 2):
        tenant.bind(pod)
        tenant.start(pod)
    tenant.wait(job, phase="Running")
    return job


def remove_once_deleted(tenant, pod):
    eventually(lambda: "deletionTimestamp" in tenant.get("pods", pod)["metadata"])
    tenant.delete("pods", pod, grace=0)


def test_a_job_that_is_created_again_waits_for_every_old_rank(cluster):
    running(cluster)
    cluster.delete("pytorchjobs", "train")
    for service in cluster.list("services"):
        cluster.delete("services", service)
    cluster.delete("pods", MASTER, grace=0)
    job = cluster.create(pytorch_job(workers=1))
    cluster.wait(job, saying=f"the pod {WORKER} of an earlier job is still there")
    assert list(cluster.list("pods")) == [WORKER]
    cluster.delete("pods", WORKER, grace=0)
    cluster.pods(job, 2)


def test_a_new_attempt_waits_for_a_pod_that_lost_its_owner(cluster):
    job = running(cluster, restart="OnFailure")
    cluster.patch("pods", WORKER, {"metadata": {"ownerReferences": None}})
    remove_once_deleted(cluster, MASTER)
    cluster.wait(job, cause="Refused", saying="delete that pod")
    assert list(cluster.list("pods")) == [WORKER]
    cluster.delete("pods", WORKER, grace=0)
    cluster.pods(job, 2, attempt=1)


def test_a_new_attempt_waits_for_a_pod_that_lost_its_owner_and_its_labels(cluster):
    job = running(cluster, restart="OnFailure")
    cluster.patch("pods", WORKER, {"metadata": {"ownerReferences": None, "labels": None}})
    remove_once_deleted(cluster, MASTER)
    cluster.wait(job, cause="Refused", saying=f"the pod {WORKER} may still be training")
    assert list(cluster.list("pods")) == [WORKER]
    cluster.delete("pods", WORKER, grace=0)
    cluster.pods(job, 2, attempt=1)


@pytest.mark.parametrize("lost", [["ownerReferences"], ["ownerReferences", "labels"]])
def test_a_new_attempt_waits_for_an_mpi_launcher_that_lost_its_owner(cluster, lost):
    roles = dict.fromkeys(("Launcher", "Worker"), role(restart="OnFailure", container="mpi"))
    job = cluster.create(kubeflow_job("MPIJob", "train", roles))
    for pod in cluster.pods(job, 2):
        cluster.bind(pod)
        cluster.start(pod)
    cluster.wait(job, phase="Running")
    cluster.patch("pods", "train-launcher", {"metadata": dict.fromkeys(lost)})
    remove_once_deleted(cluster, WORKER)
    cluster.wait(job, cause="Refused", saying="the pod train-launcher may still be training")
    assert list(cluster.list("pods")) == ["train-launcher"]


def test_a_new_attempt_waits_for_a_pod_that_lost_its_labels_on_its_way_out(cluster):
    job = running(cluster, restart="OnFailure")
    cluster.delete("pods", WORKER)
    cluster.wait(job, attempt=1)
    cluster.patch("pods", WORKER, {"metadata": {"labels": None}})
    remove_once_deleted(cluster, MASTER)
    eventually(lambda: cluster.get("pods", WORKER)["metadata"].get("labels"))
    assert list(cluster.list("pods")) == [WORKER]
    cluster.delete("pods", WORKER, grace=0)
    cluster.pods(job, 2, attempt=1)


def test_a_wiped_status_starts_no_lone_rank(tenant, operate):
    with operate():
        job = running(tenant, restart="OnFailure")
    tenant.patch("pytorchjobs", "train", {"status": None}, "status")
    tenant.delete("pods", WORKER, grace=0)
    with operate():
        tenant.wait(job, phase="Restarting", retries=0, saying="no record of the job's pods")
        assert list(tenant.list("pods")) == [MASTER]
        remove_once_deleted(tenant, MASTER)
        tenant.pods(job, 2, attempt=1)


def test_a_wiped_status_leaves_a_whole_group_running(cluster):
    job = running(cluster)
    cluster.patch("pytorchjobs", "train", {"status": None}, "status")
    cluster.wait(job, phase="Running", attempt=0, restarts=0)


def test_a_finalizer_that_holds_an_old_rank_is_named(cluster):
    job = running(cluster, restart="OnFailure")
    cluster.patch("pods", WORKER, {"metadata": {"finalizers": ["example.com/backup"]}})
    cluster.delete("pods", WORKER, grace=0)
    remove_once_deleted(cluster, MASTER)
    cluster.wait(job, 60, cause="StuckTerminating", saying="the finalizer example.com/backup")


def test_deleting_a_namespace_fails_none_of_its_jobs(tenant, operate):
    with operate() as operator:
        job = running(tenant, restart="Never")
        tenant.delete("namespaces", tenant.namespace)
        eventually(lambda: "being terminated" in tenant.request("POST", "events", json={}).text)
        tenant.delete("pods", WORKER, grace=0)
        eventually(lambda: "namespace is being deleted" in operator.log.read_text())
        assert tenant.status(job)["oarlock"]["phase"] == "Running"
        assert operator.metric("training_operator_jobs_failed_total") == 0
