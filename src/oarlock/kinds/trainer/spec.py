"""The fields of a TrainJob and of its runtime, in releases 2.0 to 2.3, which share a version."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from oarlock.kinds.jobset.spec import JobSetSpec, Seconds, TemplateMetadata, stored
from oarlock.kube.resources import Resource
from oarlock.manifest.schema.fields import Count, Fields, Int32, Quantity

GROUP = "trainer.kubeflow.org"
VERSION = "v1alpha1"
CONTROLLER = f"{GROUP}/trainjob-controller"
# On a Job's template: which part of the TrainJob it receives.
STEP_LABEL = f"{GROUP}/trainjob-ancestor-step"
# The trainer's container, and under MPI the replicated job of the hosts.
NODE = "node"
# The manager of Kueue's entry in `runtimePatches`.
KUEUE = "kueue.x-k8s.io/manager"
# The forms of patch of releases 2.1 and 2.0. Kueue 0.17 and later erase them as they admit a job.
OVERRIDES = ("podTemplateOverrides", "podSpecOverrides")
RUNTIMES = {
    kind: Resource(GROUP, VERSION, f"{kind.lower()}s", kind, namespaced=kind == "TrainingRuntime")
    for kind in ("TrainingRuntime", "ClusterTrainingRuntime")
}

Positive = Annotated[Int32, Field(ge=1)]
Processes = Positive | str
Objects = list[dict[str, Any]]

_IMMUTABLE: dict[str, Any] = {
    "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}]
}
# The operator refuses such a job, but Kueue may admit it before the operator has seen it.
_KEEPS_OVERRIDES: list[Any] = [
    {
        "rule": f"has(self.{field}) || !has(oldSelf.{field}) || !has(self.runtimePatches)"
        f" || !self.runtimePatches.exists(p, p.manager == '{KUEUE}'"
        " && p.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.hasValue())",
        "message": f"Kueue would erase {field}: write them as runtimePatches",
    }
    for field in OVERRIDES
]


class Named(Fields):
    name: str


class EnvVar(Named):
    value: str | None = None
    value_from: dict[str, Any] | None = None


class Resources(Fields):
    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None
    claims: Objects | None = None


class RuntimeRef(Fields):
    name: str = Field(min_length=1, max_length=253)
    api_group: Literal["trainer.kubeflow.org"] = stored(GROUP)
    kind: Literal["ClusterTrainingRuntime", "TrainingRuntime"] = stored("ClusterTrainingRuntime")


class Trainer(Fields):
    image: str | None = None
    command: list[str] | None = None
    args: list[str] | None = None
    env: list[EnvVar] = []
    num_nodes: Positive | None = None
    resources_per_node: Resources | None = None
    num_proc_per_node: Processes | None = None


class Download(Fields):
    storage_uri: str | None = None
    env: list[EnvVar] = []
    secret_ref: Named | None = None


class Initializer(Fields):
    dataset: Download | None = None
    model: Download | None = None


class ContainerPatch(Named):
    env: list[EnvVar] | None = None
    volume_mounts: Objects | None = None
    security_context: dict[str, Any] | None = None


class PodPatch(Fields):
    """All that a job may change in its runtime's pods."""

    service_account_name: str | None = None
    node_selector: dict[str, str] | None = None
    affinity: dict[str, Any] | None = None
    tolerations: Objects | None = None
    volumes: Objects | None = None
    scheduling_gates: list[Named] | None = None
    image_pull_secrets: list[Named] | None = None
    security_context: dict[str, Any] | None = None
    termination_grace_period_seconds: Count | None = None
    init_containers: list[ContainerPatch] | None = None
    containers: list[ContainerPatch] | None = None


class PodTemplatePatch(Fields):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: PodPatch = Field(default_factory=PodPatch)

    def as_template(self) -> dict[str, Any]:
        metadata = self.metadata.model_dump(include={"labels", "annotations"})
        return {"metadata": metadata, "spec": self.spec.as_written()}


