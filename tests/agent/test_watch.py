import os
import socket
from types import SimpleNamespace

import pytest

from oarlock.agent import processes
from oarlock.agent.attempt import Attempt
from oarlock.agent.probes import ProbeLink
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


def test_a_rank_that_has_moved_on_since_the_last_sample_is_not_steady(job):
    ours, theirs = socket.socketpair()
    rank, members = ProbeLink(ours), {os.getpid(): processes.stat(os.getpid())}
    rank.said["trains"], rank.is_launcher, rank.stack = True, False, [("train.py", 1, "load")]

    def described(members):
        (about,) = job.watch.describe_ranks(members)
        return about["doing"], about["steady"]

    for _ in range(11):
        job.now += 1
        job.watch.sample([rank], members)
    assert described(members) == ("works", 10)

    rank.stack = [("/torch/distributed/distributed_c10d.py", 1, "barrier")]
    assert described(members) == ("waits", 0)
    assert described({}) == ("ended", 0)
    rank.close()
    theirs.close()
    rank.closed_at = job.now - 3
    assert described({}) == ("ended", 3)


def test_a_restart_in_place_has_as_long_to_start_as_the_slowest_before_it(job):
    attempt = None
    for number, took in enumerate((60, 1, 0)):
        attempt = Attempt(number, attempt)
        attempt.started_at, attempt.watch = job.now, Watch(job, {})
        attempt.watch.first_step_at = job.now + took if took else None

    assert attempt.report(None, False, ())["trial"]["took"] == 60
