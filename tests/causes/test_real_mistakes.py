"""One rank of a real PyTorch job goes wrong, with and without torchrun, in both runtimes."""

import os
import sys
from pathlib import Path

import pytest

import oarlock
from tests.support.local import Trial
from tests.support.manifests import kubeflow_job, role
from tests.support.node import apply

SCRIPT = Path(__file__).with_name("one_rank_goes_wrong.py").read_text()


def line_of(code):
    return f"<string>:{SCRIPT[: SCRIPT.index(code)].count(chr(10)) + 1}"


# Each mistake's cause, and what the message must hold. {who} is the culprit.
MISTAKES = {
    "raise": ("Crashed", "{who} failed", line_of('["labels"]'), "KeyError: 'labels'"),
    "cudaoom": ("GpuOutOfMemory", "{who} ran out of GPU memory", line_of("raise torch")),
    "pdb": ("Crashed", "{who} failed", "in load_batch", "BdbQuit"),
    "segv": ("Crashed", "{who} was killed by SIGSEGV"),
    "oom": ("OutOfMemory", "worker-0", "ran out of memory"),
    "exit0": ("LeftEarly", "{who} exited with 0"),
    "block": ("PeerTimeout", "waiting for {who}", line_of("dist.all_reduce")),
    "stop": ("PeerTimeout", "waiting for {who}", line_of("dist.all_reduce")),
    "skip": ("PeerTimeout", "{who} timed out at " + line_of("dist.barrier")),
}
# With no launcher, only a traceback gives a rank's number. The agent has one of a segfault too.
NO_TRACEBACK = ("segv", "exit0", "block", "stop")


def cases(in_ci, but=()):
    return [
        pytest.param(
            launcher, mistake, marks=() if (launcher, mistake) in in_ci else pytest.mark.slow
        )
        for launcher in ("python", "torchrun")
        for mistake in MISTAKES
        if mistake not in but
    ]


def job_with(launcher, mistake):
    """The culprit is in worker-0: rank 3 of 2 x 2 under torchrun, and otherwise rank 1."""
    command = ["python", "-c", SCRIPT, mistake, "1", "10"]
    spec = None
    if launcher == "torchrun":
        command = ["torchrun", "--no-python", "python", "-c", SCRIPT, mistake, "3", "10"]
        spec = {"nprocPerNode": "2"}
    elif mistake == "stop":
        # A container's first process cannot stop itself, so it gets a parent.
        command = ["sh", "-c", '"$@"; exit $?', "sh", *command]
    # Of two ranks in different collectives, neither stands out.
    workers = 2 if (launcher, mistake) == ("python", "skip") else 1
    roles = {
        name: role(size, restart="Never", terminationGracePeriodSeconds=1)
        for name, size in (("Master", 1), ("Worker", workers))
    }
    for replica_spec in roles.values():
        container = replica_spec["template"]["spec"]["containers"][0]
        container["command"] = command
        if mistake == "oom":
            container["resources"] = {"limits": {"memory": "1Gi"}}
    return kubeflow_job("PyTorchJob", "wrong", roles, spec=spec)


def assert_named(launcher, mistake, cause, replica, message, has_agent=False):
    expected, *phrases = MISTAKES[mistake]
    who = "rank 3 (worker-0)" if launcher == "torchrun" else "rank 1 (worker-0)"
    if launcher == "python" and mistake in NO_TRACEBACK and not (has_agent and mistake == "segv"):
        who = "worker-0"
    assert (cause, str(replica)) == (expected, "worker-0"), message
    for phrase in phrases:
        assert phrase.format(who=who).lower() in message.lower()


# A local run has no memory limit, so there "oom" does not end the job.
@pytest.mark.parametrize(("launcher", "mistake"), cases([("torchrun", "exit0")], but=["oom"]))
async def test_a_local_run_names_the_rank_and_the_cause(launcher, mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    state = (await Trial(job_with(launcher, mistake))).state

    culprit = state.history[-1].replica
    assert_named(launcher, mistake, state.cause, culprit, state.message, has_agent=True)


@pytest.mark.kubelet
@pytest.mark.parametrize(("launcher", "mistake"), cases([("torchrun", "raise")]))
def test_the_operator_names_the_rank_and_the_cause(launcher, mistake, live):
    ours = live.wait(live.create(job_with(launcher, mistake)), 240, phase="Failed")["oarlock"]

    assert_named(launcher, mistake, ours["cause"], ours["setbacks"][-1]["replica"], ours["message"])


HIDDEN = Path(__file__).with_name("torchrun-hides-the-real-error.yaml")
NAMED = "worker-0", "shard 17 is corrupt"


@pytest.mark.slow
def test_a_local_why_gives_the_error_that_torchrun_hides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    why = oarlock.run(HIDDEN).why()

    assert why.status.phase == "Failed" and all(text in why.message for text in NAMED)


@pytest.mark.kubelet
def test_why_gives_the_error_that_torchrun_hides(live):
    ours = live.wait(apply(live, HIDDEN), 240, phase="Failed")["oarlock"]

    why = live.oarlock("why", "hidden").stdout
    assert all(text in ours["message"] and text in why for text in NAMED), why
    assert "To enable traceback" not in why
