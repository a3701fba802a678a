"""What a job that keeps its steps has kept, and where."""

from collections.abc import Iterator
from dataclasses import replace

from oarlock.model.cause import Cause
from oarlock.model.plan import Tell
from oarlock.model.state import Kept, State
from .facts import Facts


def with_kept(facts: Facts, following: State) -> State:
    """A newer step alone waits for the progress to be stored. Other news does not."""
    if not (training := following.training):
        return following
    old, new = training.kept, _latest(facts, following, training.kept)
    if not new or new == old:
        return following
    is_stored_anyway = training is not facts.state.training
    is_routine = old and (old.note, old.step is None) == (new.note, new.step is None)
    if following.phase.live and is_routine and not is_stored_anyway:
        return following
    # Ranks that are told to stop go on to the step at which they save.
    step = training.step if following.phase.live else max(training.step, new.step or 0)
    return replace(following, training=replace(training, step=step, kept=new))


def explain_keeping(facts: Facts) -> str:
    reports = (member.report for member in facts.current.values() if member.report)
    note = min((each.kept.note for each in reports if each.kept and each.kept.note), default="")
    return f"Keeping steps: {note}." if note else ""


def free_memory(facts: Facts) -> Iterator[Tell]:
    """Snapshots may be why a pod ran out of memory. Each attempt first restores from them."""
    if any(end.cause is Cause.OUT_OF_MEMORY for end in facts.state.history):
        for member in facts.current.values():
            report = member.report
            if report and report.steps and report.kept and report.kept.in_memory:
                yield Tell(member.pod, {"do": "free"})


def _latest(facts: Facts, following: State, old: Kept | None) -> Kept | None:
    reports = [member.report for member in facts.members if member.report]
    told = [(report.attempt, report.kept) for report in reports if report.kept]
    if told:
        attempt, best = max(told, key=lambda each: (each[0], each[1].step or -1))
        notes = (kept.note for number, kept in told if number == attempt and kept.note)
        old = Kept(best.step, best.where if best.step else "", best.written, min(notes, default=""))
    has_new_pods = not told and reports and len(reports) == len(facts.members)
    if old and (has_new_pods or not following.phase.live):
        # Memory goes with the pods.
        return replace(old, step=old.written, where="" if old.written is None else "folder")
    return old
