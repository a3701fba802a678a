from copy import deepcopy

import pytest

from oarlock.kinds.crd import crd
from oarlock.kinds.registry import kind_named
from oarlock.model.member import Member
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica
from tests.kinds.built import Built, main_container
from tests.support.manifests import KUBEFLOW, kubeflow_job, pytorch_job, role

LABEL = "training.kubeflow.org/"
ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}}
TEMPLATE = "- {name: wait, image: '{{.InitContainerImage}}', args: ['{{ .MasterAddr }}']}"


@pytest.mark.parametrize(
    ("kind", "pods", "leader", "services", "port"),
    [
        ("PyTorchJob", {"Master": 1, "Worker": 2}, "master-0", 1, ("pytorchjob-port", 23456)),
        ("PyTorchJob", {"Worker": 2}, "worker-0", 1, ("pytorchjob-port", 23456)),
        ("TFJob", {"PS": 1, "Worker": 2}, "worker-0", 3, ("tfjob-port", 2222)),
        ("TFJob", {"Chief": 1, "Worker": 1}, "chief-0", 2, ("tfjob-port", 2222)),
        ("MXJob", {"Scheduler": 1, "Server": 1, "Worker": 1}, "worker-0", 3, ("mxjob-port", 9091)),
        ("XGBoostJob", {"Master": 1, "Worker": 1}, "master-0", 2, ("xgboostjob-port", 9999)),
        ("PaddleJob", {"Worker": 2}, "worker-0", 2, ("master", 36543)),
        ("JAXJob", {"Worker": 2}, "worker-0", 2, ("jaxjob-port", 6666)),
    ],
)
def test_names_labels_owners_and_services(kind, pods, leader, services, port):
    manifest = kubeflow_job(kind, "j", pods, spec={"jobMode": "MXTrain"} if kind == "MXJob" else {})
    written = deepcopy(manifest["spec"])
    built = Built(manifest)
    for replica in built.builder.job.replicas:
        assert built.all("Pod")[f"j-{replica}"]["metadata"]["labels"] == {
            f"{LABEL}job-name": "j",
            f"{LABEL}operator-name": f"{kind.lower()}-controller",
            f"{LABEL}replica-type": replica.role,
            f"{LABEL}replica-index": str(replica.index),
            "oarlock/attempt": "0",
            **({f"{LABEL}job-role": "master"} if str(replica) == leader else {}),
        }
    assert len(built.all("Service")) == services
    service = built.all("Service")[f"j-{leader}"]["spec"]
    assert service["clusterIP"] == "None"
    assert (
        service["selector"].items() < built.all("Pod")[f"j-{leader}"]["metadata"]["labels"].items()
    )
    assert [(each["name"], each["port"]) for each in service["ports"]] == [port]
    for each in built.objects:
        (owner,) = each["metadata"]["ownerReferences"]
        assert (owner["kind"], owner["uid"], owner["controller"]) == (kind, "uid", True)
    assert manifest["spec"] == written


def test_peer_services_brings_back_a_service_per_worker():
    manifest = pytorch_job("j")
    manifest["metadata"]["annotations"] = {"oarlock/peer-services": "true"}
    services = Built(manifest).all("Service")
    assert list(services) == ["j-master-0", "j-worker-0", "j-worker-1"]
    assert "publishNotReadyAddresses" not in services["j-master-0"]["spec"]


def test_unnamed_ports_get_names_in_the_service():
    main_container(master := role())["ports"] = [{"containerPort": 6006}, {"containerPort": 23456}]
    service = Built(kubeflow_job("PyTorchJob", "j", {"Master": master})).one("Service")
    assert [each["name"] for each in service["spec"]["ports"]] == ["tcp-6006", "pytorchjob-port"]


def test_a_template_passes_through_but_our_labels_and_restart_policy_win():
    master = role(restart="OnFailure", schedulingGates=[{"name": "kueue"}], newerThanUs={"a": 1})
    master["template"]["metadata"] = {"labels": {"team": "a", f"{LABEL}job-name": "other"}}
    pod = Built(kubeflow_job("PyTorchJob", "j", {"Master": master})).one("Pod")
    assert pod["metadata"]["labels"].items() >= {("team", "a"), (f"{LABEL}job-name", "j")}
    assert pod["spec"]["newerThanUs"] == {"a": 1}
    assert (pod["spec"]["restartPolicy"], len(pod["spec"]["schedulingGates"])) == ("Never", 1)


