"""A job's curves, from its archive."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from oarlock.model.archive import Entry
from oarlock.model.experiment import Sample, numbers_in
from oarlock.model.stacks import Point, curve_in

Curve = list[Sample]


def reported_curves(archive: Sequence[Entry]) -> dict[str, Curve]:
    points = curve_in(archive)
    loss = [Sample(p.at, p.attempt, p.step, p.loss) for p in points if p.loss is not None]
    return ({"loss": loss} if loss else {}) | numbers_in(archive)


def rate_curve(points: Sequence[Point], stalled_until: dict[int, float]) -> Iterator[Sample]:
    """The rate holds from each point to the next, so a pause is a trough and no slope.

    `stalled_until` has the attempts that have made no step since their last point, and until when.
    """
    for attempt, alike in groupby(points, lambda point: point.attempt):
        own = list(alike)
        for a, b in pairwise(own):
            if b.at > a.at and b.step >= a.step:
                rate = (b.step - a.step) / (b.at - a.at)
                yield from (Sample(point.at, attempt, point.step, rate) for point in (a, b))
        last = own[-1]
        if len(own) == 1 and last.rate:
            yield Sample(last.at, attempt, last.step, last.rate)
        if (until := stalled_until.get(attempt, 0)) > last.at:
            yield from (Sample(at, attempt, last.step, 0.0) for at in (last.at, until))
