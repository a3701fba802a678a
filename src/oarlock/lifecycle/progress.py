"""The step, its rate, the loss, and where the job's time went.

Time is training from an attempt's first step to its last. What lies between one attempt's last
step and the next one's first goes to the cause that ended the earlier attempt. The time of
steps that an earlier attempt had made is lost too, as REDONE.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from statistics import median

from oarlock.agent.protocol import MAX_NUMBERS
from oarlock.model.agent import Rank, Report, Steps
from oarlock.model.cause import Cause
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State, Training
from .facts import Facts
from .kept import with_kept

# How often progress alone is stored: on a cluster, and in a local run.
INTERVAL, LOCAL_INTERVAL = 60.0, 1.0
# An attempt that has trained for this long was no failure to start, and resets the back-off.
TRAINED_ENOUGH = 5.0

REDONE = "Redone"

_POSTS_WITHIN = 3.0
# A rank is slow if its peers wait for this much more of their time than it does.
_SLOW_MARGIN = 0.4
_MAX_WAIT_OF_SLOW = 0.25


def with_training(facts: Facts, following: State) -> State:
    """Bring the progress up to date if it is due, or if the status is written anyway."""
    state = facts.state
    if state.phase.final or not (facts.seen.agents or state.training):
        return with_kept(facts, following)
    every = _steps(facts)
    milestone = (following.phase, following.cause, following.restarts)
    changed = milestone != (state.phase, state.cause, state.restarts)
    new = old = state.training
    due = old and facts.due(old.at + _interval(facts))
    if every and not _awaits_true_step(old, every) and (changed or due or _gains(old, every)):
        new = _updated(facts, every)
        if old and (began := _resumed_at(old, every)) is not None:
            following = _with_steps_lost(following, old, max(old.step - began, 0))
    if new and new.rate and following.attempt != state.attempt:
        new = replace(new, rate=None)  # The next attempt may never make a step.
    if new and following.phase.final:
        ended_well = following.phase is Phase.SUCCEEDED
        cause = Cause.FINISHING if ended_well else _cause_since(following, new.counted_to)
        lost = _add(new, cause, facts.now - new.counted_to)
        new = replace(new, lost=lost, counted_to=facts.now, rate=None)
    if new is not following.training:
        following = replace(following, training=new)
    return with_kept(facts, following)


def leading_steps(facts: Facts) -> Steps | None:
    return max(_steps(facts), key=_authority, default=None)


def reported_numbers(facts: Facts) -> dict[str, float]:
    """Where replicas report the same name, the leading one's value counts."""
    numbers: dict[str, float] = {}
    for steps in sorted(_steps(facts), key=_authority, reverse=True):
        numbers |= {name: number for name, number in steps.numbers if name not in numbers}
    return numbers


def has_trained(facts: Facts) -> bool:
    return any(steps.last_at - steps.first_at >= TRAINED_ENOUGH for steps in _steps(facts))


def timers(facts: Facts) -> Iterator[float]:
    if (training := facts.state.training) and _steps(facts):
        interval = _interval(facts)
        yield facts.now + interval - (facts.now - training.at) % interval


def _authority(steps: Steps) -> tuple[bool, bool, int]:
    """Only one rank posts a total and a loss, and its count goes on from a checkpoint's."""
    return steps.total is not None, steps.loss is not None, steps.count


def _interval(facts: Facts) -> float:
    return LOCAL_INTERVAL if facts.seen.local else INTERVAL


def _steps(facts: Facts) -> list[Steps]:
    return [m.report.steps for m in facts.current.values() if m.report and m.report.steps]


def _gains(old: Training | None, every: list[Steps]) -> bool:
    """Whether `every` has the job's first rate or its first loss, which are stored at once."""
    if old is None or (
        old.rate is None and any(s.rate and s.last_at > old.counted_to for s in every)
    ):
        return any(steps.rate for steps in every)
    return old.loss is None and any(steps.loss is not None for steps in every)


