"""The folders that an earlier release's `oarlock run` left: after a crash, and after a hang."""

import pytest

from tests.release import probe
from tests.release.recorded import (
    HERE,
    LAST_RELEASE,
    RELEASES,
    assert_survives_a_rewrite,
    losses,
    read,
)

RUNS = [*((release, "run") for release in RELEASES), (LAST_RELEASE, "run-hung")]


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_why_logs_and_the_api_read_a_run_folder_as_its_release_did(release, run):
    shown = probe.run_folder(HERE / release / run)
    assert losses(read(release, f"{run}-shown.json"), shown) == []


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_the_record_in_a_run_folder_is_written_back_whole(release, run):
    assert_survives_a_rewrite(read(release, f"{run}/job.json")["status"]["oarlock"])


def test_the_stacks_that_agents_left_in_a_run_folder_are_read():
    shown = probe.evidence(HERE / LAST_RELEASE / "run-hung")
    assert losses(read(LAST_RELEASE, "run-hung-evidence.json"), shown) == []
