"""The pods and objects of one kubeflow.org/v1 job, with upstream's names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from oarlock.frameworks.framework import Folder, Framework, Team
from oarlock.kinds.kind import Workload
from oarlock.kinds.kubeflow import remote_shell
from oarlock.kinds.kubeflow.labels import JOB_ROLE, REPLICA_INDEX, role_labels
from oarlock.kinds.kubeflow.spec import JobSpec, SchedulingPolicy
from oarlock.kinds.metadata import Metadata
from oarlock.model.cluster import ClusterConfig, Gang
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, mount, new_object, new_pod
from oarlock.model.problem import FieldPath
from oarlock.model.replica import Addresses, Replica
from oarlock.pods.gate import add_gate, render_init_template

if TYPE_CHECKING:
    from oarlock.kinds.kubeflow.kind import KubeflowKind


@dataclass(frozen=True, kw_only=True)
class KubeflowWorkload(Workload):
    kind: "KubeflowKind"
    metadata: Metadata
    spec: JobSpec
    framework: Framework
    team: Team

    def pod_name(self, replica: Replica) -> str:
        if replica.role == self.kind.unindexed:
            return f"{self.job.name}-{replica.role}"
        return super().pod_name(replica)

    def template_path(self, role: str) -> FieldPath:
        key = next(key for key in self.spec.replica_specs if key.lower() == role)
        return "spec", self.kind.replica_field, key, "template"

    def pod(self, replica: Replica, attempt: int, addresses: Addresses) -> Json:
        role, labels = self.job.roles[replica.role], self._labels(replica)
        if replica == self.team.leader:
            labels[JOB_ROLE] = "master"
        pod = new_pod(self.job, role, self.pod_name(replica), attempt, labels)
        spec = pod["spec"]
        trainer = self._trainer(spec, replica.role)
        env = self.framework.env(replica, addresses)
        for container in spec["containers"] if self.kind.env_in_sidecars else [trainer]:
            add_env(container, env)
        if self.kind.port:
            trainer["ports"] = self._ports(replica.role)
        if not trainer.get("command") and (idle := self.framework.idle_command(replica.role)):
            trainer["command"], trainer["args"] = idle[:1], idle[1:]
        if self._folder:
            mount(spec, self._folder_volume(self._folder), [trainer], self._folder.path)
        shell = self.team.remote_shell
        if shell and addresses.loopback and replica.role == shell.caller:
            remote_shell.stand_in_for_targets(spec, trainer, self.job, shell)
        return pod

    def config_maps(self, addresses: Addresses, running: Collection[Replica]) -> Iterator[Json]:
        if folder := self.framework.folder(addresses, running):
            config = new_object(
                "v1", "ConfigMap", f"{self.job.name}-config", data=dict(folder.files)
            )
            config["metadata"]["labels"] = {"app": self.job.name}
            yield config

    def addresses(self, config: ClusterConfig) -> Addresses:
        return _ServiceNames(self, config.domain)

    def cluster_objects(self, config: ClusterConfig) -> Iterator[Json]:
        everybody = self.team.named is None or (self.settings.peer_services and self.kind.port)
        for replica in self.job.replicas if everybody else sorted(self.team.named or ()):
            yield self._service(replica)
        if scaling := self.spec.autoscaling(self.job.sizes):
            name = self.job.name
            target = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": name}
            spec = {"scaleTargetRef": target, **scaling}
            yield new_object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)
        if self.team.remote_shell:
            yield remote_shell.service_account(self.job, self.team.remote_shell)

    def rights(self, present: Collection[Replica]) -> Iterator[Json]:
        if self.team.remote_shell:
            yield from remote_shell.rights(self, self.team.remote_shell, present)

    def fit_to_cluster(self, pod: Json, replica: Replica, config: ClusterConfig) -> None:
        spec, shell = pod["spec"], self.team.remote_shell
        trainer = self._trainer(spec, replica.role)
        if shell and replica.role == shell.caller:
            remote_shell.equip(spec, trainer, self.job, shell, config)
        templated = self.kind.takes_init_template and "master" in self.job.roles
        if templated and config.init_template is not None:
            if replica.role == "worker":
                values = (
                    f"{self.job.name}-master-0",
                    self.settings.wait_image,
                    config.init_max_tries,
                )
                if containers := render_init_template(config.init_template, *values):
                    spec.setdefault("initContainers", []).extend(containers)
        elif self.job.gate_of(replica):
            add_gate(pod, trainer["name"], self.settings.wait_image)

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

    def variable_names(self, role: str) -> set[str]:
        return set(self.framework.env(Replica(role, 0), self.addresses(ClusterConfig())))

    @cached_property
    def port_numbers(self) -> dict[str, int]:
        name = self.kind.port and self.kind.port[0]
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

    def _labels(self, replica: Replica) -> dict[str, str]:
        labels = role_labels(self.kind.name, self.job.name, replica.role)
        if replica.role != self.kind.unindexed:
            labels[REPLICA_INDEX] = str(replica.index)
        return labels

    def _trainer(self, pod_spec: Json, role: str) -> Json:
        main_containers = self.job.roles[role].main_containers
        containers: list[Json] = pod_spec["containers"]
        return next(each for each in containers if each["name"] in main_containers)

    def _ports(self, role: str) -> list[Json]:
        trainer = self._trainer(self.job.roles[role].template["spec"], role)
        ports = [dict(each) for each in trainer.get("ports", ())]
        if self.kind.port and all(each.get("name") != self.kind.port[0] for each in ports):
            ports.append({"name": self.kind.port[0], "containerPort": self.kind.port[1]})
        return ports

    def _service(self, replica: Replica) -> Json:
        ports: dict[tuple[int, str], Json] = {}
        for each in self._ports(replica.role):
            number, protocol = each["containerPort"], each.get("protocol", "TCP")
            if "name" in each or (number, protocol) not in ports:
                name = each.get("name", f"{protocol.lower()}-{number}")
                ports[number, protocol] = {"name": name, "port": number, "protocol": protocol}
        spec: Json = {
            "clusterIP": "None",
            "selector": self._labels(replica),
            "ports": [*ports.values()],
        }
        # A name that resolves says that its replica has started, and manifests wait on that. For
        # a replica that nobody waits for, it is better to resolve before the first lookup.
        if replica not in self._awaited:
            spec["publishNotReadyAddresses"] = True
        service = new_object("v1", "Service", self.pod_name(replica), spec=spec)
        service["metadata"]["labels"] = self._labels(replica)
        return service

    @cached_property
    def _awaited(self) -> set[Replica]:
        gates = self.team.gates.values()
        awaited = {peer for gate in gates if gate.until_started for peer in gate.peers}
        return awaited | {self.team.leader} if awaited else awaited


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
