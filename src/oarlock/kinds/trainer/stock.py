"""Runtimes under upstream's names, for `manifests --runtimes` and for jobs that find none."""

from oarlock.model.job import Json
from oarlock.model.podspec import new_object
from .spec import GROUP, NODE, STEP_LABEL, VERSION

# The release of Trainer whose images and fields these have.
RELEASE = "v2.3.0"

_HOME = "/home/mpiuser"
_MPI_USER = 1000
_LLAMA_TOKENIZER = {"path": "original/tokenizer.model"}
# By the end of a runtime's name: its model on Hugging Face and in torchtune, and tokenizer files.
_TUNED_MODELS = {
    "llama3.2-1b": ("meta-llama/Llama-3.2-1B-Instruct", "llama3_2/1B", _LLAMA_TOKENIZER),
    "llama3.2-3b": ("meta-llama/Llama-3.2-3B-Instruct", "llama3_2/3B", _LLAMA_TOKENIZER),
    "qwen2.5-1.5b": (
        "Qwen/Qwen2.5-1.5B-Instruct",
        "qwen2_5/1.5B",
        {"path": "vocab.json", "merges_file": "merges.txt"},
    ),
}


def stock_runtimes() -> list[Json]:
    images = {
        "torch": "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime",
        "jax": "nvcr.io/nvidia/jax:25.10-py3",
        "xgboost": _image("xgboost-runtime"),
    }
    return [
        *(
            _runtime(f"{name}-distributed", name, {name: {}}, [_job(NODE, "trainer", image=image)])
            for name, image in images.items()
        ),
        *map(_over_ssh, ("deepspeed", "mlx")),
        *map(_torchtune, _TUNED_MODELS),
    ]


def _image(name: str) -> str:
    return f"ghcr.io/kubeflow/trainer/{name}:{RELEASE}"


def _runtime(name: str, framework: str, policy: Json, jobs: list[Json], **jobset: object) -> Json:
    template = {"spec": {"replicatedJobs": jobs, **jobset}}
    spec = {"mlPolicy": {"numNodes": 1, **policy}, "template": template}
    runtime = new_object(f"{GROUP}/{VERSION}", "ClusterTrainingRuntime", name, spec=spec)
    runtime["metadata"]["labels"] = {f"{GROUP}/framework": framework}
    return runtime


def _job(name: str, step: str | None, pod: Json | None = None, **container: object) -> Json:
    own_name = NODE if step in ("trainer", None) else step
    spec = {**(pod or {}), "containers": [{"name": own_name, **container}]}
    metadata = {"metadata": {"labels": {STEP_LABEL: step}}} if step else {}
    return {"name": name, "template": {**metadata, "spec": {"template": {"spec": spec}}}}


def _over_ssh(framework: str) -> Json:
    pod = {"securityContext": {"fsGroup": _MPI_USER}}
    user = {"image": _image(f"{framework}-runtime"), "securityContext": {"runAsUser": _MPI_USER}}
    sshd = {
        "command": ["/usr/sbin/sshd"],
        "args": ["-De", "-f", f"{_HOME}/.sshd_config"],
        "readinessProbe": {"tcpSocket": {"port": 2222}, "periodSeconds": 2},
    }
    after_hosts = {"dependsOn": [{"name": NODE, "status": "Ready"}]}
    return _runtime(
        f"{framework}-distributed",
        framework,
        {"mpi": {"sshAuthMountPath": f"{_HOME}/.ssh", "runLauncherAsNode": True}},
        [
            _job(NODE, None, pod, **user, **sshd),
            _job("launcher", "trainer", pod, **user) | after_hosts,
        ],
        successPolicy={"operator": "All", "targetReplicatedJobs": ["launcher"]},
    )


def _torchtune(model: str) -> Json:
    repository, config, tokenizer = _TUNED_MODELS[model]
    mounts = [{"name": "initializer", "mountPath": "/workspace"}]
    sources = {"dataset-initializer": "tatsu-lab/alpaca", "model-initializer": repository}
    downloads = [
        _job(
            step,
            step,
            image=_image(step),
            env=[{"name": "STORAGE_URI", "value": f"hf://{source}"}],
            volumeMounts=mounts,
        )
        for step, source in sources.items()
    ]
    command = [
        *("tune", "run", "--rdzv_endpoint=localhost:29500", "full_finetune_distributed"),
        *("--config", f"{config}_full", "dataset=torchtune.datasets.instruct_dataset"),
        *("dataset.source=parquet", "dataset.data_dir=/workspace/dataset/data"),
        "output_dir=/workspace/output",
        *(f"tokenizer.{key}=/workspace/model/{file}" for key, file in tokenizer.items()),
        "checkpointer.checkpoint_dir=/workspace/model",
    ]
    trainer = _job(
        NODE,
        "trainer",
        # NCCL and data loaders need more shared memory than a container's 64 MiB.
        {"volumes": [{"name": "shared-memory", "emptyDir": {"medium": "Memory"}}]},
        image=_image("torchtune-trainer"),
        command=command,
        resources={"limits": {"nvidia.com/gpu": 2}},
        volumeMounts=[*mounts, {"name": "shared-memory", "mountPath": "/dev/shm"}],
    )
    trainer["dependsOn"] = [{"name": step, "status": "Complete"} for step in sources]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}}
    claims = [{"templates": [{"metadata": {"name": "initializer"}, "spec": claim}]}]
    jobs = [*downloads, trainer]
    return _runtime(
        f"torchtune-{model}", "torchtune", {"torch": {}}, jobs, volumeClaimPolicies=claims
    )
