"""The cases of tests/cases/truth that need no cluster give their stated outcomes here too."""

import asyncio

import pytest

from oarlock.model.events import Snapshot
from oarlock.model.observation import Stage
from tests.support.local import Trial, documents_in
from tests.support.node import CASES


def case_of(test):
    return test.name.removeprefix("test_").replace("_", "-")


@pytest.fixture(scope="module")
def trials(request, tmp_path_factory):
    """The cases of all the selected tests, run at once. A test is named after its case."""
    names = [case_of(item) for item in request.session.items if item.module is request.module]

    async def run(name):
        documents = documents_in(CASES / "truth" / f"{name}.yaml")
        return await Trial(*documents, folder=tmp_path_factory.mktemp("case"))

    async def run_all():
        return await asyncio.gather(*map(run, names))

    return dict(zip(names, asyncio.run(run_all()), strict=True))


@pytest.fixture
def trial(trials, request):
    return trials[case_of(request.node)]


def test_host_network_master_resolves_itself(trial):
    assert [line.split()[-1] for line in trial.assert_succeeded().lines()] == ["127.0.0.1"] * 2


def test_metrics_collector_reports_after_training(trial):
    assert (trial.state.cause, trial.lines()[-1]) == ("Completed", "METRICS REPORTED")


def test_sidecar_uploads_after_training(trial):
    assert (trial.state.cause, trial.lines()[-1]) == ("Completed", "UPLOADED")


def test_sidecar_dies_and_training_waits_for_it(trial):
    (ending,) = trial.assert_succeeded().state.history
    assert ending.cause == "SidecarFailed" and "data-proxy" in ending.message
    assert trial.lines() == ["TRAINED"]


def test_volcano_crash_loop_ends(trial):
    assert (trial.state.phase, trial.lines()) == ("Failed", ["bad config"] * 2)
    assert "maxRetry is 2" in trial.state.message


def test_volcano_mpi_master_waits_for_workers(trial):
    changes = trial.assert_succeeded().of(Snapshot)
    stages = [{pod.replica.role: pod.stage for pod in change.pods} for change in changes]
    first = next(seen for seen in stages if seen.get("master", Stage.PENDING) is not Stage.PENDING)
    assert first["worker"] is Stage.RUNNING


def test_worker_still_saving_when_grace_ends(trial):
    assert trial.assert_succeeded().state.cause == "CutShort"
    assert "worker-0" in trial.state.message


@pytest.mark.slow
def test_elastic_replacement_finds_rendezvous_closed(trial):
    assert (trial.assert_succeeded().state.retries, trial.lines().count("TRAINED")) == (1, 2)


@pytest.mark.slow
def test_elastic_worker_0_is_rank_0(trial):
    assert "replica 0 has rank 0" in trial.assert_succeeded().lines()


@pytest.mark.slow
def test_volcano_c10d_store_has_a_host(trial):
    assert {"rank 0 of 2", "rank 1 of 2"} <= set(trial.assert_succeeded().lines())
