"""One soak: inject the faults, let the jobs settle, and say what broke."""

import asyncio
import ssl
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from soak.checker import Checker
from soak.client import JOBS, PODS, SERVICES, Client, Listener
from soak.faults import Faults
from soak.world import RANKS, World, job_named
from testbed.apiserver import ApiServer
from testbed.daemon import Daemon

JOB_COUNT = 16
# Each lane has its own jobs. Their next fault often comes while the last is still being answered.
LANES, SECONDS_PER_FAULT = 4, 0.2
FINISH_CHANCE = 0.03
# Above the longest back-off.
SETTLE_SECONDS = 360
_FLAGS = "--enable-scheme=pytorchjob", "--metrics-bind-address=0", "--health-probe-bind-address=0"


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    pods: int
    violations: list[str]


async def soak(server: ApiServer, operator: Sequence[str], count: int, seed: int) -> Outcome:
    """The server needs the CRDs, and its default namespace must have no jobs."""
    log = server.folder / "log" / "soak-operator.log"
    checker, injected = Checker(RANKS), Counter[str]()
    session = aiohttp.ClientSession(
        server.url,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=server.ca_file)),
        headers={"Authorization": f"Bearer {server.token}"},
        timeout=aiohttp.ClientTimeout(total=None),
    )
    argv = [*operator, *_FLAGS, "--namespace=default"]
    async with session, asyncio.TaskGroup() as tasks:
        world = World(client := Client(session), tasks, seed)
        listeners: dict[str, list[Listener]] = {
            PODS: [checker.see_pod, world.see_pod],
            JOBS: [checker.see_job, world.see_job],
            SERVICES: [world.see_service],
        }
        watches = [
            tasks.create_task(client.watch(path, await client.version(path), *listeners[path]))
            for path in listeners
        ]
        faults = Faults(world, lambda: Daemon(argv, log, env=server.env))

        def goes_on() -> bool:
            return faults.operator.process.poll() is None and not checker.violations

        async def settle() -> None:
            deadline = time.monotonic() + SETTLE_SECONDS
            while goes_on() and time.monotonic() < deadline:
                await asyncio.sleep(1)
                if not world.under_way and not any(checker.unsettled()):
                    return

        async def harass(victims: list[str]) -> None:
            while injected.total() < count and goes_on():
                pause = asyncio.sleep(world.random.expovariate(1 / SECONDS_PER_FAULT))
                happened, _ = await asyncio.gather(_inject(world, faults, victims), pause)
                injected.update(happened)
                if happened and injected.total() % 200 == 0:
                    print(f"{injected.total()} faults so far", file=sys.stderr)

        try:
            names = [f"job-{number}" for number in range(JOB_COUNT)]
            for name in names:
                await client.create(JOBS, job_named(name))
            await settle()
            await asyncio.gather(*(harass(names[start::LANES]) for start in range(LANES)))
            await settle()
            died = faults.operator.process.poll() is not None
            violations = checker.violations or checker.conclude()
        finally:
            faults.operator.kill()
        for watch in watches:
            watch.cancel()
    bugs = [line for line in log.read_text().splitlines() if '"exception"' in line]
    violations += [f"the operator logged {line}" for line in bugs] + ["the operator exited"] * died
    return Outcome(injected, checker.pods_seen, violations)


async def _inject(world: World, faults: Faults, names: list[str]) -> list[str]:
    """Choose a fault, and then a job that it can befall. Returns its name, if one happened."""
    (fault,) = world.random.choices(list(faults.weights), list(faults.weights.values()))
    for name in world.random.sample(names, len(names)):
        job = world.jobs.get(name, {})
        phase = job.get("status", {}).get("oarlock", {}).get("phase")
        # With an operator that has fallen behind, faults would pile up on jobs that it never saw.
        if not job or (phase is None and world.random.random() < 0.8):
            continue
        if phase == "Succeeded" and fault != faults.wipe_status:
            await faults.create_again(job)
        elif phase == "Running" and world.random.random() < FINISH_CHANCE:
            await faults.finish(job)
        elif await fault(job):
            return [fault.__name__.replace("_", " ")]
    return []
