"""A kubeflow.org/v1 kind: one class, of which each kind is an instance."""

from dataclasses import dataclass
from typing import Any, Self

from oarlock.kinds.kind import Kind, Summary, Workload
from oarlock.kinds.kubeflow import status
from oarlock.kinds.kubeflow.labels import JOB_NAME, REPLICA_INDEX, REPLICA_TYPE
from oarlock.kinds.kubeflow.load import load_job, salvage_job
from oarlock.kinds.kubeflow.spec import OUR_MANAGER, JobSpec, RestartPolicy
from oarlock.kinds.settings import Settings
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State


@dataclass(frozen=True, kw_only=True, eq=False)
class KubeflowKind(Kind):
    group = "kubeflow.org"
    version = "v1"
    job_label = JOB_NAME

    spec: type[JobSpec]
    # The training container's name. Without one it is the first container.
    container: str | None
    # The name by which a manifest changes the port, and its number otherwise.
    port: tuple[str, int] | None
    restart: RestartPolicy = "Never"
    scales: bool = False
    any_case: bool = False
    env_in_sidecars: bool = True
    takes_init_template: bool = False
    # The volumes that its pods get, which a template may mount without declaring them.
    volumes: tuple[str, ...] = ()
    # The role whose one pod has no index in its name or labels.
    unindexed: str | None = None

    @classmethod
    def row(cls, name: str, framework: str, spec: type[JobSpec], **traits: Any) -> Self:
        traits.setdefault("container", framework)
        return cls(name=name, title=name, framework=framework, spec=spec, **traits)

    @property
    def replica_field(self) -> str:
        return str(self.spec.model_fields["replica_specs"].alias)

    def load(self, manifest: Json, defaults: Settings | None = None) -> Workload:
        return load_job(self, manifest, defaults or Settings())

    def without_roles(self, manifest: Json, why: str) -> Job:
        return salvage_job(manifest, why)

    def manager(self, manifest: Json) -> str | None:
        manager = ((manifest.get("spec") or {}).get("runPolicy") or {}).get("managedBy")
        return None if manager == OUR_MANAGER else manager

    def queue(self, manifest: Json) -> str | None:
        return (manifest["metadata"].get("labels") or {}).get("kueue.x-k8s.io/queue-name")

    def suspension(self, suspend: bool) -> Json:
        return {"spec": {"runPolicy": {"suspend": suspend}}}

    def replica_of(self, pod: Json) -> Replica | None:
        labels = pod["metadata"].get("labels") or {}
        role, index = labels.get(REPLICA_TYPE), labels.get(REPLICA_INDEX, "0")
        return Replica(role, int(index)) if role and index.isdecimal() else None

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        return (self.container or pod_spec["containers"][0]["name"],)

    def inherit_state(self, manifest: Json) -> State | None:
        return status.inherit_state(manifest.get("status") or {})

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        return status.project(self, manifest.get("status") or {}, job, plan, now)

    def summary(self, manifest: Json) -> Summary:
        written, reported = (manifest.get("spec") or {}), manifest.get("status") or {}
        sizes = {
            key.lower(): role.get("replicas", self.spec.default_replicas(key))
            for key, role in (written.get(self.replica_field) or {}).items()
        }
        true = {c["type"] for c in reported.get("conditions") or () if c["status"] == "True"}
        return Summary(
            {role: size for role in map(str.lower, self.spec.roles) if (size := sizes.get(role))},
            sum(role.get("active", 0) for role in (reported.get("replicaStatuses") or {}).values()),
            next((phase for phase in (Phase.RESTARTING, Phase.RUNNING) if phase in true), None),
        )

    def event_reason(self, word: str) -> str:
        return f"{self.name}{word}"

    def gang_scheduler(self, config: ClusterConfig) -> str:
        return config.gang_scheduler

    def outlives(self, object_kind: str, state: State) -> bool:
        with_pods = object_kind in ("Service", "HorizontalPodAutoscaler")
        return super().outlives(object_kind, state) and (state.phase.final or not with_pods)

    def crd_version(self) -> Json:
        subresources: Json = {"status": {}}
        if self.scales:
            subresources["scale"] = {
                "specReplicasPath": f".spec.{self.replica_field}.Worker.replicas",
                "statusReplicasPath": ".status.replicaStatuses.Worker.active",
                "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
            }
        columns = [
            {"name": "State", "type": "string", "jsonPath": ".status.conditions[-1:].type"},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ]
        return {
            "subresources": subresources,
            "additionalPrinterColumns": columns,
            "status": status.schema(),
        }
