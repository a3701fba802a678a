"""Keeping never ends training: not for want of memory, and not for want of disk."""

import os
import subprocess
from pathlib import Path

import pytest

from oarlock.agent.library.keeping import room

pytestmark = pytest.mark.xdist_group("keep")

ONE = {"ranks": 1}
GIB = 2**30
SLOW_TO_LOAD = """
import os, time, torch, oarlock
def wait(*_):
    print("loading")
    while not os.path.exists("go"):
        time.sleep(0.01)
model = torch.nn.Linear(4, 4)
model.register_load_state_dict_pre_hook(wait)
list(oarlock.keep(model).steps(2))
"""


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": GIB, "memory.current": 900, "memory.stat": "inactive_file 200"}),
        (
            "4:cpu,memory:/pod/container",
            {
                "memory/memory.limit_in_bytes": GIB,
                "memory/memory.usage_in_bytes": 900,
                "memory/memory.stat": "total_active_file 150\ntotal_inactive_file 50",
            },
        ),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": GIB, "a/memory.current": 700}),
    ],
    ids=["cgroup v2", "cgroup v1", "a limit further up"],
)
def test_cached_files_do_not_count_against_the_limit(tmp_path, groups, files):
    for name, text in {**files, "groups": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    assert room.memory(str(tmp_path), str(tmp_path / "groups"))[1:] == [(GIB, 700)]


def test_when_the_agent_gives_up_the_memory_the_folder_takes_over(
    group, undisturbed, tmp_path, monkeypatch
):
    job = group(**ONE, FOLDER=tmp_path / "kept")
    monkeypatch.setattr(room, "headroom", lambda: -1 if job.step >= 3 else 0)

    job.run(DIE_AT=20, PAUSE=0.02)

    assert "too little memory is free for snapshots, so only the folder" in job.status["note"]
    assert sum(os.fstat(slot).st_blocks for slot in job.slots(0)) == 0
    assert job.run().weights == undisturbed(**ONE)
    assert "resuming at step 20, from the folder" in job.log


def test_memory_that_is_given_up_during_a_restore_is_not_trained_on(group, tmp_path):
    (script := tmp_path / "slow.py").write_text(SLOW_TO_LOAD)
    job = group(**ONE, script=script).run()

    job.start().until(lambda: "loading" in job.log)
    job.holders[0].give_up()
    (job.folder / "go").touch()

    assert "Damaged: memory ran short during the restore" in job.wait().log


def test_a_folder_that_cannot_be_made_does_not_end_training(group, undisturbed, tmp_path):
    (tmp_path / "file").touch()
    job = group(**ONE, FOLDER=tmp_path / "file/kept").run(DIE_AT=7)

    assert job.run().weights == undisturbed(**ONE)
    assert job.status["began"] == 7
    assert job.status["note"].endswith("Not a directory")


def test_a_job_with_no_folder_says_what_that_means_from_the_start(group):
    job = group(**ONE).run(DIE_AT=0)

    assert job.status["note"].startswith("no folder outlives the pods")


@pytest.mark.slow
@pytest.mark.parametrize("agent", [True, False], ids=["beside memory", "alone"])
def test_a_full_folder_does_not_end_training(group, undisturbed, tmp_path, agent):
    """Needs root, to mount one."""
    small = tmp_path / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", small], check=True)
    try:
        job = group(**ONE, agent=agent, FOLDER=small).run(DIE_AT=7)
        subprocess.run(["dd", "if=/dev/zero", f"of={small}/filler"], capture_output=True)
        job.run(PAUSE=0.02, DIE_AT=8)
        subprocess.run(["dd", "if=/dev/zero", f"of={small}/more"], capture_output=True)

        assert job.run().weights == undisturbed(**ONE)
        assert "No space left on device" in job.log
        assert [Path(path).name for path in small.glob("*/step-*/*.pt")] == ["rank-0.pt"]
    finally:
        job.kill()
        subprocess.run(["umount", "--lazy", small], check=True)
