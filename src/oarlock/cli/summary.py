"""The last words about a job."""

from collections.abc import Iterator

from oarlock.client.report import PHASE_COLOURS, Line, duration
from oarlock.model.cause import Cause
from oarlock.model.state import Phase, State
from oarlock.model.text import counted

_NOT_A_FAILURE = (Cause.SUSPENDED, Cause.RESIZED)


def summary(name: str, state: State, pointer: str = "") -> Iterator[Line]:
    """The replica that failed first speaks first: its peers' errors only follow from its own."""
    yield Line(_headline(name, state), f"bold {PHASE_COLOURS.get(state.phase, '')}")
    if state.phase is not Phase.SUCCEEDED:
        yield from _failure(state)
    if pointer:
        yield Line(pointer, "dim", prose=False)


def _headline(name: str, state: State) -> str:
    outcome = state.phase.lower() if state.phase.final else f"is {state.phase.lower()}"
    if state.cause is Cause.INTERRUPTED:
        outcome = "was interrupted"
    if state.started_at is not None and state.ended_at is not None:
        outcome += f" after {duration(state.ended_at - state.started_at)}"
        if state.restarts:
            outcome += f" and {counted(state.restarts, 'restart')}"
    return f"{name} {outcome}."


def _failure(state: State) -> Iterator[Line]:
    failures = [each for each in state.history if each.cause not in _NOT_A_FAILURE]
    if failures and failures[0].message not in state.message:
        yield Line(f"First failure, in attempt {failures[0].attempt}: {failures[0].message}")
    if state.cause is not Cause.INTERRUPTED:
        yield Line(state.message)
    for each in failures:
        if each.log:
            yield Line(f"Last lines of {each.replica}, in attempt {each.attempt}:")
            yield from (Line(f"  {text}", prose=False) for text in each.log.splitlines())
