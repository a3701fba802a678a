"""The pods and objects of one kubeflow.org/v1 job, with upstream's names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from oarlock.frameworks.framework import Folder, Framework, RemoteShell
from oarlock.frameworks.launchers import LAUNCHER_VARIABLES
from oarlock.kinds.kind import ClusterNames, Workload
from oarlock.kinds.owned import CONFIG_MAP, Gang, Lifetime, OwnedObject, OwnedType, binding
from oarlock.kube import resources
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, mount
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.replica import Addresses, Replica
from .labels import JOB_ROLE, REPLICA_INDEX, role_labels
from .spec import KubeflowSpec, SchedulingPolicy

SERVICE = OwnedType(resources.SERVICES, Lifetime.POD)
AUTOSCALER = OwnedType(resources.AUTOSCALERS, Lifetime.UNSUSPENDED)
SERVICE_ACCOUNT = OwnedType(resources.SERVICE_ACCOUNTS, Lifetime.JOB, immutable=True, reusable=True)
ROLE = OwnedType(resources.ROLES, Lifetime.ACTIVE)
ROLE_BINDING = OwnedType(resources.ROLE_BINDINGS, Lifetime.ACTIVE)
MPI_OBJECTS = (CONFIG_MAP, SERVICE_ACCOUNT, ROLE, ROLE_BINDING)

_PROCESSES = "PET_NPROC_PER_NODE"
_FREE_TO_SET = ("PYTHONUNBUFFERED", *LAUNCHER_VARIABLES)
# A torchrun that has these never forms a group with one that lacks them.
_OWN_RENDEZVOUS = frozenset({"PET_LOCAL_ADDR", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE"})


@dataclass(frozen=True, kw_only=True)
class KubeflowWorkload(Workload):
    spec: KubeflowSpec
    framework: Framework

    def pod_name(self, replica: Replica) -> str:
        if replica.role == self.spec.unindexed:
            return f"{self.job.name}-{replica.role}"
        return super().pod_name(replica)

    def template_path(self, role: str) -> FieldPath:
        key = next(key for key in self.spec.replica_specs if key.lower() == role)
        return "spec", self.spec.replica_field(), key, "template"

    def labels(self, replica: Replica) -> dict[str, str]:
        master = {JOB_ROLE: "master"} if replica == self.job.leader else {}
        return self._selector(replica) | master

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        spec = pod["spec"]
        trainer = self.job.roles[replica.role].main_container(spec)
        env = self.framework.env(replica, addresses)
        receivers = spec["containers"] if self.spec.env_in_sidecars else [trainer]
        for container in receivers:
            add_env(container, env)
            # The kubelet expands only the variables that come earlier in the list.
            if "$(" in str(env.get(_PROCESSES, "")):
                container["env"].sort(key=lambda entry: entry["name"] == _PROCESSES)
        if self.spec.port:
            trainer["ports"] = [dict(port) for port in self._ports[replica.role]]
            # The node's resolver knows no Service.
            if spec.get("hostNetwork") and len(self.job.replicas) > 1:
                spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
        if not trainer.get("command") and (idle := self.framework.idle_command(replica.role)):
            trainer.update(command=idle[:1], args=idle[1:])
        self.mount_folder(spec, trainer)
        if self.remote_shell and replica.role == self.remote_shell.caller:
            spec["serviceAccountName"] = self._launcher_account(self.remote_shell)

    def mount_folder(self, spec: Json, trainer: Json) -> None:
        if folder := self._folder:
            modes = {name: 0o555 if name.endswith(".sh") else 0o444 for name in folder.files}
            items = [{"key": name, "path": name, "mode": mode} for name, mode in modes.items()]
            source = {"name": f"{self.job.name}-config", "items": items}
            mount(spec, {"name": folder.volume, "configMap": source}, [trainer], folder.path)

    def match_upstream(self, pod: Json, replica: Replica) -> None:
        written = self.job.roles[replica.role].template["spec"]["containers"]
        for built, own in zip(pod["spec"]["containers"], written, strict=False):
            ours = _OWN_RENDEZVOUS - {entry["name"] for entry in own.get("env", ())}
            built["env"] = [entry for entry in built.get("env", ()) if entry["name"] not in ours]

    def addresses(self, config: ClusterConfig) -> Addresses:
        zone = f"{self.job.namespace}.svc"
        return ClusterNames(self.pod_name, self._port, zone, config.domain)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        name = self.job.name
        named = self.framework.traits.named
        everybody = named is None or (self.job.settings.peer_services and self.spec.port)
        yield from map(self._service, self.job.replicas if everybody else sorted(named or ()))
        if scaling := self.spec.autoscaling(self.job.sizes):
            target = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": name}
            yield AUTOSCALER.new(name, spec={"scaleTargetRef": target, **scaling})
        if shell := self.remote_shell:
            yield SERVICE_ACCOUNT.new(self._launcher_account(shell), {"app": name})
        if folder := self.framework.folder(addresses, running):
            yield CONFIG_MAP.new(f"{name}-config", {"app": name}, data=dict(folder.files))
        if shell:
            yield from self._exec_permission(shell, present)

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

    def check_containers(self) -> Iterator[Problem]:
        """A manifest's own variable wins, which is rarely meant for a rank or an address."""
        for name, role in self.job.roles.items():
            if not (written := role.main_container(role.template["spec"]).get("env")):
                continue
            ours = self.framework.env(Replica(name, 0), self.addresses(ClusterConfig()))
            for index, entry in enumerate(written):
                if (taken := entry["name"]) in ours and taken not in _FREE_TO_SET:
                    message = f"replaces the {taken} that Oarlock sets: remove it unless meant"
                    path = (*self.main_container_path(name), "env", index)
                    yield Problem(path, message, warning=True)
        yield from super().check_containers()

    def _port(self, replica: Replica) -> int:
        name = self.spec.port and self.spec.port[0]
        ports = self._ports[replica.role]
        return next(int(port["containerPort"]) for port in ports if port.get("name") == name)

    def _service(self, replica: Replica) -> OwnedObject:
        """The headless Service that gives one replica its name."""
        ports: dict[tuple[int, str], Json] = {}
        for port in self._ports[replica.role]:
            number = port["containerPort"]
            protocol = port.get("protocol", "TCP")
            if "name" in port or (number, protocol) not in ports:
                port_name = port.get("name", f"{protocol.lower()}-{number}")
                ports[number, protocol] = {"name": port_name, "port": number, "protocol": protocol}
        selector = self._selector(replica)
        spec: Json = {"clusterIP": "None", "selector": selector, "ports": [*ports.values()]}
        # A name that resolves says that its replica has started, and manifests wait on that. For a
        # replica that nobody waits for, it is better to resolve before the first lookup.
        if replica not in self._awaited:
            spec["publishNotReadyAddresses"] = True
        return SERVICE.new(self.pod_name(replica), selector, spec=spec)

    def _launcher_account(self, shell: RemoteShell) -> str:
        spec = self.job.roles[shell.caller].template["spec"]
        written = spec.get("serviceAccountName") or spec.get("serviceAccount")
        return str(written or f"{self.job.name}-{shell.caller}")

    def _exec_permission(
        self, shell: RemoteShell, present: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        """The RBAC that lets a launcher `kubectl exec` in its workers, and nowhere else.

        Only pods that exist are named, because anybody's pod can take a name that is free.
        """
        job = self.job
        pods = [self.pod_name(peer) for peer in sorted(present) if peer.role == shell.target]
        if not pods and shell.target in job.roles:
            return
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
        # With no names, the rule would allow exec into every pod of the namespace.
        if pods:
            # kubectl asks for `get` when it upgrades to a WebSocket, and `create` otherwise.
            rule = {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create", "get"]}
            rules.append(rule | {"resourceNames": pods})
        name = f"{job.name}-{shell.caller}"
        account = self._launcher_account(shell)
        subject = {"kind": "ServiceAccount", "name": account, "namespace": job.namespace}
        yield ROLE.new(name, {"app": job.name}, rules=rules)
        yield ROLE_BINDING.new(name, {"app": job.name}, **binding(name, subject))

    @cached_property
    def _folder(self) -> Folder | None:
        """The folder, for its files' names alone: their contents depend on the runtime."""
        return self.framework.folder(self.addresses(ClusterConfig()), running=())

    def _selector(self, replica: Replica) -> dict[str, str]:
        labels = role_labels(self.kind.name, self.job.name, replica.role)
        if replica.role != self.spec.unindexed:
            labels[REPLICA_INDEX] = str(replica.index)
        return labels

    @cached_property
    def _ports(self) -> dict[str, list[Json]]:
        """The ports of each role's training container, with the kind's own added."""
        found = {}
        for name, role in self.job.roles.items():
            ports = found[name] = list(role.main_container(role.template["spec"]).get("ports", ()))
            if (own := self.spec.port) and all(port.get("name") != own[0] for port in ports):
                ports.append({"name": own[0], "containerPort": own[1]})
        return found

    @cached_property
    def _awaited(self) -> set[Replica]:
        gates = self.framework.gates.values()
        awaited = {peer for gate in gates if gate.until_started for peer in gate.peers}
        return awaited | {self.framework.leader} if awaited else awaited
