"""A container's own variables, and `$(VAR)`, by Kubernetes' rules."""

import os
import re
from collections.abc import Mapping

from oarlock.local.downward import field_value, resource_value
from oarlock.local.sources import Sources
from oarlock.model.job import Json

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def expand(text: str, env: Mapping[str, str]) -> str:
    """`$$` is a dollar, and a reference to an unknown variable stays as it is."""
    return _REFERENCE.sub(lambda ref: "$" if ref[1] is None else env.get(ref[1], ref[0]), text)


def declared_env(container: Json, pod: Json, sources: Sources) -> dict[str, str]:
    """The variables of `envFrom`, then of `env`, which override them. Raises Unresolved."""
    env: dict[str, str] = {}
    for entry in container.get("envFrom", ()):
        env |= imported(entry, sources)
    for entry in container.get("env", ()):
        if not entry.get("valueFrom"):
            env[entry["name"]] = expand(entry.get("value", ""), env)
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
