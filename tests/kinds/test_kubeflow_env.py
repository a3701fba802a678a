import json

import pytest

from tests.kinds.built import Built, load, main_container
from tests.support.manifests import kubeflow_job, pytorch_job, role

OWN_IP = {"fieldRef": {"fieldPath": "status.podIP"}}
UNBUFFERED = {"PYTHONUNBUFFERED": "1"}


def env(kind, roles, pod, **spec):
    return Built(kubeflow_job(kind, "j", roles, spec=spec)).env(f"j-{pod}")


def test_pytorch():
    assert env("PyTorchJob", {"Master": 1, "Worker": 2}, "worker-1", nprocPerNode="4") == {
        **UNBUFFERED,
        **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), "j-master-0"),
        **dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), "23456"),
        **dict.fromkeys(("RANK", "NODE_RANK", "PET_NODE_RANK"), "2"),
        "WORLD_SIZE": "12",
        "PET_NPROC_PER_NODE": "4",
        "PET_NNODES": "3",
    }


def test_pytorch_workers_without_a_master_can_meet():
    found = env("PyTorchJob", {"Worker": 2}, "worker-1")
    assert (found["MASTER_ADDR"], found["RANK"], found["WORLD_SIZE"]) == ("j-worker-0", "1", "2")


@pytest.mark.parametrize(
    ("resources", "processes"),
    [
        ({}, "1"),
        ({"limits": {"cpu": "3500m"}, "requests": {"cpu": 1}}, "3"),
        ({"requests": {"cpu": "100m"}}, "1"),
        ({"limits": {"cpu": 8, "nvidia.com/gpu": 2}}, "auto"),
    ],
)
def test_torchrun_is_told_the_pods_cores_and_not_left_to_count_the_hosts(resources, processes):
    main_container(worker := role())["resources"] = resources
    found = env("PyTorchJob", {"Worker": worker}, "worker-0")
    assert (found["PET_NPROC_PER_NODE"], found["WORLD_SIZE"]) == (processes, "1")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, {"NNODES": "3:3", "RDZV_ENDPOINT": "j-worker-0:23456", "RDZV_BACKEND": "c10d"}),
        ({"minReplicas": 2}, {"NNODES": "2:2", "STANDALONE": None}),
        ({"minReplicas": 1, "maxReplicas": 5}, {"NNODES": "1:5"}),
        ({"standalone": True, "rdzvConf": []}, {"STANDALONE": "1", "RDZV_CONF": None}),
        ({"rdzvConf": [{"key": "b", "value": "1"}, {"key": "a"}]}, {"RDZV_CONF": "b=1,a="}),
        ({"rdzvHost": "etcd", "rdzvPort": 2379}, {"RDZV_ENDPOINT": "etcd:2379"}),
        ({"maxRestarts": 0, "rdzvId": "x"}, {"MAX_RESTARTS": "0", "RDZV_ID": "x"}),
        ({"nProcPerNode": 2}, {"NPROC_PER_NODE": "2"}),
    ],
)
def test_elastic_pytorch(policy, expected):
    found = env("PyTorchJob", {"Master": 1, "Worker": 2}, "worker-1", elasticPolicy=policy)
    assert {name: found.get(f"PET_{name}") for name in expected} == expected


def test_a_manifests_own_value_wins_with_a_warning_and_can_use_ours():
    own = [{"name": "SHARD", "value": "$(RANK)"}, {"name": "MASTER_PORT", "value": "1"}]
    main_container(master := role())["env"] = own
    manifest = kubeflow_job("PyTorchJob", "j", {"Master": master})
    found = Built(manifest).env("j-master-0")
    assert list(found.items())[-2:] == [("SHARD", "$(RANK)"), ("MASTER_PORT", "1")]
    assert [each.field[-7:] for each in load(manifest).warnings] == [".env[1]"]


@pytest.mark.parametrize(
    ("kind", "container", "reaches"),
    [("PyTorchJob", "pytorch", True), ("TFJob", "tensorflow", False)],
)
def test_which_kinds_tell_sidecars_too(kind, container, reaches):
    worker = role(2, container=container)
    worker["template"]["spec"]["containers"].insert(0, {"name": "logs", "image": "logs"})
    built = Built(kubeflow_job(kind, "j", {"Worker": worker}))
    assert built.env("j-worker-0", 0) == (built.env("j-worker-0", 1) if reaches else {})


def test_a_named_port_changes_the_port_and_each_attempt_knows_its_number():
    manifest = pytorch_job("j")
    master = main_container(manifest["spec"]["pytorchReplicaSpecs"]["Master"])
    master["ports"] = [{"name": "pytorchjob-port", "containerPort": 29500}]
    built = Built(manifest)
    assert built.env("j-worker-0")["MASTER_PORT"] == "29500"
    pod = built.builder.pod(built.builder.job.leader, attempt=4)
    assert {"name": "OARLOCK_ATTEMPT", "value": "4"} in pod["spec"]["containers"][0]["env"]


