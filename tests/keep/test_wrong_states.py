"""What must not be loaded is not, and the job says so."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.keep.group import PROGRAMS

pytestmark = pytest.mark.xdist_group("keep")

ONE = {"ranks": 1}


def newest(folder):
    return max(folder.glob("*/step-*"))


def flip_a_bit(descriptor, offset):
    os.pwrite(descriptor, bytes([os.pread(descriptor, 1, offset)[0] ^ 1]), offset)


def damage_weights(snapshot):
    path = snapshot / "rank-0.pt"
    with zipfile.ZipFile(path) as archive:
        weights = archive.read("archive/data/0")
    with path.open("r+b") as file:
        flip_a_bit(file.fileno(), file.read().index(weights))


def change_format(snapshot):
    manifest = json.loads((snapshot / "manifest.json").read_text())
    (snapshot / "manifest.json").write_text(json.dumps(manifest | {"format": 2}))


DAMAGE = {
    "wrong checksum": damage_weights,
    "cannot be read": lambda snapshot: os.truncate(snapshot / "rank-0.pt", 5000),
    "is not whole": lambda snapshot: (snapshot / "rank-0.pt").unlink(),
    "it has format 2": change_format,
    "cannot be read: Expecting": lambda snapshot: (snapshot / "manifest.json").write_text("{"),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_damaged_file_gives_way_to_the_snapshot_before(group, undisturbed, tmp_path, said):
    job = group(**ONE, agent=False, FOLDER=tmp_path / "kept").run(DIE_AT=7)

    DAMAGE[said](newest(tmp_path / "kept"))

    assert job.run().weights == undisturbed(**ONE)
    assert said in job.log and "resuming at step 6" in job.log


def test_damaged_memory_gives_way_to_its_mirror(group, undisturbed):
    job = group().run(DIE_AT=7)

    for slot in job.slots(1):
        flip_a_bit(slot, 200)

    assert job.run().weights == undisturbed()
    assert job.status["began"] >= 6 and "from a peer's memory" in job.log


def test_with_all_memory_damaged_the_job_starts_again_and_says_why(group, undisturbed):
    job = group(**ONE).run(DIE_AT=7)

    for slot in job.slots(0):
        flip_a_bit(slot, 200)

    assert job.run().weights == undisturbed(**ONE)
    assert job.status["began"] == 0
    assert "the snapshot of step 7 is damaged" in job.status["note"]


def test_state_that_is_not_finite_is_not_saved_over_state_that_is(group, undisturbed):
    job = group(**ONE).run(NAN_AT=4, DIE_AT=9)
    assert job.status["note"] == "no new snapshot is kept: model.0.weight is not finite"

    assert job.run().weights == undisturbed(**ONE)
    assert job.status["began"] == 4


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"code": "# Edited.\n"}, "is of other code (the script has changed)"),
        ({"arguments": ["--size=3"]}, "was made with other arguments"),
        ({"WIDTH": 32}, "of another shape"),
        ({"RATE": 0.5}, "was made with other settings"),
        ({"VERSION": "2"}, "is of another version"),
    ],
)
def test_a_snapshot_of_something_else_is_neither_loaded_nor_removed(group, tmp_path, change, said):
    script = Path(shutil.copy(PROGRAMS / "loop.py", tmp_path))
    job = group(**ONE, script=script, FOLDER=tmp_path / "kept", STEPS=8).run()
    theirs = newest(tmp_path / "kept")
    change = dict(change)

    script.write_text(script.read_text() + change.pop("code", ""))
    job.run(*change.pop("arguments", ()), **change)

    assert job.status["began"] == 0
    assert said in job.status["note"] and said in job.log
    assert (theirs / "rank-0.pt").exists()


def test_a_version_and_a_launchers_flags_let_a_changed_script_go_on(group, tmp_path):
    script = Path(shutil.copy(PROGRAMS / "loop.py", tmp_path))
    versioned, plain = group(**ONE, script=script, VERSION="1"), group(**ONE)
    versioned.run(DIE_AT=5)
    plain.run("--master-addr", "10.0.0.1", DIE_AT=5)

    script.write_text(script.read_text() + "# Edited.\n")

    assert versioned.run("--more").status["began"] == 5
    assert plain.run("--master-addr", "10.0.0.2").status["began"] == 5


@pytest.mark.slow
def test_another_number_of_ranks_loads_nothing(group, tmp_path):
    group(FOLDER=tmp_path / "kept", STEPS=4).run()

    job = group(**ONE, FOLDER=tmp_path / "kept", STEPS=4).run()

    assert (job.status["began"], "another number of ranks" in job.status["note"]) == (0, True)


def test_two_attempts_that_fail_without_a_step_go_back_one_snapshot(group, undisturbed):
    job = group(**ONE).run(DIE_AT=7)

    assert [job.run(DIE_AT=7).status["began"] for _ in range(2)] == [7, 7]

    assert job.run().weights == undisturbed(**ONE)
    assert job.status["began"] == 6
    assert "2 attempts in a row failed from step 7" in job.status["note"]


def test_failures_that_no_snapshot_causes_never_throw_all_away(group):
    job = group(**ONE).run(DIE_AT=7)

    began = [job.run(DIE_AT=step).status["began"] for step in (7, 7, 6, 6, 7)]

    assert began == [7, 7, 6, 6, 7]


def test_the_newer_of_a_snapshot_and_the_scripts_own_checkpoint_wins(group):
    job = group(**ONE).run(DIE_AT=7)

    assert job.run(START=5, DIE_AT=9).status["began"] == 7
    assert job.run(START=12).status["began"] == 12
    assert "resuming" not in job.log


def test_a_loader_that_gives_other_data_after_the_restart_is_reported(group):
    job = group(**ONE, LOADER="unseeded").run(DIE_AT=7)

    assert "does not give the batches that it gave before" in job.run().status["note"]


def test_a_second_run_of_a_script_in_one_attempt_does_not_go_on_from_the_first(group):
    job = group(**ONE, STEPS=6).run()
    job.holders[0].begin_attempt = lambda: None

    assert job.run().status["began"] == 0


FOLDS = """
import os, torch, oarlock
for fold in range(int(os.environ.get("FIRST", 0)), 3):
    model = torch.nn.Linear(1, 1)
    model.bias.data.fill_(100 * fold)
    name = f"fold-{fold}" if "NAMED" in os.environ else ""
    for step in oarlock.keep(model, name=name, folder="kept").steps(5):
        if f"{fold}.{step}" == os.environ.get("DIE_AT"):
            os.kill(os.getpid(), 9)
        model.bias.data += 1
    print("fold", fold, "has", model.bias.item())
