"""The operator against a real API server, with the test as the kubelet."""

import base64

import pytest
from cryptography.hazmat.primitives import serialization

from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, role, task, template, volcano_job
from tests.support.node import EXAMPLES, job_in
from tests.support.waiting import eventually

TRAIN = ("train-master-0", "train-worker-0", "train-worker-1")


def uids(pods):
    return {name: pod["metadata"]["uid"] for name, pod in pods.items()}


def running(cluster, job):
    cluster.create(job)
    cluster.wait(job, phase="Created")
    cluster.start(*cluster.pods(job))
    cluster.wait(job, phase="Running")
    return job


def test_a_job_goes_from_created_to_succeeded_with_one_service_and_one_event(cluster):
    job = running(cluster, pytorch_job())
    assert list(cluster.list("services")) == ["train-master-0"]
    cluster.finish(*TRAIN)
    status = cluster.wait(job, phase="Succeeded")
    assert [(each["type"], each["status"]) for each in status["conditions"]] == [
        ("Created", "True"),
        ("Running", "False"),
        ("Succeeded", "True"),
    ]
    assert status["replicaStatuses"]["Worker"]["succeeded"] == 2
    assert eventually(lambda: cluster.events(job)) == ["PyTorchJobSucceeded"]
    for outcome in ("created", "successful"):
        name = f"training_operator_jobs_{outcome}_total"
        assert (
            cluster.operator.metric(name, job_namespace=cluster.namespace, framework="pytorch") == 1
        )
    assert cluster.operator.metric("oarlock_time_to_running_seconds_count") >= 1
    key = f"pytorchjob/{cluster.namespace}/train"
    phases = [line["phase"] for line in cluster.operator.lines() if line.get("job") == key]
    assert list(dict.fromkeys(phases)) == ["Created", "Running", "Succeeded"]


def test_the_only_default_that_is_stored_is_an_empty_run_policy(cluster):
    job = pytorch_job()
    running(cluster, job)
    assert cluster.get("pytorchjobs", "train")["spec"] == job["spec"] | {"runPolicy": {}}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_api_server_accepts_each_example_and_all_of_its_pods(cluster, example):
    cluster.kubectl("apply", "-f", str(example))
    ours = cluster.wait(job_in(example), phase="Created", cause="Starting")["oarlock"]
    assert len(cluster.pods(job_in(example))) == sum(ours["sizes"].values())


def test_workers_are_released_with_the_masters_address_once_it_runs(cluster):
    job = cluster.create(pytorch_job(workers=1))

    def peers():
        return cluster.pods(job, 2)["train-worker-0"]["metadata"]["annotations"]["oarlock/peers"]

    assert peers() == ""
    cluster.start("train-master-0", address="10.1.2.3")
    assert "10.1.2.3\ttrain-master-0" in eventually(peers)


def test_a_worker_whose_kubelet_missed_its_release_is_nudged(cluster):
    cluster.create(pytorch_job(workers=1))
    cluster.start("train-master-0")
    gate = {"name": "wait-for-peers", "state": {"running": {}}}
    eventually(lambda: cluster.get("pods", "train-worker-0"))
    cluster.patch("pods", "train-worker-0", {"status": {"initContainerStatuses": [gate]}}, "status")
    eventually(
        lambda: "oarlock/nudge" in cluster.get("pods", "train-worker-0")["metadata"]["annotations"]
    )


def test_a_new_attempt_waits_for_the_last_pod_of_the_old_one(cluster):
    job = running(cluster, pytorch_job(backoffLimit=1))
    cluster.bind("train-master-0")
    cluster.finish("train-worker-1", code=137)
    cluster.wait(job, phase="Restarting", retries=1, saying="last attempt is being stopped")
    assert list(cluster.pods(job, 1)) == ["train-master-0"]
    cluster.delete("pods", "train-master-0", grace=0)
    cluster.pods(job, 3, attempt=1)
    assert eventually(lambda: cluster.events(job)) == ["PyTorchJobRestarting"]
    restarts = {"job_namespace": cluster.namespace, "cause": "Crashed"}
    assert cluster.operator.metric("oarlock_restarts_total", **restarts) == 1


def test_a_pod_stuck_on_a_dead_node_is_named_and_forced_only_on_request(cluster):
    roles = {"Master": role(1), "Worker": role(2, terminationGracePeriodSeconds=1)}
    job = running(cluster, kubeflow_job("PyTorchJob", "train", roles))
    cluster.bind("train-worker-0", node="dead-node")
    cluster.finish("train-worker-1", code=1)
    cluster.wait(
        job, cause="StuckTerminating", saying="train-worker-0 is stuck terminating on dead-node"
    )
    assert cluster.get("pods", "train-worker-0")
    cluster.edit(job, {"metadata": {"annotations": {"oarlock/force-delete-after": "1s"}}})
    cluster.pods(job, 3, attempt=1)


