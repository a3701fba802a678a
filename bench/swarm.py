"""Thousands of imitated agents of one job, on real TLS connections to the real operator."""

import asyncio
import base64
import ssl
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context

import aiohttp
import orjson

from bench import crash_logs
from bench.agent import serving_agents
from bench.figures import Figure, Target
from bench.health import slowest_answer
from bench.jobs import JOB_LABEL, NAMESPACE, PYTORCH
from bench.operators import Process, free_port, operating
from bench.run import Run
from oarlock.agent import protocol
from oarlock.install.manifests import AGENT_SECRET
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import PODS, SECRETS, Json
from testbed.apiserver import ApiServer

AGENTS, AGENTS_WITH_LOGS = 2000, 1000
WINDOW = 6
# Long enough for an attempt to count as having trained, so that no back-off follows it.
BETWEEN_CRASHES = 10
PATIENCE = 60

CPU = Figure("Agents: the operator's CPU for their heartbeats (% of a core)", (Target(plus=10),))
WRITES = Figure("Agents: pods written meanwhile", (Target(plus=0),))
RESTART = Figure("Agents: a crash to the last start order (s)", (Target(plus=2),))


def _with_logs(order: str) -> tuple[Figure, ...]:
    title = f"1,000 full logs, the culprit's {order}"
    return (
        Figure(f"{title}: first report to last start order (s)", (Target(plus=3),)),
        Figure(f"{title}: slowest answer of /healthz (s)", (Target(plus=0.2),)),
        Figure(f"{title}: operator CPU meanwhile (s)"),
    )


CULPRIT_FIRST, CULPRIT_LAST = _with_logs("first"), _with_logs("last")