def _updated(facts: Facts, every: list[Steps]) -> Training:
    state = facts.state
    old = state.training or Training(step=0, counted_to=state.started_at or facts.now)
    reports = {r: m.report for r, m in facts.current.items() if m.report and m.report.steps}
    lead = max(every, key=_authority)
    first_at, last_at = min(s.first_at for s in every), max(s.last_at for s in every)
    has_numbers = lead.count <= old.step and lead.total in (None, old.total_steps)
    numbers = _with_numbers(old, facts)
    is_same = has_numbers and numbers == old and last_at < old.counted_to + 0.05
    if state.training and is_same and not _gains(old, every):
        if state.cause is not Cause.STALLED:
            return old  # No step since, and the pause may yet turn out to be part of one.
        stalled = _add(old, Cause.STALLED, facts.now - old.counted_to)
        return replace(old, at=facts.now, rate=None, lost=stalled, counted_to=facts.now)
    lost, trained = old.lost, old.trained
    if first_at > old.counted_to:
        lost = _add(old, _cause_since(state, old.counted_to), first_at - old.counted_to)
    stepping = max(last_at - max(first_at, old.counted_to), 0)
    began = _resumed_at(old, every)
    before = old.step if began is None else began
    redo_until = old.redo_until if began is None else max(old.step, old.redo_until)
    if state.cause is Cause.STALLED and first_at <= old.counted_to:
        lost = _add(old, Cause.STALLED, stepping)
    elif before < min(redo_until, lead.count):
        redone = stepping * (min(redo_until, lead.count) - before) / (lead.count - before)
        lost = {**lost, REDONE: round(lost.get(REDONE, 0) + redone, 2)}
        trained += stepping - redone
    else:
        trained += stepping
    return replace(
        numbers,
        at=facts.now,
        step=lead.count,
        total_steps=lead.total,
        rate=lead.rate and float(f"{lead.rate:.3g}"),
        trained=round(trained, 2),
        lost=lost,
        counted_to=max(last_at, old.counted_to),
        longest_gap=round(max(old.longest_gap, *(r.longest_gap for r in reports.values())), 1),
        slow=_slow_rank(reports),
        redo_until=redo_until if before <= lead.count < redo_until else 0,
    )


def _awaits_true_step(old: Training | None, every: list[Steps]) -> bool:
    """Only one rank posts it, and after a restart the others may report first."""
    first_at, last_at = min(s.first_at for s in every), max(s.last_at for s in every)
    is_new = old and old.total_steps and first_at > old.counted_to + 0.05
    is_young = last_at - first_at < _POSTS_WITHIN
    return bool(is_new) and is_young and all(steps.began is None for steps in every)


def _with_numbers(old: Training, facts: Facts) -> Training:
    """A number outlives its attempt, and may come after the last step, as an evaluation does."""
    lead = leading_steps(facts)
    loss = old.loss if not lead or lead.loss is None else lead.loss
    numbers = dict(islice((old.numbers | reported_numbers(facts)).items(), MAX_NUMBERS))
    return replace(old, loss=loss, numbers=numbers)


def _resumed_at(old: Training, every: list[Steps]) -> int | None:
    """The step that the attempt began from, if it knows that and `old` has none of its steps."""
    is_new = min(steps.first_at for steps in every) > old.counted_to + 0.05
    return max(every, key=_authority).began if is_new else None


def _with_steps_lost(state: State, old: Training, count: int) -> State:
    """On the record of the attempt that made `old`'s last step, if one has ended since."""
    for number, end in reversed(list(enumerate(state.history))):
        if end.began_at is None or end.began_at <= old.counted_to:
            if end.steps_lost is not None or end.at < old.counted_to - 5:
                break
            noted = replace(end, steps_lost=count)
            history = (*state.history[:number], noted, *state.history[number + 1 :])
            return replace(state, history=history)
    return state


def _cause_since(state: State, moment: float) -> Cause:
    # An attempt's last step is heard of up to a heartbeat late.
    ended = [end.cause for end in state.history if end.at >= moment - 5]
    if state.training and ended:
        return ended[-1]
    return state.cause if state.phase.final else Cause.STARTING


def _add(training: Training, cause: Cause, seconds: float) -> dict[str, float]:
    lost = training.lost.get(cause.value, 0) + max(seconds, 0)
    return {**training.lost, cause.value: round(lost, 2)}


def _slow_rank(reports: dict[Replica, Report]) -> str:
    """In step with each other, ranks have one rate. The slow one is the one that never waits."""
    waits = sorted((share, n, replica) for replica, r in reports.items() for n, share in r.waits)
    if len(waits) < 2:
        return ""
    (least, number, replica), usual = waits[0], median(share for share, _, _ in waits[1:])
    is_slow = least <= _MAX_WAIT_OF_SLOW and usual - least >= _SLOW_MARGIN
    return str(Rank(replica, number)) if is_slow else ""