def test_tensorflow():
    manifest = kubeflow_job("TFJob", "j", {"worker": 1, "PS": 1, "Evaluator": 1}, namespace="ns")
    assert Built(manifest, domain="corp").env("j-ps-0") == {
        "TF_CONFIG": '{"cluster":{"evaluator":["j-evaluator-0.ns.svc.corp:2222"],'
        '"ps":["j-ps-0.ns.svc.corp:2222"],"worker":["j-worker-0.ns.svc.corp:2222"]},'
        '"task":{"type":"ps","index":0},"environment":"cloud"}'
    }
    assert env("TFJob", {"Worker": 1}, "worker-0") == {}


@pytest.mark.parametrize("pod", ["chief-0", "ps-1", "worker-1", "evaluator-0"])
def test_with_dynamic_workers_each_task_finds_itself(pod):
    roles = {"Chief": 1, "PS": 2, "Worker": 2, "Evaluator": 1}
    config = json.loads(env("TFJob", roles, pod, enableDynamicWorker=True)["TF_CONFIG"])
    own, index = config["cluster"][config["task"]["type"]], config["task"]["index"]
    assert own[str(index) if isinstance(own, dict) else index] == f"j-{pod}.default.svc:2222"
    assert len(config["cluster"]["ps"]) == 2


def test_mxnet():
    found = env("MXJob", {"Scheduler": 1, "Server": 1, "Worker": 2}, "worker-1", jobMode="MXTrain")
    config = json.loads(found.pop("MX_CONFIG"))
    assert config["cluster"]["server"] == [{"url": "j-server-0", "port": 9091}]
    assert config["task"] == {"type": "worker", "index": 1}
    assert found == {
        "DMLC_PS_ROOT_PORT": "9091",
        "DMLC_PS_ROOT_URI": "j-scheduler-0",
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": "2",
        "DMLC_ROLE": "worker",
        "DMLC_USE_KUBERNETES": "1",
        "DMLC_WORKER_ID": "1",
    }


def test_mxtune():
    server = role(container="mxnet")
    server["template"]["metadata"] = {"annotations": {"tuner-server-key": "v100"}}
    roles = {"TunerTracker": 1, "TunerServer": server, "Tuner": 1}
    found = env("MXJob", roles, "tuner-0", jobMode="MXTune")
    assert json.loads(found["MX_CONFIG"])["labels"]["tunerserver"] == "v100"
    assert (found["DMLC_PS_ROOT_PORT"], found["DMLC_PS_ROOT_URI"]) == ("0", "")


def test_xgboost():
    assert env("XGBoostJob", {"Master": 1, "Worker": 2}, "worker-0") == {
        **UNBUFFERED,
        "MASTER_ADDR": "j-master-0",
        "MASTER_PORT": "9999",
        "WORLD_SIZE": "3",
        "RANK": "1",
        "WORKER_PORT": "9999",
        "WORKER_ADDRS": "j-worker-0,j-worker-1",
    }


@pytest.mark.parametrize(
    ("roles", "pod", "leader", "more"),
    [
        ({"Worker": 2}, "worker-0", "$(POD_IP_DUMMY)", {"POD_IP_DUMMY": OWN_IP}),
        ({"Worker": 2}, "worker-1", "j-worker-0", {}),
        ({"Master": 1, "Worker": 1}, "worker-0", "j-master-0", {"PADDLE_TRAINER_NUM": "1"}),
        ({"Master": 2}, "master-1", "j-master-0", {"PADDLE_SERVER_NUM": "1"}),
    ],
)
def test_paddle(roles, pod, leader, more):
    shared = {**UNBUFFERED, "PADDLE_JOB_ID": "j", "PADDLE_NNODES": "2"}
    assert env("PaddleJob", roles, pod) == {**shared, "PADDLE_MASTER": f"{leader}:36543", **more}


def test_jax():
    assert env("JAXJob", {"Worker": 2}, "worker-1") == {
        **UNBUFFERED,
        "COORDINATOR_ADDRESS": "j-worker-0",
        "COORDINATOR_PORT": "6666",
        "NUM_PROCESSES": "2",
        "PROCESS_ID": "1",
    }


def test_mpi():
    assert env("MPIJob", {"Launcher": 1, "Worker": 1}, "worker-0") == {}
    assert env("MPIJob", {"Launcher": 1, "Worker": 1}, "launcher").items() >= {
        ("OMPI_MCA_plm_rsh_agent", "/etc/mpi/kubexec.sh"),
        ("OMPI_MCA_orte_default_hostfile", "/etc/mpi/hostfile"),
        ("PRTE_MCA_plm_ssh_agent", "/etc/mpi/kubexec.sh"),
        ("I_MPI_HYDRA_BOOTSTRAP", "rsh"),
        ("I_MPI_HYDRA_BOOTSTRAP_EXEC", "/etc/mpi/kubexec.sh"),
        ("NVIDIA_VISIBLE_DEVICES", ""),
    }
