"""Messages for a value of the wrong type, and for a field with the wrong name or place."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple, TypeVar

from oarlock.model.problem import FieldPath, Problem
from oarlock.model.quantity import QUANTITY_PATTERN

JsonType = Literal["string", "integer", "boolean", "array", "object"]
Shape = TypeVar("Shape")

REQUIRED = "is required: add it"
# Looking for what was meant is slow, so unknown fields beyond this many are only counted.
MAX_EXPLAINED = 40

_LONGEST_SHOWN = 60


class Move(NamedTuple):
    """Where a misplaced field belongs. `under` is set if that is inside a field beside it."""

    remedy: str
    under: str | None = None

    @property
    def message(self) -> str:
        return f"is not a field here: {self.remedy}"


def suggest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is a typo for: in case, separators or a letter or two."""
    typed = _letters(word)
    best = None
    best_score = 0.74 if len(typed) <= 5 else 0.79
    for name in known:
        letters = _letters(name)
        if letters == typed:
            return name
        # A much longer name is more likely a newer field, as restartPolicyRules once was.
        if abs(len(letters) - len(typed)) > 3:
            continue
        # The shared letters bound the score, and cost far less to count.
        if 2 * sum(map(letters.__contains__, typed)) <= best_score * len(typed + letters):
            continue
        swapped = sorted(letters) == sorted(typed)
        score = 0.9 if swapped else SequenceMatcher(None, typed, letters).ratio()
        if score > best_score:
            best = name
            best_score = score
    return best


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str | None:
    nearest = suggest(word, known)
    return nearest and f"did you mean {prefix}{nearest}?"


def check_known(name: str, known: Collection[str], what: str, path: FieldPath) -> Iterator[Problem]:
    if name not in known:
        remedy = f"use one of {', '.join(list(known)[:10])}" if known else "remove it"
        yield Problem(path, f'"{name}" is not {what}: {did_you_mean(name, known) or remedy}')


def show(value: object) -> str:
    """A value as a message quotes it: short, and on one line."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    if isinstance(value, str) and len(value) > _LONGEST_SHOWN:
        value = value[:_LONGEST_SHOWN] + "..."
    return json.dumps(value, default=str)


def wrong_type(expected: JsonType, value: object, path: FieldPath) -> Problem:
    if expected == "string" and isinstance(value, bool | int | float):
        return Problem(path, quote_it(show(value)), needs_quotes=True)
    return Problem(path, _type_message(expected, value))


def quote_it(spelling: str) -> str:
    return f'must be a string: write "{spelling}"'


def more_unknown(paths: Sequence[FieldPath], *, advisory: bool) -> Problem:
    """One problem for all the unknown fields beyond `MAX_EXPLAINED`."""
    message = f"unknown field, the first of {len(paths):,} more: fix those above, then check again"
    return Problem(paths[0], message, advisory=advisory)


def _type_message(expected: JsonType, value: object) -> str:
    if value is None:
        return "is empty: give it a value, or remove it"
    shown = show(value)
    match expected, value:
        case "string", dict():
            return "must be a string, not a mapping: put quotes around text that holds ': ' or {}"
        case "string", _:
            return f"must be a string, not {shown}: write one value, in quotes"
        case "integer", str(text) if re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", text):
            return f"must be a number: write {text} without quotes"
        case "integer", _:
            return f"must be a whole number, not {shown}"
        case "boolean", str(text) if text.lower() in ("true", "false"):
            return f"must be a boolean: write {text.lower()} without quotes"
        case "boolean", _:
            return f"must be true or false, not {shown}"
        case "array", dict():
            return "must be a list, not a mapping: start each item with '- '"
        case "array", _:
            return f"must be a list: write [{shown}]"
        case "object", list():
            return "must be a mapping, not a list: remove the '- ' before its keys"
    return f"must be a mapping, not {shown}: write key: value lines, indented under it"


def not_one_of(choices: Sequence[object], value: object) -> str:
    names = [str(choice) for choice in choices if choice not in ("", None)]
    message = f"must be {either(names)}, not {show(value)}"
    hint = isinstance(value, str) and did_you_mean(value, names)
    return f"{message}: {hint}" if hint else message


def either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quantity_error(value: object) -> str | None:
    if isinstance(value, str | int | float) and _is_quantity(value):
        return None
    remedy = "write a number with an optional unit, such as 2, 500m or 64Gi"
    if isinstance(value, str):
        sized = re.fullmatch(r"([0-9.]{1,20}) ?([kmgt])i?b?", value, re.IGNORECASE)
        if sized and _is_quantity(sized[1]):
            remedy = f"did you mean {sized[1]}{sized[2].upper()}i?"
    return f"{show(value)} is not a quantity: {remedy}"


def misplaced(
    key: str,
    trail: Sequence[tuple[FieldPath, Shape]],
    fields_of: Callable[[Shape], Mapping[str, Shape | None]],
) -> Move | None:
    """Where `key` belongs, if a shape near the last of `trail` has such a field.

    `trail` holds the enclosing shapes, outermost first. `fields_of` gives each field of a shape,
    with the shape that it holds, if any.
    """

    def below(shape: Shape, levels: int) -> list[str]:
        """The shallowest routes from `shape` to the key."""
        layer = [("", shape)]
        for _ in range(levels):
            layer = [
                (f"{route}.{name}".removeprefix("."), child)
                for route, parent in layer
                for name, child in fields_of(parent).items()
                if child is not None
            ]
            if routes := [route for route, child in layer if key in fields_of(child)]:
                return routes
        return []

    *ancestors, (_, here) = trail
    if routes := below(here, 1):
        return Move(f"move it under {either(routes[:3])}", routes[0])
    for path, shape in reversed(ancestors):
        if key in fields_of(shape):
            return Move(f"move it up to {_short(path)}")
    if routes := below(here, 2):
        return Move(f"move it under {routes[0]}")
    # Deep types reuse names such as `protocol`, so there a distant match is a coincidence.
    for path, shape in reversed(ancestors if len(trail) <= 3 else ancestors[-1:]):
        if routes := below(shape, 1):
            return Move(f"move it under {_short((*path, routes[0]))}")
    return None


def _short(path: FieldPath) -> str:
    return Problem(path[-2:], "").field or "the top level"


def _letters(word: str) -> str:
    return word.replace("_", "").replace("-", "").strip().lower()


def _is_quantity(value: str | int | float) -> bool:
    return re.fullmatch(QUANTITY_PATTERN, str(value).strip()) is not None
