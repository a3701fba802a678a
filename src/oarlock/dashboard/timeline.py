"""Where each attempt's time went.

The status has when an attempt's pods were made and when it ended. The time before that is waiting.
The agents' curve adds when it took steps, and their stacks when it stalled. Without a curve,
starting and training cannot be told apart, and both are called running.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from oarlock.client.read.diagnosis import Attempt
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import Json
from oarlock.model.stacks import Point, Stacks
from oarlock.model.state import Phase, State


def timeline(
    state: State,
    attempts: Sequence[Attempt],
    curve: Sequence[Point],
    stacks: Sequence[Stacks],
    created_at: float | None,
    now: float,
) -> list[Json]:
    rows = []
    # The history may have dropped the first attempts.
    clock = None if attempts and attempts[0].number > 0 else created_at
    for attempt in attempts:
        end = attempt.ended_at.timestamp() if attempt.ended_at else now
        begin = attempt.began_at.timestamp() if attempt.began_at else end
        clock = min(begin, end) if clock is None else clock
        # A pod that restarts in place is older than its attempt.
        begin, end = max(begin, clock), max(end, clock)
        steps = [p.at for p in curve if p.attempt == attempt.number and begin <= p.at]
        stalls = [s.at for s in stacks if s.attempt == attempt.number and not s.request]
        is_open = attempt.ended_at is None
        if steps:
            parts = list(_parts(begin, max(end, steps[-1]), steps, stalls))
        else:
            parts = [(_without_steps(state, attempt, is_open, bool(curve)), begin, end)]
        rows.append(_row(attempt, is_open, [("waiting", clock, begin), *parts]))
        clock = parts[-1][2]
    if not state.phase.final and not any(row["open"] for row in rows) and clock is not None:
        queued = Attempt(state.attempt, None, None, state.cause.value, state.message)
        rows.append(_row(queued, True, [("waiting", clock, now)]))
    return rows


def _parts(
    begin: float, end: float, steps: Sequence[float], stalls: Sequence[float]
) -> Iterator[tuple[str, float, float]]:
    yield "starting", begin, steps[0]

    def has_stall(gap: tuple[float, float]) -> bool:
        return any(gap[0] < at <= gap[1] + 1 for at in stalls)

    for stalled, alike in groupby(pairwise([*steps, end]), has_stall):
        run = list(alike)
        yield "stalled" if stalled else "training", run[0][0], run[-1][1]


def _without_steps(state: State, attempt: Attempt, is_open: bool, has_curve: bool) -> str:
    if Cause(attempt.cause).has(Trait.NOT_PLACED):
        return "waiting"
    if attempt.cause == Cause.STALLED:
        return "stalled"
    is_starting = is_open and state.phase is not Phase.RUNNING
    ended_early = has_curve and not is_open and attempt.cause != Cause.COMPLETED
    return "starting" if is_starting or ended_early else "running"


def _row(attempt: Attempt, is_open: bool, parts: list[tuple[str, float, float]]) -> Json:
    return {
        "number": attempt.number,
        "open": is_open,
        "cause": attempt.cause,
        "message": attempt.message,
        "stepsLost": attempt.steps_lost,
        "parts": [part for part in parts if part[2] > part[1]],
    }
