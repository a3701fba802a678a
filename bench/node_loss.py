"""Recovery from the loss of a node: real PyTorch ranks, one on each of three real nodes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bench.agent import serving_agents
from bench.figures import Figure, Target
from bench.jobs import NAMESPACE, PYTORCH, RANK_PROGRAMS, RANKS, with_env
from bench.operators import operating, remove_job
from bench.run import Run
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import NODES, PODS, Json
from oarlock.model.text import parse_time
from testbed.environments import environment
from testbed.further_node import FurtherNode, further_nodes_of, power_on, set_capacity
from testbed.node import Node

DEVICE = "example.com/card"
NODE_TIMEOUT = 5
PATIENCE = 300


def _figures(agent: bool) -> tuple[Figure, Figure]:
    title = "Node loss, with the agent" if agent else "Node loss"
    start = Figure(f"{title}: the first start (s)")
    target = Target("oarlock", 1.5, figure=start, label="first start")
    return start, Figure(f"{title}: NotReady + timeout to next all-reduce (s)", (target,))


@asynccontextmanager
async def site(run: Run) -> AsyncIterator[Node]:
    """Four nodes with room for one rank each."""
    with Node(run.new_folder("nodes"), run.dns_cache, quick=True) as first:
        further = [FurtherNode(first, number + 1) for number in range(RANKS)]
        power_on(*further)
        for node in (first, *further):
            node.load_image(PYTORCH.image, environment(PYTORCH.framework))
        for number in range(RANKS + 1):
            set_capacity(first, f"node-{number}", DEVICE, 1)
        yield first


async def recovery(run: Run, first: Node) -> None:
    operator = serving_agents(run.operators["oarlock"], "10.244.0.1:8443")
    async with (
        Api(await load_credentials(str(first.kubeconfig))) as api,
        operating(operator, first, api, first.kubeconfig),
    ):
        # Nobody is timed on a cold disk cache.
        await _start(run, api, "warm-up", agent=False)
        await remove_job(api, PYTORCH.resource, "warm-up")
        for repeat in range(run.repeats):
            await _lose_a_node(run, first, api, f"plain-{repeat}", agent=False)
            await _lose_a_node(run, first, api, f"agent-{repeat}", agent=True)


async def _lose_a_node(run: Run, first: Node, api: Api, name: str, agent: bool) -> None:
    start, recovered = _figures(agent)
    report, seconds = await _start(run, api, name, agent)
    run.record(start, "oarlock", seconds)
    workers = [await api.get(PODS, NAMESPACE, f"{name}-worker-{index}") for index in (0, 1)]
    hosts = {pod["spec"]["nodeName"] for pod in workers}
    victim = next(node for node in further_nodes_of(first) if node.name in hosts)
    victim.off()
    reduced_at = await _all_reduce_after(report, time.time())

    conditions = (await api.get(NODES, None, victim.name))["status"]["conditions"]
    (ready,) = (condition for condition in conditions if condition["type"] == "Ready")
    not_ready_at = parse_time(ready["lastTransitionTime"])
    assert ready["status"] == "Unknown" and not_ready_at
    run.record(recovered, "oarlock", reduced_at - not_ready_at - NODE_TIMEOUT)
    await remove_job(api, PYTORCH.resource, name)
    victim.on()


async def _start(run: Run, api: Api, name: str, agent: bool) -> tuple[Path, float]:
    """Returns the file that the ranks report to, and the seconds to their first all-reduce."""
    report = run.new_folder(name) / "report"
    report.touch()
    submitted_at = time.time()
    await api.create(PYTORCH.resource, NAMESPACE, _job(name, report, agent))
    return report, await _all_reduce_after(report, submitted_at) - submitted_at


async def _all_reduce_after(report: Path, moment: float) -> float:
    """When every rank had finished the first all-reduce of a new group."""
    async with asyncio.timeout(PATIENCE):
        while True:
            times = _reported(report)
            if sum(at > moment for at in times) >= RANKS:
                return max(times)
            await asyncio.sleep(0.2)


def _reported(report: Path) -> list[float]:
    return [float(line.split()[1]) for line in report.read_text().splitlines()]


def _job(name: str, report: Path, agent: bool) -> Json:
    template = PYTORCH.template(name, ["python", str(RANK_PROGRAMS / "pytorch_rank.py"), "train"])
    folder = str(report.parent)
    template["spec"]["volumes"] = [{"name": "report", "hostPath": {"path": folder}}]
    template["spec"]["containers"][0] |= {
        "resources": {"requests": {"cpu": "1"}, "limits": {DEVICE: 1}},
        "volumeMounts": [{"name": "report", "mountPath": folder}],
    }
    env = {"BENCH_REPORT": str(report), "OMP_NUM_THREADS": "1"}
    job = PYTORCH.job(with_env(template, env), RANKS)
    job["metadata"]["annotations"] = {
        "oarlock/node-timeout": f"{NODE_TIMEOUT}s",
        "oarlock/agent": str(agent).lower(),
    }
    return job
