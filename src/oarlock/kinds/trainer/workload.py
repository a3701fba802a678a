"""The pods and objects of one TrainJob: its replicated jobs', and what its policies add."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from oarlock.kinds.jobset.workload import JobSetWorkload
from oarlock.kinds.owned import CONFIG_MAP, VOLCANO_QUEUE, Gang, OwnedObject
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.problem import FieldPath, InvalidJob, Problem
from oarlock.model.replica import Addresses, Replica
from . import torchtune
from .policies import MlPlugin
from .runtime import SNAPSHOT_KEY, TrainingRuntime, snapshot_name
from .spec import NODE

# A container's fields, and their names under `spec.trainer`.
_TRAINER = {"env": "env", "resources": "resourcesPerNode"}


@dataclass(frozen=True, kw_only=True)
class TrainJobWorkload(JobSetWorkload):
    edits_whole_pods = False

    runtime: TrainingRuntime
    plugin: MlPlugin

    def template_path(self, role: str) -> FieldPath:
        """No part of the manifest is a pod template, so this is only where to report on one."""
        return "spec", "runtimeRef", self.layout.jobs[role].replicated.name

    def container_path(self, role: str, field: str, index: int) -> FieldPath:
        trains = self.layout.jobs[role].replicated.name == self.layout.trainer
        if trains and self.job.roles[role].template["spec"][field][index]["name"] == NODE:
            return "spec", "trainer"
        return super().container_path(role, field, index)

    def pods_to_edit(self, manifest: Json) -> Iterator[tuple[Json, Json]]:
        """A stand-in for the trainer's pod, whose changes become `trainer` fields and a patch."""
        written = manifest["spec"]
        trainer = written["trainer"] = written.get("trainer") or {}
        patches = written.get("runtimePatches") or []
        container: Json = {"name": NODE}
        container |= {key: trainer[own] for key, own in _TRAINER.items() if trainer.get(own)}
        command = self.plugin.trainer.get("command") if self.layout.trainer else None
        pod: Json = {"containers": [container]}
        container["command"] = command or []
        yield pod, container
        if (wanted := container.pop("command")) != (command or []):
            if command == torchtune.COMMAND:
                remedy = "write the whole `tune run` line as the command"
                raise InvalidJob([Problem((), f"the runtime completes this command: {remedy}")])
            trainer["command"] = wanted
        if sources := container.pop("envFrom", ()):
            names = [*self.job.settings.secrets, *(each["secretRef"]["name"] for each in sources)]
            annotations = manifest["metadata"].get("annotations") or {}
            manifest["metadata"]["annotations"] = annotations | {"oarlock/secrets": ",".join(names)}
        trainer |= {own: container.pop(key) for key, own in _TRAINER.items() if key in container}
        if (
            container.keys() - {"name", "volumeMounts", "securityContext"}
            or "initContainers" in pod
        ):
            raise InvalidJob([Problem((), "a TrainJob has no field for this: change its runtime")])
        if pod != {"containers": [{"name": NODE}]}:
            template = {"spec": {"template": {"spec": pod}}}
            names = sorted(self.layout.replicated.keys() & {NODE, self.layout.main})
            jobs = [{"name": name, "template": template} for name in names]
            patch = {"template": {"spec": {"replicatedJobs": jobs}}}
            ours = {"manager": f"oarlock/flag-{len(patches)}", "trainingRuntimeSpec": patch}
            written["runtimePatches"] = [*patches, ours]

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        super().configure(pod, replica, attempt, addresses)
        self.plugin.configure(pod["spec"], replica, addresses)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        snapshot = {SNAPSHOT_KEY: self.runtime.snapshot}
        yield CONFIG_MAP.new(snapshot_name(self.job.name), data=snapshot)
        yield from super().objects(addresses, present, running)
        yield from self.plugin.objects(addresses)

    def gang(self, config: ClusterConfig) -> Gang | None:
        layout = self.layout
        asked = self.runtime.spec.pod_group_policy
        volcano = asked.volcano if config.has_volcano else None
        coscheduling = asked.coscheduling if config.has_coscheduling else None
        if not (volcano or coscheduling):
            return None
        # A gang would never fill if it counted pods that are created only after its start.
        together = layout.replicated.keys() - layout.before - layout.after
        first = {name for name in together if together.isdisjoint(layout.awaited_by(name, "Ready"))}
        jobs = {role: job.replicated.name for role, job in layout.jobs.items()}
        plugins = config.gang_scheduler if config.gang_scheduler.lower() != "volcano" else ""
        leader = self.job.roles[layout.leader.role]
        topology = volcano and volcano.network_topology
        return Gang(
            name=self.job.name,
            scheduler="volcano" if volcano else plugins or "default-scheduler",
            volcano=bool(volcano),
            size=len(layout.members(*first)),
            roles=tuple(role for role, name in jobs.items() if name in first),
            outside=frozenset(role for role, name in jobs.items() if name not in together),
            queue=self.annotations.get(VOLCANO_QUEUE),
            priority_class=leader.template["spec"].get("priorityClassName"),
            timeout=coscheduling.schedule_timeout_seconds if coscheduling else None,
            network_topology=topology.model_dump(by_alias=True) if topology else None,
        )
