"""What goes from the agents' reports into a job's archive: stacks, and its curve of progress."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from oarlock.diagnosis.stacks import MOST_NAMED, fold, state_of
from oarlock.diagnosis.waits import Waits
from oarlock.lifecycle.agents import explain_absence
from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.progress import leading_steps, reported_numbers
from oarlock.lifecycle.stalls import find_stall
from oarlock.model.agent import Rank
from oarlock.model.archive import Entry, Importance
from oarlock.model.cause import Cause
from oarlock.model.experiment import NUMBERS, RANKS
from oarlock.model.observation import Pod
from oarlock.model.replica import name_some, spans
from oarlock.model.stacks import ASKED, CURVE, STACKS, STALLED, Stack, Stacks
from oarlock.model.state import State

# How long a request for stacks waits for the slowest agent.
STACKS_TIMEOUT = 5.0
MAX_STACKS = 24
MAX_POINTS = 256
# The curve is written along with the stored progress, but no more often than this.
CURVE_INTERVAL = 10.0


class Recorder:
    def __init__(self) -> None:
        self._request = ""
        # While the request is unanswered: when to stop waiting.
        self.answer_by: float | None = None
        self._points: list[tuple[float, int, float | None, float | None]] = []
        # The other reported numbers at each of those points.
        self._numbers: list[dict[str, float]] = []
        self._stride = 1.0
        self._written_at = 0.0

    def ask(self, request: str, facts: Facts) -> list[Pod]:
        """If `request` is new, the pods whose agents must be asked for stacks."""
        if request in ("", self._request) or not facts.state.phase.live:
            return []
        self._request, self.answer_by = request, facts.now + STACKS_TIMEOUT
        return _watched(facts)

    def entries(self, facts: Facts, following: State) -> list[Entry]:
        """What to keep after a decision. `facts` are those that it was taken on."""
        if not (facts.seen.agents or self.answer_by or self._points):
            return []
        entries = [*self._answer(facts), *_stall(facts, following), *self._curve(facts, following)]
        return [*entries, *_ranks(facts)] if entries else []

    def _answer(self, facts: Facts) -> list[Entry]:
        if self.answer_by is None:
            return []
        asked = _watched(facts)
        answers = {}
        for pod in asked:
            agent = facts.seen.agents.get(pod.uid)
            if agent and agent.answer and agent.answer.request == self._request:
                answers[pod.replica] = agent.answer
        if len(answers) < len(asked) and not facts.due(self.answer_by):
            return []
        self.answer_by = None
        ranks = [rank for answer in answers.values() for rank in answer.ranks]
        missing = facts.running.difference(answers)
        message = f"No agent answered for {name_some(missing)}." if missing else ""
        if missing and not asked:
            message = explain_absence(facts) or "Its pods were made without the agent."
        waits = Waits(ranks)
        nothing = "No Python process runs." if ranks else "Nothing runs."
        return [_entry(facts, waits, message or ("" if waits.ranks else nothing), self._request)]

    def _curve(self, facts: Facts, following: State) -> list[Entry]:
        state, points = facts.state, self._points
        steps = leading_steps(facts)
        ends = following.attempt != state.attempt or following.phase.final
        if steps and not state.phase.final:
            point = round(steps.last_at, 2), steps.count, steps.rate and round(steps.rate, 4)
            if not points or point[0] >= points[-1][0] + (0.1 if ends else self._stride):
                points.append((*point, steps.loss))
                self._numbers.append(reported_numbers(facts))
        if len(points) > MAX_POINTS:
            self._stride = 2 * (points[-1][0] - points[0][0]) / len(points)
            del points[1::2], self._numbers[1::2]
        due = following.training != state.training and facts.due(self._written_at + CURVE_INTERVAL)
        if not points or not (ends or due):
            return []
        self._written_at = facts.now
        # Named by its start, so that a new operator adds to the curve and replaces none of it.
        name = f"{points[0][0]:.0f}"
        entries = [Entry(CURVE, state.attempt, name, json.dumps(points), Importance.CAUSE)]
        if names := list(self._numbers[-1]):
            columns = {n: [_rounded(each.get(n)) for each in self._numbers] for n in names}
            text = json.dumps([[p[0] for p in points], [p[1] for p in points], columns])
            entries.append(Entry(NUMBERS, state.attempt, name, text, Importance.LEADER))
        if ends:
            self._points, self._numbers, self._stride = [], [], 1.0
        return entries


def _rounded(number: float | None) -> float | None:
    return number and float(f"{number:.5g}")


def _ranks(facts: Facts) -> list[Entry]:
    reports = ((replica, member.report) for replica, member in facts.current.items())
    hosts = {str(replica): report.hosts for replica, report in reports if report and report.hosts}
    if not hosts or facts.state.phase.final or len(hosts) < len(facts.running):
        return []
    return [Entry(RANKS, facts.state.attempt, "all", json.dumps(hosts), Importance.LEADER)]


def _watched(facts: Facts) -> list[Pod]:
    return [pod for replica in facts.running if (pod := facts.pods[replica]).has_agent]


def _stall(facts: Facts, following: State) -> list[Entry]:
    """At the start of a stall, and again just before a hung attempt is ended."""
    state = facts.state
    begins = following.cause is Cause.STALLED and state.cause is not Cause.STALLED
    stall = (begins or following.history != state.history) and find_stall(facts)
    if not stall:
        return []
    culprit = str(stall.culprit.replica) if stall.culprit else ""
    return [_entry(facts, facts.waits, stall.message, culprit=culprit)]


def _entry(facts: Facts, waits: Waits, message: str, request: str = "", culprit: str = "") -> Entry:
    groups = fold(waits)
    if len(groups) > MAX_STACKS:
        message = f"{message} {len(groups) - MAX_STACKS} further stacks are left out.".strip()
        groups = [*groups[: MAX_STACKS - 1], groups[-1]]
    attempt = facts.state.attempt
    folded = tuple(_folded(alike, waits) for alike in groups)
    stacks = Stacks(attempt, facts.now, folded, message, request, culprit)
    name = ASKED if request else STALLED
    return Entry(STACKS, attempt, name, json.dumps(asdict(stacks)), Importance.CAUSE)


def _folded(alike: Sequence[Rank], waits: Waits) -> Stack:
    first = alike[0]
    awaited = (rank.number for rank in waits.awaited_by(first)[:MOST_NAMED])
    return Stack(
        ranks=tuple(rank.number for rank in alike if rank.number is not None),
        replicas=tuple(spans({rank.replica for rank in alike})),
        where=first.where,
        frames=first.stack,
        state=state_of(first, waits),
        waits_for=tuple(number for number in awaited if number is not None),
    )
