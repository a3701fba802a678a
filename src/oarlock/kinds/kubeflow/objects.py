"""What a kubeflow.org/v1 job owns besides its pods."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from oarlock.frameworks.framework import RemoteShell
from oarlock.kinds.kind import Workload
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kube import resources
from oarlock.model.job import Job, Json
from oarlock.model.replica import Replica

SERVICE = OwnedType(resources.SERVICES, Lifetime.POD)
AUTOSCALER = OwnedType(resources.AUTOSCALERS, Lifetime.UNSUSPENDED)
CONFIG_MAP = OwnedType(resources.CONFIG_MAPS, Lifetime.JOB)
SERVICE_ACCOUNT = OwnedType(resources.SERVICE_ACCOUNTS, Lifetime.JOB, immutable=True, reusable=True)
ROLE = OwnedType(resources.ROLES, Lifetime.ACTIVE)
ROLE_BINDING = OwnedType(resources.ROLE_BINDINGS, Lifetime.ACTIVE)


def service(
    name: str, selector: Mapping[str, str], container_ports: Sequence[Json], *, awaited: bool
) -> OwnedObject:
    """The headless Service that gives one replica its name."""
    ports: dict[tuple[int, str], Json] = {}
    for port in container_ports:
        number, protocol = port["containerPort"], port.get("protocol", "TCP")
        if "name" in port or (number, protocol) not in ports:
            port_name = port.get("name", f"{protocol.lower()}-{number}")
            ports[number, protocol] = {"name": port_name, "port": number, "protocol": protocol}
    spec: Json = {"clusterIP": "None", "selector": selector, "ports": [*ports.values()]}
    # A name that resolves says that its replica has started, and manifests wait on that. For a
    # replica that nobody waits for, it is better to resolve before the first lookup.
    if not awaited:
        spec["publishNotReadyAddresses"] = True
    return SERVICE.new(name, selector, spec=spec)


def launcher_account(job: Job, shell: RemoteShell) -> str:
    spec = job.roles[shell.caller].template["spec"]
    written = spec.get("serviceAccountName") or spec.get("serviceAccount")
    return str(written or f"{job.name}-{shell.caller}")


def exec_permission(
    workload: Workload, shell: RemoteShell, present: Collection[Replica]
) -> Iterator[OwnedObject]:
    """The RBAC that lets a launcher `kubectl exec` in its workers, and nowhere else.

    Only pods that exist are named, because anybody's pod can take a name that is free.
    """
    job = workload.job
    pods = [
        workload.pod_name(replica) for replica in sorted(present) if replica.role == shell.target
    ]
    if not pods and shell.target in job.roles:
        return
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
    # With no names, the rule would allow exec into every pod of the namespace.
    if pods:
        # kubectl asks for `get` when it upgrades to a WebSocket, and `create` otherwise.
        verbs = ["create", "get"]
        rules.append(
            {"apiGroups": [""], "resources": ["pods/exec"], "verbs": verbs, "resourceNames": pods}
        )
    name, labels = f"{job.name}-{shell.caller}", {"app": job.name}
    role = {"apiGroup": resources.ROLES.group, "kind": "Role", "name": name}
    account = launcher_account(job, shell)
    subject = {"kind": "ServiceAccount", "name": account, "namespace": job.namespace}
    yield ROLE.new(name, labels, rules=rules)
    yield ROLE_BINDING.new(name, labels, roleRef=role, subjects=[subject])
