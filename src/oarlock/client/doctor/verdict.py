"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    # A step that is still to come, or something to know.
    NOTE = "note"
    # Something will behave differently, or could not be checked.
    WARNING = "warning"
    # Something is broken, or would break.
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Level
    topic: str
    message: str
    advice: str = ""
    # Each as NAMESPACE/KIND/NAME.
    jobs: tuple[str, ...] = ()


def merged(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """One verdict for all the jobs of which the same is said."""
    jobs: dict[Verdict, dict[str, None]] = {}
    for verdict in verdicts:
        jobs.setdefault(replace(verdict, jobs=()), {}).update(dict.fromkeys(verdict.jobs))
    return [replace(verdict, jobs=tuple(names)) for verdict, names in jobs.items()]
