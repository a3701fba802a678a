"""Real ranks and real holders of memory. The test stands in for the agents and the operator."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import oarlock
from oarlock.agent.holder import Holder
from tests.support.waiting import eventually

PROGRAMS = Path(__file__).with_name("programs")
_MODULES = (
    "torch._dynamo",
    "torch.distributed.fsdp",
    "torch.distributed.optim",
    "torch.distributed.run",
    "torch.distributed.tensor",
    "numpy.random",
    "oarlock.agent.library.keeping.steps",
)


class Forks:
    def __init__(self, *modules, python=sys.executable):
        env = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONUNBUFFERED": "1"}
        env["PYTHONPATH"] = str(Path(oarlock.__file__).parents[1])
        self._server = subprocess.Popen(
            [python, Path(__file__).with_name("forks.py"), *_MODULES, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | env,
            text=True,
        )

    def ask(self, **request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def close(self):
        self._server.communicate()


class Group:
    """A pod for each rank, or with `torchrun`, as many ranks in each pod as it says."""

    def __init__(self, forks, folder, script="loop.py", ranks=3, torchrun=0, agent=True, **env):
        self._forks, self.folder, self.ranks, self._torchrun = forks, folder, ranks, torchrun
        self.argv = [str(PROGRAMS / script)]
        self.env = {"OARLOCK_KEEP_EVERY": 0, "PHASES": folder / "phases", **env}
        self._pods = ranks // (torchrun or 1)
        self.holders = [self._new_holder() for _ in range(self._pods if agent else 0)]
        self._pids, self.codes, self._attempts = [], {}, 0
        (folder / "phases").mkdir(parents=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        for holder in self.holders:
            holder.close()

    @property
    def log(self):
        """Of the last attempt."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    @property
    def weights(self):
        found = sorted(re.findall(r"rank \d+ weights \w+", self.log))
        assert len(found) == self.ranks, self.log
        return found

    @property
    def status(self):
        return self.holders[0].leading().status

    @property
    def step(self):
        loop = self.holders[0].leading()
        return loop.progress[0] if loop else 0

    def start(self, *arguments, **env):
        self._attempts += 1
        self._log = self.folder / f"{self._attempts}.log"
        for path in (self.folder / "phases").iterdir():
            path.unlink()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._pids, self.codes = [], {}
        for pod in range(self._pods):
            argv, own = [*self.argv, *arguments], {}
            if self._torchrun:
                flags = f"--nnodes={self._pods} --node-rank={pod} --nproc-per-node={self._torchrun}"
                flags += f" --master-port={port} --run-path --start-method=fork"
                argv = ["torchrun", *flags.split(), *argv]
            elif self.ranks > 1:
                own = {"RANK": pod, "LOCAL_RANK": 0, "WORLD_SIZE": self.ranks}
                own |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            if self.holders:
                self.holders[pod].begin_attempt()
                own |= self.holders[pod].variables
            variables = {k: str(v).format(pod=pod) for k, v in (self.env | own | env).items()}
            self._pids.append(self._forks.ask(argv=argv, env=variables, log=str(self._log)))
        return self

    def run(self, *arguments, **env):
        """One attempt, which ends as a whole when a pod fails."""
        self.start(*arguments, **env)
        eventually(lambda: not self.running() or any(self.codes.values()), 120, interval=0.01)
        self.kill()
        return self

    def running(self):
        for pod, pid in enumerate(self._pids):
            if pod not in self.codes and (code := self._forks.ask(poll=pid)) is not None:
                self.codes[pod] = code
        return [pod for pod in range(len(self._pids)) if pod not in self.codes]

    def wait(self):
        eventually(lambda: not self.running(), 120, interval=0.01)
        return self

    def until(self, condition):
        def holds():
            if not ((met := condition()) or self.running()):
                raise RuntimeError(self.log)
            return met

        eventually(holds, 120, interval=0.001)
        return self

    def kill(self):
        doomed = []
        for pod in self.running():
            with suppress(psutil.Error):
                first = psutil.Process(self._pids[pod])
                first.suspend()
                doomed += [*first.children(recursive=True), first]
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        self.wait()
        eventually(lambda: not any(map(_lives, doomed)), 30, interval=0.005)

    def phase(self, rank):
        """What the rank is doing, and its PID."""
        with suppress(FileNotFoundError, ValueError):
            phase, pid = (self.folder / f"phases/{rank}").read_text().split()
            return phase, int(pid)
        return "start", None

    def signal(self, rank, number):
        with suppress(ProcessLookupError):
            os.kill(self.phase(rank)[1], number)

    def slots(self, pod):
        """The descriptors of the pod's memory, to damage it."""
        return [slot for owned in self.holders[pod]._slots.values() for slot in owned]

    def lose_pod(self, pod):
        self.holders[pod].close()
        self.holders[pod] = self._new_holder()

    def _new_holder(self):
        return Holder({"job": "job"})


FAULTS = ("kill", "kill in a save", "kill in a restore", "kill all", "hang", "lose a pod")


def torment(group, count, seed):
    """Run to the end through so many faults, in random order. Returns where they struck."""
    chance, struck = random.Random(seed), Counter()
    faults = [FAULTS[number % len(FAULTS)] for number in range(count)]
    # The first is a plain kill, since a restore needs something that was kept.
    faults[1:] = chance.sample(faults[1:], count - 1)
    reached = 0
    for fault in faults:
        victim = chance.randrange(group.ranks)
        group.start()
        if fault == "kill in a restore":
            group.until(lambda victim=victim: group.phase(victim)[0] != "start")
            time.sleep(chance.uniform(0, 0.02))
        else:
            goal = max(reached, 2) + chance.randint(1, 3)
            group.until(lambda goal=goal: group.step >= goal and group.step > _began(group) + 1)
            if fault == "kill in a save":
                group.until(lambda victim=victim: group.phase(victim)[0] == "save")
            time.sleep(chance.uniform(0, 0.005 if fault == "kill in a save" else 0.03))
            assert _began(group) >= reached - 3, group.log
            reached = group.step
        group.signal(victim, signal.SIGSTOP)
        struck[fault, group.phase(victim)[0]] += 1
        if fault == "hang":
            time.sleep(0.1)  # For its peers to run into it.
        elif fault != "kill all":
            group.signal(victim, signal.SIGKILL)
            time.sleep(0.03)  # For its peers to go on, as far as they can.
        group.kill()
        assert " weights " not in group.log, "the job ended before its faults did"
        if fault == "lose a pod":
            group.lose_pod(victim * len(group.holders) // group.ranks)
    group.run()
    assert _began(group) >= reached - 3, group.log
    return struck


def _began(group):
    return group.status.get("began", 0)


def _lives(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
