"""Kubernetes resource quantities, such as `500m`, `64Gi` and `1e3`."""

import math
import re
from decimal import Decimal
from functools import lru_cache

QUANTITY_PATTERN = (
    r"^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$"
)

_QUANTITY = re.compile(QUANTITY_PATTERN)
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", start=1)}
_DECIMAL = {prefix: 1000**power for power, prefix in enumerate("kMGTPE", start=1)}
_FRACTIONS = {"m": Decimal("1e-3"), "u": Decimal("1e-6"), "n": Decimal("1e-9")}
_UNITS: dict[str, int | Decimal] = {**_BINARY, **_DECIMAL, **_FRACTIONS}


@lru_cache(maxsize=256, typed=True)
def parse_quantity(value: str | int | float) -> Decimal:
    """The amount in base units. Raises ValueError if Kubernetes would not read it."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if match is None:
        raise ValueError(f"{value!r} is not a quantity such as 2, 500m or 64Gi")
    number, suffix = match.groups("")
    return Decimal(number) * _UNITS[suffix] if suffix in _UNITS else Decimal(number + suffix)


def format_quantity(amount: Decimal) -> str:
    """The shortest exact spelling. Like Kubernetes, it rounds up what is finer than `1n`."""
    if not _is_whole(amount):
        suffix = next((name for name in "mu" if _is_whole(amount / _FRACTIONS[name])), "n")
        return f"{math.ceil(amount / _FRACTIONS[suffix])}{suffix}"
    whole = int(amount)
    # Counts of cores and GPUs read badly as 5k or 2Ki.
    if abs(whole) < 100_000:
        return str(whole)
    units = (_BINARY | _DECIMAL).items()
    spellings = [f"{whole // size}{suffix}" for suffix, size in units if whole % size == 0]
    return min([*spellings, str(whole)], key=len)


def _is_whole(amount: Decimal) -> bool:
    return amount == int(amount)
