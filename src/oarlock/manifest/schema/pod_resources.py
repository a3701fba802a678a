"""What Kubernetes asks of requests and limits."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from oarlock.model.problem import FieldPath, Problem
from oarlock.model.quantity import format_quantity, parse_quantity
from .advice import suggest

_BYTES = ("memory", "ephemeral-storage")
_STANDARD = ("cpu", *_BYTES)


def check_resources(resources: dict[str, Any], path: FieldPath) -> Iterator[Problem]:
    requests = _amounts(resources, "requests")
    limits = _amounts(resources, "limits")
    for section, amounts in (("requests", requests), ("limits", limits)):
        for name, amount in amounts.items():
            yield from _check_amount(name, amount, (*path, section, name))
    for name, request in requests.items():
        limit = limits.get(name)
        exact = _is_extended(name) or name.startswith("hugepages-")
        asked = format_quantity(request)
        allowed = f"{format_quantity(limit or Decimal())} in resources.limits"
        if exact and name not in (resources.get("limits") or {}):
            message = f"{name} needs an equal limit: add {name}: {asked} under resources.limits"
        elif limit is not None and exact and request != limit:
            message = f"{name} is {asked} here and {allowed}: make them equal"
        elif limit is not None and request > limit:
            message = f"{asked} is above the {allowed}: lower the request or raise the limit"
        else:
            continue
        yield Problem((*path, "requests", name), message)


def check_pod_resources(resources: dict[str, Any], path: FieldPath) -> Iterator[Problem]:
    """Pod-level resources exist since Kubernetes 1.34, but most are an indentation mistake."""
    names = [*_amounts(resources, "requests"), *_amounts(resources, "limits")]
    for name in names:
        if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
            yield Problem(path, f"a pod cannot ask for {name}: move resources into a container")
            return
    if names:
        yield from check_resources(resources, path)
        message = "is for the whole pod, and ignored before Kubernetes 1.34"
        yield Problem(path, f"{message}: move it into a container", warning=True)


def uses_gpus(resources: dict[str, Any]) -> bool:
    return any(
        amount > 0 and _is_extended(name) and ("gpu" in name or "/mig-" in name)
        for name, amount in _amounts(resources, "limits").items()
    )


def _check_amount(name: str, amount: Decimal, path: FieldPath) -> Iterator[Problem]:
    if "/" not in name and name not in _STANDARD and not name.startswith("hugepages-"):
        meant = "nvidia.com/gpu" if "gpu" in name.lower() else suggest(name, _STANDARD)
        remedy = f"did you mean {meant}?" if meant else "write cpu, memory or DOMAIN/NAME"
        yield Problem(path, f"unknown resource: {remedy}")
    elif amount < 0:
        yield Problem(path, "must not be negative")
    elif _is_extended(name) and amount != int(amount):
        yield Problem(path, f"{name} cannot be split: ask for a whole number")
    elif name in _BYTES and 0 < amount < 1000:
        message = f"is only {amount.normalize():f} bytes (m means thousandths)"
        yield Problem(path, f"{message}: write a unit such as Mi or Gi", warning=True)


def _amounts(resources: dict[str, Any], section: str) -> dict[str, Decimal]:
    written = (resources.get(section) or {}).items()
    return {str(name): parse_quantity(amount) for name, amount in written if amount is not None}


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name
