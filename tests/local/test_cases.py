"""Each reported case gives its stated outcome. They mostly sleep, so all run at once."""

import asyncio
import re
from pathlib import Path

import pytest

from oarlock.model.events import Notice, Output, Snapshot
from oarlock.model.observation import Stage
from oarlock.model.problem import InvalidJob
from tests.support.local import Trial, documents_in

CASES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "cases").glob("*.yaml"))}
EXPECTED = {
    name: expectation[1]
    for name, path in CASES.items()
    if (expectation := re.search(r"^# Expect: (\w+)$", path.read_text(), re.MULTILINE))
}
WORDS = {
    "first-failure-is-named-not-its-victims": ["worker-1", "exit code 42", "loss is NaN"],
    "gpu-request-without-limit": ["Worker", "nvidia.com/gpu", "resources.limits"],
    "name-too-long-for-the-last-replica": ["metadata.name", "63", "53"],
    "one-rank-crash-restarts-the-whole-group": ["worker-0", "exit code 9", "backoffLimit"],
    "training-container-cannot-be-identified": [
        "spec.tfReplicaSpecs.Worker",
        '"tensorflow"',
        '"fit", "uploader"',
    ],
    "volcano-master-fails-but-min-available-is-met": ["master-0", "exit code 5"],
    "volcano-zero-retries-keeps-the-failed-pod": ["bad shard"],
    "worker-fails-after-master-succeeds": ["worker-0", "exit code 7"],
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    async def outcome(name):
        try:
            return await Trial(*documents_in(CASES[name]), folder=tmp_path_factory.mktemp("case"))
        except InvalidJob as refusal:
            return refusal

    async def everything():
        return await asyncio.gather(*map(outcome, EXPECTED))

    return dict(zip(EXPECTED, asyncio.run(everything()), strict=True))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_ends_as_it_states(name, outcomes):
    outcome = outcomes[name]
    if isinstance(outcome, InvalidJob):
        phase, message = "Refused", str(outcome)
    else:
        phase, message = outcome.state.phase, outcome.state.message
        assert {state.phase for state in outcome.states if state.phase.final} <= {phase}
        assert not any(pod.alive for pod in outcome.of(Snapshot)[-1].pods)

    assert phase == EXPECTED[name], message
    assert [words for words in WORDS.get(name, ()) if words not in message] == [], message


def test_byteps_workers_get_an_id_each(outcomes):
    assert sorted(outcomes["byteps-workers-get-ids-and-end-the-job"].lines()) == ["id 0", "id 1"]


def test_the_evaluator_is_waited_for_and_the_server_is_no_failure(outcomes):
    trial = outcomes["evaluator-finishes-after-chief"]

    assert (trial.lines("evaluator-0"), trial.state.history) == (["final score"], ())


def test_a_failed_job_keeps_the_failed_pod_and_its_log(outcomes):
    trial = outcomes["failed-job-stops-surviving-ranks"]

    codes = {str(pod.replica): pod.exit.code for pod in trial.of(Snapshot)[-1].pods}
    assert codes == {"master-0": 143, "worker-0": 6}
    assert {str(log.replica) for log in trial.run.folder.logs()} == codes.keys()


def test_victims_are_not_blamed(outcomes):
    message = outcomes["first-failure-is-named-not-its-victims"].state.message

    assert not re.search("master-0|worker-0", message)


def test_the_group_restarts_as_one_and_attempts_never_overlap(outcomes):
    trial = outcomes["one-rank-crash-restarts-the-whole-group"]

    assert [each.attempt for each in trial.of(Output)] == [0, 0, 1, 1, 2, 2]
    assert (
        max(len({pod.attempt for pod in each.pods if not pod.held}) for each in trial.of(Snapshot))
        == 1
    )
    assert trial.state.retries == 2


def test_the_job_is_running_only_once_every_rank_is(outcomes):
    changes = outcomes["running-only-when-every-rank-runs"].of(Snapshot)

    first = next(n for n, each in enumerate(changes) if each.state.phase == "Running")
    assert [pod.stage for pod in changes[first].pods] == [Stage.RUNNING] * 2
    assert any("worker-0: init container stage-data" in c.state.message for c in changes[:first])


def test_a_suspended_job_starts_nothing_and_says_why(outcomes):
    trial = outcomes["suspended-job-with-ttl-stays-suspended"]

    assert not any(each.pods for each in trial.of(Snapshot))
    assert ["suspends" in each.text for each in trial.of(Notice)] == [True]


def test_zero_retries_means_one_start(outcomes):
    assert outcomes["volcano-zero-retries-keeps-the-failed-pod"].lines() == ["bad shard"]


def test_a_late_master_costs_no_restart(outcomes):
    assert outcomes["worker-resolves-a-late-master-first-time"].state.restarts == 0
