"""Reading and editing pod specs. They stay plain dictionaries, so that newer fields survive."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

from .job import Json, Role
from .quantity import parse_quantity
from .replica import Env, OwnAddress

# The image of a job that was made for a local run alone: a pod must name one.
NO_IMAGE = "none"

# Extended resources that measure a part of a device.
_SHARE = re.compile(r"/.*(mem|(?<!neuron)core|percent|ratio|util)")
# Accelerators that are not called GPUs.
_OTHER_ACCELERATOR = re.compile(r"/(tpu|gaudi|neuron|ascend|ipu|npu|mlu|dcu)", re.IGNORECASE)
# Extended resources that are no accelerator.
_NO_ACCELERATOR = re.compile(r"rdma|roce|efa|sriov|mlnx|hca|hostdev|nic\b|fuse|kvm|/pod-eni")


def every_container(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec["containers"]]


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def is_probed_or_hooked(container: Json) -> bool:
    """Whether the kubelet has more to do at its start or end than to run and signal it."""
    return any(map(container.get, ("livenessProbe", "startupProbe", "lifecycle")))


def can_restart_in_place(role: Role) -> bool:
    """Only the kubelet runs probes and hooks, and mounts a subPathExpr that names the attempt."""
    container = role.main_container(role.template["spec"])
    remounts = any("subPathExpr" in each for each in container.get("volumeMounts", ()))
    return role.pod_restart == "Never" and not (remounts or is_probed_or_hooked(container))


def has_more_than_processes(spec: Json) -> bool:
    """Whether a new pod renews more than the command, even in a local run."""
    scratch = any("emptyDir" in volume for volume in spec.get("volumes", ()))
    return scratch or len(every_container(spec)) > 1


def add_env(container: Json, env: Env | Mapping[str, Json]) -> None:
    """Put variables ahead of the container's own, which can then use them or replace them."""
    own = container.get("env", [])
    taken = {entry["name"] for entry in own}
    added = [_entry(name, value) for name, value in env.items() if name not in taken]
    container["env"] = [*added, *own]


def mount(spec: Json, volume: Json, containers: Iterable[Json], path: str, **options: str) -> None:
    """Mount `volume` in each of `containers` that has nothing at `path` yet."""
    volumes = spec.setdefault("volumes", [])
    if all(other["name"] != volume["name"] for other in volumes):
        volumes.append(volume)
    for container in containers:
        mounts = container.setdefault("volumeMounts", [])
        if all(other["mountPath"] != path for other in mounts):
            mounts.append({"name": volume["name"], "mountPath": path, **options})


def container_requests(container: Json) -> dict[str, Decimal]:
    """As Kubernetes defaults them: each resource's request, else its limit."""
    resources = container.get("resources", {})
    amounts = {**resources.get("limits", {}), **resources.get("requests", {})}
    return {name: parse_quantity(amount) for name, amount in amounts.items()}


def pod_requests(spec: Json) -> dict[str, Decimal]:
    """What the scheduler must find room for: the most that the pod needs at any one time."""
    steady: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        wanted = Counter(container_requests(container))
        peak |= steady + wanted
        if is_sidecar(container):
            steady += wanted
    for container in spec["containers"]:
        steady += Counter(container_requests(container))
    total = Counter({**(peak | steady), **container_requests(spec)})
    total.update({name: parse_quantity(n) for name, n in spec.get("overhead", {}).items()})
    return {name: Decimal(amount) for name, amount in total.items() if amount}


def gpus(container: Json) -> int:
    requests = container_requests(container).items()
    asked = {name: n for name, n in requests if n and ("gpu" in name or "/mig-" in name)}
    whole = sum(amount for name, amount in asked.items() if not _SHARE.search(name))
    return int(whole) or int(bool(asked))


def accelerators(container: Json) -> int | None:
    """How many it asks for, of any make. None if it may have some that cannot be counted."""
    if count := gpus(container):
        return count
    requests = container_requests(container).items()
    others = any(n and "/" in name and not _NO_ACCELERATOR.search(name) for name, n in requests)
    return None if others or container.get("resources", {}).get("claims") else 0


def known_accelerators(container: Json) -> int:
    """Its GPUs, or else its TPUs and the like."""
    requests = container_requests(container)
    others = (name for name in requests if _OTHER_ACCELERATOR.search(name))
    return gpus(container) or int(sum(requests[name] for name in others if not _SHARE.search(name)))


def new_object(api_version: str, kind: str, name: str, **body: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def _entry(name: str, value: str | OwnAddress | Json) -> Json:
    if isinstance(value, OwnAddress):
        return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    return {"name": name, "value" if isinstance(value, str) else "valueFrom": value}


def grace_period(pod_spec: Json) -> int:
    return int(pod_spec.get("terminationGracePeriodSeconds", 30))
