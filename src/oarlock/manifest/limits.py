"""What one input may cost. Kubernetes stores no object above 1.5 MiB, so real use is far below."""

import orjson

from oarlock.model.job import Json
from oarlock.model.problem import FieldPath, Problem

MIB = 1024 * 1024

MAX_FILE_BYTES = 32 * MIB
MAX_VALUES = 1_000_000  # keys, scalars, lists and mappings in one file
MAX_DEPTH = 100
MAX_ALIAS_BYTES = 16 * MIB  # what aliases may add to a file

# The rest of what Kubernetes stores is left for annotations and for the status.
MAX_SPEC_BYTES = MIB

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit: flatten it"


def over_limit(manifest: Json) -> Problem | None:
    """Why a spec is too deep or too large. One that comes from a cluster has passed no reader."""
    spec = manifest.get("spec")
    if (path := _too_deep(spec, MAX_DEPTH - 1)) is not None:
        return Problem(("spec", *path[:8]), TOO_DEEP)
    try:
        size = len(orjson.dumps(spec))
    except TypeError as error:
        return Problem(("spec",), f"holds a value that Kubernetes cannot store ({error}): quote it")
    if size > MAX_SPEC_BYTES:
        message = f"takes {size:,} bytes, and the limit of 1 MiB leaves room for its status"
        return Problem(("spec",), f"{message}: move large values to a ConfigMap or a volume")
    return None


def _too_deep(value: object, levels: int) -> FieldPath | None:
    if not isinstance(value, dict | list):
        return None
    if not levels:
        return ()
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for step, item in children:
        if not isinstance(item, str) and (path := _too_deep(item, levels - 1)) is not None:
            return (step, *path)
    return None