"""


@pytest.mark.parametrize("agent", [True, False], ids=["agent", "no agent"])
@pytest.mark.parametrize("named", [{}, {"NAMED": 1}], ids=["unnamed", "named"])
def test_a_script_that_skips_the_folds_it_has_done_gets_no_other_folds_state(
    group, tmp_path, agent, named
):
    (script := tmp_path / "folds.py").write_text(FOLDS)
    job = group(**ONE, script=script, agent=agent, **named).run(DIE_AT="1.3")
    assert ("Give each loop its own name=" in job.log) == (not named)

    log = job.run(FIRST=1).log

    assert "fold 1 has 105.0" in log and "fold 2 has 205.0" in log
    assert ("resuming at step" in log) == bool(named)


def test_a_finished_loop_is_not_run_again(group, undisturbed):
    job = group(**ONE).run()

    assert job.run().weights == undisturbed(**ONE)
    assert "\nstep " not in job.log and job.status["began"] == 24
    assert job.status["note"].startswith("the loop had finished")


@pytest.mark.slow
def test_what_no_rank_could_write_is_rescued_when_the_pod_goes(group, undisturbed, tmp_path):
    job = group(**ONE, FOLDER=tmp_path / "kept", OARLOCK_KEEP_EVERY="nan")
    job.start(PAUSE=0.1, STEPS=1000).until(lambda: job.step and job.status.get("step"))
    job.signal(0, signal.SIGKILL)
    kept = job.wait().status["step"]
    assert not list(tmp_path.glob("kept/*/step-*"))

    assert os.waitpid(job.holders[0].rescue(dict(os.environ)), 0)[1] == 0
    job.lose_pod(0)

    assert job.run().weights == undisturbed(**ONE)
    assert f"resuming at step {kept}, from the folder" in job.log


def test_the_library_imports_nothing_heavy_until_it_is_used():
    code = "import sys, oarlock; oarlock.keep; print({'torch', 'pydantic'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
