"""Why a job is where it is, as far as its own status tells."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from oarlock.client.read import nodes, notebook
from oarlock.client.read.progress import progress_sentences
from oarlock.client.read.ranks import rank_notes
from oarlock.client.read.remedies import QUEUED, remedy
from oarlock.client.read.report import PHASE_COLOURS, Line, duration
from oarlock.client.read.status import Status, job_kind, job_state, moment, status_of
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import Json
from oarlock.model.state import Phase, State
from oarlock.model.text import counted, printable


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
        return "\n".join(line.text for line in diagnosis_lines(self, datetime.now(UTC)))

    def _repr_html_(self) -> str:
        return notebook.page(diagnosis_lines(self, datetime.now(UTC)))


def diagnose(job: Json, job_arg: str, *, local: bool, state: State | None = None) -> Diagnosis:
    """`job_arg` is how a command names the job. `state` overrides the stored one."""
    status, state = status_of(job), state or job_state(job)
    return Diagnosis(
        status=status,
        cause=state.cause.value,
        message=printable(state.message),
        evidence=tuple(_stored_evidence(state, local)),
        advice=tuple(_advice(job, state, job_arg, None if local else status.namespace)),
        attempts=tuple(_attempts(state)),
    )


def _stored_evidence(state: State, local: bool) -> Iterator[Evidence]:
    if not local and (shared := nodes.shared_node(state)):
        yield Evidence(str(shared))
    if state.phase is Phase.SUCCEEDED or state.cause is Cause.TRAINING:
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


def _advice(job: Json, state: State, job_arg: str, namespace: str | None) -> Iterator[str]:
    if namespace and state.cause is Cause.SUSPENDED and job_kind(job).queue(job):
        yield QUEUED.format(n=f" -n {namespace}")
        return
    last = state.last_end
    container = last.container if last and state.reports(last) else ""
    if last and state.cause.has(Trait.OUTCOME):
        yield remedy(last.cause, job, job_arg, namespace, container)
    lost_node = state.cause is Cause.NODE_UNREACHABLE
    by_name = nodes.advice_on_unreachable_node(job, state) if lost_node else None
    yield by_name or remedy(state.cause, job, job_arg, namespace, container)
    if namespace and state.phase is not Phase.SUCCEEDED:
        yield from nodes.advice_on_shared_node(state)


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
        )
    number = max([state.attempt, *state.replaced.values()])
    in_history = any(end.attempt == number and state.reports(end) for end in state.history)
    if state.launched_at is not None and not in_history:
        began_at, ended_at = moment(state.launched_at), moment(state.ended_at)
        yield Attempt(number, began_at, ended_at, state.cause.value, printable(state.message))


def diagnosis_lines(diagnosis: Diagnosis, now: datetime) -> Iterator[Line]:
    status = diagnosis.status
    stale = Cause(diagnosis.cause).has(Trait.STALE)
    phase = "" if stale or diagnosis.cause == status.phase else f"{status.phase}, "
    headline = f"{status.kind} {status.name}: {phase}{diagnosis.cause}"
    if status.restarts:
        headline += f" ({counted(status.restarts, 'restart')})"
    yield Line(headline, f"bold {'red' if stale else PHASE_COLOURS.get(status.phase, '')}")
    yield Line(diagnosis.message)
    yield from (Line(note, "dim") for note in rank_notes(status.manifest))
    if status.progress:
        yield from (Line(""), Line("Progress", "bold"))
        yield from (Line(f"  {sentence}") for sentence in progress_sentences(status.progress))
    if diagnosis.evidence:
        yield from (Line(""), Line("Evidence", "bold"))
    for evidence in diagnosis.evidence:
        yield Line(f"  {evidence.text}")
        yield from (Line(f"    | {text}", prose=False) for text in evidence.log)
    yield from (Line(""), Line("What to do", "bold"))
    yield from (Line(f"  {advice}") for advice in diagnosis.advice)
    if diagnosis.attempts:
        yield from (Line(""), Line("Attempts", "bold"))
    shown = diagnosis.message
    for attempt in diagnosis.attempts:
        yield Line(_timeline_row(attempt, None if stale else now), prose=False)
        if attempt.message not in shown:
            yield Line(f"       {attempt.message}", "dim")
            shown += attempt.message


def _timeline_row(attempt: Attempt, now: datetime | None) -> str:
    began, ended = attempt.began_at, attempt.ended_at or now
    when = f"{at.astimezone():%b %d %H:%M:%S}" if (at := began or ended) else ""
    lasted = duration((ended - began).total_seconds()) if began and ended else ""
    who = f": {attempt.replica}" if attempt.replica else ""
    code = f", exit code {attempt.exit_code}" if attempt.exit_code is not None else ""
    return f"  {attempt.number:<3}  {when:15}  {lasted:>5}  {attempt.cause}{who}{code}"
