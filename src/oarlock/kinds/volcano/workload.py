"""The pods and objects of one Volcano Job, with Volcano's names."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from oarlock.kinds.kind import Workload
from oarlock.kinds.metadata import Metadata
from oarlock.kinds.volcano import plugins
from oarlock.kinds.volcano.flags import Flags
from oarlock.kinds.volcano.plugins import Context
from oarlock.kinds.volcano.spec import VolcanoSpec, Volume
from oarlock.model.cluster import ClusterConfig, Gang
from oarlock.model.job import Json
from oarlock.model.podspec import mount, new_pod
from oarlock.model.problem import FieldPath
from oarlock.model.replica import Addresses, Replica
from oarlock.pods.gate import add_gate

TASK_NAME = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"

# What the scheduler reads on pods, and a manifest writes on the job.
_INHERITED = tuple(
    f"volcano.sh/{name}"
    for name in (
        "preemptable",
        "cooldown-time",
        "revocable-zone",
        "jdb-min-available",
        "jdb-max-unavailable",
    )
)


def claim_name(job_name: str, uid: str, volume: Volume) -> str:
    """Volcano writes a random name back into the spec. Ours can be worked out again instead."""
    digest = hashlib.sha256(f"{uid}:{volume.mount_path}".encode()).hexdigest()
    return volume.volume_claim_name or f"{job_name}-pvc-{digest[:12]}"


@dataclass(frozen=True, kw_only=True)
class VolcanoWorkload(Workload):
    metadata: Metadata
    spec: VolcanoSpec
    plugins: Mapping[str, Flags]

    def template_path(self, role: str) -> FieldPath:
        return "spec", "tasks", list(self.spec.named_tasks).index(role), "template"

    def pod(self, replica: Replica, attempt: int, addresses: Addresses) -> Json:
        job, task = self.job, self.spec.named_tasks[replica.role]
        marks = {
            plugins.JOB_NAME: job.name,
            TASK_NAME: replica.role,
            TASK_INDEX: str(replica.index),
            "volcano.sh/queue-name": self.spec.queue,
        }
        labels = {**_inherited(self.metadata.labels), **marks, plugins.JOB_NAMESPACE: job.namespace}
        pod = new_pod(job, job.roles[replica.role], self.pod_name(replica), attempt, labels)
        annotations, spec = pod["metadata"]["annotations"], pod["spec"]
        annotations |= _inherited(self.metadata.annotations) | marks
        annotations["volcano.sh/job-version"] = str(attempt)
        annotations["volcano.sh/template-uid"] = f"{job.name}-{replica.role}"
        if task.topology_policy:
            annotations["volcano.sh/numa-topology-policy"] = task.topology_policy
        if spec.get("hostNetwork"):
            spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
        if self.spec.priority_class_name:
            spec.setdefault("priorityClassName", self.spec.priority_class_name)
        for index, volume in enumerate(self.spec.volumes):
            claim = {"claimName": claim_name(job.name, job.uid, volume)}
            source = {"name": f"job-volume-{index}", "persistentVolumeClaim": claim}
            mount(spec, source, spec["containers"], volume.mount_path)
        for name in self.plugins:
            plugins.DECORATORS[name](pod, replica, self._context(name, addresses))
        return pod

    def config_maps(self, addresses: Addresses, running: Collection[Replica]) -> Iterator[Json]:
        if "svc" in self.plugins:
            yield plugins.host_lists(self._context("svc", addresses))

    @property
    def local_caveats(self) -> tuple[str, ...]:
        words = "spec.plugins.ssh: no keys are made here, since replicas have no hosts of their own"
        return (words,) if "ssh" in self.plugins else ()

    @property
    def claims(self) -> Mapping[str, Json | None]:
        job = self.job
        return {
            claim_name(job.name, job.uid, each): each.volume_claim for each in self.spec.volumes
        }

    def addresses(self, config: ClusterConfig) -> Addresses:
        return _PodNames(self)

    def cluster_objects(self, config: ClusterConfig) -> Iterator[Json]:
        if "svc" in self.plugins:
            yield from plugins.network(self._context("svc", self.addresses(config)))
        if "ssh" in self.plugins:
            yield plugins.ssh_secret(self._context("ssh", self.addresses(config)))

    def fit_to_cluster(self, pod: Json, replica: Replica, config: ClusterConfig) -> None:
        spec = pod["spec"]
        scheduler = spec.pop("schedulerName", None) or self.spec.scheduler_name
        if config.has_volcano or scheduler != "volcano":
            spec["schedulerName"] = scheduler
        own = any(each["name"] == "wait-for-master" for each in spec.get("initContainers", ()))
        if self.job.gate_of(replica) and not own:
            flags = self.plugins["pytorch"]
            image = flags["wait-master-image"] or self.settings.wait_image
            like = spec["containers"][0]["name"]
            add_gate(pod, like, image, "wait-for-master", flags["wait-master-timeout"])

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
            queue=self.spec.queue,
            priority_class=self.spec.priority_class_name,
            labels=self.metadata.labels,
            annotations=self.metadata.annotations,
        )

    def remark(self, config: ClusterConfig) -> str | None:
        if config.has_volcano or self.spec.scheduler_name != "volcano":
            return None
        return (
            "Volcano's scheduler is not installed, so the default scheduler places the pods singly."
        )

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {name: task.replicas for name, task in self.spec.named_tasks.items()}

    def _context(self, plugin: str, addresses: Addresses) -> Context:
        return Context(self.job, self._sizes, addresses, self.plugins[plugin])


def _inherited(marks: Mapping[str, str]) -> dict[str, str]:
    return {key: marks[key] for key in _INHERITED if key in marks}


@dataclass(frozen=True, slots=True)
class _PodNames:
    workload: VolcanoWorkload
    loopback = False

    def host(self, replica: Replica) -> str:
        spec = self.workload.job.roles[replica.role].template["spec"]
        name = spec.get("hostname") or self.workload.pod_name(replica)
        return f"{name}.{spec.get('subdomain') or self.workload.job.name}"

    qualified_host = host

    def port(self, replica: Replica) -> int:
        active = self.workload.plugins
        return int((active.get("pytorch") or active["tensorflow"])["port"])
