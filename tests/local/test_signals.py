"""However `oarlock run` ends, no training process is left."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from oarlock.local.folder import RunFolder
from tests.support.local import is_alive, pytorch_job, role, shell, source
from tests.support.waiting import eventually

SCRIPT = source("Secret", "script", stringData={"idle.sh": "echo training; exec sleep 600"})


def start(job, *companions):
    Path("job.json").write_text("\n".join(map(json.dumps, [job, *companions])))
    command = ["oarlock", "run", "job.json"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)


@pytest.mark.parametrize(("code", "exit_code"), [(0, 0), (3, 1)])
def test_the_exit_code_is_the_jobs_result(code, exit_code):
    assert start(pytorch_job(role(shell(f"exit {code}")))).wait() == exit_code


@pytest.mark.parametrize(
    ("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)], ids=["Ctrl-C", "SIGKILL"]
)
def test_a_signal_leaves_neither_torchruns_trainers_nor_secrets(number, exit_code):
    torchrun = shell(
        "",
        command=["torchrun", "--no-python", "sh", "/script/idle.sh"],
        volumeMounts=[{"name": "script", "mountPath": "/script"}],
    )
    master = role(torchrun, volumes=[{"name": "script", "secret": {"secretName": "script"}}])
    oarlock = start(pytorch_job(master, nprocPerNode="2"), SCRIPT)
    try:
        folder = eventually(RunFolder.latest)
        eventually(lambda: [log for log in folder.logs() if said(log, "training") == 2], 90)
        family = [each.pid for each in psutil.Process(oarlock.pid).children(recursive=True)]
        assert folder.active
        assert len({os.getsid(pid) for pid in family}) >= 4
    finally:
        os.killpg(oarlock.pid, number)

    assert oarlock.wait() == exit_code
    eventually(lambda: not any(map(is_alive, family)))
    assert not folder.active
    assert list(folder.volumes.iterdir()) == []


def said(log, line):
    return log.path.read_text().splitlines().count(line)
