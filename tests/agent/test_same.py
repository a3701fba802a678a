"""A program gives the same output, files and exit code with the agent as without it."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from testbed.environments import environment
from tests.agent.jobs import annotated
from tests.support.local import Trial, pytorch_job, role, shell

TRAIN = """
import torch
weight = torch.nn.Parameter(torch.ones(4))
optimizer = torch.optim.SGD([weight], lr=0.1)
def train(step=optimizer.step):
    for _ in range(3):
        weight.sum().backward()
        step()
    print(weight.tolist(), flush=True)
"""
# Scripts that are given to `python job.py`.
PLAIN = {
    "a child's descriptors": """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import os; print(os.listdir('/proc/self/fd'))"])""",
    "what it can see of itself": """
        import gc, os, signal, sys
        print(sys.path, sys.excepthook is sys.__excepthook__, "sitecustomize" in sys.modules)
        print(len(os.listdir("/proc/self/task")), gc.get_threshold(), os.open(".", os.O_RDONLY))
        print([signal.getsignal(n) for n in (1, 2, 3, 10, 13, 15, 23)], signal.set_wakeup_fd(-1))
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []))""",
    "an exception": "raise KeyError('labels') from OSError(5, 'disk')",
    "a segmentation fault": "import ctypes; ctypes.string_at(0)",
    "a fork": """
        import os
        if os.fork() == 0:
            open("child", "w").write("was here")
            raise SystemExit(3)
        print(os.wait()[1])""",
    "threads": """
        import threading
        threads = [threading.Thread(target=print, args=(n,)) for n in range(3)]
        [(thread.start(), thread.join()) for thread in threads]
        print(threading.active_count())""",
    "closed descriptors": """
        import os
        os.closerange(3, 2000)
        files = [os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)]
        files += [os.dup2(files[0], number) for number in range(1000, 1024)]
        if os.fork() == 0:
            [os.write(file, b"x") for file in files]
        else:
            os.wait()
            raise ValueError""",
    "a wait in C": "import ctypes; print(ctypes.PyDLL(None).poll(None, 0, 2500))",
    "a user namespace": "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))",
    "a sub-interpreter": """
        import importlib.util
        if importlib.util.find_spec("_testcapi"):
            print(__import__("_testcapi").run_in_subinterp("print(1)"))""",
    "a group of exceptions": """
        import sys
        if sys.version_info < (3, 11):
            from exceptiongroup import ExceptionGroup
        raise ExceptionGroup("a task failed", [ValueError("the real cause")])""",
}
WITH_TORCH = {
    "finalizers": f"""{TRAIN}
import threading, time
class Cycle:
    def __init__(self):
        self.me, self.state = self, threading.local()
    def __del__(self):
        threads.add(threading.get_ident())
threads = set()
train()
for _ in range(300):
    [Cycle() for _ in range(233)]
    time.sleep(0.01)
print(threads == {{threading.get_ident()}}, __import__("gc").get_threshold())""",
    "a wait in C after a step": f"{TRAIN}\ntrain()\n{PLAIN['a wait in C'].replace('25', '45')}",
    "DataLoader workers": f"""{TRAIN}
if __name__ == "__main__":
    train()
    for method in ("fork", "spawn"):
        options = dict(num_workers=1, multiprocessing_context=method)
        print(list(torch.utils.data.DataLoader(range(2), **options)))""",
    "torch.compile": f"{TRAIN}\ntrain(torch.compile(lambda: optimizer.step(), backend='eager'))",
    "gevent": f"""from gevent import monkey; monkey.patch_all(){TRAIN}
import os, time
if os.fork() == 0:
    train()
    time.sleep(1.5)
    os._exit(0)
print(os.wait()[1])""",
}
SHELLS = {
    "a pipeline": "set -o pipefail; python -c 'print(1); exit(4)' | tee log | cat",
    "a default PYTHONPATH": "PYTHONPATH=${PYTHONPATH:-lib} python job.py",
    "an extended PYTHONPATH": "PYTHONPATH=$PYTHONPATH:lib python job.py",
    "a carefully extended one": "PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}lib python job.py",
    "a replaced PYTHONPATH": "PYTHONPATH=lib python job.py",
    "a search by name": "pgrep -c -s 0 -f 'pgre[p] -c -s'; pgrep -c -s 0 python",
}
TORCHRUN = "python -m torch.distributed.run --standalone --nproc-per-node 1 job.py 2> /dev/null"


