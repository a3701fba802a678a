"""Start and recovery of real ranks on the real kubelet, timed by the ranks' own clocks."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bench.figures import NEVER, Contender, Figure, Target
from bench.jobs import (
    NAMESPACE,
    PYTORCH,
    RANK_PROGRAMS,
    RANKS,
    TENSORFLOW,
    XGBOOST,
    Kind,
    bare_pod,
    with_env,
)
from bench.operators import operating, remove_job
from bench.run import Run
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import NODES, PODS, Json
from testbed.environments import environment
from testbed.node import Node

# For a peer whose init container waits on `nslookup`.
NSLOOKUP_IMAGE = "bench.local/nslookup:1"
KILLS = 3
PAUSE_BETWEEN_KILLS = 3
PATIENCE = 150
# An operator that waits out the usual grace period of 30 s still makes this.
PATIENCE_WITH_HUNG = 50

START = Figure("PyTorch: submit to first all-reduce (s)", (Target("floor", 1.3),))
FLOOR_START = Figure("Recovery: the first start (s)")
RECOVERIES = [
    Figure(
        f"Recovery {kill}: SIGKILL to next all-reduce (s)",
        (Target("floor", 2, figure=FLOOR_START, label="floor's start"),),
    )
    for kill in range(1, KILLS + 1)
]
# With no agent, nothing shows that the survivors save nothing, so they have those 30 s.
HUNG_RECOVERIES = [
    Figure(
        f"Recovery {kill} with hung survivors (s)",
        (Target("oarlock", plus=30 + 5, figure=plain, label=f"recovery {kill}"),),
    )
    for kill, plain in enumerate(RECOVERIES, 1)
]

_serial = itertools.count(1)


@dataclass(frozen=True)
class Site:
    node: Node
    api: Api
    address: str
    prepared: set[Kind] = field(default_factory=set)


@asynccontextmanager
async def site(run: Run) -> AsyncIterator[Site]:
    with Node(run.new_folder("node"), run.dns_cache) as node:
        node.load_image(NSLOOKUP_IMAGE, Path(__file__).with_name("nslookup"))
        async with Api(await load_credentials(str(node.kubeconfig))) as api:
            (machine,) = await api.list(NODES)
            yield Site(node, api, machine["status"]["addresses"][0]["address"])


async def start(run: Run, site: Site) -> None:
    await starts(run, site, PYTORCH, START)


async def start_tensorflow(run: Run, site: Site) -> None:
    await starts(run, site, TENSORFLOW, Figure("TFJob: submit to first all-reduce (s)"))


async def start_xgboost(run: Run, site: Site) -> None:
    await starts(run, site, XGBOOST, Figure("XGBoostJob: submit to first all-reduce (s)"))


async def recovery(run: Run, site: Site) -> None:
    await prepare(run, site, PYTORCH)
    for contender in run.turns({"peer": run.peer_repeats}):
        with run.attempt(f"recovery, {contender}"):
            async with _training(run, site, contender, PYTORCH) as group:
                run.record(FLOOR_START, contender, await group.started())
                if contender != "floor":
                    await _recover(run, contender, group, RECOVERIES, PATIENCE)


async def hung_recovery(run: Run, site: Site) -> None:
    await prepare(run, site, PYTORCH)
    for contender in run.turns({"floor": 0, "peer": run.peer_repeats}):
        with run.attempt(f"hung, {contender}"):
            async with _training(run, site, contender, PYTORCH, "hang") as group:
                await group.started()
                await _recover(run, contender, group, HUNG_RECOVERIES, PATIENCE_WITH_HUNG)


class Group:
    """The ranks of one job, as seen through the file that they report to."""

    def __init__(self, node: Node, report: Path) -> None:
        self.node = node
        self.report = report
        self._submitted = time.time()

    async def started(self) -> float:
        seconds = await self.all_reduce_after(self._submitted, PATIENCE)
        if seconds == NEVER:
            raise TimeoutError(f"no all-reduce within {PATIENCE} s of submission")
        return seconds

    async def all_reduce_after(self, moment: float, patience: float) -> float:
        return await all_reduce_after(self.report, moment, patience)

    def kill_last_worker(self) -> float:
        """Return the time of the kill. Only the node's own descendants are looked at."""
        marks = {"BENCH_REPORT": str(self.report), "RANK": str(RANKS - 1)}
        node = psutil.Process(int((self.node.folder / "pid").read_text()))
        for process in node.children(recursive=True):
            with suppress(psutil.Error):
                if marks.items() <= process.environ().items():
                    moment = time.time()
                    process.kill()
                    return moment
        raise ProcessLookupError("the last worker is not running")


