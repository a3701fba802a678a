"""The pods and objects of one kubeflow.org/v1 job, with upstream's names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from oarlock.frameworks.framework import Folder, Framework
from oarlock.kinds.kind import Workload
from oarlock.kinds.kubeflow import objects
from oarlock.kinds.kubeflow.spec import (
    JOB_ROLE,
    REPLICA_INDEX,
    JobSpec,
    SchedulingPolicy,
    role_labels,
)
from oarlock.kinds.metadata import Metadata
from oarlock.kinds.owned import Gang, OwnedObject
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, mount
from oarlock.model.problem import FieldPath
from oarlock.model.replica import Addresses, Replica


@dataclass(frozen=True, kw_only=True)
class KubeflowWorkload(Workload):
    metadata: Metadata
    spec: JobSpec
    framework: Framework

    def pod_name(self, replica: Replica) -> str:
        if replica.role == self.spec.unindexed:
            return f"{self.job.name}-{replica.role}"
        return super().pod_name(replica)

    def template_path(self, role: str) -> FieldPath:
        key = next(key for key in self.spec.replica_specs if key.lower() == role)
        return "spec", self.spec.replica_field(), key, "template"

    def labels(self, replica: Replica) -> dict[str, str]:
        return self._selector(replica) | (
            {JOB_ROLE: "master"} if replica == self.job.leader else {}
        )

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        spec = pod["spec"]
        trainer = self.job.roles[replica.role].main_container(spec)
        env = self.framework.env(replica, addresses)
        for container in spec["containers"] if self.spec.env_in_sidecars else [trainer]:
            add_env(container, env)
        if self.spec.port:
            trainer["ports"] = self._ports(replica.role)
        if not trainer.get("command") and (idle := self.framework.idle_command(replica.role)):
            trainer["command"], trainer["args"] = idle[:1], idle[1:]
        if self._folder:
            mount(spec, self._folder_volume(self._folder), [trainer], self._folder.path)
        if self.remote_shell and replica.role == self.remote_shell.caller:
            spec["serviceAccountName"] = objects.launcher_account(self.job, self.remote_shell)

    def addresses(self, config: ClusterConfig) -> Addresses:
        return _ServiceNames(self, config.domain)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        name, named, shell = self.job.name, self.framework.named, self.remote_shell
        everybody = named is None or (self.settings.peer_services and self.spec.port)
        for replica in self.job.replicas if everybody else sorted(named or ()):
            selector, ports = self._selector(replica), self._ports(replica.role)
            awaited = replica in self._awaited
            yield objects.service(self.pod_name(replica), selector, ports, awaited=awaited)
        if scaling := self.spec.autoscaling(self.job.sizes):
            target = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": name}
            yield objects.AUTOSCALER.new(name, spec={"scaleTargetRef": target, **scaling})
        if shell:
            account = objects.launcher_account(self.job, shell)
            yield objects.SERVICE_ACCOUNT.new(account, {"app": name})
        if folder := self.framework.folder(addresses, running):
            yield objects.CONFIG_MAP.new(f"{name}-config", {"app": name}, data=dict(folder.files))
        if shell:
            yield from objects.exec_permission(self, shell, present)

    def gang(self, config: ClusterConfig) -> Gang | None:
        if not config.gang_scheduler:
            return None
        policy = self.spec.run_policy.scheduling_policy or SchedulingPolicy()
        volcano = config.gang_scheduler.lower() == "volcano"
        return Gang(
            name=self.job.name,
            scheduler="volcano" if volcano else config.gang_scheduler,
            volcano=volcano,
            size=policy.min_available or len(self.job.replicas),
            roles=tuple(self.job.roles),
            resources=policy.min_resources,
            queue=policy.queue,
            priority_class=policy.priority_class,
            timeout=policy.schedule_timeout_seconds,
            annotations=self.metadata.annotations,
        )

    @cached_property
    def port_numbers(self) -> dict[str, int]:
        name = self.spec.port and self.spec.port[0]
        return {
            role: port["containerPort"]
            for role in self.job.roles
            for port in self._ports(role)
            if port.get("name") == name
        }

    @cached_property
    def _folder(self) -> Folder | None:
        """Only its names are used: the contents depend on the runtime."""
        return self.framework.folder(self.addresses(ClusterConfig()), running=())

    def _folder_volume(self, folder: Folder) -> Json:
        items = [
            {"key": name, "path": name, "mode": 0o555 if name.endswith(".sh") else 0o444}
            for name in folder.files
        ]
        source = {"name": f"{self.job.name}-config", "items": items}
        return {"name": folder.volume, "configMap": source}

    def _selector(self, replica: Replica) -> dict[str, str]:
        labels = role_labels(self.kind.name, self.job.name, replica.role)
        if replica.role != self.spec.unindexed:
            labels[REPLICA_INDEX] = str(replica.index)
        return labels

    def _ports(self, role_name: str) -> list[Json]:
        role, default = self.job.roles[role_name], self.spec.port
        trainer = role.main_container(role.template["spec"])
        ports = [dict(port) for port in trainer.get("ports", ())]
        if default and all(port.get("name") != default[0] for port in ports):
            ports.append({"name": default[0], "containerPort": default[1]})
        return ports

    @cached_property
    def _awaited(self) -> set[Replica]:
        gates = self.framework.gates.values()
        awaited = {peer for gate in gates if gate.until_started for peer in gate.peers}
        return awaited | {self.framework.leader} if awaited else awaited


@dataclass(frozen=True, slots=True)
class _ServiceNames:
    workload: KubeflowWorkload
    domain: str
    loopback = False

    def host(self, replica: Replica) -> str:
        return self.workload.pod_name(replica)

    def qualified_host(self, replica: Replica) -> str:
        parts = self.host(replica), self.workload.job.namespace, "svc", self.domain
        return ".".join(filter(None, parts))

    def port(self, replica: Replica) -> int:
        return self.workload.port_numbers[replica.role]
