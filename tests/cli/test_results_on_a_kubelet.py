"""Files and logs on real volumes, and getting them in and out."""

import os
import pty
import random
import re
import subprocess
import termios
from pathlib import Path

import pytest

import oarlock as api
from tests.support.project import write
from tests.support.storage import LEAVES_TRACES, claim, shared_claim
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet

PVCS = "persistentvolumeclaims"
ALPINE = ("--image", "alpine:3.10", "--no-agent", "--cpu", "100m")


def helpers(live):
    return live.kubectl("get", "jobs.batch,pods", "-l", "oarlock/helper", "-o", "name").stdout


def test_on_a_shared_claim_all_survives_each_interruption_and_the_job(oarlock, live, tmp_path):
    live.kubectl(
        "label", "namespace", live.namespace, "pod-security.kubernetes.io/enforce=restricted"
    )
    shared_claim(live, tmp_path / "volume")
    write("app", {"go.sh": LEAVES_TRACES, "notes.txt": "shipped\n"})
    flags = "--code", "app", "--name", "tune", "--max-restarts", 1, *ALPINE
    assert "runs as user 1000" in oarlock("submit", *flags, "--", "sh", "go.sh").err

    def begins(attempt):
        eventually(lambda: f"began {attempt}" in live.log("tune-master-0"), 90)

    begins(1)
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": "tune-master-0"},
    }
    assert live.request("POST", "pods", "tune-master-0", "eviction", json=eviction).ok
    begins(2)
    assert "fetched 2 files" in oarlock("fetch", "tune", "--to", "early").out
    oarlock("suspend", "tune")
    eventually(lambda: not live.list("pods"), 60)
    lines = re.findall(r"\| (.*)", oarlock("logs", "tune").out)
    began = [f"began {attempt} as 1000" for attempt in range(3)]
    assert lines == [*began[:2], "stopped in 1", began[2], "stopped in 2"]
    where = re.search(r"pvc/\S+", oarlock("delete", "tune").err)[0]
    oarlock("cp", where, "late")
    assert Path("late/notes.txt").read_text() == "shipped\n" + "changed\n" * 3
    assert Path("late/stopped-2").exists()
    eventually(lambda: not helpers(live))


def test_own_claims_are_fetched_together_and_an_empty_one_goes(oarlock, live):
    script = (
        'echo "rank $RANK"; [ $RANK = 2 ] || { mkdir out; echo $RANK > out/rank; echo > same; }'
    )
    write("app", {"go.sh": script})
    flags = "--code", "app", "--name", "tune", "--nodes", 3, "--follow", *ALPINE
    said = oarlock("submit", *flags, "--", "sh", "go.sh")
    assert "It made 4 files, 6 bytes (out, same). `oarlock fetch tune" in said.out
    eventually(lambda: len(live.list(PVCS)) == 2)
    assert "worker-1 | rank 2" in oarlock("logs", "tune").out
    oarlock("fetch", "tune", "same", "--to", "part")
    assert "oarlock/fetched" not in live.get("pytorchjobs", "tune")["metadata"]["annotations"]
    with pytest.warns(match="own versions of 1 file"):
        assert api.get("tune").fetch().files == 3
    assert Path("results/tune/out/rank").read_text() == "0\n"
    assert Path("results/tune/replicas/worker-0/out/rank").read_text() == "1\n"
    assert "oarlock/fetched" in live.get("pytorchjobs", "tune")["metadata"]["annotations"]
    oarlock("delete", "tune")
    eventually(lambda: not live.list(PVCS), 90)


@pytest.mark.slow
def test_data_goes_in_and_comes_out(oarlock, live):
    live.create(claim("data", "ReadWriteOnce"))
    large = random.Random(0).randbytes(20 * 2**20)
    write("corpus", {"a/b.txt": "b", "large": large})
    assert "copied 2 files" in oarlock("cp", "corpus", "pvc/data:in").out
    assert api.cp("pvc/data:in", "back").files == 2
    assert Path("back/large").read_bytes() == large
    assert Path("back/a/b.txt").read_text() == "b"


