"""The kubeflow.org/v1 kinds: each is its own fields and a row."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.jax import Jax
from oarlock.frameworks.mpi import Mpi
from oarlock.frameworks.mxnet import MXNet
from oarlock.frameworks.paddle import Paddle
from oarlock.frameworks.tensorflow import TensorFlow
from oarlock.frameworks.xgboost import XGBoost
from oarlock.kinds.kubeflow.kind import KubeflowKind
from oarlock.kinds.kubeflow.pytorch import PyTorchSpec
from oarlock.kinds.kubeflow.spec import CleanPodPolicyName, JobSpec, Positive, ReplicaSpec, Scaling
from oarlock.model.job import Json
from oarlock.model.podspec import gpus
from oarlock.model.problem import Problem

Sizes = Mapping[str, int]
Templates = Mapping[str, Json]


class TFSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="tfReplicaSpecs")
    success_policy: Literal["", "AllWorkers"] = ""
    enable_dynamic_worker: bool = False

    roles = ("Chief", "Master", "PS", "Worker", "Evaluator")
    needs_one_of = ("Chief", "Master", "Worker", "Evaluator")

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return TensorFlow(sizes, self.success_policy == "AllWorkers", self.enable_dynamic_worker)

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        if "chief" in sizes and "master" in sizes:
            yield Problem(("spec", "tfReplicaSpecs"), "has both a Chief and a Master: keep one")


class MXSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="mxReplicaSpecs")
    job_mode: Literal["MXTrain", "MXTune"]

    roles = ("Scheduler", "Server", "Worker", "TunerTracker", "TunerServer", "Tuner")
    single = ("Scheduler",)
    needs_one_of = ("Worker", "Tuner")

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        keys = {
            role: template.get("metadata", {}).get("annotations", {}).get("tuner-server-key", "")
            for role, template in templates.items()
        }
        return MXNet(sizes, keys)


class XGBoostSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="xgbReplicaSpecs")

    roles = ("Master", "Worker")
    single = needs_one_of = ("Master",)

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return XGBoost(sizes)


class PaddleSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="paddleReplicaSpecs")
    elastic_policy: Scaling | None = None

    roles = needs_one_of = ("Master", "Worker")

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return Paddle(sizes, job_name=name)

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        if self.elastic_policy:
            yield Problem(("spec", "elasticPolicy"), "has no effect, as upstream", warning=True)


class JaxSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="jaxReplicaSpecs")

    roles = needs_one_of = ("Worker",)

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return Jax(sizes)


class MpiSpec(JobSpec):
    replica_specs: dict[str, ReplicaSpec] = Field(alias="mpiReplicaSpecs")
    slots_per_worker: Positive = 1
    main_container: str | None = None
    clean_pod_policy: CleanPodPolicyName | None = None

    roles = ("Launcher", "Worker")
    single = needs_one_of = ("Launcher",)

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        has_gpus = any(map(gpus, templates["launcher"]["spec"]["containers"]))
        return Mpi(sizes, self.slots_per_worker, has_gpus, self.main_container)

    @classmethod
    def default_replicas(cls, role: str) -> int:
        return 0 if role == "Worker" else 1

    @property
    def clean_policy(self) -> CleanPodPolicyName | None:
        return self.run_policy.clean_pod_policy or self.clean_pod_policy


# fmt: off
KUBEFLOW_KINDS = (
    KubeflowKind.row("PyTorchJob", "pytorch", PyTorchSpec, port=("pytorchjob-port", 23456),
                     restart="OnFailure", scales=True, takes_init_template=True,
                     owns=("Service", "HorizontalPodAutoscaler")),
    KubeflowKind.row("TFJob", "tensorflow", TFSpec, port=("tfjob-port", 2222),
                     any_case=True, env_in_sidecars=False),
    KubeflowKind.row("MXJob", "mxnet", MXSpec, port=("mxjob-port", 9091), any_case=True),
    KubeflowKind.row("XGBoostJob", "xgboost", XGBoostSpec, port=("xgboostjob-port", 9999)),
    KubeflowKind.row("PaddleJob", "paddle", PaddleSpec, port=("master", 36543),
                     restart="OnFailure", scales=True),
    KubeflowKind.row("JAXJob", "jax", JaxSpec, port=("jaxjob-port", 6666), scales=True),
    KubeflowKind.row("MPIJob", "mpi", MpiSpec, port=None, container=None, env_in_sidecars=False,
                     unindexed="launcher", volumes=("mpi-job-config", "mpi-job-kubectl"),
                     owns=("ConfigMap", "ServiceAccount", "Role", "RoleBinding")),
)
# fmt: on
