"""Why a job is where it is, as far as its own status tells."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from oarlock.client.remedies import QUEUED, remedy
from oarlock.client.report import report
from oarlock.client.status import Status, job_state, moment, status_of
from oarlock.model.cause import Cause
from oarlock.model.job import Json
from oarlock.model.state import AttemptEnd, Phase, State
from oarlock.model.text import printable

# These say that the job stopped. The last ending says what it was that went wrong.
_VERDICTS = (Cause.RETRIES_USED, Cause.ABORTED, Cause.TERMINATED)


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
        return "\n".join(line.text for line in report(self, datetime.now(UTC)))


def diagnose(job: Json, spelled: str, *, local: bool, state: State | None = None) -> Diagnosis:
    """`spelled` is how a command names the job. `state` stands in for a status that says less."""
    status, state = status_of(job), state or job_state(job)
    return Diagnosis(
        status=status,
        cause=state.cause.value,
        message=printable(state.message),
        evidence=tuple(_kept_evidence(state)),
        advice=tuple(_advice(state, spelled, None if local else status.namespace)),
        attempts=tuple(_attempts(state)),
    )


def _kept_evidence(state: State) -> Iterator[Evidence]:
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
            text = f"{ending.replica}: {', '.join(each for each in facts if each)}"
            yield Evidence(printable(text), tuple(printable(ending.log).splitlines()))


def _advice(state: State, spelled: str, namespace: str | None) -> Iterator[str]:
    if namespace and state.cause is Cause.SUSPENDED and "Kueue" in state.message:
        yield QUEUED.format(n=f" -n {namespace}")
        return
    if state.cause in _VERDICTS and state.history:
        yield remedy(state.history[-1].cause, spelled, namespace)
    yield remedy(state.cause, spelled, namespace)


def _attempts(state: State) -> Iterator[Attempt]:
    yield from map(_ended_by, state.history)
    number = max([state.attempt, *state.replaced.values()])
    told = any(each.attempt == number and each.message in state.message for each in state.history)
    if state.launched_at is not None and not told:
        began_at, ended_at = moment(state.launched_at), moment(state.ended_at)
        yield Attempt(number, began_at, ended_at, state.cause.value, printable(state.message))


def _ended_by(ending: AttemptEnd) -> Attempt:
    return Attempt(
        ending.attempt,
        moment(ending.began_at),
        moment(ending.at),
        ending.cause.value,
        printable(ending.message),
        replica=str(ending.replica) if ending.replica else None,
        node=ending.node,
        exit_code=ending.exit_code,
    )
