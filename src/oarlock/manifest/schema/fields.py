"""The base of our manifest models, and loading that explains every error."""

from dataclasses import replace
from functools import cache, reduce
from operator import getitem
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import pydantic
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from oarlock.model.problem import FieldPath, Problem
from oarlock.model.quantity import QUANTITY_PATTERN
from . import advice

PRESERVE = "x-kubernetes-preserve-unknown-fields"


def _quantity(value: object) -> object:
    if message := advice.quantity_error(value):
        raise ValueError(message)
    return value


Int32 = Annotated[int, Field(ge=-(2**31), le=2**31 - 1, json_schema_extra={"format": "int32"})]
Count = Annotated[Int32, Field(ge=0)]

# x-kubernetes-int-or-string would refuse `cpu: 0.5`, so the schema leaves the type open.
Quantity = Annotated[
    int | float | str,
    pydantic.PlainValidator(_quantity),
    pydantic.WithJsonSchema({PRESERVE: True, "pattern": QUANTITY_PATTERN}),
]


class Fields(BaseModel):
    """Part of a manifest. Keys are camelCase, nothing is coerced, and null means unset."""

    model_config = ConfigDict(
        alias_generator=to_camel, defer_build=True, extra="forbid", frozen=True, strict=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = field_types(cls)
        return {key: value for key, value in data.items() if value is not None or key not in known}

    def as_written(self) -> dict[str, Any]:
        """The fields that were set, as a manifest spells them."""
        return self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True, warnings=False)


M = TypeVar("M", bound=Fields)


def load(model: type[M], data: object, path: FieldPath) -> tuple[M | None, list[Problem]]:
    """Validates `data`, which stands at `path` in its manifest.

    Despite errors there is a model if the rest validates with the bad fields at their defaults.
    It may be run only if every error is advisory; otherwise it is for finding further problems.
    """
    try:
        return model.model_validate(data), []
    except ValidationError as error:
        errors = _locate(model, error, path)
    loaded, kept = _salvage(model, data, errors, path)

    def can_ignore(key: FieldPath) -> bool:
        return loaded is not None and _holds(kept, key[len(path) : -1])

    unknown = [error.path for error in errors if error.kind == "extra_forbidden"]
    counted = unknown[advice.MAX_EXPLAINED :]
    skipped = set(counted)
    explained = [(error, _explain(error)) for error in errors if error.path not in skipped]
    # A mistyped key is one mistake, though it also leaves a required key out.
    meant = {(*problem.path[:-1], problem.meant) for _, problem in explained if problem.meant}
    problems = [
        replace(problem, advisory=error.kind == "extra_forbidden" and can_ignore(error.path))
        for error, problem in explained
        if not (error.kind == "missing" and error.path in meant)
    ]
    if counted:
        problems.append(advice.more_unknown(counted, advisory=all(map(can_ignore, counted))))
    return loaded, problems


_Trail = list[tuple[FieldPath, type[Fields]]]


class _FieldError(NamedTuple):
    """One of pydantic's errors, with its field's path and type, and the models around it."""

    path: FieldPath
    annotation: Any
    trail: _Trail
    kind: str
    details: ErrorDetails


_ERROR_TYPES: dict[str, advice.JsonType] = {
    "string_type": "string",
    "int_type": "integer",
    "bool_type": "boolean",
    "list_type": "array",
    "dict_type": "object",
    "model_type": "object",
}
_LIMITS = {
    "greater_than_equal": "must be at least {ge}, not {value}",
    "less_than_equal": "must be at most {le}, not {value}",
    "too_long": "has {actual_length} entries: give at most {max_length}",
    "string_too_short": "is too short: write at least {min_length} character(s)",
    "string_too_long": "is too long: write at most {max_length} characters",
    "string_pattern_mismatch": "must match {pattern}, which {value} does not",
    "value_error": "{error}",
}


def _locate(model: type[Fields], failure: ValidationError, root: FieldPath) -> list[_FieldError]:
    errors: dict[FieldPath, _FieldError] = {}
    for details in failure.errors(include_url=False):
        error = _follow(model, details, root)
        errors.setdefault(error.path, error)  # a union fails once for each of its members
    return list(errors.values())


