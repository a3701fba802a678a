"""Many jobs, one wide job, ten times as much of each, and the quiet afterwards."""

import asyncio
import shutil
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from bench.audit import AuditedServer
from bench.driver import IN_FLIGHT, Driver
from bench.figures import Contender, Figure, Target
from bench.jobs import PYTORCH
from bench.operators import Process, operating
from bench.run import Run
from oarlock.kinds.registry import kind_of
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import PODS
from oarlock.model.cluster import ClusterConfig
from oarlock.pods.build import Builder

JOBS, JOB_SIZE, WIDTH, FINISHED = 250, 4, 1000, 5000
# Long enough for every watch to be renewed once.
IDLE_SECONDS = 60
PROBES = 21
# A leader that has not renewed for this long gives the lease up.
RENEW_DEADLINE = 10


@dataclass(frozen=True)
class _Figures:
    created: Figure
    finished: Figure
    cpu: Figure
    others: Figure
    rss: Figure
    writes: Figure
    lease: Figure | None = None
    meanwhile: Figure | None = None


def _figures(title: str, *optional: str, **targets: Target) -> _Figures:
    names = {
        "created": "all pods exist (s)",
        "finished": "created to Succeeded (s)",
        "cpu": "operator CPU (s)",
        "others": "CPU of the API server, etcd and the driver (s)",
        "rss": "peak RSS (MiB)",
        "writes": "API writes a job",
        "lease": "longest without a lease renewal (s)",
        "meanwhile": "a 4-pod job meanwhile has its pods (s)",
    }
    wanted = ("created", "finished", "cpu", "others", "rss", "writes", *optional, *targets)
    return _Figures(
        **{
            key: Figure(f"{title}: {names[key]}", (targets[key],) if key in targets else ())
            for key in wanted
        }
    )


def _tenfold(title: str, base: _Figures, *optional: str) -> _Figures:
    cpu = Target("oarlock", 12, figure=base.cpu, label="a tenth's")
    return _figures(
        title, *optional, cpu=cpu, rss=Target(plus=400), lease=Target(plus=RENEW_DEADLINE)
    )


BURST = _figures(
    "250 x 4",
    finished=Target("peer", 0.75),
    cpu=Target("peer"),
    rss=Target(plus=100),
    writes=Target(plus=12),
)
GATED_BURST = _figures("250 x 4, every gate opened", writes=Target(plus=12))
WIDE = _figures("1 x 1,000", created=Target("floor", 1.5), meanwhile=Target(plus=1))
SAME_PODS = Figure("1 x 1,000: all pods exist, if the floor posts Oarlock's own pods (s)")
LARGE_BURST = _tenfold("2,500 x 4", BURST)
LARGE_WIDE = _tenfold("1 x 10,000", WIDE, "meanwhile")

IDLE_WRITES = Figure("5,000 finished: API writes while idle", (Target(plus=0),))
IDLE_RENEWALS = Figure("5,000 finished: lease renewals while idle")
IDLE_CPU = Figure("5,000 finished: CPU while idle (% of a core)", (Target(plus=1),))
IDLE_RSS = Figure("5,000 finished: peak RSS (MiB)")
EMPTY_LATENCY = Figure("Empty cluster: a new job has its pods (ms)")
# "No slower" allows a tenth for noise.
IDLE_LATENCY = Figure(
    "5,000 finished: a new job has its pods (ms)",
    (Target("oarlock", 1.1, figure=EMPTY_LATENCY, label="empty"),),
)


@dataclass
class Rig:
    """A new API server, one contender on it, and the driver."""

    contender: Contender
    server: AuditedServer
    operator: Process | None
    driver: Driver
    finished: int = 0

    def cpu_of_the_others(self) -> float:
        return self.server.cpu_seconds() + time.process_time()


@asynccontextmanager
async def new_rig(run: Run, contender: Contender, *, elect: bool = False) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        folder = run.new_folder(contender)
        stack.callback(shutil.rmtree, folder / "etcd", ignore_errors=True)
        server = stack.enter_context(AuditedServer(folder))
        credentials = await load_credentials(str(server.kubeconfig))
        api = await stack.enter_async_context(Api(credentials, max_in_flight=IN_FLIGHT))
        process = None
        if operator := run.operators.get(contender):
            process = await stack.enter_async_context(
                operating(operator, server, api, server.operator_kubeconfig, elect=elect)
            )
        driver = Driver(api, process)
        await stack.enter_async_context(driver.watching())
        await server.new_writes()
        yield Rig(contender, server, process, driver)


@dataclass
class Crowded:
    """One rig for each contender, kept so that `idle` finds the jobs that the large burst left."""

    run: Run
    stack: AsyncExitStack
    rigs: dict[Contender, Rig] = field(default_factory=dict)

    async def rig(self, contender: Contender) -> Rig:
        if contender not in self.rigs:
            rig = new_rig(self.run, contender, elect=True)
            self.rigs[contender] = await self.stack.enter_async_context(rig)
        return self.rigs[contender]


@asynccontextmanager
async def crowded(run: Run) -> AsyncIterator[Crowded]:
    async with AsyncExitStack() as stack:
        yield Crowded(run, stack)


async def burst(run: Run, _: None) -> None:
    for contender in run.turns():
        with run.attempt(f"burst, {contender}"):
            async with new_rig(run, contender) as rig:
                await _measure(run, rig, BURST, run.scaled(JOBS), JOB_SIZE)


async def gated_burst(run: Run, _: None) -> None:
    """The driver can outrun the operator, and spare it writes that a kubelet would wait for."""
    for contender in run.turns({"floor": 0}):
        with run.attempt(f"gated, {contender}"):
            async with new_rig(run, contender) as rig:
                rig.driver.respects_gates = True
                await _measure(run, rig, GATED_BURST, run.scaled(JOBS), JOB_SIZE)


