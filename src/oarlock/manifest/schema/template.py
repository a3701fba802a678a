"""Checks a pod template, which stays a plain dictionary so that fields newer than us survive."""

from collections.abc import Collection
from typing import Any

from oarlock.manifest.schema.pod_rules import check_metadata, check_pod
from oarlock.manifest.schema.pod_shapes import TEMPLATE
from oarlock.manifest.schema.pod_types import TypeCheck
from oarlock.model.problem import FieldPath, Problem


def check_template(
    template: object, path: FieldPath, provided_volumes: Collection[str] = ()
) -> list[Problem]:
    """Every problem of a PodTemplateSpec, which may be any JSON value and is left unchanged.

    With no error, `without_nulls(template)` has the types and required fields of `pod_shapes`.
    `provided_volumes` may be mounted without being declared.
    """
    types = TypeCheck()
    checked = types.check(template, TEMPLATE, path) or {}
    broken = [
        *check_metadata(checked.get("metadata") or {}, (*path, "metadata")),
        *check_pod(checked.get("spec") or {}, (*path, "spec"), provided_volumes),
    ]
    # A mapping with a mistyped key may break a rule for that reason alone.
    mistyped = {problem.path[:-1] for problem in types.problems if not problem.warning}
    return types.problems + [problem for problem in broken if problem.path not in mistyped]


def without_nulls(value: Any) -> Any:
    """A deep copy without the keys whose value is null, which Kubernetes takes as unset."""
    if isinstance(value, list):
        return [without_nulls(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_nulls(each) for key, each in value.items() if each is not None}
    if "emptyDir" in value and kept.keys() == {"name"}:
        kept["emptyDir"] = {}
    return kept
