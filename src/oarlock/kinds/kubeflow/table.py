"""The kubeflow.org/v1 kinds: each is a spec class and a row of the table at the end."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from oarlock.frameworks.framework import Framework, Sizes
from oarlock.frameworks.jax import Jax
from oarlock.frameworks.mpi import Mpi
from oarlock.frameworks.mxnet import MXNet
from oarlock.frameworks.paddle import Paddle
from oarlock.frameworks.tensorflow import TensorFlow
from oarlock.frameworks.xgboost import XGBoost
from oarlock.kinds.owned import OwnedType
from oarlock.manifest.schema.openapi import ANY_TEXT
from oarlock.model.podspec import gpus
from oarlock.model.problem import Problem
from .kind import KubeflowKind
from .pytorch import PyTorchSpec
from .spec import CleanPolicy, KubeflowSpec, LauncherSpec, Replicas, Scaling, Templates
from .workload import AUTOSCALER, MPI_OBJECTS, SERVICE


class TFSpec(KubeflowSpec):
    replica_specs: Replicas = Field(alias="tfReplicaSpecs")
    success_policy: Annotated[Literal["", "AllWorkers"], ANY_TEXT] = ""
    enable_dynamic_worker: bool = False

    roles = ("Chief", "Master", "PS", "Worker", "Evaluator")
    needs_one_of = roles
    container = "tensorflow"
    port = ("tfjob-port", 2222)
    roles_ignore_case = takes_any_role = True
    env_in_sidecars = False

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return TensorFlow(sizes, self.success_policy == "AllWorkers", self.enable_dynamic_worker)

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        if "chief" in sizes and "master" in sizes:
            yield Problem(("spec", "tfReplicaSpecs"), "has both a Chief and a Master: keep one")


class MXSpec(KubeflowSpec):
    replica_specs: Replicas = Field(alias="mxReplicaSpecs")
    job_mode: Literal["MXTrain", "MXTune"]

    roles = ("Scheduler", "Server", "Worker", "TunerTracker", "TunerServer", "Tuner")
    single = ("Scheduler",)
    needs_one_of = ("Worker", "Tuner")
    container = "mxnet"
    port = ("mxjob-port", 9091)
    roles_ignore_case = takes_any_role = True

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        keys = {
            role: template.get("metadata", {}).get("annotations", {}).get("tuner-server-key", "")
            for role, template in templates.items()
        }
        return MXNet(sizes, keys)


class XGBoostSpec(KubeflowSpec):
    replica_specs: Replicas = Field(alias="xgbReplicaSpecs")

    roles = ("Master", "Worker")
    single = needs_one_of = ("Master",)
    container = "xgboost"
    port = ("xgboostjob-port", 9999)

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return XGBoost(sizes)


class PaddleSpec(KubeflowSpec):
    replica_specs: Replicas = Field(alias="paddleReplicaSpecs")
    elastic_policy: Scaling | None = None

    roles = needs_one_of = ("Master", "Worker")
    container = "paddle"
    port = ("master", 36543)
    default_restart = "OnFailure"
    has_scale_subresource = True

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return Paddle(sizes, job_name=name)

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        if self.elastic_policy:
            yield Problem(("spec", "elasticPolicy"), "has no effect, as upstream", warning=True)


class JaxSpec(KubeflowSpec):
    replica_specs: Replicas = Field(alias="jaxReplicaSpecs")

    roles = needs_one_of = ("Worker",)
    container = "jax"
    port = ("jaxjob-port", 6666)
    has_scale_subresource = True

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return Jax(sizes)


class MpiSpec(LauncherSpec):
    main_container: str | None = None
    clean_pod_policy: Annotated[CleanPolicy, ANY_TEXT] | None = None

    has_host_names = env_in_sidecars = False
    provided_volumes = ("mpi-job-config", "mpi-job-kubectl")

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        has_gpus = any(map(gpus, templates["launcher"]["spec"]["containers"]))
        return Mpi(
            sizes,
            self.slots_per_worker,
            has_gpus,
            self.main_container,
            elastic="discover_hosts" in str(templates["launcher"]),
        )

    @property
    def clean_policy(self) -> CleanPolicy | None:
        return self.run_policy.clean_pod_policy or self.clean_pod_policy


def _kind(name: str, framework: str, spec: type[KubeflowSpec], *owns: OwnedType) -> KubeflowKind:
    return KubeflowKind(name=name, title=name, framework=framework, spec=spec, owns=owns)


KUBEFLOW_KINDS = (
    _kind("PyTorchJob", "pytorch", PyTorchSpec, SERVICE, AUTOSCALER),
    _kind("TFJob", "tensorflow", TFSpec, SERVICE),
    _kind("MXJob", "mxnet", MXSpec, SERVICE),
    _kind("XGBoostJob", "xgboost", XGBoostSpec, SERVICE),
    _kind("PaddleJob", "paddle", PaddleSpec, SERVICE),
    _kind("JAXJob", "jax", JaxSpec, SERVICE),
    _kind("MPIJob", "mpi", MpiSpec, *MPI_OBJECTS),
)
