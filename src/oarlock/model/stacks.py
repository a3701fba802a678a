"""Stacks and curves, as the archive of evidence keeps them. These are stored formats."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, TypeAdapter

from .archive import Entry
from .text import one_line

STACKS, CURVE = "stacks", "curve"
# The names of an attempt's stacks: those that a user asked for, and those of a stall.
ASKED, STALLED = "asked", "stalled"

# Annotations by which a user asks the operator for something. They are no settings.
RESTART_REQUEST = "oarlock/restart-request"
STACKS_REQUEST = "oarlock/stacks-request"
# Its value is the job's UID, so that a copy of the manifest is not cancelled too.
CANCEL_REQUEST = "oarlock/cancel-request"
REQUESTS = (RESTART_REQUEST, STACKS_REQUEST, CANCEL_REQUEST)

_Line = Annotated[str, AfterValidator(lambda text: one_line(text, 1000))]
_Time = Annotated[float, Field(ge=0, lt=1e11)]


@dataclass(frozen=True, slots=True)
class Stack:
    """Where some ranks are. `frames` are the main thread's, the outermost first."""

    ranks: tuple[int, ...]
    replicas: tuple[_Line, ...]
    # The innermost line of the user's own code.
    where: _Line
    frames: tuple[_Line, ...]
    # Such as "stopped", "holds the GIL", "waits in all_reduce for rank 3", or nothing.
    state: _Line
    # The first few of the ranks that these are known to wait for.
    waits_for: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Stacks:
    """Every rank's stack at one moment, with like ones folded together and the rarest first."""

    attempt: int
    at: _Time
    stacks: tuple[Stack, ...]
    # What is worth knowing besides, such as who did not answer.
    message: _Line = ""
    # The request that this answers. Empty if they were taken at a stall.
    request: _Line = ""
    # At a stall: the replica that the others wait for, if that is known.
    culprit: _Line = ""


class Point(NamedTuple):
    at: float
    attempt: int
    step: int
    rate: float | None
    loss: float | None


_STACKS = TypeAdapter(Stacks)
_CURVE = TypeAdapter(list[tuple[_Time, int, float | None, float | None]])


def restart_request(job_uid: str, attempt: int) -> str:
    """A request names what it ends, so it has no effect a second time, or on a copy of the job."""
    return f"{job_uid}/{attempt}"


def stacks_in(entries: Iterable[Entry]) -> list[Stacks]:
    """Oldest first. Whoever may edit ConfigMaps can damage an entry, which is then skipped."""
    found = []
    for entry in entries:
        if entry.topic == STACKS:
            with suppress(ValueError):
                found.append(_STACKS.validate_json(entry.text))
    return sorted(found, key=lambda stacks: stacks.at)


def curve_in(entries: Iterable[Entry]) -> list[Point]:
    """Oldest first, over all attempts."""
    points = []
    for entry in entries:
        if entry.topic == CURVE:
            with suppress(ValueError):
                for at, step, rate, loss in _CURVE.validate_json(entry.text):
                    points.append(Point(at, entry.attempt, step, rate, loss))
    return sorted(points, key=lambda point: point.at)
