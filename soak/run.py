"""One soak: inject the faults, let the jobs settle, and say what broke."""

import asyncio
import socket
import ssl
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import aiohttp

from soak.checker import Checker
from soak.client import ACCOUNTS, OWNED, PODS, Client, Json, Listener
from soak.faults import Faults
from soak.jobs import KINDS, NAMES, OPT_IN, RANKS, RUNTIME, RUNTIMES, Kind, job_named, kind_of
from soak.world import World
from testbed.apiserver import ApiServer
from testbed.daemon import Daemon

# Each lane has its own jobs. Their next fault often comes while the last is still being answered.
LANES, SECONDS_PER_FAULT = 4, 0.2
FINISH_CHANCE = 0.03
# Above the longest back-off.
SETTLE_SECONDS = 360
_FLAGS = "--namespace=default", "--metrics-bind-address=0", "--health-probe-bind-address=0"


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    pods: int
    # How many commands started again in their pods, by job name.
    starts_in_place: Counter[str]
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
        read_bufsize=2**20,  # A watch sends the agent's ConfigMap as one line.
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for_agents = f"--agent-address={address}", f"--agent-bind-address={address}"
    argv = [*operator, *_FLAGS, *OPT_IN, *for_agents]
    async with session, asyncio.TaskGroup() as tasks:
        world = World(client := Client(session), tasks, checker, seed)
        watches = [
            tasks.create_task(client.watch(path, await client.list(path, listener), listener))
            for path, listener in _listeners(checker, world).items()
        ]
        await client.create(ACCOUNTS, {"metadata": {"name": "default"}})
        await client.create(RUNTIMES, RUNTIME)
        faults = Faults(world, lambda: Daemon(argv, log, env=server.env))

        def goes_on() -> bool:
            return faults.operator.process.poll() is None and not checker.violations

        async def settle() -> None:
            deadline = time.monotonic() + SETTLE_SECONDS
            while goes_on() and time.monotonic() < deadline:
                await asyncio.sleep(1)
                if (
                    len(world.jobs) == len(NAMES)
                    and not world.under_way
                    and not any(checker.unsettled())
                ):
                    return

        async def harass(victims: list[str]) -> None:
            while injected.total() < count and goes_on():
                pause = asyncio.sleep(world.random.expovariate(1 / SECONDS_PER_FAULT))
                happened, _ = await asyncio.gather(_inject(world, faults, victims), pause)
                injected.update(happened)
                if happened and injected.total() % 200 == 0:
                    print(f"{injected.total()} faults so far", file=sys.stderr)

        try:
            for name in NAMES:
                await client.create(kind_of(name).path, job_named(name))
            await settle()
            # A job that cannot start by itself must not be rescued by a fault.
            checker.violations += checker.unsettled()
            await asyncio.gather(*(harass(NAMES[start::LANES]) for start in range(LANES)))
            await settle()
            died = faults.operator.process.poll() is not None
            violations = checker.violations or checker.conclude()
        finally:
            faults.operator.kill()
        for watch in watches:
            watch.cancel()
        world.close()
    bugs = [line for line in log.read_text().splitlines() if '"exception"' in line]
    violations += [f"the operator logged {line}" for line in bugs]
    if died:
        violations.append("the operator exited")
    return Outcome(injected, checker.pods_seen, checker.starts_in_place, violations)


def _listeners(checker: Checker, world: World) -> dict[str, Listener]:
    def see_pod(change: str, pod: Json) -> None:
        checker.see_pod(change, pod)
        world.see_pod(change, pod)

    def see_job(kind: Kind, change: str, job: Json) -> None:
        # Each version of MPIJob shows the jobs of both.
        if kind_of(job["metadata"]["name"]) is kind:
            checker.see_job(change, job)
            world.see_job(change, job)

    return {
        PODS: see_pod,
        **{kind.path: partial(see_job, kind) for kind in KINDS.values()},
        **{path: partial(world.see_owned, path) for path in OWNED},
    }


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
