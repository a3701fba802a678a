"""Logs from a real kubelet."""

import pytest

import oarlock as api
from tests.support.manifests import pytorch_job

pytestmark = pytest.mark.kubelet

RANK = "import os, time; rank = int(os.environ['RANK']); "


def test_submit_follow_and_then_logs_show_every_replica(oarlock, live, save):
    script = RANK + r"print('\x1b[2Jfirst'); time.sleep(1); print(f'0%\r{rank}')"
    expected = ["master-0 | 0", "master-0 | first", "worker-0 | 1", "worker-0 | first"]
    followed = oarlock("submit", "--follow", save(pytorch_job(workers=1, script=script))).out
    assert sorted(line for line in followed.splitlines() if " | " in line) == expected
    assert "train succeeded" in followed

    assert sorted(oarlock("logs", "train").out.splitlines()) == expected
    assert sorted(oarlock("logs", "train", "-f").out.splitlines()) == expected
    assert oarlock("logs", "train", "--role", "worker", "--tail", 1).out == "worker-0 | 1\n"
    assert [line.text for line in api.get("train").logs(replica="master-0")] == ["first", "0"]


def test_logs_are_followed_across_a_restart_and_merged_by_time(oarlock, live):
    script = RANK + (
        "attempt = int(os.environ['OARLOCK_ATTEMPT']); print('attempt', attempt);"
        "time.sleep(2 if rank else 8); print('end'); exit(rank and not attempt)"
    )
    job = pytorch_job(workers=1, script=script)
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    live.create(job)
    followed = oarlock("logs", "train", "-f", "--replica", "worker-0")
    assert [line.partition(" | ")[2] for line in followed.out.splitlines()] == [
        *("attempt 0", "end"),
        *("attempt 1", "end"),
    ]
    assert "Restarting." in followed.err
    merged = oarlock("logs", "train").out.splitlines()[-4:]
    assert (merged[0], merged[-1]) == ("master-0 | attempt 1", "master-0 | end")
