"""What a job records as one of many experiments. These are stored formats."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from .archive import Entry

# A label.
GROUP = "oarlock/group"
# Annotations, outside the prefix of settings: a trial's values as a JSON object, and the Git commit
# of its code, which ends in DIRTY if files differed from that.
VALUES = "experiment.oarlock/values"
COMMIT = "experiment.oarlock/commit"
DIRTY = "-dirty"

# Topics of the archive: reported numbers over time, and the ranks that each replica runs.
NUMBERS, RANKS = "numbers", "ranks"

_VALUES = TypeAdapter(dict[str, str])
_RANKS = TypeAdapter(dict[str, list[int]])
# The times, the steps, and by name a value or null for each of those.
_NUMBERS = TypeAdapter(
    tuple[list[Annotated[float, Field(ge=0, lt=1e11)]], list[int], dict[str, list[float | None]]]
)


class Sample(NamedTuple):
    at: float
    attempt: int
    step: int
    value: float


def values_in(annotations: Mapping[str, str]) -> dict[str, str]:
    try:
        return _VALUES.validate_json(annotations.get(VALUES, "{}"))
    except ValueError:
        return {}


def diverged(numbers: Mapping[str, float]) -> str | None:
    """The name of a loss that is not finite. Other numbers, such as a precision, may well be."""
    losses = (name for name in numbers if "loss" in name.lower())
    return next((name for name in losses if not math.isfinite(numbers[name])), None)


def numbers_in(entries: Iterable[Entry]) -> dict[str, list[Sample]]:
    """The curve of each number other than the loss, oldest first. A damaged entry is skipped."""
    curves: dict[str, list[Sample]] = {}
    for entry in entries:
        if entry.topic == NUMBERS:
            with suppress(ValueError):
                times, steps, columns = _NUMBERS.validate_json(entry.text)
                for name, values in columns.items():
                    curves.setdefault(name, []).extend(
                        Sample(at, entry.attempt, step, value)
                        for at, step, value in zip(times, steps, values, strict=True)
                        if value is not None
                    )
    return {name: sorted(samples) for name, samples in curves.items()}


def ranks_in(entries: Iterable[Entry]) -> dict[str, list[int]]:
    """By replica, as of the latest attempt that has said."""
    for entry in sorted(entries, key=lambda entry: -entry.attempt):
        if entry.topic == RANKS:
            with suppress(ValueError):
                return _RANKS.validate_json(entry.text)
    return {}