class _Agent:
    """Stops and starts in no time."""

    def __init__(self, rank: int, pod: str) -> None:
        self.pod = pod
        self.attempt, self.phase, self.started_at = 0, protocol.RUNNING, time.time()
        self._rank, self._pace = rank, 1.0

    async def serve(self, port: int, context: ssl.SSLContext, token: str) -> None:
        orders, self._link = await asyncio.open_connection(
            "127.0.0.1", port, ssl=context, server_hostname=protocol.AUDIENCE
        )
        self._link.write(orjson.dumps({"version": protocol.VERSION, "token": token}) + b"\n")
        beating = asyncio.create_task(self._beat())
        try:
            async for line in orders:
                self._obey(orjson.loads(line) if line.strip() else {})
        finally:
            beating.cancel()
            self._link.transport.abort()

    def crash(self, log: bytes = b'""') -> None:
        """`log` is JSON already, since the swarm shares its cores with the operator."""
        self.phase = protocol.FAILED
        self._report(log=orjson.Fragment(log))

    def _report(self, **more: object) -> None:
        age = time.time() - self.started_at
        said: Json = {"attempt": self.attempt, "phase": self.phase, "address": "10.0.0.1"}
        if self.phase != protocol.WAITING:
            said |= {"age": age, "quiet": 0.1, "still": 0.1, "gap": 1, "waits": [[self._rank, 0.2]]}
            said["steps"] = {"count": int(age * 10), "first": age, "last": 0.1, "rate": 10}
        if self.phase == protocol.FAILED:
            said["exit"] = {"code": 1, "age": 0}
        self._link.write(orjson.dumps(said | more) + b"\n")

    async def _beat(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(self._pace)

    def _obey(self, order: Json) -> None:
        if order.get("do") == "pace":
            self._pace = order["seconds"]
        elif order.get("do") == "restart" and order["attempt"] > self.attempt:
            self.attempt, self.phase = order["attempt"], protocol.WAITING
            self._report()
        elif order.get("do") == "start" and self.phase == protocol.WAITING:
            self.phase, self.started_at = protocol.RUNNING, time.time()
            self._report()


@dataclass(frozen=True)
class _Swarm:
    api: Api
    operator: Process
    health_port: int
    agents: list[_Agent]

    def restarted_after(self, moment: float) -> float | None:
        """How long the last agent took to start again, once all have."""
        starts = [agent.started_at - moment for agent in self.agents]
        return max(starts) if min(starts) > 0 else None

    async def check_blame(self, culprit: _Agent) -> None:
        job = await self.api.get(PYTORCH.resource, NAMESPACE, "swarm")
        blamed = job["status"]["oarlock"]["setbacks"][-1]["replica"]
        if f"swarm-{blamed}" != culprit.pod:
            raise RuntimeError(f"{culprit.pod} crashed, and {blamed} was blamed")


async def swarm(run: Run, _: None) -> None:
    async with _connected(run, run.scaled(AGENTS)) as job:
        for _repeat in range(run.repeats):
            before, used = await _versions(job.api), job.operator.cpu_seconds()
            await asyncio.sleep(WINDOW)
            run.record(CPU, "oarlock", 100 * (job.operator.cpu_seconds() - used) / WINDOW)
            run.record(WRITES, "oarlock", len((await _versions(job.api)).items() - before.items()))
        for _repeat in range(run.repeats):
            crashed_at = time.time()
            job.agents[-1].crash()
            await asyncio.sleep(BETWEEN_CRASHES)
            while (seconds := job.restarted_after(crashed_at)) is None:  # noqa: ASYNC110
                await asyncio.sleep(1)
            run.record(RESTART, "oarlock", seconds)


async def full_logs(run: Run, _: None) -> None:
    """Every command fails at once, with one exit code, so only the logs can tell the culprit."""
    async with _connected(run, run.scaled(AGENTS_WITH_LOGS)) as job:
        with ProcessPoolExecutor(1, get_context("spawn")) as prober:
            await asyncio.wrap_future(prober.submit(slowest_answer, job.health_port, 1))
            for turn, figures in enumerate([CULPRIT_FIRST, CULPRIT_LAST] * run.repeats):
                # Another culprit each time, as one that fails again and again gets a new pod.
                victims = list(job.agents)
                culprit = victims.pop((len(victims) // 2 + turn) % len(victims))
                logs = [(a, orjson.dumps(crash_logs.lost_peer(n))) for n, a in enumerate(victims)]
                place = 0 if figures is CULPRIT_FIRST else len(logs)
                logs.insert(place, (culprit, orjson.dumps(crash_logs.own_error(len(victims)))))
                measured = await _crash_all(job, logs, prober)
                await job.check_blame(culprit)
                for figure, value in zip(figures, measured, strict=True):
                    run.record(figure, "oarlock", value)
                await _until_idle(job.api)


async def _crash_all(
    job: _Swarm, logs: list[tuple[_Agent, bytes]], prober: ProcessPoolExecutor
) -> tuple[float, float, float]:
    """Returns the time to the last start order, the slowest answer of /healthz, and the CPU."""

    async def crash() -> tuple[float, float]:
        await asyncio.sleep(0.5)
        crashed_at, used = time.time(), job.operator.cpu_seconds()
        for agent, log in logs:
            agent.crash(log)
        while (seconds := job.restarted_after(crashed_at)) is None:
            if time.time() > crashed_at + PATIENCE:
                raise TimeoutError("some agents got no start order: were their pods made again?")
            await asyncio.sleep(0.1)
        return seconds, job.operator.cpu_seconds() - used

    crashing, slowest = asyncio.create_task(crash()), 0.0
    while not crashing.done():
        probe = prober.submit(slowest_answer, job.health_port, BETWEEN_CRASHES)
        slowest = max(slowest, await asyncio.wrap_future(probe))
    seconds, cpu = crashing.result()
    return seconds, slowest, cpu


@asynccontextmanager
async def _connected(run: Run, size: int) -> AsyncIterator[_Swarm]:
    port, health_port = free_port(), free_port()
    serving = serving_agents(run.operators["oarlock"], f"127.0.0.1:{port}")
    health = f"--health-probe-bind-address=127.0.0.1:{health_port}"
    operator = replace(serving, argv=lambda elect: [*serving.argv(elect), health])
    with ApiServer(run.new_folder("swarm")) as server:
        server.kubectl("create", "serviceaccount", "default", check=False)
        async with (
            Api(await load_credentials(str(server.kubeconfig))) as api,
            operating(operator, server, api, server.kubeconfig) as process,
            asyncio.timeout(200 + 100 * run.repeats),
            asyncio.TaskGroup() as tasks,
        ):
            await api.create(
                PYTORCH.resource, NAMESPACE, PYTORCH.job(PYTORCH.template("swarm"), size)
            )
            while len(pods := await _versions(api)) < size:  # noqa: ASYNC110
                await asyncio.sleep(2)
            secret = await api.get(SECRETS, NAMESPACE, AGENT_SECRET)
            certificate = base64.b64decode(secret["data"]["tls.crt"]).decode()
            context = ssl.create_default_context(cadata=certificate)
            agents, links = [_Agent(rank, pod) for rank, pod in enumerate(pods)], []
            for agent, token in zip(agents, await _tokens(server, list(pods)), strict=True):
                links.append(tasks.create_task(agent.serve(port, context, token)))
                await asyncio.sleep(0.003)
            await _until_idle(api)
            yield _Swarm(api, process, health_port, agents)
            for link in links:
                link.cancel()


async def _versions(api: Api) -> dict[str, str]:
    pods = await api.list(PODS, NAMESPACE, labels=f"{JOB_LABEL}=swarm")
    return {pod["metadata"]["name"]: pod["metadata"]["resourceVersion"] for pod in pods}


async def _until_idle(api: Api) -> None:
    before = None
    while before != (before := await _versions(api)):  # noqa: ASYNC110
        await asyncio.sleep(5)


async def _tokens(server: ApiServer, pods: list[str]) -> list[str]:
    """As a kubelet asks for them."""
    url = f"{server.url}/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default/token"
    connector = aiohttp.TCPConnector(
        ssl=ssl.create_default_context(cafile=server.ca_file), limit=16
    )
    headers = {"Authorization": f"Bearer {server.token}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as http:

        async def token(pod: str) -> str:
            bound = {"apiVersion": "v1", "kind": "Pod", "name": pod}
            spec = {"audiences": [protocol.AUDIENCE], "boundObjectRef": bound}
            async with http.post(url, json={"spec": spec}, raise_for_status=True) as reply:
                return str((await reply.json())["status"]["token"])

        return await asyncio.gather(*map(token, pods))
