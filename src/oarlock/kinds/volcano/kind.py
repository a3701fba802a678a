"""The Volcano Job kind."""

from dataclasses import dataclass
from types import MappingProxyType

from oarlock.kinds.kind import Kind, Summary, Translation, Workload
from oarlock.kinds.settings import PREFIX
from oarlock.kinds.volcano import load, plugins, status
from oarlock.kinds.volcano.plugins import JOB_NAME
from oarlock.kinds.volcano.spec import VolcanoSpec
from oarlock.kinds.volcano.workload import PVC, TASK_NAME
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State


@dataclass(frozen=True, kw_only=True, eq=False)
class VolcanoKind(Kind):
    group = "batch.volcano.sh"
    version = "v1alpha1"
    job_label = JOB_NAME
    enable_flag = "--volcano-jobs"
    unused_settings = MappingProxyType(
        {
            "restart-scope": "write spec.policies",
            "finish-grace": "write a policy for TaskCompleted",
            "peer-services": "the svc plugin gives every pod a name",
        }
    )

    def run_policy(self, source: Translation) -> Job:
        return load.run_policy(source)

    def translate(self, source: Translation) -> Workload:
        return load.translate(self, source)

    def suspension(self, suspend: bool) -> Json:
        return {"metadata": {"annotations": {f"{PREFIX}suspend": "true" if suspend else None}}}

    def replica_of(self, pod: Json) -> Replica | None:
        # Older Volcano releases have no index label, but the name always ends in it.
        metadata = pod["metadata"]
        task = (metadata.get("annotations") or {}).get(TASK_NAME)
        index = metadata["name"].rpartition("-")[2]
        return Replica(task, int(index)) if task and index.isdecimal() else None

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        return tuple(container["name"] for container in pod_spec["containers"])

    def inherit_state(self, manifest: Json) -> State | None:
        return status.inherit_state(manifest)

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        return status.project(manifest, job, plan, now)

    def summary(self, manifest: Json) -> Summary:
        tasks = enumerate((manifest.get("spec") or {}).get("tasks") or ())
        sizes = {task.get("name") or f"default{i}": task.get("replicas") for i, task in tasks}
        reported = manifest.get("status") or {}
        phase = (reported.get("state") or {}).get("phase")
        return Summary(
            {task: size for task, size in sizes.items() if size},
            reported.get("running", 0),
            Phase(phase) if phase in (Phase.RESTARTING, Phase.RUNNING) else None,
        )

    def gang_scheduler(self, config: ClusterConfig) -> str:
        return "volcano" if config.has_volcano else ""

    def crd_version(self) -> Json:
        columns = [
            {"name": "STATUS", "type": "string", "jsonPath": ".status.state.phase"},
            {"name": "minAvailable", "type": "integer", "jsonPath": ".status.minAvailable"},
            {"name": "RUNNINGS", "type": "integer", "jsonPath": ".status.running"},
            {"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            {"name": "QUEUE", "type": "string", "jsonPath": ".spec.queue", "priority": 1},
        ]
        return {
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns,
            "status": status.schema(),
        }


VOLCANO_JOB = VolcanoKind(
    name="Job",
    title="VolcanoJob",
    framework="volcano",
    spec=VolcanoSpec,
    owns=(plugins.SERVICE, plugins.CONFIG_MAP, plugins.SECRET, PVC, plugins.NETWORK_POLICY),
    short_names=("vcjob", "vj"),
)
