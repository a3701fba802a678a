"""The folder that an earlier release's `oarlock run` left: a crash, a restart and a sidecar."""

from oarlock.model.record import decode, encode
from tests.release import probe
from tests.release.recorded import HERE, losses, read


def test_why_logs_and_the_api_read_a_run_folder_as_its_release_did(release):
    shown = probe.run_folder(HERE / release / "run")
    assert losses(read(release, "run-shown.json"), shown) == []


def test_the_record_in_a_run_folder_is_written_back_whole(release):
    record = read(release, "run/job.json")["status"]["oarlock"]
    assert losses(record, encode(decode(record))) == []
