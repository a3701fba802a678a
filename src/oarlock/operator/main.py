"""The operator's process: start, stand by, lead, and stop."""

import asyncio
import gc
import signal
import socket
import uuid
from collections.abc import Sequence
from contextlib import AsyncExitStack

import structlog
import uvloop

from oarlock._version import __version__
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import KubeError
from oarlock.kube.lease import Lease
from oarlock.kube.throttle import RateLimit
from oarlock.operator import metrics
from oarlock.operator.controller import Controller
from oarlock.operator.endpoints import serve_endpoints
from oarlock.operator.events import Events
from oarlock.operator.flags import Flags, parse_flags
from oarlock.operator.logs import configure_logs
from oarlock.operator.preflight import CannotOperate, lease_namespace, survey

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
            serve_endpoints(options, lambda: bool(controller and controller.watches.synced))
        )
        credentials = await load_credentials(options.kubeconfig, options.context)
        rate = RateLimit(options.qps, options.burst) if options.qps else None
        api = await enter(Api(credentials, rate=rate))
        events_api = await enter(Api(credentials, rate=rate))
        # The checks and the lease are exempt from --kube-api-qps, and never queue behind pods.
        side_api = await enter(Api(credentials))
        scope = await survey(side_api, options)
        kinds = ",".join(kind.title for kind in scope.kinds)
        log.info("starting", version=__version__, kinds=kinds, namespace=scope.namespace or "all")
        lease = _lease(side_api, options) if options.leader_elect else None
        if lease:
            api.before_write = events_api.before_write = lease.check
            stack.push_async_callback(lease.release)
        controller = Controller(api, await enter(Events(events_api)), scope, options.defaults)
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
        tasks.create_task(controller.run(workers))


def _lease(api: Api, options: Flags) -> Lease:
    identity = f"{socket.gethostname()}_{uuid.uuid4()}"
    return Lease(api, lease_namespace(api, options), options.lease_name, identity)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
