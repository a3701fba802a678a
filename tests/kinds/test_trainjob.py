"""What a TrainJob and its runtime make together."""

import copy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.client.errors import ManifestError
from oarlock.client.source.loading import load
from oarlock.client.source.options import load_with
from oarlock.kinds.kind import MissingReference
from oarlock.kinds.trainer.kind import TRAINJOB
from oarlock.kinds.trainer.stock import stock_runtimes
from oarlock.model import podspec
from oarlock.model.cluster import ClusterConfig
from oarlock.model.problem import InvalidJob
from oarlock.pods.build import Builder
from oarlock.pods.gang import fallback_note
from tests.kinds.built import Built
from tests.support.arbitrary import damaged, seeded
from tests.support.replicated import patch, replicated, runtime, staged_runtime, trainjob

GPUS = {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 2}}}


class Made(Built):
    def __init__(self, manifest, *others, **config):
        manifest["metadata"].setdefault("uid", "uid")
        self.builder = Builder(TRAINJOB.load(manifest, others=others), ClusterConfig(**config))
        self.objects = list(self.builder.everything())

    def env(self, pod, container=0):
        env = super().env(pod, container)
        assert env.pop("JOB_COMPLETION_INDEX")
        return env

    def main(self, pod="train-node-0-0"):
        return self.spec(pod)["containers"][0]


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


@pytest.mark.parametrize(
    ("framework", "expected"),
    [
        (
            "torch",
            "PET_NNODES=3 PET_NPROC_PER_NODE=auto PET_NODE_RANK=1"
            " PET_MASTER_ADDR=train-node-0-0.train PET_MASTER_PORT=29500 NODE_RANK=1",
        ),
        (
            "jax",
            "JAX_NUM_PROCESSES=3 JAX_PROCESS_ID=1"
            " JAX_COORDINATOR_ADDRESS=train-node-0-0.train:29500",
        ),
        (
            "xgboost",
            "DMLC_TRACKER_URI=train-node-0-0.train DMLC_TRACKER_PORT=29500"
            " DMLC_TASK_ID=1 DMLC_NUM_WORKER=6",
        ),
    ],
)
def test_each_policy_sets_upstreams_variables(framework, expected):
    trainer = {"command": ["torchrun", "train.py"], **GPUS}
    made = Made(trainjob(3, f"{framework}-distributed", trainer=trainer))
    assert made.env("train-node-0-1") == dict(pair.split("=") for pair in expected.split())
    assert made.main()["ports"] == [{"containerPort": 29500}]


def test_a_launcher_other_than_torchrun_gets_the_variables_of_the_group():
    env = Made(trainjob(3, trainer={"command": ["python", "train.py"]})).env("train-node-0-1")
    assert {name: value for name, value in env.items() if not name.startswith("PET_")} == {
        "MASTER_ADDR": "train-node-0-0.train",
        "MASTER_PORT": "29500",
        "WORLD_SIZE": "3",
        "RANK": "1",
        "NODE_RANK": "1",
        "ACCELERATE_USE_CPU": "true",
    }


def test_a_jobs_own_launcher_variable_is_kept():
    trainer = {"command": ["python", "train.py"], "env": variables(WORLD_SIZE="8")}
    assert Made(trainjob(2, trainer=trainer)).env("train-node-0-1")["WORLD_SIZE"] == "8"


def test_a_command_that_would_train_alone_is_warned_of_where_it_is_written():
    manifest = trainjob(2, trainer={"command": ["torchrun", "--standalone", "train.py"]})
    (warning,) = TRAINJOB.load(manifest).warnings
    assert str(warning).startswith("spec.trainer.command: gives torchrun one node of the 2")


@pytest.mark.parametrize(
    ("trainer", "processes"),
    [
        ({}, "1"),
        ({"resourcesPerNode": {"requests": {"cpu": "2500m"}}}, "3"),
        ({"numProcPerNode": 4, **GPUS}, "4"),
        ({"numProcPerNode": "cpu", **GPUS}, "1"),
        ({"numProcPerNode": "gpu"}, "gpu"),
    ],
)
def test_processes_per_node(trainer, processes):
    assert Made(trainjob(trainer=trainer)).env("train-node-0-0")["PET_NPROC_PER_NODE"] == processes


