"""Label and field selectors, evaluated as the server would."""

import re
from collections.abc import Callable
from typing import Any

from oarlock.kube.resources import Json

_TERM = re.compile(
    r"(?P<absent>!)?\s*(?P<key>[\w./-]+)\s*"
    r"(?:(?P<operator>==?|!=|in\b|notin\b)\s*(?:\((?P<set>[^)]*)\)|(?P<value>[^,]*)))?"
)


class Selector:
    def __init__(self, labels: str | None, fields: str | None) -> None:
        self._labels = [(term["key"], _test(term)) for term in _TERM.finditer(labels or "")]
        self._fields = [(term["key"], _test(term)) for term in _TERM.finditer(fields or "")]

    def matches(self, obj: Json) -> bool:
        labels = obj["metadata"].get("labels") or {}
        return all(test(labels.get(key)) for key, test in self._labels) and all(
            test(_field(obj, path)) for path, test in self._fields
        )


def _test(term: re.Match[str]) -> Callable[[str | None], bool]:
    if not term["operator"]:
        absent = bool(term["absent"])
        return lambda value: (value is None) == absent
    values = {value.strip() for value in (term["set"] or term["value"] or "").split(",")}
    wanted = term["operator"] not in ("!=", "notin")
    return lambda value: (value in values) == wanted


def _field(obj: Json, path: str) -> str:
    value: Any = obj
    for key in path.split("."):
        value = value.get(key, "") if isinstance(value, dict) else ""
    return str(value).lower() if isinstance(value, bool) else str(value)
