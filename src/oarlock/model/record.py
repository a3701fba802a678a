"""A job's State as it is stored, under `status.oarlock`.

This is a stored format. Fields and causes can be added freely, since a reader ignores what it does
not know. Changing a field needs a new version and a migration. Versions 1 and 2 have one layout.
"""

from pydantic import TypeAdapter, ValidationError

from .job import Json
from .state import State

KEY = "oarlock"
VERSION = 2

_STATE = TypeAdapter(State)
# The other fields are left out while they have their defaults.
_REQUIRED = ("phase", "cause", "attempt", "restarts", "retries")


class UnreadableRecord(Exception):
    """A later release wrote the record, or somebody edited it."""


def encode(state: State) -> Json:
    required = _STATE.dump_python(state, mode="json", include=set(_REQUIRED))
    rest = _STATE.dump_python(state, mode="json", by_alias=True, exclude_defaults=True)
    return {"version": VERSION, **required, **rest}


def decode(record: Json) -> State:
    try:
        if record["version"] > VERSION:
            raise UnreadableRecord(f"status.{KEY} has version {record['version']}: upgrade Oarlock")
        if missing := [key for key in _REQUIRED if key not in record]:
            raise KeyError(*missing)
        return _STATE.validate_python(record)
    except ValidationError as error:
        first = error.errors()[0]
        damage = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        damage = repr(error)
    raise UnreadableRecord(f"status.{KEY} is damaged ({damage:.200}): remove it")
