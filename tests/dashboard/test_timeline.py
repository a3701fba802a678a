from oarlock.client.read.diagnosis import Attempt
from oarlock.client.read.status import moment
from oarlock.dashboard.timeline import timeline
from oarlock.model.stacks import Point, Stacks
from oarlock.model.state import Phase, State


def attempt(number, began, ended, cause):
    return Attempt(number, moment(began), moment(ended), cause, "")


def parts(*arguments):
    return [row["parts"] for row in timeline(*arguments)]


def test_a_hang_and_a_restart_in_place_are_told_apart_from_training():
    attempts = [attempt(0, 10, 100, "Stalled"), attempt(1, 10, None, "Training")]
    curve = [Point(at, number, 1, None, None) for at, number in ((20, 0), (40, 0), (103, 1))]
    assert parts(State(Phase.RUNNING), attempts, curve, [Stacks(0, 100, ())], 0, 110) == [
        [("waiting", 0, 10), ("starting", 10, 20), ("training", 20, 40), ("stalled", 40, 100)],
        [("starting", 100, 103), ("training", 103, 110)],
    ]


def test_without_an_agent_no_time_is_called_training():
    attempts = [attempt(0, 1, 50, "Completed")]
    assert parts(State(Phase.SUCCEEDED), attempts, [], [], 1, 99) == [[("running", 1, 50)]]


def test_a_job_that_never_had_pods_has_waited():
    assert parts(State(Phase.SUSPENDED), [], [], [], 5, 60) == [[("waiting", 5, 60)]]