def test_the_address_follows_the_runtimes_names_even_with_no_trainer_section():
    workers = replicated("workers", step="trainer", container="node")
    own = runtime(workers, policy={"torch": {}, "numNodes": 2}, network={"subdomain": "net"})
    job = trainjob(runtime="own")
    del job["spec"]["trainer"]
    assert Made(job, own).env("train-workers-0-1")["PET_MASTER_ADDR"] == "train-workers-0-0.net"


def test_the_trainer_section_is_merged_into_the_runtimes_container_which_stays_unchanged():
    limits = {"nvidia.com/gpu": 2, "memory": "1Gi"}
    main = {"args": ["kept"], "env": variables(A="old", B="old"), "resources": {"limits": limits}}
    own = runtime(replicated("node", step="trainer", main=main))
    before = copy.deepcopy(own)
    trainer = {"image": "new", "command": ["new"], "env": variables(C="new", B="new")}
    trainer["resourcesPerNode"] = {"limits": {"memory": "2Gi"}}
    made = Made(trainjob(runtime="own", trainer=trainer), own)
    container, env = made.main(), made.env("train-node-0-0")
    assert [container[key] for key in ("image", "command", "args")] == ["new", ["new"], ["kept"]]
    assert [*env.items()][-3:] == [("A", "old"), ("B", "new"), ("C", "new")]
    assert container["resources"] == {"limits": {"nvidia.com/gpu": 2, "memory": "2Gi"}}
    assert env["PET_NPROC_PER_NODE"] == "auto"
    assert own == before


CHANGE = {
    "nodeSelector": {"pool": "new"},
    "volumes": [{"name": "b", "emptyDir": {}}],
    "containers": [{"name": "node", "volumeMounts": [{"name": "b", "mountPath": "/b"}]}],
}
TARGET = {"targetJobs": [{"name": "node"}]}


@pytest.mark.parametrize(
    "form",
    [
        {"podSpecOverrides": [TARGET | CHANGE]},
        {"podTemplateOverrides": [TARGET | {"spec": CHANGE}]},
        {"runtimePatches": [patch(**CHANGE)]},
    ],
    ids=lambda form: next(iter(form)),
)
def test_each_releases_form_of_patch_is_merged(form):
    pod = {"nodeSelector": {"zone": "old"}, "volumes": [{"name": "a", "emptyDir": {}}]}
    own = runtime(replicated("node", step="trainer", pod=pod))
    spec = Made(trainjob(1, "own", **form), own).spec("train-node-0-0")
    assert spec["nodeSelector"] == {"zone": "old", "pool": "new"}
    assert [volume["name"] for volume in spec["volumes"]] == ["b", "a"]
    assert spec["containers"][0]["volumeMounts"] == [{"name": "b", "mountPath": "/b"}]


@pytest.mark.parametrize(
    ("manager", "keys"), [("kueue.x-k8s.io/manager", ["old", "new"]), ("example.com/x", ["new"])]
)
def test_a_patch_replaces_tolerations_but_kueues_adds_to_them(manager, keys):
    own = runtime(replicated("node", step="trainer", pod={"tolerations": [{"key": "old"}]}))
    job = trainjob(1, "own", runtimePatches=[patch(manager, tolerations=[{"key": "new"}])])
    assert [t["key"] for t in Made(job, own).spec("train-node-0-0")["tolerations"]] == keys


def test_an_initializer_gets_its_source_and_shares_the_claim():
    dataset = {"storageUri": "s3://data", "env": variables(A="1"), "secretRef": {"name": "token"}}
    made = Made(trainjob(1, "own", initializer={"dataset": dataset}), staged_runtime())
    name = "train-dataset-initializer-0-0"
    assert made.env(name) == {"STORAGE_URI": "s3://data", "A": "1"}
    assert made.main(name)["envFrom"] == [{"secretRef": {"name": "token"}}]
    volume = {"name": "initializer", "persistentVolumeClaim": {"claimName": "initializer-train"}}
    assert made.spec(name)["volumes"] == made.spec("train-node-0-0")["volumes"] == [volume]


