from types import SimpleNamespace

import pytest

from oarlock.agent.watch import Watch


@pytest.fixture
def job(monkeypatch):
    """A command that has made one step, under a clock that the test moves."""
    job = SimpleNamespace(now=100.0, blocked=False, printed_at=0.0, tail=b"")
    monkeypatch.setattr("oarlock.agent.watch.time", SimpleNamespace(monotonic=lambda: job.now))
    job.metrics = {"current_step": 1}
    job.watch = Watch(job, job.metrics)
    job.watch.sample([], {})
    return job


def wait(job, seconds, printing=None):
    for second in range(seconds):
        job.now += 1
        if printing:
            job.tail, job.printed_at = job.tail + printing(second).encode(), job.now
        job.watch.sample([], {})


def test_a_pause_raises_the_limit_only_if_training_goes_on(job):
    wait(job, 299)
    wait(job, 1, lambda _: "an error\n")
    assert job.watch.longest_gap == 0

    job.metrics["current_step"] = 2
    wait(job, 1)
    assert job.watch.longest_gap == 300


def test_a_line_that_differs_only_in_its_time_is_no_progress(job):
    wait(job, 30, lambda second: f"12:00:{second:02},{second}17 alive\n")
    assert job.watch.quiet == 29

    wait(job, 30, lambda second: f"evaluating {second} of 30\r")
    assert job.watch.quiet == 0


def test_the_clock_stands_while_the_agent_is_paused(job):
    job.now += 600
    job.watch.sample([], {})

    assert job.watch.quiet <= 2
