"""The fields that all kubeflow.org/v1 kinds share. They validate manifests, and become CRDs."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from oarlock.frameworks.framework import Framework, Sizes
from oarlock.manifest.schema.fields import Count, Fields, Int32, Quantity
from oarlock.manifest.schema.openapi import ANY_NUMBER, ANY_TEXT, CRD_DEFAULT
from oarlock.model.job import Json
from oarlock.model.problem import Problem

# By lower-case role, as the sizes are, and only for roles that have replicas.
Templates = Mapping[str, Json]
# Where upstream's CRDs take any value, ours do. `upstream.normalize` interprets it.
Positive = Annotated[Int32, Field(ge=1), ANY_NUMBER]
CleanPolicy = Literal["None", "Running", "All"]
RestartPolicy = Literal["Always", "OnFailure", "Never", "ExitCode"]


def _immutable(field: str, rule: str) -> ConfigDict:
    validation: Json = {"rule": rule.format(field), "message": f"{field} cannot be changed"}
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": [validation]})


class ReplicaSpec(Fields):
    replicas: Count | None = None
    restart_policy: Annotated[RestartPolicy, ANY_TEXT] | None = None
    template: dict[str, Any] | None = None


Replicas = dict[str, ReplicaSpec]


class SchedulingPolicy(Fields):
    model_config = _immutable(
        "queue", "!has(oldSelf.{0}) || !has(self.{0}) || self.{0} == oldSelf.{0}"
    )

    min_available: Count | None = None
    queue: Annotated[str, Field(max_length=253)] | None = None
    min_resources: dict[str, Quantity] | None = None
    priority_class: str | None = None
    schedule_timeout_seconds: Count | None = None


class RunPolicy(Fields):
    model_config = _immutable(
        "managedBy",
        "has(self.{0}) ? has(oldSelf.{0}) && self.{0} == oldSelf.{0} : !has(oldSelf.{0})",
    )

    clean_pod_policy: Annotated[CleanPolicy, ANY_TEXT] | None = None
    ttl_seconds_after_finished: Annotated[Count, ANY_NUMBER] | None = None
    active_deadline_seconds: Annotated[int, Field(ge=0, le=2**53)] | None = None
    backoff_limit: Count | None = None
    suspend: bool = False
    managed_by: Literal["kubeflow.org/training-operator", "kueue.x-k8s.io/multikueue"] | None = None
    scheduling_policy: SchedulingPolicy | None = None


class Scaling(Fields):
    min_replicas: Positive | None = None
    max_replicas: Positive | None = None
    max_restarts: Count | None = None
    metrics: list[dict[str, Any]] = []


class KubeflowSpec(Fields):
    """The spec of a Kubeflow job. Each kind's subclass adds fields, constants and a framework."""

    # The SDK cannot load a job without runPolicy, so the CRD fills it in.
    run_policy: RunPolicy = Field(default_factory=RunPolicy, json_schema_extra={CRD_DEFAULT: {}})
    replica_specs: Replicas

    # The roles, in the spelling and the order of status.
    roles: ClassVar[tuple[str, ...]]
    # The roles that may have one replica at most, and those of which a job needs one.
    single: ClassVar[tuple[str, ...]] = ()
    needs_one_of: ClassVar[tuple[str, ...]]
    # The training container's name. With None it is the first container.
    container: ClassVar[str | None]
    # The name by which a manifest changes the port, and its number otherwise.
    port: ClassVar[tuple[str, int] | None]
    default_restart: ClassVar[RestartPolicy] = "Never"
    # The roles that have another default.
    default_restart_of: ClassVar[Mapping[str, RestartPolicy]] = {}
    has_host_names: ClassVar[bool] = True
    # A failure restarts the job whatever restartPolicy says.
    always_restarts: ClassVar[bool] = False
    has_scale_subresource: ClassVar[bool] = False
    roles_ignore_case: ClassVar[bool] = False
    takes_any_role: ClassVar[bool] = False
    env_in_sidecars: ClassVar[bool] = True
    uses_init_template: ClassVar[bool] = False
    # The volumes that its pods get, which a template may mount without declaring them.
    provided_volumes: ClassVar[tuple[str, ...]] = ()
    # The role whose one pod has no index in its name or labels.
    unindexed: ClassVar[str | None] = None

    @classmethod
    def replica_field(cls) -> str:
        return str(cls.model_fields["replica_specs"].alias)

    @abstractmethod
    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework: ...

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        """The problems that only this kind can have."""
        return iter(())

    @classmethod
    def default_replicas(cls, role: str) -> int:
        return 1

    def max_workers(self) -> int:
        """How far an autoscaler may take the job."""
        return 0

    def autoscaling(self, sizes: Sizes) -> Json | None:
        """The bounds and metrics of its HorizontalPodAutoscaler."""
        return None

    @property
    def clean_policy(self) -> CleanPolicy | None:
        return self.run_policy.clean_pod_policy


class LauncherSpec(KubeflowSpec):
    """What the two versions of MPIJob share."""

    replica_specs: Replicas = Field(alias="mpiReplicaSpecs")
    slots_per_worker: Positive = 1

    roles = ("Launcher", "Worker")
    single = needs_one_of = ("Launcher",)
    container = port = None
    unindexed = "launcher"

    @classmethod
    def default_replicas(cls, role: str) -> int:
        return 0 if role == "Worker" else 1
