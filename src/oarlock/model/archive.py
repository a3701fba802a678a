"""The evidence that outlives a job's pods, such as log tails and stacks, within a fixed size.

It is a set of named texts: the data of one ConfigMap on a cluster, and files in a run's folder.
This is a stored format. Entries of a topic that this release does not know are kept like any other.
"""

import json
import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from pydantic import TypeAdapter

MAX_BYTES = 512 * 1024
# The topic of a replica's last lines. Each begins with its time in RFC 3339, and a space.
LOG = "log"
# The same for all of a short log, whose pod and claim were deleted when the job ended.
WHOLE_LOG = "output"

# The key of a JSON object that gives each entry's importance.
_INDEX = "index.json"
_IMPORTANCES = TypeAdapter(dict[str, int])
_KEY = re.compile(r"([a-z]+)\.([0-9]{1,9})\.([-.\w]{1,200})", re.ASCII)


class Importance(IntEnum):
    """How telling an entry is: it outlives mere context by this many attempts."""

    CONTEXT = 0
    LEADER = 2
    CAUSE = 10


class Entry(NamedTuple):
    # A word in lower case, such as "log".
    topic: str
    attempt: int
    # Letters, digits and "-._", such as a replica's name.
    name: str
    text: str
    importance: int = Importance.CONTEXT

    @property
    def key(self) -> str:
        return f"{self.topic}.{self.attempt}.{self.name}"


def config_map_name(job_name: str, job_uid: str) -> str:
    """The UID keeps it apart from that of an earlier job, or of another kind, of the same name."""
    return f"{job_name[:200].rstrip('.-')}-evidence-{job_uid[:8]}"


def entries_in(data: Mapping[str, str]) -> list[Entry]:
    """Whatever is no entry is skipped, since anyone who may edit ConfigMaps can edit this one."""
    try:
        importances = _IMPORTANCES.validate_json(data.get(_INDEX, "{}"))
    except ValueError:
        importances = {}
    return [
        Entry(parts[1], int(parts[2]), parts[3], text, importances.get(key, Importance.CONTEXT))
        for key, text in data.items()
        if (parts := _KEY.fullmatch(key))
    ]


def with_entries(data: Mapping[str, str], new: Iterable[Entry]) -> dict[str, str]:
    """`data` with these added or replaced, less the oldest and least telling that do not fit.

    Among equals, those that come first in `new` are kept.
    """
    entries = {entry.key: entry for entry in new}
    for entry in entries_in(data):
        entries.setdefault(entry.key, entry)
    room = MAX_BYTES - len(_INDEX) - len("{}")
    texts, importances = {}, {}
    for entry in sorted(entries.values(), key=lambda entry: -(entry.attempt + entry.importance)):
        content = entry.text.encode(errors="replace")
        size = len(entry.key) + len(content) + len(json.dumps({entry.key: entry.importance}))
        if size <= room:
            room -= size
            texts[entry.key], importances[entry.key] = content.decode(), entry.importance
    return texts | {_INDEX: json.dumps(importances)}
