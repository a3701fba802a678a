"""The page's files, and the three routes that it reads its data from."""

import asyncio
import importlib.metadata
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from oarlock.client.cluster.connection import Target
from oarlock.client.errors import Error, JobNotFound
from oarlock.client.read.logs import Selection
from oarlock.client.read.reader import JobReader
from oarlock.kube.errors import KubeError
from oarlock.model.events import Notice, Output
from oarlock.model.text import printable
from .guard import add_headers, guard
from .sources import Cluster, Runs
from .views import details

HOST = "127.0.0.1"
# A log opens at this many of its last lines, each of at most this length.
TAIL = 1000
LINE_LENGTH = 2000

_STATIC = Path(__file__).parent / "static"


@asynccontextmanager
async def serving(
    target: Target, port: int, token: str, *, all_namespaces: bool
) -> AsyncIterator[int]:
    """Serve the page, and yield its port. Raises OSError if that is taken."""
    routes = _Routes(Cluster(target, all_namespaces=all_namespaces), Runs())
    app = web.Application(middlewares=[guard(token), _errors_as_text])
    app.on_response_prepare.append(add_headers)
    plotly = importlib.metadata.distribution("plotly").locate_file("plotly/package_data")
    app.router.add_get("/", _file(_STATIC / "index.html"))
    app.router.add_get("/plotly.min.js", _file(Path(str(plotly), "plotly.min.js")))
    app.router.add_static("/static", _STATIC)
    app.router.add_get("/api/jobs", routes.jobs)
    app.router.add_get("/api/job", routes.job)
    app.router.add_get("/api/logs", routes.logs)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    following = asyncio.create_task(routes.cluster.follow())
    try:
        await web.TCPSite(runner, HOST, port).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
        following.cancel()
        with suppress(asyncio.CancelledError):
            await following


class _Routes:
    def __init__(self, cluster: Cluster, runs: Runs) -> None:
        self.cluster = cluster
        self._runs = runs

    async def jobs(self, request: web.Request) -> web.Response:
        local = await asyncio.to_thread(list, self._runs.rows())
        return _json({"cluster": self.cluster.about, "jobs": [*self.cluster.rows(), *local]})

    async def job(self, request: web.Request) -> web.Response:
        return _json(await details(request.query.get("id", ""), self._reader(request)))

    async def logs(self, request: web.Request) -> web.StreamResponse:
        """One JSON object a line, until the job or the attempt ends."""
        replica = request.query.get("replica")
        attempt = request.query.get("attempt", "")
        if not replica or not (attempt == "" or (attempt.isdecimal() and len(attempt) < 10)):
            raise Error("Name one replica, and an attempt by its number or none.")
        selection = Selection.of(None, replica, TAIL, int(attempt) if attempt else None)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})

        async def send(**line: object) -> None:
            await response.write(orjson.dumps(line) + b"\n")

        async with aclosing(self._reader(request).events(selection, follow=True)) as events:
            await response.prepare(request)
            try:
                async for event in events:
                    if isinstance(event, Output) and not event.partial:
                        text = printable(event.text[:LINE_LENGTH])
                        await send(text=text, container=event.container)
                    elif isinstance(event, Notice):
                        await send(notice=printable(event.text))
            except (Error, KubeError) as error:
                await send(notice=str(error))
            except ConnectionResetError:
                pass  # The page has moved on.
        return response

    def _reader(self, request: web.Request) -> JobReader:
        id_ = request.query.get("id", "")
        return (self._runs if id_.startswith("local/") else self.cluster).reader(id_)


@web.middleware
async def _errors_as_text(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except JobNotFound as error:
        raise web.HTTPNotFound(text=str(error)) from None
    except (Error, KubeError) as error:
        raise web.HTTPBadGateway(text=str(error)) from None


def _file(path: Path) -> Handler:
    async def serve(request: web.Request) -> web.FileResponse:
        return web.FileResponse(path)

    return serve


def _json(body: object) -> web.Response:
    return web.Response(body=orjson.dumps(body, default=list), content_type="application/json")
