"""How far a job has come, and where its time went."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from oarlock.client.read.report import duration
from oarlock.model.state import Training
from oarlock.model.text import one_line


@dataclass(frozen=True, slots=True)
class Progress:
    """A job's training as of `at`, which on a cluster is up to a minute ago.

    `step` counts from the start of the attempt, unless the trainer reports its own. `goodput` is
    the share of the job's time spent training, and `seconds_lost` has the rest by cause.
    `slow_rank` names a rank that its peers keep waiting for.
    """

    step: int
    total_steps: int | None
    steps_per_second: float | None
    loss: float | None
    goodput: float
    seconds_lost: Mapping[str, float]
    slow_rank: str | None
    at: datetime

    def __str__(self) -> str:
        facts = [f"step {self.step}" + (f" of {self.total_steps}" if self.total_steps else "")]
        if rate := self.steps_per_second:
            facts.append(f"{rate:g} steps/s" if rate >= 1 else f"{1 / rate:.1f} s/step")
        if self.loss is not None:
            facts.append(f"loss {self.loss:.4g}")
        return ", ".join(facts)


def progress_of(training: Training | None) -> Progress | None:
    if training is None:
        return None
    return Progress(
        step=training.step,
        total_steps=training.total_steps,
        steps_per_second=training.rate,
        loss=training.loss,
        goodput=training.goodput,
        seconds_lost={one_line(cause): seconds for cause, seconds in training.lost.items()},
        slow_rank=one_line(training.slow) or None,
        at=datetime.fromtimestamp(training.at, UTC),
    )


def progress_sentences(progress: Progress) -> Iterator[str]:
    yield f"At {progress}."
    lost = sorted(progress.seconds_lost.items(), key=lambda item: -item[1])
    rest = ", ".join(f"{duration(seconds)} {cause}" for cause, seconds in lost if seconds >= 0.5)
    yield f"Goodput {progress.goodput:.0%}" + (f"; the rest is {rest}." if rest else ".")
    if progress.slow_rank:
        yield f"{progress.slow_rank} is steadily slower than its peers, which wait for it."
