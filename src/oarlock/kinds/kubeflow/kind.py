"""A kubeflow.org/v1 kind: one class, of which each kind is an instance."""

from dataclasses import dataclass
from types import MappingProxyType

from oarlock.kinds.kind import Kind, Summary, Translation, Workload
from oarlock.kinds.kubeflow import load, status
from oarlock.kinds.kubeflow.spec import (
    JOB_NAME,
    OUR_MANAGER,
    QUEUE_NAME,
    REPLICA_INDEX,
    REPLICA_TYPE,
    JobSpec,
)
from oarlock.kinds.metadata import check_name
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State


@dataclass(frozen=True, kw_only=True, eq=False)
class KubeflowKind(Kind):
    group = "kubeflow.org"
    version = "v1"
    job_label = JOB_NAME
    unused_settings = MappingProxyType({"suspend": "write spec.runPolicy.suspend"})

    spec: type[JobSpec]

    def run_policy(self, source: Translation) -> Job:
        return load.run_policy(source)

    def translate(self, source: Translation) -> Workload:
        if source.spec is None:
            source.report_new(check_name(source.metadata, "", in_dns=self.spec.port is not None))
            raise InvalidJob(source.problems)
        return load.translate(self, source)

    def manager(self, manifest: Json) -> str | None:
        manager = ((manifest.get("spec") or {}).get("runPolicy") or {}).get("managedBy")
        return None if manager == OUR_MANAGER else manager

    def queue(self, manifest: Json) -> str | None:
        return (manifest["metadata"].get("labels") or {}).get(QUEUE_NAME)

    def suspension(self, suspend: bool) -> Json:
        return {"spec": {"runPolicy": {"suspend": suspend}}}

    def replica_of(self, pod: Json) -> Replica | None:
        labels = pod["metadata"].get("labels") or {}
        role, index = labels.get(REPLICA_TYPE), labels.get(REPLICA_INDEX, "0")
        return Replica(role, int(index)) if role and index.isdecimal() else None

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        return (self.spec.container or pod_spec["containers"][0]["name"],)

    def inherit_state(self, manifest: Json) -> State | None:
        return status.inherit_state(manifest.get("status") or {})

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        return status.project(self.name, self.spec, manifest.get("status") or {}, job, plan, now)

    def summary(self, manifest: Json) -> Summary:
        written, reported = (manifest.get("spec") or {}), manifest.get("status") or {}
        sizes = {
            key.lower(): role.get("replicas", self.spec.default_replicas(key))
            for key, role in (written.get(self.spec.replica_field()) or {}).items()
        }
        true = {c["type"] for c in reported.get("conditions") or () if c["status"] == "True"}
        return Summary(
            {role: size for role in map(str.lower, self.spec.roles) if (size := sizes.get(role))},
            sum(role.get("active", 0) for role in (reported.get("replicaStatuses") or {}).values()),
            next((phase for phase in (Phase.RESTARTING, Phase.RUNNING) if phase in true), None),
        )

    def crd_version(self) -> Json:
        subresources: Json = {"status": {}}
        if self.spec.has_scale_subresource:
            subresources["scale"] = {
                "specReplicasPath": f".spec.{self.spec.replica_field()}.Worker.replicas",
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
