"""What goes from the agents' reports into a job's archive: stacks, and its curve of progress."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.progress import leading_steps
from oarlock.lifecycle.stalls import find_stall, fold
from oarlock.model.agent import Rank
from oarlock.model.archive import Entry, Worth
from oarlock.model.cause import Cause
from oarlock.model.observation import Pod
from oarlock.model.replica import name_some, spans
from oarlock.model.stacks import ASKED, CURVE, STACKS, STALLED, Stack, Stacks
from oarlock.model.state import State
from oarlock.reconcile.hub import Hub

# How long a request for stacks waits for the slowest agent.
LOOK_TIMEOUT = 5.0
MAX_STACKS = 24
MAX_POINTS = 256
# The curve is written along with the stored progress, but no more often than this.
CURVE_INTERVAL = 10.0


class Recorder:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._request = ""
        # While the request is unanswered: when to stop waiting.
        self.answer_by: float | None = None
        self._points: list[tuple[float, int, float | None, float | None]] = []
        self._stride = 1.0
        self._written_at = 0.0

    def ask(self, request: str, facts: Facts) -> list[Pod]:
        """If `request` is new, the pods whose agents must be told to look."""
        if request in ("", self._request):
            return []
        self._request, self.answer_by = request, facts.now + LOOK_TIMEOUT
        return _watched(facts)

    def entries(self, facts: Facts, following: State) -> list[Entry]:
        """What to keep after a decision. `facts` are those that it was taken on."""
        return [*self._answer(facts), *_stall(facts, following), *self._curve(facts, following)]

    def _answer(self, facts: Facts) -> list[Entry]:
        if self.answer_by is None:
            return []
        answers = {pod.replica: self._hub.answer(pod.uid, self._request) for pod in _watched(facts)}
        if None in answers.values() and not facts.due(self.answer_by):
            return []
        self.answer_by = None
        ranks = [rank for answer in answers.values() if answer for rank in answer.ranks]
        missing = [replica for replica in facts.running if not answers.get(replica)]
        message = f"No agent answered for {name_some(missing)}." if missing else ""
        if missing and not answers:
            message = 'It runs without the agent: set the annotation oarlock/agent to "true".'
        return [_entry(facts, ranks, message or ("" if ranks else "Nothing runs."), self._request)]

    def _curve(self, facts: Facts, following: State) -> list[Entry]:
        state, points, steps = facts.state, self._points, leading_steps(facts)
        ends = following.attempt != state.attempt or following.phase.final
        if steps and not state.phase.final:
            point = round(steps.last_at, 2), steps.count, steps.rate and round(steps.rate, 4)
            if not points or point[0] >= points[-1][0] + (0.1 if ends else self._stride):
                points.append((*point, steps.loss))
        if len(points) > MAX_POINTS:
            points[:], self._stride = points[::2], 2 * (points[-1][0] - points[0][0]) / len(points)
        due = following.training != state.training and facts.due(self._written_at + CURVE_INTERVAL)
        if not points or not (ends or due):
            return []
        self._written_at = facts.now
        if ends:
            self._points, self._stride = [], 1.0
        # Named by its start, so that a new operator adds to the curve and replaces none of it.
        return [Entry(CURVE, state.attempt, f"{points[0][0]:.0f}", json.dumps(points), Worth.CAUSE)]


def _watched(facts: Facts) -> list[Pod]:
    return [pod for replica in facts.running if (pod := facts.current[replica]).agent]


def _stall(facts: Facts, following: State) -> list[Entry]:
    """At the start of a stall, and again just before a hung attempt is ended."""
    state = facts.state
    begins = following.cause is Cause.STALLED and state.cause is not Cause.STALLED
    stall = (begins or following.history != state.history) and find_stall(facts)
    if not stall:
        return []
    culprit = str(stall.culprit.replica) if stall.culprit else ""
    return [_entry(facts, stall.ranks, stall.message, culprit=culprit)]


def _entry(
    facts: Facts, ranks: Sequence[Rank], message: str, request: str = "", culprit: str = ""
) -> Entry:
    groups = fold(ranks)
    if len(groups) > MAX_STACKS:
        message = f"{message} {len(groups) - MAX_STACKS} further stacks are left out.".strip()
        groups = [*groups[: MAX_STACKS - 1], groups[-1]]
    attempt = facts.state.attempt
    stacks = Stacks(attempt, facts.now, tuple(map(_folded, groups)), message, request, culprit)
    return Entry(
        STACKS, attempt, ASKED if request else STALLED, json.dumps(asdict(stacks)), Worth.CAUSE
    )


def _folded(alike: Sequence[Rank]) -> Stack:
    first = alike[0]
    state = f"waits in {first.collective}" if first.collective else ""
    return Stack(
        ranks=tuple(rank.number for rank in alike if rank.number is not None),
        replicas=tuple(spans({rank.replica for rank in alike})),
        where=first.where,
        frames=first.stack,
        state="stopped" if first.stopped else "holds the GIL" if first.silent else state,
    )
