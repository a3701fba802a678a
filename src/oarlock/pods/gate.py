"""The init container that holds a pod until its peers are there.

It waits for a file, not for DNS. A name that is looked up too early stays unknown, and a replaced
pod keeps its old address, for as long as cluster DNS caches the answer: 30 s by default. The
operator opens the gate by writing the peers' addresses into an annotation, which the kubelet
projects into that file. They become part of the pod's /etc/hosts, so upstream's names work from
the first lookup.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

import yaml

from oarlock.manifest.schema.template import check_template
from oarlock.model.job import Job, Json
from oarlock.model.observation import Pod
from oarlock.model.podspec import mount
from oarlock.model.problem import InvalidJob, Problem
from oarlock.model.replica import Addresses, Replica

# Empty while the gate is shut.
GATE_ANNOTATION = "oarlock/peers"
GATE_CONTAINER = "wait-for-peers"
GATE_CONTAINERS = (GATE_CONTAINER, "wait-for-master", "init-pytorch")
# Every pod carries the whole list, so beyond this many the names are left to DNS.
MAX_PINNED = 256

_SCRIPT = """\
trap 'exit 143' TERM
until [ -s /oarlock/gate/peers ]; do
  {check}sleep 0.1
done
cat /etc/hosts /oarlock/gate/peers > /oarlock/names/hosts
"""
_CHECK = '[ $((tries += 1)) -le {tries} ] || {{ echo "no master after {timeout} s"; exit 1; }}\n  '
_PEERS = {"path": "peers", "fieldRef": {"fieldPath": f"metadata.annotations['{GATE_ANNOTATION}']"}}


def add_gate(
    pod: Json, like: str, image: str, name: str = GATE_CONTAINER, timeout: int | None = None
) -> None:
    """`like` names the container whose resources and user the gate borrows."""
    spec = pod["spec"]
    model = next(each for each in spec["containers"] if each["name"] == like)
    check = _CHECK.format(tries=timeout * 10, timeout=timeout) if timeout else ""
    gate = helper_container(spec, model, name, image, _SCRIPT.format(check=check))
    names = {"name": "oarlock-names", "emptyDir": {}}
    mount(
        spec, {"name": "oarlock-gate", "downwardAPI": {"items": [_PEERS]}}, [gate], "/oarlock/gate"
    )
    mount(spec, names, [gate], "/oarlock/names")
    mount(spec, names, spec["containers"], "/etc/hosts", subPath="hosts")
    spec.setdefault("initContainers", []).append(gate)
    pod["metadata"]["annotations"][GATE_ANNOTATION] = ""


def helper_container(spec: Json, model: Json, name: str, image: str, script: str) -> Json:
    """An init container that gets in wherever `model` does, at no cost to any quota.

    Init containers run alone, so one with the model's own CPU and memory adds nothing to the
    pod's requests, and keeps its quality-of-service class.
    """
    resources = {
        bound: {key: amount for key, amount in amounts.items() if key in ("cpu", "memory")}
        for bound, amounts in model.get("resources", {}).items()
        if bound in ("requests", "limits")
    }
    security: Json = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    inherited = {**spec.get("securityContext", {}), **model.get("securityContext", {})}
    for key in ("runAsNonRoot", "runAsUser", "seccompProfile", "readOnlyRootFilesystem"):
        if key in inherited:
            security[key] = inherited[key]
    if security.get("runAsNonRoot"):
        security.setdefault("runAsUser", 65534)
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
        "resources": resources,
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def peer_list(job: Job, role: str, pods: Mapping[Replica, Pod], addresses: Addresses) -> str:
    """What opens a role's gates: lines for /etc/hosts.

    A peer that can be replaced while this pod runs on is left to DNS, which follows it.
    """
    gate = job.roles[role].gate
    lines = ["# Peers, from Oarlock"]
    for peer in gate.peers if gate and len(gate.peers) <= MAX_PINNED else ():
        pod = pods.get(peer)
        if pod and pod.address and not job.replaces_alone(peer):
            names = dict.fromkeys([addresses.host(peer), addresses.qualified_host(peer)])
            lines.append(f"{pod.address}\t{' '.join(names)}")
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=64)
def render_init_template(template: str, master: str, image: str, max_tries: int) -> list[Json]:
    """Upstream's file is a Go template over three values. Raises InvalidJob."""
    values = {"MasterAddr": master, "InitContainerImage": image, "MaxTries": str(max_tries)}

    def fill(match: re.Match[str]) -> str:
        name = match[1].strip("- \t").removeprefix(".")
        if name not in values:
            known = ", ".join(f"{{{{.{each}}}}}" for each in values)
            raise InvalidJob([Problem((), f"{match[0]} is not served: use only {known}")])
        return values[name]

    try:
        containers = yaml.safe_load(re.sub(r"\{\{(.*?)\}\}", fill, template)) or []
    except yaml.YAMLError as error:
        raise InvalidJob([Problem((), f"is not YAML: {' '.join(str(error).split())}")]) from None
    if containers:
        problems = check_template({"spec": {"containers": containers}}, ())
        # It may mount volumes of the job, which are not known here.
        faults = [each for each in problems if not each.warning and "volumeMounts" not in each.path]
        if faults:
            raise InvalidJob(Problem(each.path[2:], each.message) for each in faults)
    return list(containers)
