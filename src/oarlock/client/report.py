"""A diagnosis as lines of text."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from oarlock.client.remedies import Finding
from oarlock.model.text import counted

if TYPE_CHECKING:
    from oarlock.client.diagnosis import Attempt, Diagnosis

PHASE_COLOURS = {
    "Running": "green",
    "Succeeded": "green",
    "Restarting": "yellow",
    "Suspended": "yellow",
    "Failed": "red",
}

_UNITS = ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))


class Line(NamedTuple):
    text: str
    style: str = ""
    # Prose is wrapped to fit a terminal. Logs and paths stay whole, to be copied.
    prose: bool = True


def report(diagnosis: "Diagnosis", now: datetime) -> Iterator[Line]:
    status = diagnosis.status
    stale = diagnosis.cause in (Finding.NO_OPERATOR, Finding.ABANDONED)
    phase = "" if stale else f"{status.phase}, "
    headline = f"{status.kind} {status.name}: {phase}{diagnosis.cause}"
    if diagnosis.cause == status.phase:
        headline = f"{status.kind} {status.name}: {status.phase}"
    if status.restarts:
        headline += f" ({counted(status.restarts, 'restart')})"
    yield Line(headline, f"bold {'red' if stale else PHASE_COLOURS.get(status.phase, '')}")
    yield Line(diagnosis.message)
    if diagnosis.evidence:
        yield from _heading("Evidence")
    for evidence in diagnosis.evidence:
        yield Line(f"  {evidence.text}")
        yield from (Line(f"    | {text}", prose=False) for text in evidence.log)
    yield from _heading("What to do")
    yield from (Line(f"  {advice}") for advice in diagnosis.advice)
    if diagnosis.attempts:
        yield from _heading("Attempts")
    said = diagnosis.message
    for attempt in diagnosis.attempts:
        yield Line(_timeline_row(attempt, None if stale else now), prose=False)
        if attempt.message not in said:
            yield Line(f"       {attempt.message}", "dim")
            said += attempt.message


def duration(seconds: float) -> str:
    """As kubectl spells an age: two units at most."""
    seconds = max(0, round(seconds))
    for size, unit, part, small in _UNITS:
        whole, rest = divmod(seconds, size)
        if whole:
            more = f"{rest // part}{small}" if whole < 10 and rest >= part else ""
            return f"{whole}{unit}{more}"
    return f"{seconds}s"


def _heading(text: str) -> Iterator[Line]:
    yield Line("")
    yield Line(text, "bold")


def _timeline_row(attempt: "Attempt", now: datetime | None) -> str:
    began, ended = attempt.began_at, attempt.ended_at or now
    when = f"{moment.astimezone():%b %d %H:%M:%S}" if (moment := began or ended) else ""
    lasted = duration((ended - began).total_seconds()) if began and ended else ""
    who = f": {attempt.replica}" if attempt.replica else ""
    code = f", exit code {attempt.exit_code}" if attempt.exit_code is not None else ""
    return f"  {attempt.number:<3}  {when:15}  {lasted:>5}  {attempt.cause}{who}{code}"
