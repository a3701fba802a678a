"""The base of our manifest models, and loading that explains every fault."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from oarlock.manifest.schema import advice
from oarlock.manifest.schema.advice import suggest
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.quantity import QUANTITY_PATTERN

__all__ = ["Count", "Fields", "Int32", "Quantity", "load", "suggest"]


def _quantity(value: object) -> object:
    if fault := advice.quantity_fault(value):
        raise ValueError(fault)
    return value


Int32 = Annotated[int, Field(ge=-(2**31), le=2**31 - 1, json_schema_extra={"format": "int32"})]
Count = Annotated[Int32, Field(ge=0)]

# x-kubernetes-int-or-string would refuse `cpu: 0.5`, so the schema leaves the type open.
Quantity = Annotated[
    int | float | str,
    PlainValidator(_quantity),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True, "pattern": QUANTITY_PATTERN}),
]


class Fields(BaseModel):
    """Part of a manifest. Keys are camelCase, nothing is coerced, and null means unset."""

    model_config = ConfigDict(
        alias_generator=to_camel, defer_build=True, extra="forbid", frozen=True, strict=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = _annotations(cls)
        return {key: each for key, each in data.items() if each is not None or key not in known}


M = TypeVar("M", bound=Fields)


def load(model: type[M], data: object, path: FieldPath) -> tuple[M | None, list[Problem]]:
    """Validates `data`, which stands at `path` in its manifest.

    Despite problems there is a model if the rest validates with the bad fields at their
    defaults. It serves to find further problems, and is not to be run.
    """
    try:
        return model.model_validate(data), []
    except ValidationError as error:
        faults = _faults(model, error, path)
    # A mistyped key is one mistake, though it also leaves a required key out.
    meant = {(*fault.path[:-1], fault.meant) for fault in faults if fault.meant}
    problems = [
        Problem(fault.path, fault.message, meant=fault.meant)
        for fault in faults
        if not (fault.missing and fault.path in meant)
    ]
    return _salvage(model, data, faults, path), problems


@dataclass(frozen=True, slots=True)
class _Fault:
    path: FieldPath
    message: str
    missing: bool = False
    meant: str | None = None


_Trail = list[tuple[FieldPath, type[Fields]]]

_ERROR_TYPES: dict[str, advice.JsonType] = {
    "string_type": "string",
    "int_type": "integer",
    "float_type": "number",
    "bool_type": "boolean",
    "list_type": "array",
    "dict_type": "object",
    "model_type": "object",
}
_LIMITS = {
    "greater_than": "must be more than {gt}, not {value}",
    "greater_than_equal": "must be at least {ge}, not {value}",
    "less_than": "must be less than {lt}, not {value}",
    "less_than_equal": "must be at most {le}, not {value}",
    "too_short": "has {actual_length} entries: give at least {min_length}",
    "too_long": "has {actual_length} entries: give at most {max_length}",
    "string_too_short": "is too short: write at least {min_length} character(s)",
    "string_too_long": "is too long: write at most {max_length} characters",
    "string_pattern_mismatch": "must match {pattern}, which {value} does not",
    "value_error": "{error}",
}


def _faults(model: type[Fields], error: ValidationError, path: FieldPath) -> list[_Fault]:
    faults: dict[FieldPath, _Fault] = {}
    for details in error.errors(include_url=False):
        fault = _explain(model, details, path)
        faults.setdefault(fault.path, fault)  # a union fails once for each of its members
    return list(faults.values())


def _explain(model: type[Fields], error: ErrorDetails, root: FieldPath) -> _Fault:
    path, annotation, trail = _follow(model, error["loc"], root)
    kind, value = error["type"], error["input"]
    if kind == "missing":
        return _Fault(path, advice.REQUIRED, missing=True)
    if kind == "extra_forbidden":
        return _unknown_field(path, trail)
    if get_origin(annotation) is Literal:
        return _Fault(path, advice.not_one_of(get_args(annotation), value))
    if kind in _ERROR_TYPES and _is_union(annotation):
        names = {int: "a whole number", float: "a number", str: "a string", bool: "a boolean"}
        members = [names.get(_bare(each)) for each in get_args(annotation)]
        if allowed := advice.either([name for name in members if name]):
            return _Fault(path, f"must be {allowed}, not {advice.show(value)}")
    if kind in _ERROR_TYPES:
        return _Fault(path, advice.wrong_type(_ERROR_TYPES[kind], value))
    if kind in _LIMITS:
        return _Fault(path, _LIMITS[kind].format(**error["ctx"], value=advice.show(value)))
    return _Fault(path, error["msg"].replace("Input should", "must"))


def _unknown_field(path: FieldPath, trail: _Trail) -> _Fault:
    key, known = str(path[-1]), _annotations(trail[-1][1])
    nearest, place = suggest(key, known), advice.misplaced(key, trail, _nested_models)
    # An exact name elsewhere is better evidence than a like name here.
    if place:
        return _Fault(path, f"is not a field here: {place}")
    if nearest:
        return _Fault(path, f"unknown field: did you mean {nearest}?", meant=nearest)
    return _Fault(path, f"unknown field: remove it (known here: {', '.join(known) or 'none'})")


def _follow(
    model: type[Fields], location: Iterable[str | int], path: FieldPath
) -> tuple[FieldPath, Any, _Trail]:
    """The field that an error's location names, its type, and the models around it."""
    annotation: Any = model
    trail: _Trail = []
    container: Any = None
    for step in location:
        if step == "[key]" and get_origin(container) is dict:
            return path, _bare(get_args(container)[0]), trail
        container = annotation
        if _is_model(annotation):
            trail.append((path, annotation))
            annotation = _annotations(annotation).get(str(step))
        elif get_origin(annotation) in (list, dict):
            annotation = _bare(get_args(annotation)[-1])
        else:
            break  # what follows names a member of a union, not a field
        path = (*path, step)
    return path, annotation, trail


