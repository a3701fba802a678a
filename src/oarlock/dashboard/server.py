"""The page's files, and the routes that it reads its data from."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from oarlock.client.cluster.connection import Target
from oarlock.client.errors import Error, JobNotFound
from oarlock.client.read.logs import Selection
from oarlock.client.read.status import job_state
from oarlock.kube.errors import KubeError
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.text import printable
from .groups import Curves, compared
from .guard import add_headers, guard
from .sources import Cluster, Runs
from .views import details

HOST = "127.0.0.1"
# A log shows this many of its last lines, each of at most this length.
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
    app.router.add_get("/", _file(_STATIC / "index.html"))
    app.router.add_static("/static", _STATIC)
    app.router.add_get("/api/jobs", routes.jobs)
    app.router.add_get("/api/job", routes.job)
    app.router.add_get("/api/group", routes.group)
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
        self._curves = Curves()

    async def jobs(self, request: web.Request) -> web.Response:
        local = await asyncio.to_thread(list, self._runs.rows())
        return _json({"cluster": self.cluster.about, "jobs": [*self.cluster.rows(), *local]})

    async def job(self, request: web.Request) -> web.Response:
        id_ = request.query.get("id", "")
        with self._source(id_).reading([id_]) as (reader,):
            return _json(await details(id_, reader))

    async def group(self, request: web.Request) -> web.Response:
        id_ = request.query.get("id", "")
        source = self._source(id_)
        rows = (
            source.rows()
            if source is self.cluster
            else await asyncio.to_thread(list, source.rows())
        )
        ids = [row["id"] for row in rows if row["group"] and row["group"]["id"] == id_]
        with source.reading(ids) as readers:
            if not readers:
                raise JobNotFound("There is no such group. Its jobs may have been deleted.")
            members = dict(zip(ids, readers, strict=True))
            return _json(await compared(members, request.query.get("number", ""), self._curves))

    async def logs(self, request: web.Request) -> web.Response:
        """The last lines as they are now, with one that is not yet finished."""
        id_, replica = request.query.get("id", ""), request.query.get("replica")
        attempt = request.query.get("attempt", "")
        if not replica or not (attempt == "" or (attempt.isdecimal() and len(attempt) < 10)):
            raise Error("Name one replica, and an attempt by its number or none.")
        number = int(attempt) if attempt else None
        selection = Selection(replicas=[replica], tail=TAIL, attempt=number, from_volume=False)
        lines: deque[Json] = deque(maxlen=TAIL)
        with self._source(id_).reading([id_]) as (reader,):
            state = job_state(reader.job)
            async with aclosing(reader.events(selection, follow=False)) as events:
                async for event in events:
                    if isinstance(event, Output):
                        text = printable(event.text)
                        cut = max(len(text) - LINE_LENGTH, 0)
                        shown = {"text": text[:LINE_LENGTH], "cut": cut}
                        lines.append(shown | {"container": event.container})
                    elif isinstance(event, Notice):
                        lines.append({"notice": printable(event.text)})
        return _json({"lines": lines, "ended": state.phase.final or selection.is_over(state)})

    def _source(self, id_: str) -> Cluster | Runs:
        return self.cluster if id_.startswith("cluster/") else self._runs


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
