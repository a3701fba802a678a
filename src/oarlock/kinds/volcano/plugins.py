"""What each plugin adds to a pod, and the objects that `svc` and `ssh` need."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.launchers import ContainerCommand
from oarlock.frameworks.mpi import Mpi
from oarlock.frameworks.pytorch import PyTorch
from oarlock.frameworks.tensorflow import TensorFlow
from oarlock.kinds.owned import CLAIM, Lifetime, OwnedObject, OwnedType, headless
from oarlock.kube import resources
from oarlock.manifest.schema.template import without_nulls
from oarlock.model.job import Gate, Job, Json
from oarlock.model.podspec import add_env, every_container, mount
from oarlock.model.replica import Addresses, Replica
from .flags import RANK_FLAGS, Flags
from .spec import VolcanoSpec

JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
SSH_KEYS = ("id_rsa", "id_rsa.pub", "authorized_keys")

SERVICE = OwnedType(resources.SERVICES, Lifetime.ACTIVE)
CONFIG_MAP = OwnedType(resources.CONFIG_MAPS, Lifetime.ACTIVE)
SECRET = OwnedType(resources.SECRETS, Lifetime.ACTIVE, immutable=True)
NETWORK_POLICY = OwnedType(resources.NETWORK_POLICIES, Lifetime.ACTIVE)
OWNED = (SERVICE, CONFIG_MAP, SECRET, CLAIM, NETWORK_POLICY)

Frameworks = Mapping[str, Framework]


def frameworks_of(plugins: Mapping[str, Flags], spec: VolcanoSpec) -> Frameworks:
    """The framework of each active plugin that has one, with tasks as its roles."""
    tasks = {name: task for name, task in spec.named_tasks.items() if task.replicas}
    sizes = {name: task.replicas for name, task in tasks.items()}
    frameworks: dict[str, Framework] = {}
    if flags := plugins.get("pytorch"):
        pods = {name: without_nulls(task.template)["spec"] for name, task in tasks.items()}
        commands = {
            name: ContainerCommand.of(pod, pod["containers"][0]) for name, pod in pods.items()
        }
        frameworks["pytorch"] = PyTorch(
            sizes, master=flags["master"], worker=flags["worker"], commands=commands
        )
    if flags := plugins.get("tensorflow"):
        types = {flags[task_type]: task_type for task_type in RANK_FLAGS["tensorflow"]}
        roles = {task_type: task for task, task_type in types.items()}
        frameworks["tensorflow"] = TensorFlow(sizes, roles=roles, environment=None)
    if flags := plugins.get("mpi"):
        frameworks["mpi"] = Mpi(sizes, launcher=flags["master"], worker=flags["worker"])
    return frameworks


def gate_of(
    task: str, spec: VolcanoSpec, plugins: Mapping[str, Flags], frameworks: Frameworks
) -> Gate | None:
    """Whom a task waits for. Never a task that `dependsOn` another, which might be this one."""
    tasks = spec.named_tasks
    if (flags := plugins.get("pytorch")) and task == flags["worker"]:
        if not flags["wait-master-enabled"] or tasks[flags["master"]].depends_on:
            return None
        gate = frameworks["pytorch"].gates[task]
        return gate._replace(container="wait-for-master", timeout=flags["wait-master-timeout"])
    # A job that may run with part of its pods must not wait for the rest.
    if spec.minimum < spec.size:
        return None
    for plugin in ("mpi", "tensorflow"):
        if plugin in frameworks and task in map(plugins[plugin].get, RANK_FLAGS[plugin]):
            found = frameworks[plugin].gates.get(task)
            if found and not any(tasks[peer.role].depends_on for peer in found.peers):
                return found
    return None


@dataclass(frozen=True, slots=True)
class Plugins:
    """The active plugins of one job."""

    job: Job
    # Every task, even one with no replicas.
    tasks: Collection[str]
    flags: Mapping[str, Flags]
    frameworks: Frameworks
    addresses: Addresses

    def configure(self, pod: Json, replica: Replica) -> None:
        spec = pod["spec"]
        for name, flags in self.flags.items():
            framework = self.frameworks.get(name)
            if name == "env":
                index = dict.fromkeys(("VK_TASK_INDEX", "VC_TASK_INDEX"), str(replica.index))
                for container in every_container(spec):
                    add_env(container, index)
            elif name == "svc":
                self._add_host_names(pod, flags["inject-hosts-env"])
            elif name == "ssh" and not self.addresses.loopback:
                self._mount_ssh_keys(spec, flags["ssh-key-file-path"])
            elif isinstance(framework, PyTorch):
                group = framework.group_env(replica, self.addresses)
                env = {**group, **framework.launcher_env(replica, self.addresses)}
                for container in spec["containers"]:
                    add_env(container, env)
                    _open_port(container, "pytorchjob-port", flags["port"])
            elif isinstance(framework, TensorFlow):
                config = framework.env(replica, self.addresses)
                for container in spec["containers"]:
                    add_env(container, config)
            elif isinstance(framework, Mpi):
                for container in every_container(spec):
                    _open_port(container, "mpijob-port", flags["port"])
                    if replica.role == framework.launcher:
                        add_env(container, {"MPI_HOST": ",".join(self._hosts(framework.worker))})

    def objects(self) -> Iterator[OwnedObject]:
        if "svc" in self.flags:
            yield from self._network(self.flags["svc"])
        if "ssh" in self.flags:
            yield self._ssh_secret(self.flags["ssh"])
        if "svc" in self.flags:
            yield self._host_lists()

    def _hosts(self, task: str) -> list[str]:
        if not (role := self.job.roles.get(task)):
            return []
        members = role.members[:1] if role.template["spec"].get("hostname") else role.members
        return list(map(self.addresses.host, members))

    def _add_host_names(self, pod: Json, as_env: bool) -> None:
        spec = pod["spec"]
        name = f"{self.job.name}-svc"
        spec["hostname"] = spec.get("hostname") or pod["metadata"]["name"]
        spec["subdomain"] = spec.get("subdomain") or self.job.name
        containers = every_container(spec)
        mount(spec, {"name": name, "configMap": {"name": name}}, containers, "/etc/volcano")
        if as_env:
            keys = [key for task in self.tasks for key in _variables(task)]
            env = {key: {"configMapKeyRef": {"name": name, "key": key}} for key in keys}
            for container in containers:
                add_env(container, env)

    def _mount_ssh_keys(self, spec: Json, path: str) -> None:
        name = f"{self.job.name}-ssh"
        secret = {
            "secretName": name,
            "items": [{"key": key, "path": f".ssh/{key}"} for key in (*SSH_KEYS, "config")],
            # The files belong to root, so another user could not read them at 0600.
            "defaultMode": 0o600 if path == "/root/.ssh" else 0o644,
        }
        mount(spec, {"name": name, "secret": secret}, every_container(spec), path, subPath=".ssh")

    def _host_lists(self) -> OwnedObject:
        data = {}
        for task in self.tasks:
            hosts = self._hosts(task)
            data[f"{task.replace('-', '_')}.host"] = "\n".join(hosts)
            data.update(zip(_variables(task), (",".join(hosts), str(len(hosts))), strict=True))
        return CONFIG_MAP.new(f"{self.job.name}-svc", data=data)

    def _network(self, flags: Flags) -> Iterator[OwnedObject]:
        job = self.job
        labels = {JOB_NAME: job.name, JOB_NAMESPACE: job.namespace}
        # Peers that wait for each other's addresses are not ready until they have them.
        gates = (role.gate for role in job.roles.values() if role.gate)
        early = flags["publish-not-ready-addresses"] or any(not g.until_started for g in gates)
        yield SERVICE.new(job.name, spec=headless(labels, before_ready=early))
        if not flags["disable-network-policy"]:
            own = {"podSelector": {"matchLabels": labels}}
            policy = {**own, "policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
            yield NETWORK_POLICY.new(job.name, spec=policy)

    def _ssh_secret(self, flags: Flags) -> OwnedObject:
        """Keys that the manifest does not give are left empty, for the operator to generate."""
        job = self.job
        port = flags["ssh-port"]
        # Wildcards, so that the file holds when the job is scaled.
        config = (
            "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
            f"Host {job.name}-* !*.*\n  HostName %h.{job.name}\n"
            f"Host {job.name}-* *.{job.name}\n  Port {port}\n"
        )
        for name, role in job.roles.items():
            if fixed := role.template["spec"].get("hostname"):
                config += f"Host {fixed}\n  HostName {self._hosts(name)[0]}\n  Port {port}\n"
        keys = flags["ssh-private-key"], flags["ssh-public-key"], flags["ssh-public-key"]
        data = dict(zip(SSH_KEYS, keys, strict=True), config=config)
        secret = SECRET.new(f"{job.name}-ssh", stringData=data)
        return secret if keys[0] else secret._replace(ssh_keys=SSH_KEYS)


def _variables(task: str) -> tuple[str, str]:
    stem = f"VC_{task.replace('-', '_').upper()}"
    return f"{stem}_HOSTS", f"{stem}_NUM"


def _open_port(container: Json, name: str, number: int) -> None:
    ports = container.setdefault("ports", [])
    if all(port["containerPort"] != number and port.get("name") != name for port in ports):
        ports.append({"name": name, "containerPort": number})