def test_a_gang_holds_only_the_pods_that_run_together():
    own = staged_runtime(gang={"coscheduling": {}})
    made = Made(trainjob(3, "own", trainer={"resourcesPerNode": {"limits": {"cpu": 2}}}), own)
    group = {"minMember": 3, "minResources": {"cpu": "6"}, "scheduleTimeoutSeconds": 60}
    assert made.one("PodGroup")["spec"] == group
    pods = made.all("Pod").items()
    joined = [n for n, pod in pods if "scheduling.x-k8s.io/pod-group" in pod["metadata"]["labels"]]
    assert joined == [f"train-node-0-{index}" for index in range(3)]
    without = ClusterConfig(has_coscheduling=False)
    assert "placed singly" in fallback_note(made.builder.workload, without)


def test_a_volcano_gang_takes_its_queue_from_the_jobsets_annotation():
    own = runtime(gang={"volcano": {"networkTopology": {}}})
    annotations = {"scheduling.volcano.sh/queue-name": "big"}
    made = Made(trainjob(runtime="own", annotations=annotations), own)
    topology = {"mode": "hard", "highestTierAllowed": 1}
    group = {"minMember": 2, "queue": "big", "networkTopology": topology}
    assert made.one("PodGroup")["spec"] == group
    assert made.spec("train-node-0-0")["schedulerName"] == "volcano"


@pytest.mark.parametrize(
    ("trainer", "middle"),
    [
        (
            {"args": ["model.lora_attn_modules=[q_proj]"]},
            "--rdzv_endpoint=train-node-0-0.train:29500 lora_finetune_distributed"
            " --config llama3_2/1B_lora",
        ),
        (
            {"numProcPerNode": 1, "args": ["model.quantize_base=True"]},
            "lora_finetune_single_device --config llama3_2/1B_qlora_single_device",
        ),
        (
            {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 1}}},
            "full_finetune_single_device --config llama3_2/1B_full_single_device",
        ),
    ],
)
def test_tune_run_is_given_its_recipe_config_and_paths(trainer, middle):
    made = Made(
        trainjob(1, "torchtune-llama3.2-1b", trainer={"command": ["tune", "run"], **trainer})
    )
    assert " ".join(made.main()["command"]) == (
        f"tune run {middle} output_dir=/workspace/output"
        " tokenizer.path=/workspace/model/original/tokenizer.model"
        " checkpointer.checkpoint_dir=/workspace/model"
    )
    assert "PET_MASTER_ADDR" not in made.env("train-node-0-0")


def test_mpi_has_exactly_the_nodes_asked_for_with_one_image_and_a_slot_for_each_gpu():
    made = Made(trainjob(3, "deepspeed-distributed", trainer={"image": "mine", **GPUS}))
    pods = ["train-node-0-0", "train-node-0-1", "train-launcher-0-0"]
    assert list(made.all("Pod")) == pods
    hostfile = made.all("ConfigMap")["train-mpi-hostfile"]["data"]["hostfile"]
    assert hostfile.splitlines() == [
        "train-node-0-0.train slots=2",
        "train-node-0-1.train slots=2",
        "train-launcher-0-0 slots=2",
    ]
    for pod in pods:
        key = {"name": "mpi-ssh-auth", "mountPath": "/home/mpiuser/.ssh"}
        assert made.main(pod)["image"] == "mine" and key in made.main(pod)["volumeMounts"]
    env = made.env(pods[-1])
    assert env["OMPI_MCA_orte_default_hostfile"] == env["PRTE_MCA_prte_default_hostfile"]
    assert list(Made(trainjob(1, "deepspeed-distributed")).all("Pod")) == pods[-1:]


@pytest.mark.parametrize("name", [stock["metadata"]["name"] for stock in stock_runtimes()])
def test_each_stock_runtime_makes_a_job(name):
    workload = Made(trainjob(runtime=name)).builder.workload
    assert not workload.warnings and len(workload.job.replicas) >= 2