async def wide(run: Run, _: None) -> None:
    for contender in run.turns():
        with run.attempt(f"wide, {contender}"):
            async with new_rig(run, contender) as rig:
                await _measure(run, rig, WIDE, 1, run.scaled(WIDTH))
        if contender == "floor":
            with run.attempt("wide, the floor with Oarlock's pods"):
                async with new_rig(run, contender) as rig:
                    await _post_rendered(run, rig, run.scaled(WIDTH))


async def _post_rendered(run: Run, rig: Rig, size: int) -> None:
    """Shows how much of the time is the server's, for pods that have env and a gate."""
    manifest = PYTORCH.job(PYTORCH.template("job-0"), size)
    kind = kind_of(manifest)
    assert kind
    objects = Builder(kind.load(manifest), ClusterConfig()).everything()
    pods = [each for each in objects if each["kind"] == "Pod"]
    began = time.time()
    await rig.driver.post(PODS, pods)
    await rig.driver.until("job-0", size)
    run.record(SAME_PODS, rig.contender, time.time() - began)


async def large_wide(run: Run, _: None) -> None:
    for contender in _large_turns(run, run.large_repeats):
        with run.attempt(f"wide-x10, {contender}"):
            async with new_rig(run, contender, elect=True) as rig:
                await _measure(run, rig, LARGE_WIDE, 1, 10 * run.scaled(WIDTH))


async def large_burst(run: Run, site: Crowded) -> None:
    jobs = 10 * run.scaled(JOBS)
    for contender in _large_turns(run, run.large_repeats - 1):
        with run.attempt(f"burst-x10, {contender}"):
            async with new_rig(run, contender, elect=True) as rig:
                await _measure(run, rig, LARGE_BURST, jobs, JOB_SIZE)
    for contender in _large_turns(run, 1):
        with run.attempt(f"burst-x10, {contender}"):
            await _measure(run, await site.rig(contender), LARGE_BURST, jobs, JOB_SIZE)


async def idle(run: Run, site: Crowded) -> None:
    for contender in _large_turns(run, 1):
        with run.attempt(f"idle, {contender}"):
            rig = await site.rig(contender)
            # What is missing is made up with the cheapest real jobs: those of one pod.
            jobs = [f"old-{index}" for index in range(run.scaled(FINISHED) - rig.finished)]
            run.say(f"  {contender}: {rig.finished} finished jobs, and {len(jobs)} more to run")
            await rig.driver.create(jobs, 1)
            await rig.driver.finish(jobs)
            await _measure_rest(run, rig)
            async with new_rig(run, contender, elect=True) as empty:
                pairs = [(await _probe(empty, n), await _probe(rig, n)) for n in range(PROBES)]
            on_empty, on_crowded = map(statistics.median, zip(*pairs, strict=True))
            run.record(EMPTY_LATENCY, contender, 1000 * on_empty)
            run.record(IDLE_LATENCY, contender, 1000 * on_crowded)


def _large_turns(run: Run, repeats: int) -> Iterator[Contender]:
    return run.turns({"floor": 0, "oarlock": repeats, "peer": repeats if run.large_peer else 0})


async def _measure(run: Run, rig: Rig, figures: _Figures, count: int, size: int) -> None:
    jobs = [f"job-{index}" for index in range(count)]
    cpu_before = rig.operator.cpu_seconds() if rig.operator else 0
    others_before = rig.cpu_of_the_others()
    began = time.time()

    async def create() -> None:
        await rig.driver.create(jobs, size)
        run.record(figures.created, rig.contender, time.time() - began)

    async def interrupt(figure: Figure) -> None:
        await rig.driver.until(jobs[0], max(1, size // 10))
        run.record(figure, rig.contender, await time_to_pods(rig, "meanwhile"))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(create())
        if figures.meanwhile and rig.operator:
            tasks.create_task(interrupt(figures.meanwhile))
    await rig.driver.finish(jobs)
    run.record(figures.finished, rig.contender, time.time() - began)
    run.record(figures.others, rig.contender, rig.cpu_of_the_others() - others_before)
    rig.finished += count
    if not rig.operator:
        return
    writes = await rig.server.new_writes()
    run.record(figures.cpu, rig.contender, rig.operator.cpu_seconds() - cpu_before)
    run.record(figures.rss, rig.contender, rig.operator.peak_rss_mib())
    run.record(figures.writes, rig.contender, writes.by_kind.total() / count)
    run.say(f"  writes: {writes}")
    if figures.lease:
        run.record(figures.lease, rig.contender, writes.longest_without_renewal(began, time.time()))


async def _measure_rest(run: Run, rig: Rig) -> None:
    assert rig.operator
    await rig.server.new_writes()
    began, cpu_before = time.monotonic(), rig.operator.cpu_seconds()
    await asyncio.sleep(run.scaled(IDLE_SECONDS))
    share = (rig.operator.cpu_seconds() - cpu_before) / (time.monotonic() - began)
    writes = await rig.server.new_writes()
    run.record(IDLE_WRITES, rig.contender, writes.by_kind.total())
    run.record(IDLE_RENEWALS, rig.contender, len(writes.renewals))
    run.record(IDLE_CPU, rig.contender, 100 * share)
    run.record(IDLE_RSS, rig.contender, rig.operator.peak_rss_mib())


async def _probe(rig: Rig, index: int) -> float:
    await asyncio.sleep(0.2)  # Let the last probe's status and events drain.
    return await time_to_pods(rig, f"new-{index}")


async def time_to_pods(rig: Rig, job: str) -> float:
    began = time.monotonic()
    await rig.driver.create([job], JOB_SIZE)
    return time.monotonic() - began
