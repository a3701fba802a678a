"""How a launcher reaches its workers: `kubectl exec`, with the right to exec in those alone."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from oarlock.frameworks.framework import RemoteShell
from oarlock.frameworks.mpi import KUBECTL
from oarlock.kinds.kind import Workload
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.podspec import mount, new_object
from oarlock.model.replica import Replica
from oarlock.pods.gate import helper_container

_RBAC = "rbac.authorization.k8s.io"


def service_account(job: Job, shell: RemoteShell) -> Json:
    return _labelled(job, new_object("v1", "ServiceAccount", _account(job, shell)))


def rights(workload: Workload, shell: RemoteShell, present: Collection[Replica]) -> Iterator[Json]:
    """Only pods that are the job's own are named: a name that is free can go to anybody's."""
    job = workload.job
    names = [workload.pod_name(each) for each in sorted(present) if each.role == shell.target]
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
    # With no names, the rule would allow exec into every pod of the namespace.
    if names:
        # kubectl asks for `get` when it upgrades to a WebSocket, and `create` otherwise.
        verbs = ["create", "get"]
        rules.append(
            {"apiGroups": [""], "resources": ["pods/exec"], "verbs": verbs, "resourceNames": names}
        )
    if names or shell.target not in job.roles:
        name = f"{job.name}-{shell.caller}"
        role = {"apiGroup": _RBAC, "kind": "Role", "name": name}
        account = {
            "kind": "ServiceAccount",
            "name": _account(job, shell),
            "namespace": job.namespace,
        }
        yield _labelled(job, new_object(f"{_RBAC}/v1", "Role", name, rules=rules))
        yield _labelled(
            job, new_object(f"{_RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[account])
        )


def equip(spec: Json, caller: Json, job: Job, shell: RemoteShell, config: ClusterConfig) -> None:
    spec["serviceAccountName"] = _account(job, shell)
    script = f'cp "$$(command -v kubectl)" {KUBECTL}'
    delivery = helper_container(spec, caller, "kubectl-delivery", config.kubectl_image, script)
    folder = str(PurePosixPath(KUBECTL).parent)
    mount(spec, {"name": "mpi-job-kubectl", "emptyDir": {}}, [delivery, caller], folder)
    spec.setdefault("initContainers", []).append(delivery)


def stand_in_for_targets(spec: Json, caller: Json, job: Job, shell: RemoteShell) -> None:
    """On one machine the caller starts the commands itself, with the targets' env and volumes."""
    if shell.target not in job.roles:
        return
    target_spec = job.roles[shell.target].template["spec"]
    target = target_spec["containers"][0]
    volumes = {each["name"]: each for each in target_spec.get("volumes", ())}
    for each in target.get("volumeMounts", ()):
        if volume := volumes.get(each["name"]):
            renamed = {**volume, "name": f"{shell.target}-{volume['name']}"}
            part = {key: each[key] for key in ("subPath", "subPathExpr") if key in each}
            mount(spec, renamed, [caller], each["mountPath"], **part)
    taken = {entry["name"] for entry in caller["env"]}
    caller["env"] += [dict(each) for each in target.get("env", ()) if each["name"] not in taken]
    if "envFrom" in target:
        caller["envFrom"] = [*target["envFrom"], *caller.get("envFrom", ())]


def _account(job: Job, shell: RemoteShell) -> str:
    spec = job.roles[shell.caller].template["spec"]
    written = spec.get("serviceAccountName") or spec.get("serviceAccount")
    return str(written or f"{job.name}-{shell.caller}")


def _labelled(job: Job, obj: Json) -> Json:
    obj["metadata"]["labels"] = {"app": job.name}
    return obj
