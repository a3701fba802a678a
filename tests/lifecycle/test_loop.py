"""What a job's loop remembers between passes, and what it makes of its agents' reports."""

from dataclasses import replace

import pytest

from oarlock.model.agent import SILENCE, CommandExit, Report, template_digest
from oarlock.model.cause import Cause
from oarlock.model.state import Phase
from oarlock.reconcile import loop
from oarlock.reconcile.loop import JobLoop
from tests.lifecycle.bench import Bench
from tests.simulator.world import LOST_PEER, OWN_ERROR
from tests.support.manifests import kubeflow_job, pytorch_job

OUTPUT = "".join(f"step {step} loss 0.{step}\n" for step in range(1000))


def with_agents(workers=2, job=None):
    job = (job or Bench(pytorch_job(workers=workers, restart="OnFailure"), agent="true")).start()
    for name, pod in job.pods.items():
        template = template_digest(job.job.roles[pod.replica.role].template)
        job.pods[name] = replace(pod, has_agent=True, template=template)
    return hear(job, *job.pods)


def hear(job, *names, phase="running", attempt=0, log="", **said):
    end = CommandExit(1, job.now) if phase == "failed" else None
    for name in names:
        report = Report(job.now, attempt, phase, exit=end, log=log, **said)
        job.loop.hear(job.pods[name].uid, report)
    return job.settle()


def orders(job):
    sent = (each for step in job.steps for each in step.orders)
    return {str(pod.replica): (order["do"], order["attempt"]) for pod, order in sent}


def test_a_success_that_waits_to_be_written_outlives_its_pod_and_an_edit():
    job = Bench(kubeflow_job("TFJob", "job", {"Worker": 2}, spec={"successPolicy": "AllWorkers"}))
    job.start().loop = JobLoop(job.kind, job.now, progress_delay=3)
    assert job.settle().exit("worker-1").writes == 0

    del job.pods["worker-1"]
    job.manifest["metadata"]["annotations"]["team"] = "vision"
    state = job.reload().exit("worker-0").state

    assert (state.phase, state.restarts) == (Phase.SUCCEEDED, 0)


def test_a_log_is_read_once_and_not_at_all_once_the_failure_is_answered(monkeypatch):
    read, summarize = [], loop.summarize
    monkeypatch.setattr(loop, "summarize", lambda log: read.append(log) or summarize(log))
    job = with_agents(workers=200)
    victims = list(job.pods)[:100]

    hear(job, *victims, phase="failed", log=OUTPUT + LOST_PEER).wait(1)
    hear(job, *victims, phase="failed")
    assert (len(read), job.state.cause) == (100, Cause.PEER_LOST)

    hear(job, "worker-150", phase="failed", log=OUTPUT + OWN_ERROR)
    hear(job, "worker-151", phase="failed", log=OUTPUT + LOST_PEER)
    assert (len(read), str(job.state.last_end.replica)) == (101, "worker-150")


def test_agents_start_again_only_after_a_live_search_for_a_lost_pod():
    """The cache does not show a pod that has lost its labels, and that may still be training."""
    job = with_agents().lose("worker-1")
    job.loop.hear(job.pods["master-0"].uid, Report(job.now, 1, "waiting"))
    job.loop.hear(job.pods["worker-0"].uid, Report(job.now, 1, "waiting"))

    assert job.decide(live=False).rule == "read live"


def test_agents_that_all_wait_start_again_with_no_live_read():
    job = hear(with_agents(), "worker-1", phase="failed", log=OWN_ERROR)
    for pod in job.pods.values():
        job.loop.hear(pod.uid, Report(job.now, 1, "waiting"))

    assert job.decide(live=False).rule == "wait"


def test_a_failure_is_stored_as_data():
    log = "".join(f"[rank2]: {line}\n" for line in OWN_ERROR.splitlines())

    end = hear(with_agents(), "worker-1", phase="failed", log=log).state.last_end

    assert (end.cause, end.rank, end.line) == (Cause.CRASHED, 2, "train.py:12 in step")


@pytest.mark.parametrize(
    ("restarted", "order"),
    [(["master-0", "worker-0", "worker-1"], ("start", 1)), (["master-0"], ("restart", 2))],
)
def test_a_status_that_is_wiped_in_a_restart_in_place_does_not_hold_the_job(restarted, order):
    job = hear(with_agents(), "worker-0", phase="failed", log=OWN_ERROR)
    assert set(orders(job).values()) == {("restart", 1)}

    del job.manifest["status"]
    job.loop = JobLoop(job.kind, job.now, progress_delay=0)
    hear(job, *job.pods)
    for name in restarted:
        job.loop.hear(job.pods[name].uid, Report(job.now, 1, "waiting"))

    assert orders(job.settle())["master-0"] == order


def test_agents_that_pin_a_replaced_certificate_are_said_to():
    job = with_agents().wait(SILENCE + 1)
    assert "is not heard" in job.state.message and "Secret" not in job.state.message

    job.circumstances["certified_since"] = job.now
    assert "Secret oarlock-agents was replaced" in job.settle().state.message


@pytest.mark.parametrize(
    ("settings", "circumstances", "gets_agent", "why"),
    [
        ({}, {}, False, ""),
        ({}, {"local": True}, True, ""),
        ({"agent": "false"}, {"local": True}, False, ""),
        ({"hang_timeout": "5m"}, {}, True, ""),
        ({"hang_timeout": "5m"}, {"no_agents": "it may not"}, False, "it may not."),
    ],
)
def test_a_job_gets_the_agent_or_says_why_not(settings, circumstances, gets_agent, why):
    job = Bench(pytorch_job(), **settings)
    job.circumstances = circumstances

    assert {create.agent for create in job.settle().actions} == {gets_agent}
    assert job.state.message.partition("without the agent, since ")[2] == why


def test_a_log_of_one_huge_line_does_not_swell_the_status():
    job = hear(with_agents(), "worker-1", phase="failed", log="." * 500_000)

    assert 0 < len(job.state.last_end.log) <= 2048
