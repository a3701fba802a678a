"""Thousands of imitated agents of one job, on real TLS connections to the real operator."""

import asyncio
import base64
import ssl
import time

import aiohttp
import orjson

from bench.agent import serving_agents
from bench.figures import Figure, Target
from bench.jobs import JOB_LABEL, NAMESPACE, PYTORCH
from bench.operators import free_port, operating
from bench.run import Run
from oarlock.agent import protocol
from oarlock.install.permissions import AGENT_SECRET
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import PODS, SECRETS, Json
from testbed.apiserver import ApiServer

AGENTS = 2000
WINDOW = 6

CPU = Figure("Agents: the operator's CPU for their heartbeats (% of a core)", (Target(plus=10),))
WRITES = Figure("Agents: pods written meanwhile", (Target(plus=0),))
RESTART = Figure("Agents: a crash to the last start order (s)", (Target(plus=2),))


class _Agent:
    """Stops and starts in no time."""

    def __init__(self, rank: int) -> None:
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

    def report(self) -> None:
        age = time.time() - self.started_at
        said: Json = {"attempt": self.attempt, "phase": self.phase, "address": "10.0.0.1"}
        if self.phase != protocol.WAITING:
            said |= {"age": age, "quiet": 0.1, "still": 0.1, "gap": 1, "waits": [[self._rank, 0.2]]}
            said["steps"] = {"count": int(age * 10), "first": age, "last": 0.1, "rate": 10}
        if self.phase == protocol.FAILED:
            said["exit"] = {"code": 137, "age": 0}
        self._link.write(orjson.dumps(said) + b"\n")

    async def _beat(self) -> None:
        while True:
            self.report()
            await asyncio.sleep(self._pace)

    def _obey(self, order: Json) -> None:
        if order.get("do") == "pace":
            self._pace = order["seconds"]
        elif order.get("do") == "restart" and order["attempt"] > self.attempt:
            self.attempt, self.phase = order["attempt"], protocol.WAITING
            self.report()
        elif order.get("do") == "start" and self.phase == protocol.WAITING:
            self.phase, self.started_at = protocol.RUNNING, time.time()
            self.report()


async def swarm(run: Run, _: None) -> None:
    port, size = free_port(), run.scaled(AGENTS)
    operator = serving_agents(run.operators["oarlock"], f"127.0.0.1:{port}")
    with ApiServer(run.new_folder("swarm")) as server:
        server.kubectl("create", "serviceaccount", "default", check=False)
        async with (
            Api(await load_credentials(str(server.kubeconfig))) as api,
            operating(operator, server, api, server.kubeconfig) as process,
            asyncio.timeout(400),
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
            agents, serving = [_Agent(rank) for rank in range(size)], []
            for agent, token in zip(agents, await _tokens(server, list(pods)), strict=True):
                serving.append(tasks.create_task(agent.serve(port, context, token)))
                await asyncio.sleep(0.003)

            await _until_idle(api)
            for _repeat in range(run.repeats):
                before, used = await _versions(api), process.cpu_seconds()
                await asyncio.sleep(WINDOW)
                run.record(CPU, "oarlock", 100 * (process.cpu_seconds() - used) / WINDOW)
                run.record(WRITES, "oarlock", len((await _versions(api)).items() - before.items()))
            for _repeat in range(run.repeats):
                crashed_at, agents[-1].phase = time.time(), protocol.FAILED
                agents[-1].report()
                await asyncio.sleep(10)
                while min(agent.started_at for agent in agents) < crashed_at:  # noqa: ASYNC110
                    await asyncio.sleep(1)
                run.record(RESTART, "oarlock", max(a.started_at for a in agents) - crashed_at)
            for task in serving:
                task.cancel()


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
