"""Every kind that Oarlock runs."""

from collections.abc import Iterator

from oarlock.model import record
from oarlock.model.job import Json
from oarlock.model.state import State
from .jobset.kind import JOBSET
from .kind import DIALECT, Kind
from .kubeflow.table import KUBEFLOW_KINDS
from .mpi import MPIJOB_V2
from .trainer.kind import TRAINJOB
from .volcano.kind import VOLCANO_JOB

KINDS: tuple[Kind, ...] = (*KUBEFLOW_KINDS, VOLCANO_JOB, MPIJOB_V2, TRAINJOB, JOBSET)
# Not a mapping, since what a manifest holds may be unhashable.
_TYPES = [(kind.api_version, kind.name) for kind in KINDS]


def kind_of(manifest: Json) -> Kind | None:
    """Also takes an owner reference."""
    wanted = manifest.get("apiVersion"), manifest.get("kind")
    found = KINDS[_TYPES.index(wanted)] if wanted in _TYPES else None
    if found and isinstance(spec := manifest.get("spec"), dict) and DIALECT in spec:
        return next((kind for kind in versions_of(found) if kind.version == spec[DIALECT]), found)
    return found


def versions_of(kind: Kind) -> list[Kind]:
    """The kinds that share its CRD, and it too."""
    return [other for other in KINDS if (other.group, other.name) == (kind.group, kind.name)]


def kind_named(word: str) -> Kind | None:
    """By any name that kubectl would take, or by its title."""
    for kind in KINDS:
        names = (kind.name.lower(), kind.plural, *kind.short_names)
        qualified = (f"{name}.{kind.group}" for name in names)
        if word.lower() in (*names, *qualified, kind.title.lower()):
            return kind
    return None


def parse_kinds(text: str) -> Iterator[Kind]:
    """The kinds whose names stand between commas. Raises ValueError."""
    for word in text.split(","):
        if not (kind := kind_named(word)):
            raise ValueError(f"{word!r} is none of {', '.join(known.title for known in KINDS)}")
        yield kind


def state_of(kind: Kind, manifest: Json) -> State | None:
    """None until some controller has written a status. Raises UnreadableRecord."""
    stored = (manifest.get("status") or {}).get(record.KEY)
    return record.decode(stored) if stored else kind.inherit_state(manifest)
