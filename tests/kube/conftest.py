import asyncio
import uuid
from collections import deque
from contextlib import suppress

import orjson
import pytest
import yaml
from aiohttp import web

from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials


class ScriptedServer:
    """Answers requests from a script, for faults that a real server cannot make on demand."""

    def __init__(self):
        self.requests = []
        self.connections = set()
        self.script = deque()
        self.otherwise = self.hang

    async def handle(self, request):
        await request.read()
        self.requests.append(request)
        self.connections.add(request.transport)
        return await (self.script.popleft() if self.script else self.otherwise)(request)

    def reply(self, body=None, status=200, headers=None, after=None):
        async def step(_):
            if after:
                await after.wait()
            return web.json_response(body or {}, status=status, headers=headers)

        self.script.append(step)

    def page(self, items, version, more="", after=None):
        metadata = {"resourceVersion": str(version), "continue": more}
        self.reply({"metadata": metadata, "items": items}, after=after)

    def stream(self, *parts, stay_open=False, after=None):
        """Each part is raw bytes, or a watch event as (type, object)."""

        async def step(request):
            response = web.StreamResponse()
            await response.prepare(request)
            if after:
                await after.wait()
            for part in parts:
                if isinstance(part, tuple):
                    part = orjson.dumps({"type": part[0], "object": part[1]}) + b"\n"
                await response.write(part)
            if stay_open:
                await self.hang(request)
            return response

        self.script.append(step)

    @staticmethod
    async def hang(_):
        await asyncio.Event().wait()


@pytest.fixture
async def server():
    scripted = ScriptedServer()
    runner = web.ServerRunner(
        web.Server(scripted.handle, handler_cancellation=True), shutdown_timeout=0.01
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    scripted.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield scripted
    await runner.cleanup()


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def kubeconfig(tmp_path):
    """Writes a file with one context, and returns its path."""

    def write(cluster, user=None):
        context = {"cluster": "c", "user": "u"}
        document = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": context}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {}}],
        }
        path = tmp_path / "kubeconfig"
        path.write_text(yaml.safe_dump(document))
        return str(path)

    return write


@pytest.fixture
async def scripted_credentials(server, kubeconfig):
    return await load_credentials(kubeconfig({"server": server.url}))


@pytest.fixture
async def scripted(scripted_credentials):
    async with Api(scripted_credentials) as api:
        yield api


@pytest.fixture
async def api(apiserver):
    async with Api(await load_credentials(str(apiserver.kubeconfig))) as api:
        yield api


@pytest.fixture
async def namespace(api):
    name = f"kube-{uuid.uuid4().hex[:8]}"
    await api.create(await api.resource_for("v1", "Namespace"), None, {"metadata": {"name": name}})
    return name


@pytest.fixture
async def background():
    """Starts tasks that end with the test. List it after the `Api` that they use."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
