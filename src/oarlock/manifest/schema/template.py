"""Checks a pod template, which stays a plain dictionary so that fields newer than us survive.

The fields come from pod_schema.json, which testbed/pod_schema.py cuts from Kubernetes' OpenAPI.
Each of its `types` has `fields`, and may have `required`. A field is the name of its type: a JSON
type, `Quantity`, `IntOrString` or another of the `types`. A list is `[ITEM]`. A map with `values`,
or a field with an `enum`, is an object with that name under `type`.
"""

import json
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from oarlock.model.problem import FieldPath, Problem
from . import advice
from .pod_rules import check_metadata, check_pod

Schema = dict[str, Any]

# What Oarlock reads while it builds pods for a cluster. A wrong type or a missing required key in
# these is a hard error, and every other error is advisory. Add a field here before reading it.
_READ = {
    "PodTemplateSpec": {"metadata", "spec"},
    "ObjectMeta": {"annotations", "labels"},
    "PodSpec": {
        *("containers", "initContainers", "volumes", "resources", "overhead", "restartPolicy"),
        *("hostname", "subdomain", "hostNetwork", "priorityClassName", "schedulerName"),
        *("securityContext", "serviceAccount", "serviceAccountName", "affinity"),
        *("nodeSelector", "tolerations"),
    },
    "Affinity": {"nodeAffinity", "podAffinity", "podAntiAffinity"},
    "PodAffinity": {"requiredDuringSchedulingIgnoredDuringExecution"},
    "PodAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution"},
    "PreferredSchedulingTerm": {"weight"},
    "NodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution"},
    "Container": {
        *("name", "command", "args", "env", "envFrom", "ports", "resources", "volumeMounts"),
        *("restartPolicy", "securityContext"),
    },
    "ContainerPort": {"containerPort", "name", "protocol"},
    "EnvVar": {"name", "value", "valueFrom"},
    "ResourceRequirements": {"limits", "requests"},
    "Volume": {"name", "projected"},
    "ProjectedVolumeSource": {"sources"},
    "VolumeMount": {"mountPath", "name"},
}
# Where a pod's real needs differ from the `required` that Kubernetes publishes.
_REQUIRED = {
    "PodTemplateSpec": ["spec"],
    "Container": ["name", "image"],
    "ConfigMapEnvSource": ["name"],
    "ConfigMapKeySelector": ["name", "key"],
    "ConfigMapProjection": ["name"],
    "ConfigMapVolumeSource": ["name"],
    "SecretEnvSource": ["name"],
    "SecretKeySelector": ["name", "key"],
    "SecretProjection": ["name"],
    "SecretVolumeSource": ["secretName"],
    "HTTPHeader": ["name"],
    "Sysctl": ["name"],
}
# The only volume sources to suggest for a misplaced field, since many rare ones share its name.
_COMMON_VOLUMES = {
    *("configMap", "downwardAPI", "emptyDir", "hostPath", "nfs", "persistentVolumeClaim"),
    *("projected", "secret"),
}
_DOCKER_NAMES = {"cmd": "command", "entrypoint": "command", "environment": "env"}
_PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
# How many unknown fields are explained in all the templates of one manifest together.
MAX_EXPLAINED_IN_ALL = 1000
_allowance: ContextVar[Iterator[int]] = ContextVar("allowance")


@contextmanager
def one_manifest() -> Iterator[None]:
    """The templates that are checked inside share MAX_EXPLAINED_IN_ALL."""
    token = _allowance.set(iter(range(MAX_EXPLAINED_IN_ALL)))
    try:
        yield
    finally:
        _allowance.reset(token)


def check_template(
    template: object, path: FieldPath, provided_volumes: Collection[str] = ()
) -> list[Problem]:
    """Every problem of a PodTemplateSpec, which may be any JSON value and is left unchanged.

    With no error, `without_nulls(template)` has the schema's types and required fields. With only
    advisory errors, that holds for the fields in `_READ`. `provided_volumes` may be mounted
    without being declared.
    """
    types = _TypeCheck()
    checked = types.check(template, "PodTemplateSpec", path, read=True) or {}
    broken = [
        *check_metadata(checked.get("metadata") or {}, (*path, "metadata")),
        *check_pod(checked.get("spec") or {}, (*path, "spec"), provided_volumes),
    ]
    problems = types.problems
    if counted := types.counted:
        problems.append(advice.more_unknown(counted, advisory=True))
    # A mapping with a mistyped key may break a rule for that reason alone.
    mistyped = {problem.path[:-1] for problem in problems if not problem.warning}
    return problems + [
        replace(problem, advisory=not problem.warning)
        for problem in broken
        if problem.path not in mistyped
    ]


def without_nulls(value: Any) -> Any:
    """A deep copy without the keys whose value is null, which Kubernetes takes as unset."""
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_nulls(field) for key, field in value.items() if field is not None}
    if "emptyDir" in value and kept.keys() == {"name"}:
        kept["emptyDir"] = {}
    return kept


@cache
def pod_schema() -> Schema:
    schema: Schema = json.loads(Path(__file__).with_name("pod_schema.json").read_bytes())
    return schema


