"""The operator's process: start, stand by, lead and stop, with its logs and HTTP endpoints."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import structlog
import uvloop
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from structlog.typing import EventDict, Processor

from oarlock._version import __version__
from oarlock.install.flags import Flags, parse_flags
from oarlock.install.manifests import LEASE_NAME
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import KubeError
from oarlock.kube.lease import Lease
from oarlock.kube.throttle import RateLimit
from oarlock.model.text import printable
from oarlock.model.timing import TIMING
from . import metrics
from .agents.endpoint import Endpoint
from .agents.trust import Trust
from .controller import Controller, max_in_flight
from .events import Events
from .preflight import CannotOperate, lease_namespace, survey

log = structlog.get_logger()


def main(argv: Sequence[str]) -> int:
    options = parse_flags(argv)
    configure_logs(options.log_format, options.log_level)
    # The caches hold many objects and no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    status = 0
    try:
        uvloop.run(_until_signalled(options))
        log.info("stopped")
    except* (CannotOperate, KubeError) as errors:
        log.error(str(_first(errors)))
        status = 1
    except* Exception:
        log.exception("the operator failed")
        status = 1
    return status


async def _until_signalled(options: Flags) -> None:
    operating = asyncio.create_task(_operate(options))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, operating.cancel)
    await asyncio.wait([operating])
    if not operating.cancelled():
        operating.result()


async def _operate(options: Flags) -> None:
    controller: Controller | None = None
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(
            _serve_endpoints(
                options, lambda: controller.watches.trouble if controller else "starting"
            )
        )
        credentials = await load_credentials(options.kubeconfig, options.context)
        rate = RateLimit(options.qps, options.burst) if options.qps else None
        client = partial(Api, credentials, count=metrics.count_request)
        api = await enter(client(rate=rate, max_in_flight=max_in_flight(options.workers)))
        events_api = await enter(client(rate=rate))
        # The checks and the lease are exempt from --kube-api-qps, and never queue behind pods.
        side_api = await enter(client())
        scope = await survey(side_api, options)
        kinds = ",".join(kind.title for kind in scope.kinds)
        log.info("starting", version=__version__, kinds=kinds, namespace=scope.namespace or "all")
        lease = None
        if options.leader_elect:
            identity = f"{socket.gethostname()}_{uuid.uuid4()}"
            lease = Lease(
                side_api,
                lease_namespace(api, options),
                options.lease_name,
                identity,
                duration=TIMING.lease_duration,
                renew_deadline=TIMING.renew_deadline,
                retry=TIMING.retry_period,
            )
            api.before_write = events_api.before_write = lease.check
            stack.push_async_callback(lease.release)
        trust = Trust(side_api, lease_namespace(api, options))
        endpoint = Endpoint(options.agent_address, options.agent_bind_address, trust)
        events = await enter(Events(events_api))
        controller = Controller(api, events, scope, options.defaults, endpoint)
        await _lead(controller, lease, options.workers)


async def _lead(controller: Controller, lease: Lease | None, workers: int) -> None:
    """A standby keeps its caches warm, so it acts as soon as it has the lease."""
    async with asyncio.TaskGroup() as tasks:
        for cache in controller.watches.all:
            tasks.create_task(cache.run())
        for cache in controller.watches.all:
            await cache.synced.wait()
        if lease:
            log.info("standing by for the lease")
            await lease.acquire()
            tasks.create_task(lease.keep())
        log.info("leading")
        metrics.LEADER.set(1)
        metrics.UPSTREAM_LEADER.labels(LEASE_NAME).set(1)
        tasks.create_task(controller.run(workers))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@asynccontextmanager
async def _serve_endpoints(options: Flags, trouble: Callable[[], str]) -> AsyncIterator[None]:
    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readiness(_: web.Request) -> web.Response:
        # A standby is ready too, or a rolling update would wait for it forever.
        return web.Response(status=503, text=why) if (why := trouble()) else web.Response(text="ok")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", health), web.get("/readyz", readiness)]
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


def configure_logs(form: str | None, level: str) -> None:
    """One format for every log line, those of libraries and warnings too."""
    as_text = form == "text" or (form is None and sys.stderr.isatty())
    stamp: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
    ]
    order = ["time", "level", "job", "event"]
    render: list[Processor] = (
        [_printable, structlog.processors.LogfmtRenderer(key_order=order, drop_missing=True)]
        if as_text
        else [structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*stamp, structlog.stdlib.add_logger_name],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            *render,
        ],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[*stamp, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLogger().level),
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )


def _printable(_: object, __: str, event: EventDict) -> EventDict:
    return {key: printable(str(value)) for key, value in event.items()}
