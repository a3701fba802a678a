"""Stacks and curves, as the archive of evidence keeps them. These are stored formats."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.model.archive import Entry
from oarlock.model.text import one_line

STACKS, CURVE = "stacks", "curve"
# The names of an attempt's stacks: those that a user asked for, and those of a stall.
ASKED, STALLED = "asked", "stalled"

# Annotations by which a user asks the operator for something. They are no settings.
RESTART_REQUEST = "oarlock/restart-request"
STACKS_REQUEST = "oarlock/stacks-request"

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True, slots=True)
class Stack:
    """Where some ranks are. `frames` are the main thread's, the outermost first."""

    ranks: tuple[int, ...]
    replicas: tuple[str, ...]
    # The innermost line of the user's own code.
    where: str
    frames: tuple[str, ...]
    # "stopped", "holds the GIL", "waits in all_reduce" or nothing.
    state: str


@dataclass(frozen=True, slots=True)
class Stacks:
    """Every rank's stack at one moment, with like ones folded together and the rarest first."""

    attempt: int
    at: float
    stacks: tuple[Stack, ...]
    # What is worth knowing besides, such as who did not answer.
    message: str = ""
    # The request that this answers. Empty if they were taken at a stall.
    request: str = ""
    # At a stall: the replica that the others wait for, if that is known.
    culprit: str = ""


class Point(NamedTuple):
    at: float
    attempt: int
    step: int
    rate: float | None
    loss: float | None


def restart_request(job_uid: str, attempt: int) -> str:
    """It names what it ends, so it has no effect a second time, or on a copy of the job."""
    return f"{job_uid}/{attempt}"


def stacks_in(entries: Iterable[Entry]) -> list[Stacks]:
    """Oldest first. Whoever may edit ConfigMaps can damage an entry, which is then skipped."""
    found = []
    for entry in entries:
        with suppress(*_DAMAGE):
            if entry.topic == STACKS:
                kept = json.loads(entry.text)
                stacks = tuple(
                    Stack(
                        tuple(map(int, stack["ranks"])),
                        tuple(map(one_line, stack["replicas"])),
                        one_line(stack["where"]),
                        tuple(map(one_line, stack["frames"])),
                        one_line(stack["state"]),
                    )
                    for stack in kept["stacks"]
                )
                texts = one_line(kept["message"], 1000), one_line(kept["request"])
                culprit = one_line(kept["culprit"])
                found.append(Stacks(entry.attempt, _time(kept["at"]), stacks, *texts, culprit))
    return sorted(found, key=lambda stacks: stacks.at)


def curve_in(entries: Iterable[Entry]) -> list[Point]:
    """Oldest first, over all attempts."""
    points = []
    for entry in entries:
        with suppress(*_DAMAGE):
            for at, step, *measures in json.loads(entry.text) if entry.topic == CURVE else ():
                rate, loss = (None if number is None else float(number) for number in measures)
                points.append(Point(_time(at), entry.attempt, int(step), rate, loss))
    return sorted(points, key=lambda point: point.at)


def _time(seconds: float) -> float:
    if not (math.isfinite(seconds) and 0 <= seconds < 1e11):
        raise ValueError(seconds)
    return float(seconds)
