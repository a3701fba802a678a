"""A container's own variables, `$(VAR)` and the downward API, by Kubernetes' rules."""

import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

import psutil

from oarlock.model.job import Json
from oarlock.model.podspec import container_requests, every_container
from oarlock.model.quantity import parse_quantity
from .addresses import HOST
from .machine import cores
from .sources import Sources, Unresolved

NODE = "localhost"

# The most that Linux passes to a process: in one variable or argument, and in all.
MAX_VALUE, MAX_TOTAL = 128 * 1024, 6 * 1024 * 1024
_TOO_LARGE = "which Linux cannot pass to a process: put large values in a file"

_LABEL_OR_ANNOTATION = re.compile(r"metadata\.(labels|annotations)\['(.+)'\]")

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


class TooLarge(Unresolved):
    pass


def expand(text: str, env: Mapping[str, str]) -> str:
    """`$$` is a dollar, and a reference to an unknown variable stays as it is.

    Raises Unresolved as soon as references have added more than a process could be given.
    """
    added = 0

    def replacement(reference: re.Match[str]) -> str:
        nonlocal added
        value = "$" if reference[1] is None else env.get(reference[1], reference[0])
        added += len(value) - len(reference[0])
        if added > MAX_VALUE:
            raise TooLarge(f"{reference[0]} makes a value longer than 128 KiB, {_TOO_LARGE}")
        return value

    # After the last bracket no reference can end, and each `$(` would search to the end for one.
    head, bracket, tail = text.rpartition(")")
    return _REFERENCE.sub(replacement, head + bracket) + tail.replace("$$", "$")


def expand_all(texts: Iterable[str], env: Mapping[str, str]) -> Iterator[str]:
    """Lazily, so that `env` may grow in between."""
    total = 0
    for text in texts:
        total += len(value := expand(text, env))
        if total > MAX_TOTAL:
            raise TooLarge(f"its variables or arguments take more than 6 MiB, {_TOO_LARGE}")
        yield value


def declared_env(container: Json, pod: Json, sources: Sources) -> dict[str, str]:
    """The variables of `envFrom`, then of `env`, which override them. Raises Unresolved."""
    env: dict[str, str] = {}
    for entry in container.get("envFrom", ()):
        env |= imported(entry, sources)
    entries = container.get("env", ())
    values = expand_all((e.get("value", "") for e in entries if not e.get("valueFrom")), env)
    for entry in entries:
        if not entry.get("valueFrom"):
            env[entry["name"]] = next(values)
        elif (value := looked_up(entry["valueFrom"], container, pod, sources)) is not None:
            env[entry["name"]] = value
    return env


def imported(entry: Json, sources: Sources) -> dict[str, str]:
    """The variables of one entry of `envFrom`."""
    return {
        entry.get("prefix", "") + key: os.fsdecode(content)
        for field, kind in (("configMapRef", "ConfigMap"), ("secretRef", "Secret"))
        if field in entry
        for key, content in sources.entries(kind, entry[field]).items()
    }


def looked_up(source: Json, container: Json, pod: Json, sources: Sources) -> str | None:
    """The value of a `valueFrom`, unless it is optional and absent."""
    if "fieldRef" in source:
        return field_value(pod, source["fieldRef"])
    if "resourceFieldRef" in source:
        return resource_value(pod, source["resourceFieldRef"], container["name"])
    for field, kind in (("configMapKeyRef", "ConfigMap"), ("secretKeyRef", "Secret")):
        if field in source:
            content = sources.entry(kind, source[field], source[field].get("key", ""))
            return None if content is None else os.fsdecode(content)
    return None


def field_value(pod: Json, reference: Json) -> str:
    metadata = pod["metadata"]
    path = reference.get("fieldPath", "")
    if match := _LABEL_OR_ANNOTATION.fullmatch(path):
        return str(metadata[match[1]].get(match[2], ""))
    match path.split("."):
        case ["metadata", "name" | "namespace" | "uid" as key]:
            return str(metadata.get(key, ""))
        case ["metadata", "labels" | "annotations" as key]:
            entries = sorted(metadata[key].items())
            return "\n".join(f"{name}={json.dumps(value)}" for name, value in entries)
        case ["spec", "nodeName"]:
            return NODE
        case ["spec", "serviceAccountName"]:
            return str(pod["spec"].get("serviceAccountName", "default"))
        case ["status", "podIP" | "podIPs" | "hostIP" | "hostIPs"]:
            return HOST
    raise Unresolved(f'a pod cannot ask for "{path}": use a field such as metadata.name')


def resource_value(pod: Json, reference: Json, asker: str = "") -> str:
    name = reference.get("containerName") or asker
    containers = every_container(pod["spec"])
    container = next((container for container in containers if container["name"] == name), None)
    if container is None:
        raise Unresolved(f'the pod has no container "{name}": correct containerName')
    bound, _, resource = reference.get("resource", "").partition(".")
    if bound not in ("limits", "requests"):
        raise Unresolved(f'a pod cannot ask for "{bound}": use a resource such as limits.cpu')
    limit = container.get("resources", {}).get("limits", {}).get(resource)
    if bound == "requests":
        amount = container_requests(container).get(resource, Decimal(0))
    else:
        amount = parse_quantity(limit or _capacity(resource))
    return str(math.ceil(amount / (parse_quantity(reference.get("divisor", 1)) or 1)))


def _capacity(resource: str) -> int:
    """The node's capacity, which the downward API reports for a container with no limit."""
    match resource:
        case "cpu":
            return cores()
        case "memory":
            return int(psutil.virtual_memory().total)
        case "ephemeral-storage":
            return shutil.disk_usage(".").total
    return 0