def test_a_deleted_pod_restarts_the_group_at_no_cost(cluster):
    job = running(cluster, pytorch_job(backoffLimit=0))
    cluster.delete("pods", "train-worker-0")
    cluster.pods(job, 3, attempt=1)
    cluster.wait(job, phase="Restarting", restarts=1, retries=0)


def test_a_pod_that_loses_its_label_gets_it_back_and_nothing_restarts(cluster):
    job = running(cluster, pytorch_job())
    before = uids(cluster.pods(job))
    unlabel = {"metadata": {"labels": {"training.kubeflow.org/job-name": None}}}
    cluster.patch("pods", "train-worker-0", unlabel)
    assert uids(cluster.pods(job, 3)) == before
    cluster.finish(*TRAIN)
    cluster.wait(job, phase="Succeeded", restarts=0)


def test_a_deleted_service_comes_back(cluster):
    running(cluster, pytorch_job())
    cluster.delete("services", "train-master-0")
    eventually(lambda: cluster.get("services", "train-master-0"))


def test_anothers_pod_of_the_same_name_is_reported_and_left_alone(cluster):
    spec = {"containers": [{"name": "mine", "image": "mine"}]}
    other = cluster.create({"kind": "Pod", "metadata": {"name": "train-worker-1"}, "spec": spec})
    job = cluster.create(pytorch_job())
    cluster.wait(job, cause="Refused", saying="train-worker-1 is taken")
    assert cluster.get("pods", "train-worker-1") == other
    cluster.delete("pods", "train-worker-1")
    cluster.pods(job, 3)


def test_a_job_made_again_under_its_name_does_not_count_the_old_pods(cluster):
    old = running(cluster, pytorch_job(workers=0))
    cluster.finish("train-master-0")
    cluster.wait(old, phase="Succeeded")
    cluster.delete("pytorchjobs", "train")
    new = cluster.create(pytorch_job(workers=0))
    cluster.wait(new, phase="Created", saying="of an earlier job")
    # There is no garbage collector here.
    cluster.delete("services", "train-master-0")
    cluster.delete("pods", "train-master-0")
    owners = cluster.pods(new, 1)["train-master-0"]["metadata"]["ownerReferences"]
    assert [each["uid"] for each in owners] == [new["metadata"]["uid"]]


def test_a_bad_stored_job_fails_with_the_cause_and_others_go_on(cluster):
    bad = pytorch_job("bad", ttlSecondsAfterFinished=3)
    bad["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]["name"] = (
        "main"
    )
    cluster.create(bad)
    cluster.wait(bad, phase="Failed", cause="Invalid", saying='no container named "pytorch"')
    assert not cluster.pods(bad)
    running(cluster, pytorch_job())
    eventually(lambda: cluster.get("pytorchjobs", "bad") is None)


def test_a_pod_that_the_server_finds_invalid_fails_its_job_with_the_servers_words(cluster):
    roles = {"Worker": role(200, dnsPolicy="None")}
    job = cluster.create(kubeflow_job("PyTorchJob", "invalid", roles))
    cluster.wait(job, phase="Failed", saying="dnsConfig")


def test_a_refused_pod_shows_on_its_job_until_the_cause_is_gone(cluster):
    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        cluster.patch("namespaces", cluster.namespace, {"metadata": {"labels": labels}})

    enforce("baseline")
    job = cluster.create(kubeflow_job("PyTorchJob", "train", {"Master": role(hostPID=True)}))
    cluster.wait(job, phase="Created", cause="Refused", saying="violates PodSecurity")
    enforce("privileged")
    cluster.pods(job, 1)
    assert eventually(lambda: cluster.events(job)) == ["Refused"]


def test_the_deadline_and_the_time_to_live_fire_on_a_quiet_job(cluster):
    job = cluster.create(pytorch_job(activeDeadlineSeconds=1, ttlSecondsAfterFinished=2))
    assert cluster.wait(job, phase="Failed", cause="DeadlineExceeded")["completionTime"]
    eventually(lambda: cluster.get("pytorchjobs", "train") is None)
    deleted = "training_operator_jobs_deleted_total"
    eventually(lambda: cluster.operator.metric(deleted, job_namespace=cluster.namespace) == 1)


