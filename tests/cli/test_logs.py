"""Logs from a real kubelet."""

from datetime import timedelta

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


def test_the_logs_of_an_earlier_attempt_are_kept_with_the_job(oarlock, live):
    script = RANK + (
        "attempt = int(os.environ['OARLOCK_ATTEMPT']); print('attempt', attempt, flush=True);"
        "attempt or time.sleep(5 if rank else 600); attempt or {}['labels']"
    )
    job = pytorch_job(workers=1, script=script, restart="OnFailure")
    for replica_spec in job["spec"]["pytorchReplicaSpecs"].values():
        replica_spec["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    created = live.create(job)
    live.wait(job, 120, phase="Succeeded", restarts=1)

    [kept] = live.list("configmaps", "oarlock/evidence").values()
    assert kept["metadata"]["ownerReferences"][0]["uid"] == created["metadata"]["uid"]
    previous = oarlock("logs", "train", "--previous")
    lines = previous.out.splitlines()
    assert {"master-0 | attempt 0", "worker-0 | attempt 0"} < set(lines)
    assert lines[-1] == "worker-0 | KeyError: 'labels'"
    assert "Only the last lines of master-0, worker-0 in attempt 0 were kept" in previous.err
    assert oarlock("logs", "train", "--attempt", 0, "-f").out == previous.out
    assert "--previous" in oarlock("logs", "train").err

    first, second = (
        next(api.get("train").logs(replica="master-0", attempt=number, timestamps=True))
        for number in (0, 1)
    )
    assert (first.text, second.text) == ("attempt 0", "attempt 1") and first.time < second.time
    stamped = oarlock("logs", "train", "--attempt", 1, "--role", "master", "--timestamps").out
    assert stamped == f"{second}\n" and f"| {second.time:%Y-%m-%dT%H:%M:%S}." in stamped
    later = (second.time + timedelta(milliseconds=1)).isoformat()
    assert oarlock("logs", "train", "--role", "master", "--since", later).out == ""
    assert oarlock("logs", "train", "--role", "master", "--since", "1h").out.endswith("attempt 1\n")

    live.delete("configmaps", kept["metadata"]["name"])
    without = oarlock("logs", "train", "--previous")
    assert "No log of master-0 in attempt 0 was kept." in without.err
    assert without.out.splitlines()[-1] == lines[-1]
