"""What each plugin adds to a pod, and the objects that `svc` and `ssh` need."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from oarlock.frameworks.pytorch import process_group_env
from oarlock.frameworks.tensorflow import endpoints, tf_config
from oarlock.kinds.volcano.flags import Flags
from oarlock.model.job import Job, Json
from oarlock.model.podspec import add_env, every_container, mount, new_object
from oarlock.model.replica import Addresses, Replica, replicas_of

JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
SSH_KEYS = ("id_rsa", "id_rsa.pub", "authorized_keys")

# The flags of each framework plugin that name tasks whose replicas are ranks.
RANK_FLAGS = {
    "pytorch": ("master", "worker"),
    "tensorflow": ("ps", "worker", "chief", "evaluator"),
    "mpi": ("master", "worker"),
}


@dataclass(frozen=True, slots=True)
class Context:
    job: Job
    # Every task, those with no replicas too.
    sizes: Mapping[str, int]
    addresses: Addresses
    flags: Flags

    def members(self, task: str) -> tuple[Replica, ...]:
        return replicas_of(task, self.sizes.get(task, 0))

    def hosts(self, task: str) -> list[str]:
        role = self.job.roles.get(task)
        fixed = role and role.template["spec"].get("hostname")
        return [self.addresses.host(each) for each in self.members(task)[: 1 if fixed else None]]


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
    master = context.flags["master"]
    first_ranks = {context.flags["worker"]: context.sizes[master], master: 0}
    first = first_ranks.get(replica.role)
    rank = None if first is None else first + replica.index
    size = sum(context.sizes.get(task, 0) for task in first_ranks)
    env = process_group_env(Replica(master, 0), rank, size, context.addresses)
    for container in pod["spec"]["containers"]:
        add_env(container, env)
        _open_port(container, "pytorchjob-port", context.flags["port"])


def _tensorflow(pod: Json, replica: Replica, context: Context) -> None:
    if sum(context.sizes.values()) == 1:
        return
    roles = {context.flags[flag]: flag for flag in RANK_FLAGS["tensorflow"]}
    cluster = {
        role: endpoints(context.members(task), context.addresses)
        for task, role in roles.items()
        if context.sizes.get(task)
    }
    for container in pod["spec"]["containers"]:
        add_env(container, tf_config(cluster, roles.get(replica.role, replica.role), replica.index))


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


def host_lists(context: Context) -> Json:
    data = {}
    for task in context.sizes:
        hosts, (listed, counted) = context.hosts(task), _variables(task)
        data[f"{task.replace('-', '_')}.host"] = "\n".join(hosts)
        data[listed], data[counted] = ",".join(hosts), str(len(hosts))
    return new_object("v1", "ConfigMap", f"{context.job.name}-svc", data=data)


def network(context: Context) -> Iterator[Json]:
    job = context.job
    labels = {JOB_NAME: job.name, JOB_NAMESPACE: job.namespace}
    early = context.flags["publish-not-ready-addresses"]
    spec = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": early}
    yield new_object("v1", "Service", job.name, spec=spec)
    if not context.flags["disable-network-policy"]:
        own = {"podSelector": {"matchLabels": labels}}
        policy = {**own, "policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
        yield new_object("networking.k8s.io/v1", "NetworkPolicy", job.name, spec=policy)


def ssh_secret(context: Context) -> Json:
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
    return new_object("v1", "Secret", f"{job.name}-ssh", stringData=data)


def _variables(task: str) -> tuple[str, str]:
    stem = f"VC_{task.replace('-', '_').upper()}"
    return f"{stem}_HOSTS", f"{stem}_NUM"


def _open_port(container: Json, name: str, number: int) -> None:
    ports = container.setdefault("ports", [])
    if all(each["containerPort"] != number and each.get("name") != name for each in ports):
        ports.append({"name": name, "containerPort": number})
