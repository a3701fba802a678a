"""What the agent saves and costs, with real ranks. Three faults in a row are a figure's samples."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from bench import training
from bench.figures import Figure, Target
from bench.jobs import NAMESPACE, PYTORCH, RANK_PROGRAMS, RANKS, with_env
from bench.operators import Operator, free_port, operating, remove_job
from bench.run import Run
from bench.training import PATIENCE, Group, Site
from oarlock.lifecycle.progress import TRAINED_ENOUGH

HANG_TIMEOUT = 5
CRASH_INTERVAL = 60
PRELOAD = {"oarlock/preload": "torch,torch._dynamo"}

START = Figure("Agent: submit to first all-reduce (s)", (Target("floor", 1.1),))
IN_PLACE = Figure("Agent: crash to next step, in place (s)", (Target("floor", 1.15),))
PRELOADED = Figure(
    "Agent: crash to next step, preloaded (s)",
    (Target("floor", 0.1, figure=IN_PLACE, label="a start by hand"),),
)
# A restart in place that fails is followed by the recovery that a job with no agent has.
LOST_BET = Figure(
    "Agent: crash to next step, when the restart in place fails (s)", (Target("floor", 2),)
)
TORCHRUN = Figure("Agent: crash to next step, preloaded, torchrun (s)", (Target("floor", 0.6),))
HANG = Figure(
    f"Agent: hang to next step, with a timeout of {HANG_TIMEOUT} s (s)",
    (Target("oarlock", plus=HANG_TIMEOUT + 3, figure=PRELOADED, label="a preloaded crash"),),
)
LOST = Figure("Agent: time lost with a crash each minute (%)", (Target(plus=5),))
MEMORY = Figure("Agent: its resident memory (MiB)", (Target(plus=20),))
STEP = Figure("Agent: a step of 10 ms (ms)", (Target("floor", 1.01),))

_PROGRAM = str(RANK_PROGRAMS / "ddp_rank.py")


def serving_agents(operator: Operator, address: str) -> Operator:
    flags = [f"--agent-address={address}", f"--agent-bind-address={address}", "--agent"]
    return replace(operator, argv=lambda elect: [*operator.argv(elect), *flags])


async def start(run: Run, site: Site) -> None:
    operator = serving_agents(run.operators["oarlock"], f"{site.address}:8443")
    await training.starts(replace(run, operators={"oarlock": operator}), site, PYTORCH, START)


async def restart(run: Run, site: Site) -> None:
    async with _job(run, site, "python", {}) as job:
        for _ in range(run.repeats):
            run.record(MEMORY, "oarlock", job.agent_memory())
            await asyncio.sleep(TRAINED_ENOUGH + 2)
            run.record(IN_PLACE, "oarlock", await job.recover_from(signal.SIGKILL))
    await _by_hand(run, "python", IN_PLACE)
    settings = PRELOAD | {"oarlock/hang-timeout": f"{HANG_TIMEOUT}s"}
    async with _job(run, site, "python", settings) as job:
        for figure, fault in ((PRELOADED, signal.SIGKILL), (HANG, signal.SIGSTOP)):
            for _ in range(run.repeats):
                await job.until_parked(RANKS)
                run.record(figure, "oarlock", await job.recover_from(fault))


async def lost_bet(run: Run, site: Site) -> None:
    """The floor is a recovery with new pods, which the same job has from then on."""
    for _ in range(run.repeats):
        async with _job(run, site, "python", {}, {"BENCH_LEFT_OVER": "/tmp/lock"}) as job:
            await asyncio.sleep(TRAINED_ENOUGH + 2)
            run.record(LOST_BET, "oarlock", await job.recover_from(signal.SIGKILL, attempts=2))
            await asyncio.sleep(TRAINED_ENOUGH + 2)
            run.record(LOST_BET, "floor", await job.recover_from(signal.SIGKILL))


async def restart_under_torchrun(run: Run, site: Site) -> None:
    async with _job(run, site, "torchrun", PRELOAD) as job:
        for _ in range(run.repeats):
            await job.until_parked(2 * RANKS)
            run.record(TORCHRUN, "oarlock", await job.recover_from(signal.SIGKILL))
    await _by_hand(run, "torchrun", TORCHRUN)


async def goodput(run: Run, site: Site) -> None:
    """Steps that reached a checkpoint in each minute, against the undisturbed rate."""
    async with _job(run, site, "python", PRELOAD) as job:
        await job.until_parked(RANKS)
        await asyncio.sleep(2)
        rate = await job.rate_over(10)
        for _ in range(run.repeats):
            minute = asyncio.create_task(job.rate_over(CRASH_INTERVAL))
            await job.recover_from(signal.SIGKILL)
            run.record(LOST, "oarlock", max(100 * (1 - await minute / rate), 0))


async def step_cost(run: Run, _: None) -> None:
    command = [sys.executable, str(RANK_PROGRAMS / "timed_steps.py")]
    for contender in run.turns({"peer": 0}):
        argv = [sys.executable, "-m", "oarlock", "run", "--"] * (contender == "oarlock") + command
        output = await asyncio.to_thread(subprocess.check_output, argv, cwd=run.folder, text=True)
        run.record(STEP, contender, float(re.findall(r"ms ([\d.]+)", output)[0]))


class _Job(Group):
    attempt = 0

    async def recover_from(self, fault: signal.Signals, attempts: int = 1) -> float:
        ranks = (p for p in self._processes(self.attempt) if p.environ()["RANK"] == str(RANKS - 1))
        victim, moment = max(ranks, key=psutil.Process.create_time), time.time()
        victim.send_signal(fault)
        self.attempt += attempts
        return await self.all_reduce_after(moment, PATIENCE)

    async def until_parked(self, count: int) -> None:
        """Until the next attempt's interpreters have stopped using the CPU."""
        await asyncio.sleep(TRAINED_ENOUGH + 1)
        before = None
        async with asyncio.timeout(PATIENCE):
            while True:
                used = [process.cpu_times().user for process in self._processes(self.attempt + 1)]
                if len(used) == count and used == before:
                    return
                before = used
                await asyncio.sleep(0.5)

    async def rate_over(self, seconds: float) -> float:
        checkpoint = self.report.with_name("checkpoint")
        first, began = map(float, checkpoint.read_text().split())
        await asyncio.sleep(seconds)
        last, ended = map(float, checkpoint.read_text().split())
        return (last - first) / (ended - began)

    def agent_memory(self) -> float:
        return max(agent.memory_info().rss for agent in self._processes(0, agents=True)) / 2**20

    def _processes(self, attempt: int, agents: bool = False) -> Iterator[psutil.Process]:
        marks = {"BENCH_REPORT": str(self.report), "OARLOCK_ATTEMPT": str(attempt)}
        for process in psutil.Process(int((self.node.folder / "pid").read_text())).children(True):
            with suppress(psutil.Error):
                env = process.environ()
                if marks.items() <= env.items() and ("OARLOCK_AGENT" in env) == agents:
                    yield process