@pytest.mark.parametrize(
    ("policy", "kept", "stopped"),
    [
        (None, TRAIN, ["train-master-0", "train-worker-0"]),
        ("None", TRAIN, []),
        ("Running", ["train-worker-1"], []),
        ("All", [], []),
    ],
)
def test_what_is_left_after_the_end(cluster, policy, kept, stopped):
    job = running(cluster, pytorch_job(restart="Never", cleanPodPolicy=policy))
    cluster.finish("train-worker-1", code=1)
    cluster.wait(job, phase="Failed")

    def settled():
        pods = cluster.pods(job)
        assert list(pods) == list(kept)
        assert [name for name in pods if "activeDeadlineSeconds" in pods[name]["spec"]] == stopped
        assert bool(cluster.list("services")) == ("train-master-0" in kept)
        return True

    eventually(settled)


def test_kueue_can_hold_admit_and_evict_a_job(cluster):
    job = pytorch_job(workers=1, suspend=True)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    cluster.create(job)
    assert "startTime" not in cluster.wait(job, phase="Suspended", saying="research")
    assert not cluster.list("pods") and not cluster.list("services")

    def admit(selector):
        placed = {"Worker": {"template": {"spec": {"nodeSelector": selector}}}}
        spec = {"runPolicy": {"suspend": selector is None}, "pytorchReplicaSpecs": placed}
        cluster.edit(job, {"spec": spec})

    admit({"flavor": "a100"})
    assert cluster.pods(job, 2)["train-worker-0"]["spec"]["nodeSelector"] == {"flavor": "a100"}
    cluster.bind("train-worker-0")
    cluster.start("train-master-0", "train-worker-0")
    cluster.wait(job, phase="Running")

    admit(None)
    cluster.pods(job, 1)
    eventually(lambda: "active" not in cluster.status(job)["replicaStatuses"]["Master"])
    assert cluster.wait(job, phase="Suspended")["replicaStatuses"]["Worker"]["active"] == 1
    assert cluster.get("pods", "train-worker-0")["metadata"]["deletionGracePeriodSeconds"] == 30
    cluster.delete("pods", "train-worker-0", grace=0)
    eventually(lambda: "active" not in cluster.status(job)["replicaStatuses"]["Worker"])
    reasons = ["PyTorchJobSuspended", "PyTorchJobResumed", "PyTorchJobSuspended"]
    eventually(lambda: cluster.events(job) == reasons)


@pytest.mark.parametrize(
    ("kind", "roles", "spec"),
    [
        ("PyTorchJob", {"Master": 1}, {}),
        ("TFJob", {"Worker": 1}, {}),
        ("MXJob", {"Worker": 1}, {"jobMode": "MXTrain"}),
        ("XGBoostJob", {"Master": 1}, {}),
        ("PaddleJob", {"Worker": 1}, {}),
        ("JAXJob", {"Worker": 1}, {}),
        ("MPIJob", {"Launcher": 1}, {}),
    ],
)
def test_a_job_that_another_controller_manages_is_left_alone(cluster, kind, roles, spec):
    theirs = kubeflow_job(kind, "theirs", roles, spec=spec, managedBy="kueue.x-k8s.io/multikueue")
    ours = kubeflow_job(kind, "ours", roles, spec=spec, managedBy="kubeflow.org/training-operator")
    cluster.create(theirs)
    running(cluster, ours)
    assert not cluster.status(theirs) and not cluster.pods(theirs)
    with pytest.raises(AssertionError, match="managedBy cannot be changed"):
        cluster.edit(theirs, {"spec": {"runPolicy": {"managedBy": None}}})
    with pytest.raises(AssertionError, match="Unsupported value"):
        cluster.create(kubeflow_job(kind, "other", roles, spec=spec, managedBy="example.com/other"))


def test_an_elastic_job_has_an_autoscaler_and_scales_without_a_restart(cluster):
    target = {"type": "Utilization", "averageUtilization": 80}
    metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    elastic = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4, "metrics": metrics}}
    job = running(cluster, pytorch_job(master=False, spec=elastic))
    before = uids(cluster.pods(job))
    assert cluster.get("horizontalpodautoscalers", "train")["spec"]["maxReplicas"] == 4
    scale = cluster.request("GET", "pytorchjobs", "train", "scale").json()["status"]
    assert list(cluster.list("pods", scale["selector"])) == list(before)

    cluster.kubectl("scale", "pytorchjob/train", "--replicas=4")
    assert before.items() < uids(cluster.pods(job, 4)).items()
    cluster.kubectl("scale", "pytorchjob/train", "--replicas=1")
    assert uids(cluster.pods(job, 1)).items() < before.items()
    cluster.wait(job, phase="Running", restarts=0)
    cluster.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
    eventually(lambda: not cluster.list("horizontalpodautoscalers"))