async def outcome(folder, script, agent, signals=()):
    folder.mkdir()
    os.chdir(folder)
    Path("job.py").write_text(script[1])
    container = shell("") | {"command": ["bash", "-c", script[0]]}
    job = annotated(pytorch_job(role(container)), agent=agent, stall_after="2s")
    async with Trial(job, folder=str(folder.with_suffix(".run"))) as trial:
        for number in signals:
            await trial.printed("ready", count=signals.index(number) + 1)
            next(iter(trial.run._pods.values()))._trainer._process.signal(number)
    log = (trial.run.folder.path / "logs/master-0/0/pytorch.log").read_text()
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    folder.rename(folder.with_suffix(f".{agent}"))
    trial.run.folder.path.rename(folder.with_suffix(f".run-{agent}"))
    log = re.sub(r"pid=\d+|W\d{4} [\d:.]+ \d+", "", log)
    return log, files, [end.exit_code for end in trial.state.history]


async def assert_same(tmp_path, command, source, signals=()):
    source = re.sub(r"(?m)^ {8}", "", source) if source.startswith("\n" + " " * 8) else source
    control = await outcome(tmp_path / "work", (command, source), "false", signals)

    assert await outcome(tmp_path / "work", (command, source), "true", signals) == control
    assert not re.search("ModuleNotFoundError|SyntaxError|not found", control[0])


@pytest.fixture(
    params=[
        "pytorch",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("oldest", "newest")),
    ]
)
def python(request, monkeypatch):
    """Python 3.11, 3.8 and the newest, each with a PyTorch. The agent runs on it too."""
    folder = environment(request.param) / "bin"
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr("oarlock.local.agent.PYTHON", str(folder / "python"))
    return request.param


@pytest.mark.parametrize("name", PLAIN)
async def test_a_python_program(tmp_path, python, name):
    await assert_same(tmp_path, "exec python job.py", PLAIN[name])


@pytest.mark.parametrize("name", SHELLS)
async def test_a_shell_script(tmp_path, python, name):
    await assert_same(tmp_path, SHELLS[name], "import sys; print(sys.path[1:])")


async def test_a_program_that_handles_signals(tmp_path, python):
    source = """
        import signal, sys, time
        def note(number, _):
            print(number, "ready", flush=True)
            number == signal.SIGTERM and sys.exit(7)
        for number in (signal.SIGUSR2, signal.SIGVTALRM, signal.SIGRTMIN, signal.SIGTERM):
            signal.signal(number, note)
        print("ready", flush=True)
        time.sleep(600)"""
    signals = signal.SIGUSR2, signal.SIGVTALRM, signal.SIGRTMIN, signal.SIGTERM

    await assert_same(tmp_path, "exec python job.py", source, signals)


@pytest.mark.parametrize("name", WITH_TORCH)
@pytest.mark.slow
async def test_a_program_that_trains(tmp_path, python, name):
    program = (
        environment("gevent") / "bin/python"
        if (name, python) == ("gevent", "pytorch")
        else "python"
    )

    await assert_same(tmp_path, f"exec {program} job.py", WITH_TORCH[name])


@pytest.mark.slow
async def test_a_program_under_torchrun(tmp_path, python):
    await assert_same(tmp_path, TORCHRUN, f"{TRAIN}\ntrain()")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("suite", ["signal", "threading", "subprocess", "site"])
async def test_cpythons_own_tests_give_the_same_results(tmp_path, suite):
    pytest.importorskip(f"test.test_{suite}", reason="this Python has no tests")
    results = r"grep -oE '^(FAIL|ERROR): [^)]*|^Ran [0-9]+|^(OK|FAILED).*'"
    command = f"{sys.executable} -m unittest test.test_{suite} 2>&1 | {results}"

    await assert_same(tmp_path, command, "")