@asynccontextmanager
async def _job(
    run: Run, site: Site, launcher: str, settings: dict[str, str], env: dict[str, str] | None = None
) -> AsyncIterator[_Job]:
    await training.prepare(run, site, PYTORCH)
    report = run.new_folder("agent") / "report"
    report.touch()
    name = f"agent-{free_port()}"
    template = training.reporting_template(PYTORCH, name, [launcher, _PROGRAM], report)
    body = PYTORCH.job(with_env(template, {"PET_NPROC_PER_NODE": "1", **(env or {})}), RANKS)
    body["metadata"]["annotations"] = settings
    operator = serving_agents(run.operators["oarlock"], f"{site.address}:8443")
    async with operating(operator, site.node, site.api, site.node.kubeconfig):
        job = _Job(site.node, report)
        await site.api.create(PYTORCH.resource, NAMESPACE, body)
        try:
            await job.started()
            yield job
        finally:
            await remove_job(site.api, PYTORCH.resource, name)


async def _by_hand(run: Run, launcher: str, figure: Figure) -> None:
    """The same processes, started with no pods."""
    for _ in range(run.repeats):
        report, port, began = run.new_folder("hand") / "report", free_port(), time.time()
        report.touch()
        with ExitStack() as stack:
            for rank in range(RANKS):
                env = PYTORCH.rendezvous(rank, "127.0.0.1", port)
                env |= {f"PET_{name}": env[name] for name in ("MASTER_ADDR", "MASTER_PORT")}
                env |= {"PET_NNODES": str(RANKS), "PET_NODE_RANK": str(rank)}
                env |= {"GLOO_SOCKET_IFNAME": "lo"}
                _spawn(stack, launcher, env | {"BENCH_REPORT": str(report), "OMP_NUM_THREADS": "1"})
            run.record(figure, "floor", await training.all_reduce_after(report, began, PATIENCE))


def _spawn(stack: ExitStack, launcher: str, env: dict[str, str]) -> None:
    argv, quiet = [str(Path(sys.executable).with_name(launcher)), _PROGRAM], subprocess.DEVNULL
    process = subprocess.Popen(argv, env=os.environ | env, stdout=quiet, stderr=quiet)
    stack.enter_context(process)
    stack.callback(process.terminate)
