"""Whatever one job holds, and however its pods are refused, the others are served."""

import json
import socket

import pytest

from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job
from tests.support.operator import install_rbac, kubeconfig_with
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("strain")


def pod_spec(job):
    return job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]


def is_served(tenant, name="healthy"):
    return tenant.pods(tenant.create(pytorch_job(name)), 3)


def status_text(tenant, name):
    """As text, since Python's own parser cannot read the deepest jobs either."""
    return tenant.request("GET", "pytorchjobs", name).text.rpartition('"status":{"c')[2]


@pytest.mark.parametrize("depth", [300, 1100, 9000])
def test_a_deeply_nested_job_fails_alone(tenant, operate, depth):
    def submit(name):
        pod_spec(job := pytorch_job(name))["deep"] = "HERE"
        text = json.dumps(job).replace('"HERE"', "[" * depth + "]" * depth)
        headers = {"Content-Type": "application/json"}
        assert tenant.request("POST", "pytorchjobs", data=text, headers=headers).ok

    try:
        submit("listed")
        with operate():
            submit("watched")
            assert is_served(tenant)
            why = "template.spec.deep[0][0][0]: is nested more than 100 levels"
            eventually(lambda: all(why in status_text(tenant, n) for n in ("listed", "watched")))
    finally:
        tenant.request("DELETE", "pytorchjobs")


def test_jobs_that_are_costly_to_read_or_to_plan_do_not_cost_the_lease(tenant, operate):
    pod_spec(keys := pytorch_job("keys")).update({f"unknown{n}": n for n in range(15_000)})
    tasks = [task(f"t{number}", 0) for number in range(374)] + [task("last")]
    for number, spread in enumerate(tasks):
        spread["template"]["spec"] |= {f"unknown{number}x{n}": n for n in range(40)}
    wide = kubeflow_job("TFJob", "wide", {"Worker": 50_000})
    election = "--leader-elect", f"--leader-election-namespace={tenant.namespace}"
    with operate(*election) as operator:
        for job in (keys, volcano_job("spread", tasks), wide):
            tenant.create(job)
        assert is_served(tenant)
        eventually(lambda: tenant.get("services", "wide-worker-0"), 120)
        tenant.delete("tfjobs", "wide")
        eventually(lambda: "status" in tenant.get("jobs", "spread"), 120)
        tenant.pods(keys, 3)
        assert operator.metric("oarlock_leader") == 1


def test_a_record_with_a_huge_range_is_left_alone_and_an_event_says_why(cluster):
    cluster.wait(job := cluster.create(pytorch_job()), phase="Created")
    record = {"oarlock": {"launched": ["worker-0..99999999999"]}}
    cluster.patch("pytorchjobs", "train", {"status": record}, "status")
    eventually(lambda: "UnreadableStatus" in cluster.events(job))
    assert is_served(cluster)


def test_a_job_with_no_room_for_its_status_gets_no_pods(tenant, operate):
    def of_size(name, size):
        pod_spec(job := pytorch_job(name))["containers"][0]["args"] = ["x" * size]
        return job

    # The largest that etcd takes, to within 200 bytes.
    fits, too_large = 1_560_000, 1_580_000
    while too_large - fits > 200:
        size = (fits + too_large) // 2
        taken = tenant.request("POST", "pytorchjobs", json=of_size("full", size)).ok
        fits, too_large = (size, too_large) if taken else (fits, size)
        tenant.request("DELETE", "pytorchjobs", "full")
    full, large = (tenant.create(of_size(*how)) for how in (("full", fits), ("large", 1_200_000)))
    with operate():
        tenant.wait(large, phase="Failed", saying="leaves room for its status")
        eventually(lambda: "TooLarge" in tenant.events(full))
        assert not tenant.list("pods")
    tenant.request("DELETE", "pytorchjobs")


def test_forty_jobs_behind_a_hanging_webhook_hold_up_no_other(tenant, operate):
    """The webhook never answers, so the healthy job is served while all forty still wait."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as silent, operate():
        label = {"key": "training.kubeflow.org/job-name", "operator": "NotIn"}
        tenant.add_webhook(
            "hang.oarlock.test",
            "pods",
            clientConfig={"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            objectSelector={"matchExpressions": [label | {"values": ["healthy"]}]},
        )
        tenant.kubectl("get", "validatingwebhookconfiguration", tenant.namespace)
        jobs = [tenant.create(pytorch_job(f"hung-{number}", workers=7)) for number in range(40)]
        assert len(is_served(tenant)) == len(tenant.list("pods"))
        answered = [name for name, job in tenant.list("pytorchjobs").items() if "status" in job]
        assert set(answered) <= {"healthy"}
        silent.close()
        tenant.wait(jobs[-1], 60, cause="Refused", saying="hang.oarlock.test")
        tenant.kubectl("delete", "validatingwebhookconfiguration", tenant.namespace)


@pytest.mark.parametrize("change", ["suspend", "delete"])
def test_a_pass_stops_when_its_job_does(tenant, operate, change):
    """The rate limit makes the pass last a minute and a half, unless it stops."""
    with operate("--enable-scheme=tfjob", "--kube-api-qps=40", "--kube-api-burst=1") as operator:
        job = tenant.create(kubeflow_job("TFJob", "wide", {"Worker": 2000}))
        eventually(lambda: tenant.list("services"))
        if change == "suspend":
            tenant.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
            tenant.wait(job, 30, phase="Suspended")
        else:
            tenant.delete("tfjobs", "wide")
        eventually(lambda: operator.metric("oarlock_reconcile_seconds_count"))
        assert len(tenant.list("services")) < 400
        assert not tenant.list("pods")


@pytest.mark.slow
def test_readiness_and_a_metric_show_a_stuck_watch(tenant, operate, tmp_path):
    kubeconfig = kubeconfig_with(tenant.server, tmp_path, {"token": install_rbac(tenant)})
    with operate(kubeconfig=kubeconfig) as operator:
        assert operator.metric("oarlock_watch_stuck") == 0
        tenant.kubectl("delete", "clusterrolebinding", "oarlock")
        eventually(lambda: operator.metric("oarlock_watch_stuck", resource="pods"), 120, 1)
        assert "is stuck" in operator.get("/readyz") and "forbidden" in operator.get("/readyz")
        install_rbac(tenant)
        eventually(lambda: operator.get("/readyz") == "ok", 60, 1)
        assert is_served(tenant)