def _salvage(model: type[M], data: object, faults: list[_Fault], root: FieldPath) -> M | None:
    while True:
        rest = data
        for fault in faults:
            path = fault.path[len(root) : -1 if fault.missing else None]
            # Taking an item out of a list would give its followers the wrong paths.
            while path and isinstance(path[-1], int):
                path = path[:-1]
            if not path:
                return None
            rest = _without(rest, path)
        if rest is data:
            return None
        try:
            return model.model_validate(data := rest)
        except ValidationError as error:
            faults = _faults(model, error, root)


def _without(data: Any, path: FieldPath) -> Any:
    """A copy that lacks `path`, or `data` itself if it lacks it already."""
    step = path[0]
    if not (isinstance(data, list) or (isinstance(data, dict) and step in data)):
        return data
    copy: Any = data.copy()
    if len(path) == 1:
        del copy[step]
        return copy
    before = copy[step]
    copy[step] = _without(before, path[1:])
    return data if copy[step] is before else copy


@cache
def _annotations(model: type[Fields]) -> dict[str, Any]:
    fields = model.model_fields.items()
    return {field.alias or to_camel(name): _bare(field.annotation) for name, field in fields}


def _nested_models(model: type[Fields]) -> dict[str, type[Fields] | None]:
    nested = {}
    for key, annotation in _annotations(model).items():
        while get_origin(annotation) in (list, dict):
            annotation = _bare(get_args(annotation)[-1])
        nested[key] = annotation if _is_model(annotation) else None
    return nested


def _bare(annotation: Any) -> Any:
    """The type without `Annotated` and `| None`."""
    members = [each for each in get_args(annotation) if each is not NoneType]
    if get_origin(annotation) is Annotated or (_is_union(annotation) and len(members) == 1):
        return _bare(members[0])
    return annotation


def _is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Fields)
