"""Styled lines of text, and the summary of a job that has ended."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from oarlock.model.cause import Cause, Trait
from oarlock.model.stacks import Stack, Stacks
from oarlock.model.state import Phase, State
from oarlock.model.text import counted, format_time, listed

PHASE_COLOURS = {
    "Running": "green",
    "Succeeded": "green",
    "Restarting": "yellow",
    "Suspended": "yellow",
    "Failed": "red",
}

_UNITS = ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))


class StyledLine(NamedTuple):
    text: str
    style: str = ""
    # Prose is wrapped to fit a terminal. Logs and paths stay whole, to be copied.
    prose: bool = True


def duration(seconds: float) -> str:
    """As kubectl spells an age: two units at most."""
    seconds = max(0, round(seconds))
    for size, unit, part, small in _UNITS:
        whole, rest = divmod(seconds, size)
        if whole:
            more = f"{rest // part}{small}" if whole < 10 and rest >= part else ""
            return f"{whole}{unit}{more}"
    return f"{seconds}s"


def age(since: datetime | None) -> str:
    return duration(time.time() - since.timestamp() if since else 0)


def doubt_of(state: State) -> str:
    """What must follow the word "succeeded", wherever that is said."""
    apart = state.phase is Phase.SUCCEEDED and state.cause is Cause.NEVER_MET
    return ", but its replicas trained apart (NeverMet)" if apart else ""


def outcome_lines(name: str, state: State) -> Iterator[StyledLine]:
    """How a job ended. The first failure leads, since the peers' errors only follow from it."""
    outcome = state.phase.lower() if state.phase.final else f"is {state.phase.lower()}"
    was_stopped = state.cause in (Cause.INTERRUPTED, Cause.CANCELLED)
    if was_stopped:
        outcome = f"was {state.cause.lower()}"
    if state.started_at is not None and state.ended_at is not None:
        outcome += f" after {duration(state.ended_at - state.started_at)}"
        if state.restarts:
            outcome += f" and {counted(state.restarts, 'restart')}"
    colour = PHASE_COLOURS.get(state.phase, "")
    if doubt := doubt_of(state):
        outcome, colour = outcome + doubt, "yellow"
    yield StyledLine(f"{name} {outcome}.", f"bold {colour}")
    if state.phase is Phase.SUCCEEDED:
        if state.cause in (Cause.CUT_SHORT, Cause.NEVER_MET):
            yield StyledLine(state.message, "yellow")
        return
    failures = [end for end in state.history if not end.cause.has(Trait.PLANNED)]
    told = [end.message for end in state.history if state.reports(end)]
    if failures and failures[0].message not in told:
        yield StyledLine(f"First failure, in attempt {failures[0].attempt}: {failures[0].message}")
    if not was_stopped:
        yield StyledLine(state.message)
    for end in failures:
        if end.log:
            what = "Stack" if end.cause is Cause.STALLED else "Last lines"
            yield StyledLine(f"{what} of {end.replica}, in attempt {end.attempt}:")
            yield from (StyledLine(f"  {text}", prose=False) for text in end.log.splitlines())


def stack_lines(stacks: Stacks) -> Iterator[StyledLine]:
    why = "" if stacks.request else ", when it stalled"
    yield StyledLine(f"Attempt {stacks.attempt} at {format_time(stacks.at)}{why}", "dim")
    if stacks.message:
        yield StyledLine(stacks.message)
    for stack in stacks.stacks:
        yield StyledLine("")
        yield StyledLine(_who(stack) + (f": {stack.state}" if stack.state else ""), "bold")
        yield from (StyledLine(f"  {frame}", "dim", prose=False) for frame in stack.frames)
        yield StyledLine(f"  at {stack.where}" if stack.where else "  no Python stack", prose=False)


def _who(stack: Stack) -> str:
    replicas = listed(stack.replicas, 6)
    if not stack.ranks:
        return replicas
    if len(stack.ranks) > 8:
        return f"{counted(len(stack.ranks), 'rank')} ({replicas})"
    noun = "Ranks" if len(stack.ranks) > 1 else "Rank"
    return f"{noun} {', '.join(map(str, stack.ranks))} ({replicas})"
