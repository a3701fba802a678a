"""Why a job is where it is, as far as its own status tells."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from oarlock.model.cause import Cause, Trait
from oarlock.model.job import Json
from oarlock.model.state import Phase, State
from oarlock.model.text import counted, printable
from . import notebook
from .remedies import is_crash_loop, remedies, suspect_node
from .report import PHASE_COLOURS, StyledLine, duration
from .status import Progress, Status, job_model, job_state, moment, status_of


@dataclass(frozen=True, slots=True)
class Evidence:
    """One fact, with the log lines that show it, if any."""

    text: str
    log: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Attempt:
    """One start of the job, counted from 0, and what became of it."""

    number: int
    began_at: datetime | None
    ended_at: datetime | None
    cause: str
    message: str
    replica: str | None = None
    node: str | None = None
    exit_code: int | None = None
    steps_lost: int | None = None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The cause, the evidence, what to do next and the latest attempts. Print it to read it.

    `cause` and `message` are those of `status`, unless that is missing or out of date.
    """

    status: Status
    cause: str
    message: str
    evidence: tuple[Evidence, ...]
    advice: tuple[str, ...]
    attempts: tuple[Attempt, ...]

    def __str__(self) -> str:
        return "\n".join(line.text for line in diagnosis_lines(self))

    def _repr_html_(self) -> str:
        return notebook.page(diagnosis_lines(self))


def diagnose(job: Json, job_arg: str, *, local: bool, state: State | None = None) -> Diagnosis:
    """`job_arg` is how a command names the job. `state` overrides the stored one."""
    status = status_of(job)
    state = state or job_state(job)
    evidence = list(_stored_evidence(state))
    advice = list(remedies(job, state, job_arg, None if local else status.namespace))
    if not local and (suspect := suspect_node(state)):
        fact, what_to_do = suspect
        evidence.insert(0, Evidence(fact))
        if state.phase is not Phase.SUCCEEDED:
            advice.append(what_to_do)
    message = printable(state.message)
    attempts = tuple(_attempts(state))
    return Diagnosis(status, state.cause.value, message, tuple(evidence), tuple(advice), attempts)


def rank_notes(job: Json) -> Iterator[str]:
    """The rank of the replica that failed last, if its message has none: worker-0 is seldom 0."""
    state = job_state(job)
    last = state.last_end
    if not (last and last.replica) or last.rank is not None or state.phase is Phase.SUCCEEDED:
        return
    model = job_model(job)
    # In other jobs a launcher hands the ranks out, or some replicas have none.
    if not model or model.resizable or model.roles.keys() - {"master", "worker"}:
        return
    if model.has(last.replica) and model.rank(last.replica) != last.replica.index:
        yield f"{last.replica} has node rank {model.rank(last.replica)}."


def _stored_evidence(state: State) -> Iterator[Evidence]:
    is_well = state.cause is Cause.TRAINING and not is_crash_loop(state)
    # An earlier attempt's error says nothing of this one's stall.
    is_stalled = state.phase is Phase.RUNNING and state.cause is Cause.STALLED
    if state.phase is Phase.SUCCEEDED or is_well or is_stalled:
        return
    for ending in state.history:
        if ending.replica and (ending.log or ending is state.history[-1]):
            facts = [
                f"attempt {ending.attempt}",
                ending.node and f"node {ending.node}",
                ending.exit_code is not None and f"exit code {ending.exit_code}",
                ending.reason != "Error" and ending.reason,
            ]
            text = f"{ending.replica}: {', '.join(fact for fact in facts if fact)}"
            yield Evidence(printable(text), tuple(printable(ending.log).splitlines()))


def _attempts(state: State) -> Iterator[Attempt]:
    for ending in state.history:
        yield Attempt(
            ending.attempt,
            moment(ending.began_at),
            moment(ending.at),
            ending.cause.value,
            printable(ending.message),
            replica=str(ending.replica) if ending.replica else None,
            node=ending.node,
            exit_code=ending.exit_code,
            steps_lost=ending.steps_lost,
        )
    number = max([state.attempt, *state.replaced.values()])
    in_history = any(end.attempt == number and state.reports(end) for end in state.history)
    if state.launched_at is not None and not in_history:
        began_at, ended_at = moment(state.launched_at), moment(state.ended_at)
        yield Attempt(number, began_at, ended_at, state.cause.value, printable(state.message))


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[StyledLine]:
    status = diagnosis.status
    stale = Cause(diagnosis.cause).has(Trait.STALE)
    phase = "" if stale or diagnosis.cause == status.phase else f"{status.phase}, "
    headline = f"{status.kind} {status.name}: {phase}{diagnosis.cause}"
    if status.restarts:
        headline += f" ({counted(status.restarts, 'restart')})"
    yield StyledLine(headline, f"bold {'red' if stale else PHASE_COLOURS.get(status.phase, '')}")
    yield StyledLine(diagnosis.message)
    yield from (StyledLine(note, "dim") for note in rank_notes(status.manifest))
    if status.progress:
        yield from (StyledLine(""), StyledLine("Progress", "bold"))
        yield from (
            StyledLine(f"  {sentence}") for sentence in _progress_sentences(status.progress)
        )
    if diagnosis.evidence:
        yield from (StyledLine(""), StyledLine("Evidence", "bold"))
    for evidence in diagnosis.evidence:
        yield StyledLine(f"  {evidence.text}")
        yield from (StyledLine(f"    | {text}", prose=False) for text in evidence.log)
    yield from (StyledLine(""), StyledLine("What to do", "bold"))
    yield from (StyledLine(f"  {advice}") for advice in diagnosis.advice)
    if diagnosis.attempts:
        yield from (StyledLine(""), StyledLine("Attempts", "bold"))
    shown = diagnosis.message
    for attempt in diagnosis.attempts:
        yield StyledLine(_timeline_row(attempt, None if stale else datetime.now(UTC)), prose=False)
        if attempt.message not in shown:
            yield StyledLine(f"       {attempt.message}", "dim")
            shown += attempt.message


def _timeline_row(attempt: Attempt, now: datetime | None) -> str:
    began, ended = attempt.began_at, attempt.ended_at or now
    when = f"{at.astimezone():%b %d %H:%M:%S}" if (at := began or ended) else ""
    lasted = duration((ended - began).total_seconds()) if began and ended else ""
    who = f": {attempt.replica}" if attempt.replica else ""
    code = f", exit code {attempt.exit_code}" if attempt.exit_code is not None else ""
    lost = "" if attempt.steps_lost is None else f"; {counted(attempt.steps_lost, 'step')} lost"
    return f"  {attempt.number:<3}  {when:15}  {lasted:>5}  {attempt.cause}{who}{code}{lost}"


def _progress_sentences(progress: Progress) -> Iterator[str]:
    yield f"At {progress}."
    if others := [f"{n} {value:.5g}" for n, value in progress.numbers.items() if n != "loss"]:
        yield f"It reported {', '.join(others)}."
    lost = sorted(progress.seconds_lost.items(), key=lambda item: -item[1])
    rest = ", ".join(f"{duration(seconds)} {cause}" for cause, seconds in lost if seconds >= 0.5)
    yield f"Goodput {progress.goodput:.0%}" + (f"; the rest is {rest}." if rest else ".")
    if kept := progress.kept:
        yield f"Kept: {kept}." + (f" {kept.note[0].upper()}{kept.note[1:]}." if kept.note else "")
    if progress.slow_rank:
        yield f"{progress.slow_rank} is steadily slower than its peers, which wait for it."
