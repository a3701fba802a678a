"""Two jobs of every kind, one with agents and one without. Each restarts whole, for ever."""

from collections.abc import Callable
from dataclasses import dataclass

from soak.client import Json, path_of

RANKS = 3
_FOR_EVER = 1_000_000
_TRAINER = "trainer.kubeflow.org/v1alpha1"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    spec: Json
    # The merge patch that suspends or resumes a job.
    suspension: Callable[[bool], Json]
    # How the name of a pod ends without which a job cannot succeed.
    leader: str
    # The roles that never exit by themselves.
    servers: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return path_of(self.api_version, f"{self.name.lower()}s")


def _template(container: str, **more: str) -> Json:
    containers = [{"name": container, "image": "soak.local/train:1", "command": ["train"]}]
    # A pod on a node stays, terminating, until its kubelet removes it.
    return {"spec": {"nodeName": "node-0", "containers": containers, **more}}


def _kubeflow(
    name: str,
    field: str,
    container: str,
    sizes: dict[str, int],
    leader: str = "master-0",
    servers: tuple[str, ...] = (),
    version: str = "v1",
    **more: str,
) -> Kind:
    roles = {
        role: {"replicas": count, "restartPolicy": "OnFailure", "template": _template(container)}
        for role, count in sizes.items()
    }
    spec = {f"{field}ReplicaSpecs": roles, "runPolicy": {"backoffLimit": _FOR_EVER}, **more}
    return Kind(f"kubeflow.org/{version}", name, spec, _suspend_by_run_policy, leader, servers)


def _suspend_by_run_policy(wanted: bool) -> Json:
    return {"spec": {"runPolicy": {"suspend": wanted}}}


def _suspend_by_spec(wanted: bool) -> Json:
    return {"spec": {"suspend": wanted}}


def _suspend_by_annotation(wanted: bool) -> Json:
    return {"metadata": {"annotations": {"oarlock/suspend": "true" if wanted else None}}}


_WITH_MASTER = {"Master": 1, "Worker": RANKS - 1}
_WITH_LAUNCHER = {"Launcher": 1, "Worker": RANKS - 1}
_VOLCANO = {
    "maxRetry": _FOR_EVER,
    "plugins": {"pytorch": ["--master=master", "--worker=worker"], "svc": []},
    "policies": [{"events": ["PodFailed", "PodEvicted"], "action": "RestartJob"}],
    "tasks": [
        {"name": role.lower(), "replicas": n, "template": _template("main", restartPolicy="Never")}
        for role, n in _WITH_MASTER.items()
    ],
}
_NODES = {
    "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
    "spec": {
        "parallelism": RANKS,
        "completions": RANKS,
        "backoffLimit": 0,
        "template": _template("node", restartPolicy="Never"),
    },
}
_JOBSET = {
    "failurePolicy": {"maxRestarts": _FOR_EVER},
    "replicatedJobs": [{"name": "node", "template": _NODES}],
}

RUNTIMES = path_of(_TRAINER, "trainingruntimes")
RUNTIME = {
    "apiVersion": _TRAINER,
    "kind": "TrainingRuntime",
    "metadata": {"name": "soak"},
    "spec": {"mlPolicy": {"numNodes": RANKS, "torch": {}}, "template": {"spec": _JOBSET}},
}
_TRAINJOB = {"runtimeRef": {"name": "soak", "kind": "TrainingRuntime"}}

# By the first word of their jobs' names.
KINDS = {
    "pytorch": _kubeflow("PyTorchJob", "pytorch", "pytorch", _WITH_MASTER),
    "tf": _kubeflow("TFJob", "tf", "tensorflow", {"Worker": RANKS}, "worker-0"),
    "mx": _kubeflow(
        "MXJob",
        "mx",
        "mxnet",
        {"Scheduler": 1, "Server": 1, "Worker": RANKS - 2},
        leader="worker-0",
        servers=("scheduler", "server"),
        jobMode="MXTrain",
    ),
    "xgboost": _kubeflow("XGBoostJob", "xgb", "xgboost", _WITH_MASTER),
    "paddle": _kubeflow("PaddleJob", "paddle", "paddle", _WITH_MASTER),
    "jax": _kubeflow("JAXJob", "jax", "jax", {"Worker": RANKS}, "worker-0"),
    "mpi": _kubeflow("MPIJob", "mpi", "mpi", _WITH_LAUNCHER, "launcher", ("worker",)),
    "mpi2": _kubeflow("MPIJob", "mpi", "mpi", _WITH_LAUNCHER, "launcher", ("worker",), "v2beta1"),
    "volcano": Kind(
        "batch.volcano.sh/v1alpha1", "Job", _VOLCANO, _suspend_by_annotation, "master-0"
    ),
    "jobset": Kind("jobset.x-k8s.io/v1alpha2", "JobSet", _JOBSET, _suspend_by_spec, "node-0-0"),
    "train": Kind(_TRAINER, "TrainJob", _TRAINJOB, _suspend_by_spec, "node-0-0"),
}
# The flags of `oarlock operator` and `oarlock manifests` that add the kinds not served by default.
OPT_IN = (
    "--volcano-jobs",
    "--add-scheme=jobset",
    "--add-scheme=trainjob",
    "--add-scheme=mpijob.v2beta1",
)
NAMES = [f"{word}-{variant}" for variant in ("plain", "agents") for word in KINDS]


def job_of(name: str) -> str:
    """The name of the job that a pod or another object is named after."""
    return "-".join(name.split("-")[:2])


def kind_of(name: str) -> Kind:
    return KINDS[name.partition("-")[0]]


def job_named(name: str) -> Json:
    kind = kind_of(name)
    annotations = {"oarlock/agent": "true"} if name.endswith("-agents") else {}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name, "annotations": annotations},
        "spec": kind.spec,
    }