def _explain(error: _FieldError) -> Problem:
    path, annotation, trail, kind, details = error
    value = details["input"]
    if kind == "missing":
        return Problem(path, advice.REQUIRED)
    if kind == "extra_forbidden":
        return _unknown_field(path, trail)
    if get_origin(annotation) is Literal:
        return Problem(path, advice.not_one_of(get_args(annotation), value))
    if kind in _ERROR_TYPES and _is_union(annotation):
        # The only union is Kubernetes' IntOrString.
        return Problem(path, f"must be a whole number or a string, not {advice.show(value)}")
    if kind in _ERROR_TYPES:
        return advice.wrong_type(_ERROR_TYPES[kind], value, path)
    if kind in _LIMITS:
        return Problem(path, _LIMITS[kind].format(**details["ctx"], value=advice.show(value)))
    return Problem(path, details["msg"].replace("Input should", "must"))


def _unknown_field(path: FieldPath, trail: _Trail) -> Problem:
    key = str(path[-1])
    known = field_types(trail[-1][1])
    # An exact name elsewhere is better evidence than a similar name here.
    if move := advice.misplaced(key, trail, _nested_models):
        return Problem(path, move.message)
    if meant := advice.suggest(key, known):
        return Problem(path, f"unknown field: did you mean {meant}?", meant=meant)
    return Problem(path, f"unknown field: remove it (known here: {', '.join(known) or 'none'})")


def _follow(model: type[Fields], details: ErrorDetails, path: FieldPath) -> _FieldError:
    """Walks down an error's location, to the field that it names."""
    annotation: Any = model
    trail: _Trail = []
    for step in details["loc"]:
        if _is_model(annotation):
            trail.append((path, annotation))
            annotation = field_types(annotation).get(str(step))
        elif get_origin(annotation) in (list, dict):
            annotation = _bare(get_args(annotation)[-1])
        else:
            break  # what follows names a member of a union, not a field
        path = (*path, step)
    return _FieldError(path, annotation, trail, details["type"], details)


def _salvage(
    model: type[M], data: object, errors: list[_FieldError], root: FieldPath
) -> tuple[M | None, object]:
    """Drops bad fields until the rest validates. Returns the model, and the data that was kept."""
    while True:
        bad = set()
        for error in errors:
            path = error.path[len(root) : -1 if error.kind == "missing" else None]
            # Taking an item out of a list would give the later items the wrong paths.
            while path and isinstance(path[-1], int):
                path = path[:-1]
            bad.add(path)
        if () in bad or not any(_holds(data, path) for path in bad):
            return None, None
        data = _without(data, bad, {path[:end] for path in bad for end in range(len(path))}, ())
        try:
            return model.model_validate(data), data
        except ValidationError as failure:
            errors = _locate(model, failure, root)


def _without(data: Any, bad: set[FieldPath], parents: set[FieldPath], path: FieldPath) -> Any:
    """`data` without the `bad` paths. Only their `parents` are copied."""
    if path not in parents or not isinstance(data, list | dict):
        return data
    if isinstance(data, list):
        return [_without(item, bad, parents, (*path, n)) for n, item in enumerate(data)]
    kept = (key for key in data if (*path, key) not in bad)
    return {key: _without(data[key], bad, parents, (*path, key)) for key in kept}


def _holds(data: Any, path: FieldPath) -> bool:
    try:
        reduce(getitem, path, data)
    except (LookupError, TypeError):
        return False
    return True


@cache
def field_types(model: type[Fields]) -> dict[str, Any]:
    """By the key that a manifest writes."""
    fields = model.model_fields.items()
    return {field.alias or to_camel(name): _bare(field.annotation) for name, field in fields}


@cache
def _nested_models(model: type[Fields]) -> dict[str, type[Fields] | None]:
    nested = {}
    for key, annotation in field_types(model).items():
        while get_origin(annotation) in (list, dict):
            annotation = _bare(get_args(annotation)[-1])
        nested[key] = annotation if _is_model(annotation) else None
    return nested


def _bare(annotation: Any) -> Any:
    """The type without `Annotated` and `| None`."""
    members = [member for member in get_args(annotation) if member is not NoneType]
    if get_origin(annotation) is Annotated or (_is_union(annotation) and len(members) == 1):
        return _bare(members[0])
    return annotation


def _is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Fields)
