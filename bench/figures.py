"""Samples, their medians, and whether those meet a target."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Literal

Contender = Literal["floor", "oarlock", "peer"]
CONTENDERS: tuple[Contender, ...] = ("floor", "oarlock", "peer")

# The sample for something that had not happened by its deadline.
NEVER = math.inf


@dataclass(frozen=True)
class Target:
    """Oarlock's median may be at most `times` that of `of`, and `plus` more.

    That median comes from the same figure, or else from `figure`, which is called `label`.
    With no `of`, the limit is `plus` alone.
    """

    of: Contender | None = None
    times: float = 1
    plus: float = 0
    figure: "Figure | None" = None
    label: str = ""

    def __str__(self) -> str:
        if not self.of:
            return f"≤ {self.plus:g}"
        factor = f"{self.times:g} x " if self.times != 1 else ""
        margin = f" + {self.plus:g}" if self.plus else ""
        return f"≤ {factor}{self.label or self.of}{margin}"


@dataclass(frozen=True)
class Figure:
    name: str
    targets: tuple[Target, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """`met` is None when a figure that the target needs was not measured."""

    target: Target
    ratio: float | None
    met: bool | None


@dataclass
class Results:
    samples: dict[Figure, dict[Contender, list[float]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, figure: Figure, contender: Contender, value: float) -> None:
        self.samples.setdefault(figure, {}).setdefault(contender, []).append(value)

    def median(self, figure: Figure, contender: Contender) -> float | None:
        values = self.samples.get(figure, {}).get(contender)
        return statistics.median(values) if values else None

    def ratio(self, figure: Figure, to: Contender) -> float | None:
        return _ratio(self.median(figure, "oarlock"), self.median(figure, to))

    def verdicts(self, figure: Figure) -> list[Verdict]:
        return [self._judge(figure, target) for target in figure.targets]

    def _judge(self, figure: Figure, target: Target) -> Verdict:
        ours = self.median(figure, "oarlock")
        theirs = self.median(target.figure or figure, target.of) if target.of else 0
        if ours is None or theirs is None:
            return Verdict(target, None, None)
        met = ours != NEVER and ours <= target.times * theirs + target.plus
        return Verdict(target, _ratio(ours, theirs), met)


def _ratio(ours: float | None, theirs: float | None) -> float | None:
    if ours is None or not theirs or NEVER in (ours, theirs):
        return None
    return ours / theirs
