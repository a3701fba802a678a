"""/metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from oarlock.operator.flags import Flags
from oarlock.operator.preflight import CannotOperate


@asynccontextmanager
async def serve_endpoints(options: Flags, is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(_: web.Request) -> web.Response:
        # A standby is ready too, or a rolling update would wait for it forever.
        return web.Response(text="ok") if is_ready() else web.Response(status=503, text="starting")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    flags = {
        options.metrics_address: "--metrics-bind-address",
        options.probe_address: "--health-probe-bind-address",
    }
    try:
        for address, flag in flags.items():
            try:
                if address:
                    await web.TCPSite(runner, *address).start()
            except OSError as error:
                message = f"cannot listen ({error.strerror}): give {flag} another address, or 0"
                raise CannotOperate(message) from None
        yield
    finally:
        await runner.cleanup()