def test_an_mpi_launcher_may_exec_into_its_own_workers_alone_and_discovers_them(cluster):
    job = cluster.create(kubeflow_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 2}))
    cluster.pods(job, 3)

    def may_exec(pod):
        who = f"--as=system:serviceaccount:{cluster.namespace}:mpi-launcher"
        ask = ("auth", "can-i", "create", f"pods/{pod}", "--subresource=exec", who)
        return cluster.kubectl(*ask, check=False).returncode == 0

    eventually(lambda: may_exec("mpi-worker-1"))  # The authorizer has a cache of its own.
    assert not may_exec("mpi-worker-2")
    cluster.start("mpi-worker-1")
    discovered = lambda: cluster.get("configmaps", "mpi-config")["data"]["discover_hosts.sh"]  # noqa: E731
    assert eventually(lambda: discovered().splitlines()[1:]) == ["echo mpi-worker-1:1"]


def test_a_launchers_own_service_account_is_used_as_it_is(cluster):
    account = cluster.create({"kind": "ServiceAccount", "metadata": {"name": "mine"}})
    roles = {"Launcher": role(serviceAccountName="mine")}
    cluster.pods(cluster.create(kubeflow_job("MPIJob", "mpi", roles)), 1)
    assert cluster.get("serviceaccounts", "mine") == account


def test_a_volcano_job_gets_its_objects_and_the_default_scheduler_and_says_so(cluster):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    job = volcano_job(
        tasks=[
            task("master", policies=[{"event": "TaskCompleted", "action": "CompleteJob"}]),
            task("worker"),
        ],
        plugins={"mpi": []},
        volumes=[{"mountPath": "/data", "volumeClaim": claim}],
    )
    status = running(cluster, job) and cluster.status(job)
    assert "default scheduler" in status["state"]["message"]
    assert cluster.get("pods", "train-master-0")["spec"]["schedulerName"] == "default-scheduler"
    (claim_name,) = cluster.list("persistentvolumeclaims")
    assert set(status["controlledResources"].values()) == {"mpi", "svc", "ssh", claim_name}
    keys = {
        key: base64.b64decode(each)
        for key, each in cluster.get("secrets", "train-ssh")["data"].items()
    }
    private = serialization.load_pem_private_key(keys["id_rsa"], None)
    assert private.public_key() == serialization.load_ssh_public_key(keys["authorized_keys"])

    cluster.finish("train-master-0")
    eventually(lambda: cluster.status(job)["state"]["phase"] == "Completed")
    assert list(cluster.pods(job)) == ["train-master-0"]
    for plural in ("services", "configmaps", "secrets", "networkpolicies"):
        eventually(lambda plural=plural: not cluster.list(plural))
    assert list(cluster.list("persistentvolumeclaims")) == [claim_name]


def test_a_launcher_gets_no_exec_into_anothers_pod_and_none_after_the_end(cluster):
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "shared-worker", "uid": "1"}
    metadata = {"name": "shared-worker-1", "ownerReferences": [owner | {"controller": True}]}
    cluster.create({"kind": "Pod", "metadata": metadata, **template()})
    job = cluster.create(kubeflow_job("MPIJob", "shared", {"Launcher": 1, "Worker": 2}))
    cluster.wait(job, cause="Refused", saying="belongs to StatefulSet shared-worker")
    rules = eventually(lambda: cluster.get("roles", "shared-launcher"))["rules"]
    assert rules[-1]["resourceNames"] == ["shared-worker-0"]
    cluster.finish("shared-launcher")
    eventually(lambda: not cluster.list("roles") and not cluster.list("rolebindings"))


def test_a_webhook_that_is_down_shows_on_the_job(cluster):
    absent = {"service": {"namespace": cluster.namespace, "name": "absent"}}
    cluster.add_webhook("down.example.com", "pods", clientConfig=absent)
    probe = ("run", "probe", "--image=none", "--dry-run=server")
    eventually(lambda: cluster.kubectl(*probe, check=False).returncode)
    cluster.wait(cluster.create(pytorch_job()), cause="Refused", saying="down.example.com")


def test_a_pod_in_another_namespace_cannot_pass_for_a_replica(cluster):
    job = running(cluster, pytorch_job(workers=0))
    real, elsewhere = cluster.get("pods", "train-master-0"), Tenant(cluster.server)
    copied = {key: real["metadata"][key] for key in ("name", "labels", "ownerReferences")}
    elsewhere.create({"kind": "Pod", "metadata": copied, "spec": real["spec"]})
    elsewhere.finish("train-master-0")
    cluster.finish("train-master-0", code=1)
    cluster.wait(job, phase="Restarting")
