"""Jobs, pods and Services as Training Operator v1.9 leaves them."""

import pytest

from tests.support.manifests import pytorch_job, template
from tests.support.waiting import eventually
from tests.takeover.recorded import STATES, WITH_A_LOSS, Recorded

LONG_AGO = "2024-01-01T00:00:00Z"


def condition(name):
    return {
        "type": name,
        "status": "True",
        "reason": f"PyTorchJob{name}",
        "lastTransitionTime": LONG_AGO,
    }


def left_by_upstream(tenant, name, *conditions, **run_policy):
    job = tenant.create(pytorch_job(name, workers=2, **run_policy))
    owner = {key: job[key] for key in ("apiVersion", "kind")}
    owner |= {"name": name, "uid": job["metadata"]["uid"], "controller": True}
    for role, index in (("master", 0), ("worker", 0), ("worker", 1)):
        labels = {
            "training.kubeflow.org/job-name": name,
            "training.kubeflow.org/operator-name": "pytorchjob-controller",
            "training.kubeflow.org/replica-type": role,
            "training.kubeflow.org/replica-index": str(index),
        }
        metadata = {"name": f"{name}-{role}-{index}", "labels": labels, "ownerReferences": [owner]}
        service = {
            "clusterIP": "None",
            "selector": labels,
            "ports": [{"name": "pytorchjob-port", "port": 23456}],
        }
        tenant.create({"kind": "Service", "metadata": metadata, "spec": service})
        tenant.create({"kind": "Pod", "metadata": metadata, **template(restartPolicy="OnFailure")})
        tenant.start(metadata["name"])
    status = {
        "conditions": [condition(each) for each in ("Created", *conditions)],
        "replicaStatuses": {"Master": {"active": 1}, "Worker": {"active": 2}},
        "startTime": LONG_AGO,
    }
    return tenant.patch("pytorchjobs", name, {"status": status}, "status")


def test_running_pods_are_not_touched_and_the_job_goes_on_to_succeed(tenant, operate):
    job = left_by_upstream(tenant, "old", "Running")
    pods, services = tenant.pods(job), tenant.list("services")
    with operate():
        status = tenant.wait(job, phase="Running", restarts=0)
        assert status["startTime"] == status["conditions"][-1]["lastTransitionTime"] == LONG_AGO
        assert tenant.pods(job) == pods
        for name, service in tenant.list("services").items():
            assert service["metadata"]["uid"] == services.pop(name)["metadata"]["uid"]
        assert not services
        tenant.finish(*pods)
        tenant.wait(job, phase="Succeeded", restarts=0)


def test_a_crash_after_the_takeover_restarts_the_group_our_way(tenant, operate):
    job = left_by_upstream(tenant, "old", "Running")
    with operate():
        tenant.wait(job, phase="Running")
        crashed = {
            "name": "pytorch",
            "restartCount": 1,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 3}},
        }
        tenant.patch("pods", "old-worker-1", {"status": {"containerStatuses": [crashed]}}, "status")
        pods = tenant.pods(job, 3, attempt=1)
        assert {each["spec"]["restartPolicy"] for each in pods.values()} == {"Never"}
        # The restart that the kubelet had made, and ours.
        tenant.wait(job, retries=2, saying="worker-1")


def test_a_finished_job_keeps_its_status_and_still_expires(tenant, operate):
    kept = left_by_upstream(tenant, "kept", "Succeeded", cleanPodPolicy="None")
    left_by_upstream(tenant, "expired", "Failed", ttlSecondsAfterFinished=60)
    with operate():
        eventually(lambda: tenant.get("pytorchjobs", "expired") is None)
        tenant.pods(tenant.create(pytorch_job("new")), 3)
        assert tenant.get("pytorchjobs", "kept") == kept


def test_no_recorded_state_loses_a_pod_or_a_service_to_the_switch(tenant, operate):
    jobs = [Recorded(name).restore(tenant) for name in STATES if name not in WITH_A_LOSS]
    pods, services = tenant.list("pods"), tenant.list("services")
    with operate():
        for job in jobs:
            if job["status"]["conditions"][-1]["type"] not in ("Succeeded", "Failed"):
                assert (
                    eventually(lambda job=job: tenant.status(job).get("oarlock"))["restarts"] == 0
                )
        tenant.wait(tenant.create(pytorch_job("new")), restarts=0)
    assert pods.items() <= tenant.list("pods").items()
    for name, service in services.items():
        assert tenant.get("services", name)["metadata"]["uid"] == service["metadata"]["uid"]
    for job in jobs:
        ended = {"Succeeded", "Failed"} & {entry["type"] for entry in job["status"]["conditions"]}
        now = tenant.status(job)
        assert now == job["status"] if ended else "completionTime" not in now


def test_a_job_that_another_controller_rewrites_is_left_alone(cluster):
    job = cluster.create(pytorch_job(workers=1))
    cluster.start(*cluster.pods(job, 2))
    cluster.wait(job, phase="Running")
    theirs = {"oarlock": None, "conditions": [condition("Created"), condition("Restarting")]}
    cluster.patch("pytorchjobs", "train", {"status": theirs}, "status")
    eventually(lambda: "RivalController" in cluster.events(job))
    cluster.finish("train-master-0", code=1)
    assert "Another controller acts on this job" in cluster.oarlock("why", "train").stdout
    assert len(cluster.pods(job, attempt=0)) == 2 and "oarlock" not in cluster.status(job)
    assert cluster.operator.metric("oarlock_rivals_total", job_namespace=cluster.namespace) == 1


@pytest.mark.slow
def test_a_job_is_taken_back_once_its_rival_has_stopped_making_pods(cluster):
    job = cluster.create(pytorch_job(workers=1))
    ours = cluster.pods(job, 2)["train-worker-0"]["metadata"]
    cluster.wait(job, restarts=0)
    labels = {key: value for key, value in ours["labels"].items() if "kubeflow" in key}
    metadata = {"name": "theirs", "labels": labels, "ownerReferences": ours["ownerReferences"]}
    cluster.create({"kind": "Pod", "metadata": metadata, **template()})
    eventually(lambda: "RivalController" in cluster.events(job))
    cluster.delete("pods", "theirs")
    cluster.finish("train-master-0", code=1)
    cluster.wait(job, 90, restarts=1)