def test_a_runtime_that_is_given_wins_over_the_stock_one():
    own = runtime() | {"kind": "ClusterTrainingRuntime", "metadata": {"name": "torch-distributed"}}
    assert Made(trainjob(), own).main()["image"] == "python:3.11-slim"


def test_a_missing_runtime_is_named():
    with pytest.raises(MissingReference, match="did you mean torch-distributed"):
        Made(trainjob(runtime="torch-distribute"))


def test_a_runtime_is_validated_with_no_job():
    assert len(load(stock_runtimes(), runtimes=True).runtimes) == len(stock_runtimes())
    assert load(runtime(replicated("node", main={"image": None})), runtimes=True).runtimes
    with pytest.raises(ManifestError, match=r"replicatedJobs\[0\].dependsOn\[0\].name"):
        load(runtime(replicated("node", after={"nobody": "Ready"})), runtimes=True)


def test_a_runtime_with_no_node_container_runs_as_it_is_written_with_a_warning():
    own = runtime(replicated("learner", 3), policy={"numNodes": 2, "torch": {}})
    made = Made(trainjob(runtime="own", trainer={"image": "other"}), own)
    assert list(made.all("Pod")) == [f"train-learner-0-{index}" for index in range(3)]
    assert made.env("train-learner-0-1") == {}
    (warning,) = made.builder.workload.warnings
    assert "nothing takes trainer.image, trainer.numNodes, mlPolicy.torch" in warning.message


def test_a_labelled_job_with_no_node_container_still_takes_its_size():
    own = runtime(replicated("learner", step="trainer"))
    assert len(Made(trainjob(4, "own"), own).all("Pod")) == 4


@pytest.mark.parametrize(("command", "hints"), [(None, 1), (["torchrun"], 0)])
def test_a_script_in_args_with_no_command_earns_a_hint(command, hints):
    job = trainjob(trainer={"command": command, "args": ["train.py"]})
    assert sum("[torchrun]" in warning.message for warning in TRAINJOB.load(job).warnings) == hints


def queued(job):
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    return job


def mpi_runtime(nodes=1, **policy):
    launcher = replicated("launcher", step="trainer", container="node")
    return runtime(replicated("node"), launcher, policy={"numNodes": nodes, "mpi": policy})


@pytest.mark.parametrize(
    ("job", "own", "gpus", "warns"),
    [
        (queued(trainjob(3, "own", trainer=GPUS)), mpi_runtime(), [0, 0, 0, 2], True),
        (trainjob(3, "own", trainer=GPUS), mpi_runtime(), [2, 2, 2, 0], False),
        (
            queued(trainjob(3, "own", trainer=GPUS)),
            mpi_runtime(runLauncherAsNode=True),
            [2, 2, 2],
            False,
        ),
    ],
)
def test_the_pods_of_a_queued_mpi_job_ask_for_what_kueue_counts(job, own, gpus, warns):
    made = Made(job, own)
    assert [podspec.gpus(made.main(pod)) for pod in made.all("Pod")] == gpus
    assert any("Kueue counts" in each.message for each in made.builder.workload.warnings) == warns


def test_a_queued_mpi_job_may_not_have_more_hosts_than_kueue_counts():
    with pytest.raises(InvalidJob, match=r"Kueue would count 1 of the 4 pods .* numNodes: 4"):
        Made(queued(trainjob(None, "own")), mpi_runtime(4))


@pytest.mark.parametrize(
    "form",
    [
        {"podSpecOverrides": [TARGET | CHANGE]},
        {"podTemplateOverrides": [TARGET | {"spec": CHANGE}]},
    ],
)
def test_a_patch_that_kueue_would_erase_is_refused(form):
    job = queued(trainjob(**form))
    with pytest.raises(InvalidJob, match="would be erased by Kueue"):
        TRAINJOB.load(job)
    assert TRAINJOB.load(job, strict=False), "the cluster may have an earlier Kueue"
    job["spec"]["runtimePatches"] = [{"manager": "kueue.x-k8s.io/manager"}]
    with pytest.raises(InvalidJob, match="would be erased by Kueue"):
        TRAINJOB.load(job, strict=False)
    del job["metadata"]["labels"]
    assert not TRAINJOB.load(job).warnings, "Kueue patches the jobs that it does not queue too"


