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
class Finding:
    level: Level
    topic: str
    message: str
    advice: str = ""
    # Each as NAMESPACE/KIND/NAME.
    jobs: tuple[str, ...] = ()


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One for all the jobs of which the same is said."""
    jobs: dict[Finding, dict[str, None]] = {}
    for finding in findings:
        jobs.setdefault(replace(finding, jobs=()), {}).update(dict.fromkeys(finding.jobs))
    return [replace(finding, jobs=tuple(names)) for finding, names in jobs.items()]
