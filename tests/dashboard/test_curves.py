from oarlock.dashboard.curves import rate_curve
from oarlock.model.stacks import Point


def test_a_stall_is_a_trough_and_one_that_lasts_ends_at_zero():
    steps = [(0, 0), (10, 100), (1010, 101), (1020, 201)]
    points = [Point(at, 0, step, 10.0, None) for at, step in steps]
    assert [(sample.at, sample.value) for sample in rate_curve(points, {0: 2000})] == [
        *((0, 10), (10, 10), (10, 0.001), (1010, 0.001)),
        *((1010, 10), (1020, 10), (1020, 0), (2000, 0)),
    ]