@pytest.mark.slow
def test_a_client_that_is_killed_leaves_no_helper_even_one_that_never_started(live, spawn):
    live.create(claim("never", storageClassName="missing"))
    command = spawn("cp", "pvc/never:", "here")
    assert any('"missing" not found' in line for line in command.stderr)
    assert helpers(live)
    command.kill()
    eventually(lambda: not helpers(live), 90, interval=2)


@pytest.mark.slow
def test_a_claim_that_never_binds_is_named(oarlock, live):
    live.create(claim("never", storageClassName="missing"))
    write("app", {"go.sh": ""})
    oarlock("submit", "--code", "app", "--name", "a", "--results", "never", *ALPINE, "--", "true")
    eventually(lambda: "The claim never has no volume" in oarlock("why", "a").out, interval=1)


@pytest.mark.slow
def test_a_missing_permission_is_named(oarlock, live, aim, tmp_path):
    shared_claim(live, tmp_path / "volume")
    live.kubectl("create", "serviceaccount", "user")
    aim(live.server, live.namespace, live.kubectl("create", "token", "user").stdout.strip())
    account = f"--serviceaccount={live.namespace}:user"
    for granted, lacking in (("pods", "short-lived Job"), ("jobs.batch", '"pods/exec"')):
        live.kubectl("create", "role", granted, "--verb=*", f"--resource={granted}")
        live.kubectl("create", "rolebinding", granted, f"--role={granted}", account)
        said = oarlock("cp", "pvc/shared:", "here", exits=1).err
        assert lacking in said
        assert "Ask the administrator" in said
    eventually(lambda: not helpers(live))


@pytest.mark.slow
def test_a_full_volume_is_named(oarlock, live, tmp_path):
    folder = shared_claim(live, tmp_path / "volume")
    in_node = live.server.enter("--mount", "--pid")
    subprocess.run([*in_node, "mount", "-t", "tmpfs", "-o", "size=2m", "small", folder], check=True)
    write("app", {"go.sh": "cat /dev/zero > weights"})
    write("data", {"large": bytes(2**22)})
    try:
        flags = "--code", "app", "--name", "tune", "--wait", *ALPINE
        oarlock("submit", *flags, "--", "sh", "go.sh", exits=1)
        assert "The results volume is full." in oarlock("why", "tune").out
        assert "pvc/shared: the volume is full" in oarlock("cp", "data", "pvc/shared:", exits=1).err
        assert "fetched 1 file" in oarlock("fetch", "tune").out
    finally:
        subprocess.run([*in_node, "umount", "--lazy", folder], check=True)


@pytest.mark.slow
def test_with_no_volume_a_running_job_is_fetched_and_a_suspension_keeps_tails(oarlock, live, spawn):
    live.server.load_self_contained_image("wrapped:1", entrypoint=["env", "READY=yes"])
    write("app", {"go.sh": "echo ready=$READY | tee made; exec sleep 600"})
    flags = "--code", "app", "--name", "tune", "--results", "none", "--grace", "1s", "--no-agent"
    oarlock("submit", *flags, "--entrypoint", "--image", "wrapped:1", "--", "sh", "go.sh")
    eventually(lambda: "ready=yes" in live.log("tune-master-0"), 90)
    assert "fetched 1 file" in oarlock("fetch", "tune").out

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 99))
    modes = termios.tcgetattr(ours)
    shell = spawn("exec", "tune", **dict.fromkeys(("stdin", "stdout", "stderr"), theirs))
    seen = b""
    for awaited, typed in ((b"# ", b"stty size; cat made\n"), (b"ready=yes", b"exit 7\n")):
        while awaited not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, typed)
    assert shell.wait() == 7
    assert b"31 99" in seen
    assert termios.tcgetattr(ours) == modes

    oarlock("suspend", "tune")
    eventually(lambda: not live.list("pods"), 60)
    assert "master-0 | ready=yes" in oarlock("logs", "tune").out
    assert "only while its pods run" in oarlock("fetch", "tune", exits=1).err
