"""What each plugin adds to a pod, and the objects that `svc` and `ssh` need."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.mpi import Mpi
from oarlock.frameworks.pytorch import PyTorch
from oarlock.frameworks.tensorflow import TensorFlow
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kinds.volcano.flags import Flags
from oarlock.kube import resources
from oarlock.model.job import Job, Json
from oarlock.model.podspec import add_env, every_container, mount
from oarlock.model.replica import Addresses, Replica, replicas_of

JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
SSH_KEYS = ("id_rsa", "id_rsa.pub", "authorized_keys")

SERVICE = OwnedType(resources.SERVICES, Lifetime.ACTIVE)
CONFIG_MAP = OwnedType(resources.CONFIG_MAPS, Lifetime.ACTIVE)
SECRET = OwnedType(resources.SECRETS, Lifetime.ACTIVE, immutable=True)
NETWORK_POLICY = OwnedType(resources.NETWORK_POLICIES, Lifetime.ACTIVE)

# The flags of each framework plugin that name tasks whose replicas are ranks.
RANK_FLAGS = {
    "pytorch": ("master", "worker"),
    "tensorflow": ("ps", "worker", "chief", "evaluator"),
    "mpi": ("master", "worker"),
}


def frameworks_of(plugins: Mapping[str, Flags], sizes: Mapping[str, int]) -> dict[str, Framework]:
    """The framework of each active plugin that has one, with tasks as its roles."""
    frameworks: dict[str, Framework] = {}
    if flags := plugins.get("pytorch"):
        frameworks["pytorch"] = PyTorch(sizes, master=flags["master"], worker=flags["worker"])
    if flags := plugins.get("tensorflow"):
        types = {flags[task_type]: task_type for task_type in RANK_FLAGS["tensorflow"]}
        roles = {task_type: task for task, task_type in types.items()}
        frameworks["tensorflow"] = TensorFlow(sizes, roles=roles, environment=None)
    if flags := plugins.get("mpi"):
        frameworks["mpi"] = Mpi(sizes, launcher=flags["master"], worker=flags["worker"])
    return frameworks


@dataclass(frozen=True, slots=True)
class Context:
    """What one plugin is given."""

    job: Job
    # Every task, those with no replicas too.
    sizes: Mapping[str, int]
    addresses: Addresses
    flags: Flags
    framework: Framework | None

    def members(self, task: str) -> tuple[Replica, ...]:
        return replicas_of(task, self.sizes.get(task, 0))

    def hosts(self, task: str) -> list[str]:
        role = self.job.roles.get(task)
        fixed = role and role.template["spec"].get("hostname")
        return [
            self.addresses.host(member) for member in self.members(task)[: 1 if fixed else None]
        ]


def _env(pod: Json, replica: Replica, context: Context) -> None:
    for container in every_container(pod["spec"]):
        add_env(container, dict.fromkeys(("VK_TASK_INDEX", "VC_TASK_INDEX"), str(replica.index)))


def _svc(pod: Json, replica: Replica, context: Context) -> None:
    spec, name = pod["spec"], f"{context.job.name}-svc"
    spec["hostname"] = spec.get("hostname") or pod["metadata"]["name"]
    spec["subdomain"] = spec.get("subdomain") or context.job.name
    mount(spec, {"name": name, "configMap": {"name": name}}, every_container(spec), "/etc/volcano")
    if context.flags["inject-hosts-env"]:
        keys = [key for task in context.sizes for key in _variables(task)]
        env = {key: {"configMapKeyRef": {"name": name, "key": key}} for key in keys}
        for container in every_container(spec):
            add_env(container, env)


def _ssh(pod: Json, replica: Replica, context: Context) -> None:
    if context.addresses.loopback:
        return
    spec, name, path = pod["spec"], f"{context.job.name}-ssh", context.flags["ssh-key-file-path"]
    secret = {
        "secretName": name,
        "items": [{"key": key, "path": f".ssh/{key}"} for key in (*SSH_KEYS, "config")],
        # The files belong to root, so another user could not read them at 0600.
        "defaultMode": 0o600 if path == "/root/.ssh" else 0o644,
    }
    mount(spec, {"name": name, "secret": secret}, every_container(spec), path, subPath=".ssh")


def _pytorch(pod: Json, replica: Replica, context: Context) -> None:
    assert isinstance(context.framework, PyTorch)
    # Volcano sets none of torchrun's variables.
    env = context.framework.group_env(replica, context.addresses)
    for container in pod["spec"]["containers"]:
        add_env(container, env)
        _open_port(container, "pytorchjob-port", context.flags["port"])


def _tensorflow(pod: Json, replica: Replica, context: Context) -> None:
    assert context.framework
    env = context.framework.env(replica, context.addresses)
    for container in pod["spec"]["containers"]:
        add_env(container, env)


def _mpi(pod: Json, replica: Replica, context: Context) -> None:
    for container in every_container(pod["spec"]):
        _open_port(container, "mpijob-port", context.flags["port"])
        if replica.role == context.flags["master"]:
            add_env(container, {"MPI_HOST": ",".join(context.hosts(context.flags["worker"]))})


DECORATORS: Mapping[str, Callable[[Json, Replica, Context], None]] = {
    "env": _env,
    "svc": _svc,
    "ssh": _ssh,
    "pytorch": _pytorch,
    "tensorflow": _tensorflow,
    "mpi": _mpi,
}


def host_lists(context: Context) -> OwnedObject:
    data = {}
    for task in context.sizes:
        hosts, (listed, counted) = context.hosts(task), _variables(task)
        data[f"{task.replace('-', '_')}.host"] = "\n".join(hosts)
        data[listed], data[counted] = ",".join(hosts), str(len(hosts))
    return CONFIG_MAP.new(f"{context.job.name}-svc", data=data)


def network(context: Context) -> Iterator[OwnedObject]:
    job = context.job
    labels = {JOB_NAME: job.name, JOB_NAMESPACE: job.namespace}
    early = context.flags["publish-not-ready-addresses"]
    spec = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": early}
    yield SERVICE.new(job.name, spec=spec)
    if not context.flags["disable-network-policy"]:
        own = {"podSelector": {"matchLabels": labels}}
        policy = {**own, "policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
        yield NETWORK_POLICY.new(job.name, spec=policy)


def ssh_secret(context: Context) -> OwnedObject:
    """Keys that the manifest does not give are left empty, for the operator to generate."""
    job, flags = context.job, context.flags
    # Wildcards, so that the file holds when the job is scaled.
    config = (
        "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        f"Host {job.name}-* !*.*\n  HostName %h.{job.name}\n"
        f"Host {job.name}-* *.{job.name}\n  Port {flags['ssh-port']}\n"
    )
    for name, role in job.roles.items():
        if fixed := role.template["spec"].get("hostname"):
            config += (
                f"Host {fixed}\n  HostName {context.hosts(name)[0]}\n  Port {flags['ssh-port']}\n"
            )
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
