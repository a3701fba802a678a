"""Holds a pod template against the table of its fields."""

import json
import shlex
from typing import Any

from oarlock.manifest.schema import advice
from oarlock.manifest.schema.pod_shapes import TEMPLATE, MapOf, Shape, Special
from oarlock.model.problem import FieldPath, Problem

_JSON_TYPES: dict[object, advice.JsonType] = {
    str: "string",
    int: "integer",
    bool: "boolean",
    dict: "object",
    list: "array",
}
# What Docker and Compose call these.
_OTHER_NAMES = {"cmd": "command", "entrypoint": "command", "environment": "env"}
_NEWER = "is not a field that Kubernetes 1.34 knows: it is kept, in case your cluster is newer"


class TypeCheck:
    """`check` returns a copy that is safe to read: None stands for each bad or unknown value."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._trail: list[tuple[FieldPath, Shape]] = []

    def check(self, value: Any, expected: object, path: FieldPath) -> Any:
        if fault := _fault(value, expected):
            self.problems.append(Problem(path, fault))
            return None
        if isinstance(expected, Shape):
            return self._fields(value, expected, path)
        if isinstance(expected, MapOf):
            return {
                key: self.check(each, expected.values, (*path, key))
                for key, each in value.items()
                if each is not None
            }
        if isinstance(expected, list) or expected is Special.WORDS:
            item = expected[0] if isinstance(expected, list) else str
            return [self.check(each, item, (*path, index)) for index, each in enumerate(value)]
        return value

    def _fields(self, value: dict[str, Any], shape: Shape, path: FieldPath) -> dict[str, Any]:
        self._trail.append((path, shape))
        checked = {}
        explained = set()
        for key, each in value.items():
            if each is None:
                continue
            if key in shape.fields:
                checked[key] = self.check(each, shape.fields[key], (*path, key))
            else:
                checked[key] = None
                explained.add(self._unknown(str(key), shape, path))
        self._trail.pop()
        self.problems += [
            Problem((*path, key), advice.REQUIRED)
            for key in shape.required
            if value.get(key) in (None, "", [])
            and key not in explained
            and _unfaulted(key, checked)
        ]
        return checked

    def _unknown(self, key: str, shape: Shape, path: FieldPath) -> str | None:
        """Reports the key, and returns the field that it stands in for."""
        if shape is TEMPLATE and key in ("apiVersion", "kind"):
            message = "has no effect in a template: remove it"
            self.problems.append(Problem((*path, key), message, warning=True))
            return None
        meant = advice.suggest(_OTHER_NAMES.get(key.lower(), key), shape.fields)
        place = advice.misplaced(key, self._trail, _nested_shapes)
        if longer := [name for name in shape.required if key and name.endswith(key.title())]:
            meant, place = longer[0], None  # name for secretName, port for containerPort
        elif key == "replicas" and len(self._trail) <= 2:
            place = "move it up, beside template"
        elif ("/" in key or key in ("cpu", "memory", "gpu")) and "limits" in shape.fields:
            place = "move it under limits or requests"
        if place:
            self.problems.append(Problem((*path, key), f"is not a field here: {place}"))
            return place.removeprefix("move it under ")
        message = f"unknown field: did you mean {meant}?" if meant else _NEWER
        self.problems.append(Problem((*path, key), message, warning=meant is None))
        return meant


def _unfaulted(key: str, checked: dict[str, Any]) -> bool:
    return key not in checked or checked[key] is not None


def _fault(value: object, expected: object) -> str | None:
    match expected:
        case Shape() | MapOf():
            expected = dict
        case Special.WORDS if isinstance(value, str):
            return f"must be a list of words: write {_as_words(value)}"
        case list() | Special.WORDS:
            expected = list
        case tuple(choices):
            return None if value in (*choices, "") else advice.not_one_of(choices, value)
        case Special.QUANTITY:
            return advice.quantity_fault(value)
        case Special.PORT:
            expected = str if isinstance(value, str) else int
    assert isinstance(expected, type)
    if not isinstance(value, expected) or (expected is int and isinstance(value, bool)):
        return advice.wrong_type(_JSON_TYPES[expected], value)
    if expected is int and isinstance(value, int) and value.bit_length() > 63:
        return "is too large: write a number that fits in 64 bits"
    return None


def _as_words(command: str) -> str:
    if len(command) > 100 or set(command) & set("|&;<>$\n"):
        return '["sh", "-c", "..."] for a shell command'
    try:
        return json.dumps(shlex.split(command))
    except ValueError:
        return '["python", "train.py"]'


def _nested_shapes(shape: Shape) -> dict[str, Shape | None]:
    held = {key: each[0] if isinstance(each, list) else each for key, each in shape.fields.items()}
    return {key: each if isinstance(each, Shape) else None for key, each in held.items()}
