"""Each launcher is given what it reads, or its user is told what to change."""

import shlex

import pytest
import yaml

from oarlock.model.podspec import gpus
from tests.kinds.built import Built, load, main_container
from tests.support.manifests import kubeflow_job, role, task, volcano_job
from tests.support.node import CASES, EXAMPLES, job_in

GPU = "nvidia.com/gpu"
ON_CPU, ONE_PROCESS = {"ACCELERATE_USE_CPU": "true"}, {"LOCAL_RANK": "0"}


def pytorch(command="python t.py", limits=None, nodes=2, pod=None, **spec):
    worker = role(nodes, **(pod or {}))
    main_container(worker).update(command=shlex.split(command), resources={"limits": limits or {}})
    return kubeflow_job("PyTorchJob", "j", {"Worker": worker}, spec=spec)


def volcano(command="python t.py", plugin="pytorch", workers=None, **spec):
    tasks = [task("master"), task("worker", 2, **(workers or {}))]
    for one in tasks:
        main_container(one)["command"] = shlex.split(command)
    return volcano_job("j", tasks=tasks, plugins={plugin: []}, **spec)


def advice(manifest):
    return [problem.message for problem in load(manifest).warnings if "command" in problem.path]


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pytorch(), ON_CPU),
        (pytorch(limits={"rdma/hca": 1}), ON_CPU),
        (pytorch("torchrun t.py", nodes=1, nprocPerNode="2"), ON_CPU),
        (pytorch("torchrun t.py", elasticPolicy={}), ON_CPU),
        (volcano(), ON_CPU),
        (pytorch(limits={GPU: 1}), ONE_PROCESS),
        (pytorch(limits={GPU: 1, "nvidia.com/gpumem": 3000}), ONE_PROCESS),
        # Lightning would not start its other processes.
        (pytorch(limits={GPU: 2}), {}),
        (pytorch(limits={"habana.ai/gaudi": 8}), {}),
        (pytorch(pod={"runtimeClassName": "nvidia"}), {}),
        (pytorch(nodes=1), {}),
        # It would wait for ranks that nothing starts.
        (pytorch(nprocPerNode="2"), {}),
    ],
)
def test_accelerate_is_told_of_its_devices_only_where_that_is_sure(manifest, expected):
    env = Built(manifest).env("j-worker-0")
    assert {name: env[name] for name in ON_CPU | ONE_PROCESS if name in env} == expected


@pytest.mark.parametrize("build", [pytorch, volcano])
@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("torchrun --standalone t.py", "remove --standalone"),
        ("python -m torch.distributed.run --nnodes 1 t.py", "--nnodes"),
        ("accelerate launch t.py", "--machine_rank=$(NODE_RANK)"),
        ("sh -c 'cd /app && accelerate launch --config_file a.yaml t.py'", "--machine_rank"),
        ("deepspeed t.py", "start the script with torchrun"),
        ("bash -ec 'pip install x; A=1 /opt/bin/deepspeed --num_gpus 8 t.py'", "only by ssh"),
        ("torchrun --nnodes=16 t.py --deepspeed ds.json", None),
        ("python t.py --strategy deepspeed --epochs 1", None),
        ("sh -c 'pip install deepspeed accelerate && ./train.sh'", None),
        ("accelerate launch --cpu t.py", None),
        ("accelerate launch --num-machines 2 --machine-rank $(NODE_RANK) t.py", None),
        ("deepspeed --hostfile h --no_ssh --node_rank $(NODE_RANK) t.py", None),
    ],
)
def test_a_launcher_that_would_run_alone_is_named_once(build, command, told):
    assert [told in message for message in advice(build(command))] == ([True] if told else [])


def test_one_node_needs_no_peers():
    assert advice(pytorch("torchrun --standalone t.py", nodes=1)) == []


@pytest.mark.parametrize(
    ("manifest", "told"),
    [
        (pytorch(limits={GPU: 8}), "room for 8"),
        (pytorch(nprocPerNode="4"), "room for 4"),
        (pytorch(elasticPolicy={}), "only torchrun reads elasticPolicy"),
    ],
)
def test_plain_python_is_told_when_it_needs_torchrun(manifest, told):
    (message,) = advice(manifest)
    assert told in message


@pytest.mark.parametrize("name", ["huggingface", "accelerate", "lightning"])
def test_the_recipes_draw_no_warning(name):
    assert load(job_in(EXAMPLES / f"{name}.yaml")).warnings == ()


