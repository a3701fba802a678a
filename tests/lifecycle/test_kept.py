"""The true step, the steps that are done again, and what the status says is kept."""

import orjson
import pytest

from oarlock.model.agent import read_report
from oarlock.model.state import Kept
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

MIRRORED = {"step": 90, "where": "mirrored", "written": 40}


def report(bench, count, began=0, kept=None, total=None, numbers=(), **more):
    """Every agent says that it has come to this step, at ten steps a second."""
    steps = {"count": count, "began": began, "first": (count - (began or 0)) / 10, "last": 0}
    for pod in bench.pods.values():
        said = {
            "attempt": pod.attempt,
            "phase": "running",
            "steps": steps | {"rate": 10.0, "total": total, "numbers": numbers},
        }
        line = orjson.dumps(said | {"kept": kept} | more)
        bench.loop.hear(pod.uid, read_report(line, pod.replica, bench.now))
    return bench.settle()


def at_step_100(**said):
    bench = Bench(pytorch_job(workers=1, restart="OnFailure", backoffLimit=3), keep="true").start()
    bench.now += 10
    return report(bench, 100, **said)


def restarted(bench, **exit):
    bench.exit("worker-0", code=137, **exit).wait(5).reap().wait(30).reap().start()
    assert bench.attempts == {"master-0": 1, "worker-0": 1}
    return bench


def test_steps_that_are_done_again_are_lost_time():
    bench = restarted(at_step_100())

    bench.now += 2
    report(bench, 60, began=40)
    assert (bench.state.training.step, bench.state.history[0].steps_lost) == (60, 60)
    bench.now += 100
    training = report(bench, 1060, began=40).state.training

    assert training.lost["Redone"] == pytest.approx(6)
    assert training.trained == pytest.approx(106)
    assert training.redo_until == 0


def test_the_rank_that_posts_the_true_step_is_waited_for():
    bench = restarted(at_step_100(total=200))

    bench.now += 2
    assert report(bench, 3, began=None).state.training.step == 100

    assert report(bench, 45, began=40, total=200).state.history[0].steps_lost == 60


def test_a_count_that_begins_anew_in_each_attempt_says_nothing_of_what_was_lost():
    bench = restarted(at_step_100(began=None))

    bench.now += 2
    state = report(bench, 20, began=None).state

    assert "Redone" not in state.training.lost and state.history[0].steps_lost is None


def test_a_newer_snapshot_alone_is_no_reason_to_write_and_a_note_is():
    bench = at_step_100(kept=MIRRORED)
    assert bench.state.training.kept == Kept(90, "mirrored", 40)

    assert report(bench, 100, kept=MIRRORED | {"step": 95}).writes == 0

    state = report(bench, 100, kept=MIRRORED | {"note": "the disk is full"}).state
    assert state.training.kept.note == "the disk is full"
    assert state.message.endswith("Keeping steps: the disk is full.")


def test_numbers_that_change_in_every_report_add_no_write():
    def writes_in_five_minutes(numbers):
        bench, writes = at_step_100(numbers=numbers(0)), 0
        for second in range(1, 301):
            bench.now += 1
            writes += report(bench, 100 + 10 * second, numbers=numbers(second)).writes
        return writes, bench.state.training.numbers

    assert writes_in_five_minutes(lambda _: []) == (5, {})
    assert writes_in_five_minutes(lambda second: [["f1", second]]) == (5, {"f1": 300})


def test_a_suspended_job_has_only_what_its_folder_has():
    bench = at_step_100(kept=MIRRORED).suspend()
    assert bench.state.training.kept == Kept(40, "folder", 40)

    report(bench, 103, kept={"step": 103, "where": "mirrored", "written": 103}, phase="leaving")

    training = bench.reap().state.training
    assert (training.step, training.kept) == (103, Kept(103, "folder", 103))


@pytest.mark.parametrize(("reason", "frees"), [("OOMKilled", True), ("Error", False)])
def test_after_running_out_of_memory_snapshots_give_theirs_up(reason, frees):
    bench = restarted(at_step_100(kept=MIRRORED), reason=reason)

    bench.now += 2
    actions = report(bench, 110, began=90, kept=MIRRORED).decide().actions

    assert any(getattr(each, "order", None) == {"do": "free"} for each in actions) == frees
