"""The pods and objects of one Volcano Job, with Volcano's names."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from oarlock.kinds.kind import ClusterNames, Workload
from oarlock.kinds.owned import CLAIM, Gang, OwnedObject
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.podspec import mount
from oarlock.model.problem import FieldPath
from oarlock.model.replica import Addresses, Replica
from .flags import Flags
from .plugins import JOB_NAME, JOB_NAMESPACE, Frameworks, Plugins
from .spec import VolcanoSpec, Volume

TASK_NAME = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"

# What the scheduler reads on pods, and a manifest writes on the job.
_INHERITED = (
    "volcano.sh/preemptable",
    "volcano.sh/cooldown-time",
    "volcano.sh/revocable-zone",
    "volcano.sh/jdb-min-available",
    "volcano.sh/jdb-max-unavailable",
)


def claim_name(job: Job, volume: Volume) -> str:
    """Volcano writes a random name back into the spec. Ours can be worked out again instead."""
    digest = hashlib.sha256(f"{job.uid}:{volume.mount_path}".encode()).hexdigest()
    return volume.volume_claim_name or f"{job.name}-pvc-{digest[:12]}"


@dataclass(frozen=True, kw_only=True)
class VolcanoWorkload(Workload):
    spec: VolcanoSpec
    plugins: Mapping[str, Flags]
    frameworks: Frameworks

    def template_path(self, role: str) -> FieldPath:
        return "spec", "tasks", list(self.spec.named_tasks).index(role), "template"

    def labels(self, replica: Replica) -> dict[str, str]:
        namespace = {JOB_NAMESPACE: self.job.namespace}
        return _inherited(self.metadata.labels) | self._identity(replica) | namespace

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        annotations = pod["metadata"]["annotations"]
        annotations |= _inherited(self.metadata.annotations) | self._identity(replica)
        annotations["volcano.sh/job-version"] = str(attempt)
        annotations["volcano.sh/template-uid"] = f"{self.job.name}-{replica.role}"
        if topology := self.spec.named_tasks[replica.role].topology_policy:
            annotations["volcano.sh/numa-topology-policy"] = topology
        spec = pod["spec"]
        if spec.get("hostNetwork"):
            spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
        if self.spec.priority_class_name:
            spec.setdefault("priorityClassName", self.spec.priority_class_name)
        for index, volume in enumerate(self.spec.volumes):
            claim = {"claimName": claim_name(self.job, volume)}
            source = {"name": f"job-volume-{index}", "persistentVolumeClaim": claim}
            mount(spec, source, spec["containers"], volume.mount_path)
        self._plugins(addresses).configure(pod, replica)

    def addresses(self, config: ClusterConfig) -> Addresses:
        return ClusterNames(self._host, self._port)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        claims = {claim_name(self.job, volume): volume for volume in self.spec.volumes}
        for name, volume in claims.items():
            if volume.volume_claim is not None:
                yield CLAIM.new(name, spec=volume.volume_claim)
        yield from self._plugins(addresses).objects()

    def gang(self, config: ClusterConfig) -> Gang | None:
        if not config.has_volcano:
            return None
        # A gang that counted on pods which wait for it to start would never start.
        first = [name for name, role in self.job.roles.items() if role.after is None]
        tasks = self.spec.named_tasks
        return Gang(
            name="-".join(filter(None, [self.job.name, self.job.uid])),
            scheduler=self.spec.scheduler_name,
            volcano=True,
            size=min(self.spec.minimum, sum(tasks[name].replicas for name in first)),
            roles=tuple(first),
            minimums={name: tasks[name].minimum for name in first},
            quota_keys=True,
            queue=self.spec.queue,
            priority_class=self.spec.priority_class_name,
            labels=self.metadata.labels,
            annotations=self.metadata.annotations,
        )

    def _identity(self, replica: Replica) -> dict[str, str]:
        """Volcano writes these as labels and again as annotations."""
        return {
            JOB_NAME: self.job.name,
            TASK_NAME: replica.role,
            TASK_INDEX: str(replica.index),
            "volcano.sh/queue-name": self.spec.queue,
        }

    def _host(self, replica: Replica) -> str:
        spec = self.job.roles[replica.role].template["spec"]
        name = spec.get("hostname") or self.pod_name(replica)
        return f"{name}.{spec.get('subdomain') or self.job.name}"

    def _port(self, replica: Replica) -> int:
        return int((self.plugins.get("pytorch") or self.plugins["tensorflow"])["port"])

    def _plugins(self, addresses: Addresses) -> Plugins:
        return Plugins(self.job, self.spec.named_tasks, self.plugins, self.frameworks, addresses)


def _inherited(written: Mapping[str, str]) -> dict[str, str]:
    return {key: written[key] for key in _INHERITED if key in written}