def test_a_manifest_that_sets_node_rank_itself_is_not_warned():
    manifest = pytorch()
    own = [{"name": "NODE_RANK", "value": "$(RANK)"}]
    main_container(manifest["spec"]["pytorchReplicaSpecs"]["Worker"])["env"] = own
    assert (load(manifest).warnings, Built(manifest).env("j-worker-1")["NODE_RANK"]) == (
        (),
        "$(RANK)",
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [("torchrun t.py", ("3", "2")), ("torchrun --standalone t.py", None), ("./train.sh", None)],
)
def test_under_volcano_torchrun_is_told_of_its_peers_only_if_it_is_seen_to_want_them(
    command, expected
):
    env = Built(volcano(command)).env("j-worker-1")
    assert (env.get("PET_NNODES"), env.get("PET_NODE_RANK")) == (expected or (None, None))


@pytest.mark.parametrize(("endpoint", "hosts"), [("$(MASTER_ADDR):1", "10"), ("etcd:1", None)])
def test_the_master_hosts_a_c10d_store_that_is_at_its_address(endpoint, hosts):
    built = Built(volcano(f"torchrun --rdzv_backend c10d --rdzv-endpoint={endpoint} t.py"))
    found = [built.env(pod).get("PET_RDZV_CONF") for pod in ("j-master-0", "j-worker-0")]
    assert found == ([f"is_host={digit}" for digit in hosts] if hosts else [None, None])


def test_elastic_nodes_sort_with_the_leader_first_and_all_have_names():
    built = Built(pytorch("torchrun t.py", nodes=11, elasticPolicy={}))
    names = sorted(built.env(pod)["PET_LOCAL_ADDR"] for pod in built.all("Pod"))
    assert (names[0], names) == ("j-worker-0", sorted(built.all("Service")))


def test_other_accelerators_keep_auto():
    manifests = yaml.safe_load_all((CASES / "truth/other-accelerators-keep-auto.yaml").read_text())
    envs = [Built(job).env(f"{job['metadata']['name']}-master-0") for job in manifests]
    assert [env["PET_NPROC_PER_NODE"] for env in envs] == ["auto"] * 3


@pytest.mark.parametrize(
    ("limits", "spec", "processes"),
    [
        ({"aws.amazon.com/neuroncore": 2}, {}, "auto"),
        ({"google.com/tpu": 4}, {}, "auto"),
        ({"huawei.com/Ascend910": 8}, {"nprocPerNode": "npu"}, "npu"),
        ({"vpc.amazonaws.com/efa": 1}, {}, "4"),
    ],
)
def test_only_a_pod_without_accelerators_counts_its_cores(limits, spec, processes):
    env = Built(pytorch(limits={"cpu": 4, **limits}, **spec)).env("j-worker-0")
    assert env["PET_NPROC_PER_NODE"] == processes


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({GPU: 2, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 30}, 2),
        ({"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 3000}, 1),
        ({"aliyun.com/gpu-mem": 12}, 1),
        ({"nvidia.com/mig-1g.5gb": 3}, 3),
        ({GPU: 0}, 0),
    ],
)
def test_a_share_of_a_gpu_is_no_count_of_gpus(limits, count):
    assert gpus({"resources": {"limits": limits}}) == count


def test_on_the_hosts_network_names_come_from_the_cluster_and_the_master_needs_none():
    built = Built(pytorch(pod={"hostNetwork": True}))
    assert built.spec("j-worker-1")["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert built.env("j-worker-0")["MASTER_ADDR"] == {"fieldRef": {"fieldPath": "status.podIP"}}
    assert built.env("j-worker-1")["MASTER_ADDR"] == "j-worker-0"


@pytest.mark.parametrize(
    ("manifest", "waiting", "published_early"),
    [
        (volcano(plugin="mpi"), ["j-master-0"], False),
        (volcano(plugin="tensorflow"), ["j-worker-0", "j-worker-1"], True),
        # These could wait for ever.
        (volcano(plugin="mpi", workers={"dependsOn": {"name": ["master"]}}), [], False),
        (volcano(plugin="tensorflow", minAvailable=2), [], False),
    ],
)
def test_volcanos_plugins_hold_a_pod_until_its_peers_resolve(manifest, waiting, published_early):
    built = Built(manifest)
    assert [pod for pod in built.all("Pod") if built.init_names(pod)] == waiting
    assert built.one("Service")["spec"]["publishNotReadyAddresses"] is published_early
