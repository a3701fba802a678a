"""Where a job stands, whichever kind it is and whichever controller wrote its status."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from oarlock.client.errors import Error
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import kind_of, state_of
from oarlock.model import experiment, record
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.problem import InvalidJob
from oarlock.model.state import Kept as StoredKept
from oarlock.model.state import Phase, State
from oarlock.model.text import one_line, parse_time, printable
from .notebook import status_table
from .spec import command_of

_PLACES = {"memory": "in memory", "mirrored": "in memory and on a peer", "folder": "in the folder"}


@dataclass(frozen=True, slots=True)
class Kept:
    """The latest snapshot of a job that keeps its steps. `step` is None if there is none.

    `where` is "memory", "mirrored" if a peer has a copy too, or "folder". `written` is the step of
    the latest snapshot in the folder. `note` says what stands in the way, or what was not loaded.
    """

    step: int | None
    where: str | None
    written: int | None
    note: str | None

    def __str__(self) -> str:
        if self.step is None:
            return "nothing"
        latest = f"step {self.step} {_PLACES.get(self.where or '', self.where)}"
        if self.where == "folder" or self.written is None:
            return latest
        return f"{latest}, and step {self.written} in the folder"


@dataclass(frozen=True, slots=True)
class Progress:
    """A job's training as of `at`, which on a cluster is up to a minute ago.

    `step` counts from the start of the attempt, unless the script keeps its steps or reports its
    own. `goodput` is the share of the job's time spent training, and `seconds_lost` has the rest by
    cause, with "Redone" for steps that were done again. `steps_lost` has those for each of the
    latest restarts where they are known. `slow_rank` names a rank that its peers keep waiting for.
    `numbers` has the latest of each reported number, the loss included.
    """

    step: int
    total_steps: int | None
    steps_per_second: float | None
    loss: float | None
    goodput: float
    seconds_lost: Mapping[str, float]
    slow_rank: str | None
    at: datetime
    kept: Kept | None = None
    steps_lost: tuple[int, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        facts = [f"step {self.step}" + (f" of {self.total_steps}" if self.total_steps else "")]
        if rate := self.steps_per_second:
            facts.append(f"{rate:g} steps/s" if rate >= 1 else f"{1 / rate:.1f} s/step")
        if self.loss is not None:
            facts.append(f"loss {self.loss:.4g}")
        if name := experiment.diverged(self.numbers):
            facts.append("diverged" if name == "loss" else f"{name} {self.numbers[name]}, diverged")
        return ", ".join(facts)


@dataclass(frozen=True, slots=True)
class Status:
    """A job at one moment.

    `phase` is Created, Running, Restarting, Suspended, Succeeded or Failed. `cause` says why in
    a word, and `message` in a sentence. `manifest` is the whole object, status included.
    `progress` is None until an agent has seen a step. `values` are those of its sweep. `dirty`
    says that its code differed from `commit`. `diverged` says that a loss is not finite.
    `duration` is in seconds. `accelerator_hours` is None for a local run, and for a job that has
    held no accelerator.
    """

    kind: str
    name: str
    namespace: str
    phase: str
    cause: str
    message: str
    replicas: int
    running: int
    restarts: int
    created_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    manifest: dict[str, Any] = field(repr=False)
    progress: Progress | None = None
    group: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    commit: str | None = None
    dirty: bool = False
    # These two grow with the clock.
    duration: float | None = field(default=None, compare=False)
    accelerator_hours: float | None = field(default=None, compare=False)

    @property
    def numbers(self) -> Mapping[str, float]:
        return self.progress.numbers if self.progress else {}

    @property
    def diverged(self) -> bool:
        return experiment.diverged(self.numbers) is not None

    @property
    def finished(self) -> bool:
        return Phase(self.phase).final

    @property
    def succeeded(self) -> bool:
        return self.phase == Phase.SUCCEEDED

    def _repr_html_(self) -> str:
        return status_table([self])


def status_of(job: Json) -> Status:
    kind = job_kind(job)
    state = job_state(job)
    metadata = job["metadata"]
    summary = kind.summary(job)
    annotations = metadata.get("annotations") or {}
    commit = one_line(annotations.get(experiment.COMMIT, ""), 80)
    until = state.ended_at or time.time()
    has_run = state.started_at is not None and (state.phase.live or state.ended_at is not None)
    return Status(
        kind=kind.title,
        name=metadata["name"],
        namespace=metadata.get("namespace") or "default",
        phase=state.phase.value,
        cause=state.cause.value,
        message=printable(state.message),
        replicas=sum((state.sizes or summary.sizes).values()),
        running=0 if state.phase.final else summary.running,
        restarts=state.restarts,
        created_at=moment(parse_time(metadata.get("creationTimestamp"))),
        started_at=moment(state.started_at),
        ended_at=moment(state.ended_at),
        manifest=job,
        progress=progress_of(state),
        group=(metadata.get("labels") or {}).get(experiment.GROUP),
        values=experiment.values_in(annotations),
        command=command_of(job),
        commit=commit.removesuffix(experiment.DIRTY) or None,
        dirty=commit.endswith(experiment.DIRTY),
        duration=max(until - (state.started_at or 0), 0) if has_run else None,
        accelerator_hours=state.usage.until(until) / 3600 if state.usage else None,
    )


def progress_of(state: State) -> Progress | None:
    if (training := state.training) is None:
        return None
    loss = {} if training.loss is None else {"loss": training.loss}
    return Progress(
        step=training.step,
        total_steps=training.total_steps,
        steps_per_second=training.rate,
        loss=training.loss,
        goodput=training.goodput,
        seconds_lost={one_line(cause): seconds for cause, seconds in training.lost.items()},
        slow_rank=one_line(training.slow) or None,
        at=datetime.fromtimestamp(training.at, UTC),
        kept=_kept_of(training.kept) if training.kept else None,
        steps_lost=tuple(end.steps_lost for end in state.history if end.steps_lost is not None),
        numbers=loss | {one_line(name): number for name, number in training.numbers.items()},
    )


def _kept_of(kept: StoredKept) -> Kept:
    return Kept(kept.step, one_line(kept.where) or None, kept.written, one_line(kept.note) or None)


def as_abandoned(status: Status) -> Status:
    """What to list for a local run whose process died while its status was live."""
    return replace(status, phase="Unknown", cause=Cause.ABANDONED.value, running=0, duration=None)


def job_kind(job: Json) -> Kind:
    if kind := kind_of(job):
        return kind
    raise Error(f"{job.get('apiVersion')} {job.get('kind')} is not a job that Oarlock runs")


def job_state(job: Json) -> State:
    """The state to show a user. Unlike the operator, it takes upstream's phase on trust."""
    try:
        state = state_of(job_kind(job), job)
    except record.UnreadableRecord as error:
        return State(cause=Cause.INVALID, message=f"{error}.")
    if state is None:
        return State(message="No operator has seen the job yet.")
    if state.phase is Phase.CREATED and has_foreign_status(job):
        phase = job_kind(job).summary(job).phase or state.phase
        cause = Cause.TRAINING if phase is Phase.RUNNING else state.cause
        return replace(state, phase=phase, cause=cause)
    return state


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def job_model(job: Json, referenced: Collection[Json] = ()) -> Job | None:
    """The job as the operator understands it. None if it is invalid, or needs more `referenced`."""
    try:
        return job_kind(job).load(job, others=referenced, strict=False).job
    except InvalidJob:
        return None


def job_sizes(job: Json) -> Mapping[str, int]:
    return job_kind(job).summary(job).sizes


def has_foreign_status(job: Json) -> bool:
    """Whether upstream's controller wrote the status, and ours has yet to."""
    return bool(job.get("status")) and not job["status"].get(record.KEY)


def is_unchecked(job: Json) -> bool:
    """Whether a live status is that of the controller we replace, which may have stopped."""
    return has_foreign_status(job) and not job_kind(job).opt_in and job_state(job).phase.live