def test_the_gate_comes_last_and_asks_for_no_more_than_the_trainer():
    worker = role(initContainers=[{"name": "download", "image": "curl"}])
    main_container(worker)["resources"] = {"limits": {"cpu": 2, "nvidia.com/gpu": 1}}
    built = Built(kubeflow_job("PyTorchJob", "j", {"Master": 1, "Worker": worker}))
    assert built.init_names("j-master-0") == []
    assert built.init_names("j-worker-0") == ["download", "wait-for-peers"]
    assert built.spec("j-worker-0")["initContainers"][1]["resources"] == {
        "limits": {"cpu": "1999m"}
    }


@pytest.mark.parametrize(("scope", "pinned"), [("auto", True), ("replica", False)])
def test_only_an_address_that_cannot_change_is_pinned(scope, pinned):
    manifest = pytorch_job("j")
    manifest["metadata"]["annotations"] = {"oarlock/restart-scope": scope}
    master = Pod("j-master-0", "uid", Replica("master", 0), address="10.0.0.5")
    hosts = Built(manifest).builder.peers("worker", {master.replica: Member(master)})
    assert ("10.0.0.5\tj-master-0 j-master-0.default.svc\n" in hosts) == pinned


@pytest.mark.parametrize(
    ("template", "containers"),
    [
        (
            TEMPLATE,
            [{"name": "wait", "image": "docker.io/library/alpine:3.10", "args": ["j-master-0"]}],
        ),
        ("", None),
    ],
)
def test_upstreams_template_file_replaces_the_gate(template, containers):
    built = Built(pytorch_job("j"), init_template=template)
    assert built.spec("j-worker-0").get("initContainers") == containers


def test_metrics_bring_an_autoscaler():
    metrics = [{"type": "Resource", "resource": {"name": "cpu"}}]
    policy = {"elasticPolicy": {**ELASTIC["elasticPolicy"], "metrics": metrics}}
    assert not Built(pytorch_job(spec=ELASTIC)).all("HorizontalPodAutoscaler")
    assert Built(pytorch_job("j", spec=policy)).one("HorizontalPodAutoscaler")["spec"] == {
        "scaleTargetRef": {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "j"},
        **policy["elasticPolicy"],
    }


def test_an_mpi_launcher_waits_for_idle_workers_and_may_exec_in_those_alone():
    del main_container(worker := role(2))["command"]
    roles = {"Launcher": 1, "Worker": worker}
    built = Built(kubeflow_job("MPIJob", "j", roles, spec={"slotsPerWorker": 4}))
    assert list(built.all("Pod")) == ["j-launcher", "j-worker-0", "j-worker-1"]
    assert not built.all("Service")
    assert built.init_names("j-launcher") == ["kubectl-delivery", "wait-for-peers"]
    assert built.spec("j-worker-0")["containers"][0]["command"] == ["sleep"]
    assert built.one("ConfigMap")["data"]["hostfile"] == "j-worker-0 slots=4\nj-worker-1 slots=4\n"
    assert built.one("Role")["rules"][1]["resourceNames"] == ["j-worker-0", "j-worker-1"]
    account = built.one("ServiceAccount")["metadata"]["name"]
    assert built.spec("j-launcher")["serviceAccountName"] == account == "j-launcher"
    assert built.one("RoleBinding")["subjects"][0]["name"] == account


def test_a_launcher_without_workers_may_exec_nowhere():
    built = Built(kubeflow_job("MPIJob", "j", {"Launcher": 1}))
    assert [rule["resources"] for rule in built.one("Role")["rules"]] == [["pods"]]


def test_a_launcher_with_gpus_runs_ranks_too():
    main_container(launcher := role())["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    built = Built(kubeflow_job("MPIJob", "j", {"Launcher": launcher, "Worker": 1}))
    assert built.one("ConfigMap")["data"]["hostfile"].startswith("j-launcher slots=1\n")
    assert "NVIDIA_VISIBLE_DEVICES" not in built.env("j-launcher")


@pytest.mark.parametrize("name", KUBEFLOW)
def test_every_kind_honours_managed_by(name):
    def manager(value):
        return kind_named(name).manager(kubeflow_job(name, "j", {}, managedBy=value))

    assert manager("kueue.x-k8s.io/multikueue") == "kueue.x-k8s.io/multikueue"
    assert manager("kubeflow.org/training-operator") is manager(None) is None


@pytest.mark.parametrize("name", KUBEFLOW)
def test_every_crd_fills_in_run_policy_and_fixes_managed_by(name):
    (version,) = crd(kind_named(name))["spec"]["versions"]
    policy = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["runPolicy"]
    assert policy["default"] == {}
    assert "oldSelf.managedBy" in policy["x-kubernetes-validations"][0]["rule"]
    scales = name in ("PyTorchJob", "PaddleJob", "JAXJob")
    assert ("scale" in version["subresources"]) == scales