async def all_reduce_after(report: Path, moment: float, patience: float) -> float:
    """Seconds from `moment` until every rank had finished the all-reduce of a new group."""
    while time.time() < moment + patience:
        latest = dict(
            line.split() for line in (await asyncio.to_thread(report.read_text)).splitlines()
        )
        waits = [float(when) - moment for when in latest.values()]
        if len(waits) == RANKS and min(waits) > 0:
            return max(waits)
        await asyncio.sleep(0.2)
    return NEVER


async def starts(run: Run, site: Site, kind: Kind, figure: Figure) -> None:
    await prepare(run, site, kind)
    for contender in run.turns(None if kind is PYTORCH else {"peer": 0}):
        with run.attempt(f"start of a {kind.resource.kind}, {contender}"):
            async with _training(run, site, contender, kind) as group:
                run.record(figure, contender, await group.started())


async def _recover(
    run: Run, contender: Contender, group: Group, figures: list[Figure], patience: float
) -> None:
    for figure in figures:
        await asyncio.sleep(PAUSE_BETWEEN_KILLS)
        seconds = await group.all_reduce_after(group.kill_last_worker(), patience)
        run.record(figure, contender, seconds)
        if seconds == NEVER:
            return


async def prepare(run: Run, site: Site, kind: Kind) -> None:
    """Load the image and start it once, so that nobody is timed on a cold disk cache."""
    if kind not in site.prepared:
        site.node.load_image(kind.image, environment(kind.framework))
        async with _training(run, site, "floor", kind) as group:
            await group.started()
        site.prepared.add(kind)


@asynccontextmanager
async def _training(
    run: Run, site: Site, contender: Contender, kind: Kind, mode: str = "train"
) -> AsyncIterator[Group]:
    # A name and ports that were never used: DNS and the kernel both remember old ones.
    serial = next(_serial)
    name, port = f"train-{serial}", 20000 + RANKS * serial
    report = run.new_folder(name) / "report"
    report.touch()
    command = ["python", str(RANK_PROGRAMS / f"{kind.framework}_rank.py"), mode]
    template = reporting_template(kind, name, command, report)
    node, api = site.node, site.api
    async with AsyncExitStack() as stack:
        if contender == "floor":
            template["spec"]["hostNetwork"] = True
            envs = [kind.rendezvous(rank, site.address, port) for rank in range(RANKS)]
            bodies = [bare_pod(with_env(template, env), rank) for rank, env in enumerate(envs)]
            resource = PODS
        else:
            # Spare it the wait for a lease that its killed predecessor holds.
            node.kubectl("delete", "leases,endpoints", "--field-selector=metadata.name!=kubernetes")
            await stack.enter_async_context(
                operating(run.operators[contender], node, api, node.kubeconfig)
            )
            bodies, resource = [kind.job(template, RANKS)], kind.resource
        group = Group(node, report)
        await asyncio.gather(*(api.create(resource, NAMESPACE, body) for body in bodies))
        stack.push_async_callback(remove_job, api, None if resource is PODS else resource, name)
        yield group


def reporting_template(kind: Kind, name: str, command: list[str], report: Path) -> Json:
    template = kind.template(name, command)
    spec, folder = template["spec"], str(report.parent)
    spec["volumes"] = [{"name": "report", "hostPath": {"path": folder}}]
    spec["containers"][0]["volumeMounts"] = [{"name": "report", "mountPath": folder}]
    return with_env(template, {"BENCH_REPORT": str(report), "OMP_NUM_THREADS": "1"})