class PodSpecOverride(PodPatch):
    target_jobs: list[Named]


class PodTemplateOverride(PodTemplatePatch):
    target_jobs: list[Named]


class JobSpecPatch(Fields):
    template: PodTemplatePatch = Field(default_factory=PodTemplatePatch)


class JobTemplatePatch(Fields):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: JobSpecPatch = Field(default_factory=JobSpecPatch)


class ReplicatedJobPatch(Named):
    template: JobTemplatePatch = Field(default_factory=JobTemplatePatch)


class JobSetSpecPatch(Fields):
    replicated_jobs: list[ReplicatedJobPatch] = []


class JobSetPatch(Fields):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: JobSetSpecPatch = Field(default_factory=JobSetSpecPatch)


class RuntimeSpecPatch(Fields):
    template: JobSetPatch = Field(default_factory=JobSetPatch)


class RuntimePatch(Fields):
    manager: str
    time: str | None = None
    training_runtime_spec: RuntimeSpecPatch = Field(default_factory=RuntimeSpecPatch)


class TrainJobSpec(Fields):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": _KEEPS_OVERRIDES})

    runtime_ref: RuntimeRef = Field(json_schema_extra=_IMMUTABLE)
    trainer: Trainer = Field(default_factory=Trainer)
    initializer: Initializer = Field(default_factory=Initializer)
    suspend: bool = stored(False)
    managed_by: str = stored(CONTROLLER, **_IMMUTABLE)
    active_deadline_seconds: Seconds | None = None
    runtime_patches: list[RuntimePatch] = Field(default_factory=list, max_length=16)
    # Of release 2.1, and of 2.0.
    pod_template_overrides: list[PodTemplateOverride] = []
    pod_spec_overrides: list[PodSpecOverride] = []
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    @property
    def kueues_patch(self) -> JobSetSpecPatch | None:
        """Kueue 0.17 and later add one to every TrainJob, and fill it in as they admit the job."""
        patches = (patch for patch in self.runtime_patches if patch.manager == KUEUE)
        return next((patch.training_runtime_spec.template.spec for patch in patches), None)


class InjectionTarget(Fields):
    job_name: str
    container_names: list[str] = []


class EnvInjection(Fields):
    targets: list[InjectionTarget] = []


class TorchPolicy(Fields):
    num_proc_per_node: Processes | None = None
    env_injection: EnvInjection = Field(default_factory=EnvInjection)
    # Releases 2.0 and 2.1 have the field, and never read it.
    elastic_policy: dict[str, Any] | None = None


class MpiPolicy(Fields):
    num_proc_per_node: Positive = stored(1)
    mpi_implementation: Literal["OpenMPI"] = stored("OpenMPI")
    ssh_auth_mount_path: str = stored("/root/.ssh")
    run_launcher_as_node: bool = stored(False)


class MlPolicy(Fields):
    num_nodes: Positive = stored(1)
    torch: TorchPolicy | None = None
    mpi: MpiPolicy | None = None
    jax: dict[str, Any] | None = None
    xgboost: dict[str, Any] | None = None
    flux: dict[str, Any] | None = None

    @property
    def named(self) -> list[str]:
        return [name for name, value in self if name != "num_nodes" and value is not None]


class Coscheduling(Fields):
    schedule_timeout_seconds: Count = stored(60)


class NetworkTopology(Fields):
    mode: Literal["hard", "soft"] = stored("hard")
    highest_tier_allowed: Count = stored(1)


class VolcanoGang(Fields):
    network_topology: NetworkTopology | None = None


class PodGroupPolicy(Fields):
    coscheduling: Coscheduling | None = None
    volcano: VolcanoGang | None = None


class JobSetTemplate(Fields):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: JobSetSpec


class RuntimeSpec(Fields):
    ml_policy: MlPolicy = Field(default_factory=MlPolicy)
    pod_group_policy: PodGroupPolicy = Field(default_factory=PodGroupPolicy)
    template: JobSetTemplate