def tune(nodes, *args):
    trainer = {"command": ["tune", "run"], "args": list(args)}
    return trainjob(nodes, "torchtune-llama3.2-1b", trainer=trainer)


@pytest.mark.parametrize(
    ("job", "own", "said"),
    [
        (trainjob(0), None, "spec.trainer.numNodes: must be at least 1"),
        (trainjob(trainer={"numProcPerNode": "many"}), None, "numProcPerNode: must be a number"),
        (trainjob(trainer={"env": variables(PET_NNODES="1")}), None, "env[0]: PET_NNODES is set"),
        (trainjob(runtimePatches=[patch(job="nodes")]), None, "did you mean node?"),
        (trainjob(runtimePatches=[patch(containers=[{"name": "x"}])]), None, '"x" is not among'),
        (trainjob(runtimePatches=[patch(hostNetwork=True)]), None, "hostNetwork: unknown field"),
        (trainjob(initializer={"model": {}}), None, 'no container "model-initializer"'),
        (trainjob(name="x" * 55), None, "shorten it to 54"),
        (trainjob(runtime="flux-distributed"), None, "Flux is not supported"),
        (
            trainjob(runtime="own"),
            runtime(replicated("node", step="trainer", replicas=2)),
            "replicas: 1",
        ),
        (tune(2), None, "on several nodes"),
        (tune(1, "output_dir=/x"), None, "args[0]: output_dir is the runtime's"),
        (trainjob(runtime="own"), runtime(policy={"flux": {}}), "Flux is not supported"),
        (trainjob(runtime="own"), runtime(policy={"jax": {}, "torch": {}}), "keep one"),
        (
            trainjob(runtime="own", trainer={"command": ["train"]}),
            runtime(replicated("node", main={"command": None})),
            'no container "node"',
        ),
        (
            trainjob(runtime="own"),
            runtime(replicated("node", step="trainer", main={"env": 3})),
            "with TrainingRuntime own, spec.template.spec.replicatedJobs[0]",
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name(job, own, said):
    with pytest.raises(InvalidJob) as raised:
        Made(job, *filter(None, [own]))
    assert said in str(raised.value)


def test_flags_become_the_trainjobs_own_fields_or_are_refused():
    options = {"env": {"A": "1"}, "memory": "1Gi", "volumes": ["data:/data"], "secrets": ["a", "b"]}
    made = Made(load_with(trainjob(), options).only_job().document.body)
    assert made.env("train-node-0-1")["A"] == "1"
    assert made.main()["resources"]["limits"] == {"memory": "1Gi"}
    assert "/data" in [mount["mountPath"] for mount in made.main()["volumeMounts"]]
    assert made.main()["envFrom"] == [{"secretRef": {"name": name}} for name in ("a", "b")]
    with pytest.raises(ManifestError, match="--code: the job names no command"):
        load_with(trainjob(trainer={"numNodes": 2}), {"code": Path(__file__).parent})


@seeded(150)
@given(st.data())
def test_any_runtime_is_refused_with_a_field_or_gives_pods(data):
    stock = data.draw(st.sampled_from(stock_runtimes()))
    name = stock["metadata"]["name"]
    command = ["tune", "run"] if "tune" in name else ["train"]
    trainer = {"command": command, "env": variables(A="1"), **GPUS}
    job = trainjob(
        1 if "tune" in name else 2, name, trainer=trainer, runtimePatches=[patch(**CHANGE)]
    )
    try:
        made = Made(job, stock | {"spec": data.draw(damaged(stock["spec"]))})
    except InvalidJob as refusal:
        assert all(problem.path for problem in refusal.problems)
    else:
        assert len(made.all("Pod")) == len(made.builder.job.replicas)