class _TypeCheck:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        # The unknown fields that are not explained.
        self.counted: list[FieldPath] = []
        self._allowance = zip(range(advice.MAX_EXPLAINED), _allowance.get(count()), strict=False)
        self._types: Schema = pod_schema()["types"]
        self._trail: list[tuple[FieldPath, str]] = []

    def check(self, value: Any, field: Any, path: FieldPath, read: bool) -> Any:
        """A copy with None for each bad or unknown value. `read` means that it is in `_READ`."""
        if isinstance(value, str) and field == "string":  # Most values are.
            return value
        name = "array" if isinstance(field, list) else field
        schema: Schema = field if isinstance(field, dict) else {"type": name}
        if problem := _check_value(value, schema, path):
            self.problems.append(problem if read else replace(problem, advisory=True))
            return None
        if schema["type"] in self._types:
            return self._check_fields(value, schema["type"], path, read)
        if "values" in schema:
            return {
                key: self.check(entry, schema["values"], (*path, key), read)
                for key, entry in value.items()
                if entry is not None
            }
        if isinstance(field, list):
            return [self.check(item, field[0], (*path, n), read) for n, item in enumerate(value)]
        return value

    def _check_fields(self, value: Schema, name: str, path: FieldPath, read: bool) -> Schema:
        fields = self._types[name]["fields"]
        read_keys = _READ.get(name, set()) if read else set()
        missing = [key for key in _required(name) if value.get(key) in (None, "", [])]
        checked = {}
        self._trail.append((path, name))
        for key, field in value.items():
            if field is None:
                continue
            if key in fields:
                checked[key] = self.check(field, fields[key], (*path, key), key in read_keys)
                if checked[key] is None and key in missing:
                    missing.remove(key)  # reported already, for its type
                continue
            checked[key] = None
            if next(self._allowance, None) is None:
                self.counted.append((*path, key))
            else:
                problem, intended = self._explain_unknown(str(key), name, (*path, key))
                # One mistake gives one error, which is as hard as the one that it replaces.
                hard = intended in missing and intended in read_keys
                self.problems.append(replace(problem, advisory=not (hard or problem.warning)))
                missing = [required for required in missing if required != intended]
        self._trail.pop()
        self.problems += [
            Problem((*path, key), advice.REQUIRED, advisory=key not in read_keys) for key in missing
        ]
        return checked

    def _explain_unknown(self, key: str, name: str, path: FieldPath) -> tuple[Problem, str | None]:
        """The problem, and the field that `key` was meant to be or to go under."""
        if name == "PodTemplateSpec" and key in ("apiVersion", "kind"):
            return Problem(path, "has no effect in a template: remove it", warning=True), None
        fields = self._types[name]["fields"]
        meant = advice.suggest(_DOCKER_NAMES.get(key.lower(), key), fields)
        move = advice.misplaced(key, self._trail, _nested_types)
        if longer := [field for field in _required(name) if key and field.endswith(key.title())]:
            meant = longer[0]  # name for secretName, port for containerPort
            move = None
        elif f"{key}Name" in fields and not move:
            meant = f"{key}Name"  # priorityClass for priorityClassName
        elif key == "replicas" and len(self._trail) <= 2:
            move = advice.Move("move it up, beside template")
        elif ("/" in key or key in ("cpu", "memory", "gpu")) and "limits" in fields:
            move = advice.Move("move it under limits or requests")
        if move:
            return Problem(path, move.message), move.under
        if meant:
            return Problem(path, f"unknown field: did you mean {meant}?", meant=meant), meant
        version = pod_schema()["kubernetes"].rpartition(".")[0]
        message = f"is not a field that Kubernetes {version} knows: it is kept"
        return Problem(path, f"{message}, in case your cluster is newer", warning=True), None


def _check_value(value: object, schema: Schema, path: FieldPath) -> Problem | None:
    """Checks the value itself, and not what it holds."""
    expected = schema["type"]
    if "enum" in schema and value not in (*schema["enum"], ""):
        message = advice.not_one_of(schema["enum"], value)
        return Problem(path, message, advisory=isinstance(value, str))
    if expected == "Quantity":
        error = advice.quantity_error(value)
        return Problem(path, error) if error else None
    if expected == "array" and isinstance(value, str) and path[-1] in ("command", "args"):
        return Problem(path, f"must be a list of words: write {_as_list(value)}")
    if expected == "IntOrString":
        expected = "string" if isinstance(value, str) else "integer"
    elif expected not in _PYTHON_TYPES:
        expected = "object"
    bool_for_int = expected == "integer" and isinstance(value, bool)
    if bool_for_int or not isinstance(value, _PYTHON_TYPES[expected]):
        return advice.wrong_type(expected, value, path)
    if isinstance(value, int) and value.bit_length() > 63:
        return Problem(path, "is too large: write a number that fits in 64 bits")
    return None


def _as_list(command: str) -> str:
    if len(command) > 100 or set(command) & set("|&;<>$\n"):
        return '["sh", "-c", "..."] for a shell command'
    try:
        return json.dumps(shlex.split(command))
    except ValueError:
        return '["python", "train.py"]'


@cache
def _required(name: str) -> list[str]:
    return _REQUIRED.get(name) or pod_schema()["types"][name].get("required", [])


@cache
def _nested_types(name: str) -> dict[str, str | None]:
    """Each field of a type, with the type inside it if a misplaced field might belong there."""
    types = pod_schema()["types"]
    nested = {}
    for key, field in types[name]["fields"].items():
        inner = field[0] if isinstance(field, list) else field
        rare = key == "ephemeralContainers" or (name == "Volume" and key not in _COMMON_VOLUMES)
        nested[key] = inner if isinstance(inner, str) and inner in types and not rare else None
    return nested
