"""A folder trains by one command, and by the same words here and on the kubelet."""

import os
import random
import re
import signal
import subprocess

import pytest

from tests.support.node import kill
from tests.support.project import make_project, write
from tests.support.storage import shared_claim
from tests.support.waiting import eventually

IMAGE = ("--image", "python:3.11-slim")
WORDS = (
    *("--name", "demo", "--code", ".", "--requirements", "requirements.txt", "--nodes", 2, *IMAGE),
    *("--secret", "hub", "-e", "API_KEY", "--volume", "checkpoints:/ckpt", "--max-restarts", 1),
    *("--cpu", "100m", "--memory", "2Gi", "--", "torchrun", "train.py", "/ckpt"),
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    make_project(tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("API_KEY", "k1")


def trains_is_killed_and_resumes(command, kill_worker):
    out = ""
    for line in command.stdout:
        out += line
        if waiting := re.search(r"rank 1 awaits its end, pid (\d+)", line):
            kill_worker(int(waiting[1]))
    assert command.wait() == 0, out
    assert "left out as likely secrets: .env" in out
    assert "worker-0 | token t0 key k1 env False" in out
    assert "worker-0 | resumed from step 10" in out
    assert "master-0 | demo rank 0 trained to step 20" in out
    assert re.search("demo succeeded after .* and 1 restart", out)


@pytest.mark.training
def test_here(project, spawn, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "t0")
    command = spawn("run", *WORDS, stderr=subprocess.STDOUT)
    trains_is_killed_and_resumes(command, lambda pid: os.kill(pid, signal.SIGKILL))


@pytest.mark.kubelet
def test_on_the_kubelet(project, spawn, live):
    live.create({"kind": "Secret", "metadata": {"name": "hub"}, "stringData": {"HUB_TOKEN": "t0"}})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    live.create(
        {"kind": "PersistentVolumeClaim", "metadata": {"name": "checkpoints"}, "spec": claim}
    )
    command = spawn("submit", "--follow", *WORDS, stderr=subprocess.STDOUT)
    trains_is_killed_and_resumes(command, lambda _: kill(live.get("pods", "demo-worker-0")))
    assert len(live.list("secrets", "oarlock/carried")) == 2
    live.delete("pytorchjobs", "demo")
    eventually(lambda: not live.list("secrets", "oarlock/carried"), 120)


@pytest.mark.kubelet
def test_a_requirement_that_fails_on_the_kubelet_is_named_with_a_remedy(oarlock, live, tmp_path):
    write(tmp_path, {"r.txt": "--no-index\nno-such-thing==9"})
    words = "--wait", "--name", "bad", "--requirements", "r.txt", *IMAGE, "--", "true"
    assert "no-such-thing==9" in oarlock("submit", *words, exits=1).out
    why = oarlock("why", "bad", "-o", "json").json()
    assert re.search("cannot install r.txt .*no-such-thing==9", why["message"])
    assert "correct its line in the --requirements file" in why["advice"][0]


@pytest.mark.kubelet
def test_a_job_without_root_or_python_gets_its_code_and_a_shell(oarlock, live, save, tmp_path):
    write(tmp_path / "app", {"a.txt": "first", "z.bin": random.Random(0).randbytes(2_500_000)})
    shared_claim(live, tmp_path / "volume")
    made = oarlock("render", "--job", "--nodes", 2, "--image", "alpine:3.10", "--", "sleep", "600")
    secure = "        spec:\n          securityContext: {runAsUser: 1000}\n"
    write(tmp_path, {"job.yaml": made.out.replace("        spec:\n", secure)})
    oarlock("submit", "job.yaml", "--code", "app")
    write(tmp_path / "app", {"a.txt": "edited"})
    oarlock("wait", "sleep", "--for", "Running", "--timeout", "3m")
    script = "echo $OARLOCK_REPLICA $(id -u) $(cat a.txt) $(wc -c < z.bin); exit 7"
    shell = live.oarlock("exec", "sleep", input=script)
    assert (shell.stdout, shell.returncode) == ("master-0 1000 first 2500000\n", 7), shell.stderr
    other = live.oarlock("exec", "sleep", "--replica", "worker-0", "--", "env", input="")
    assert "RANK=1" in other.stdout.splitlines(), other.stderr
