"""Gives each job that needs it a pass of its loop, and says what an error leads to."""

import asyncio
import time
from dataclasses import replace
from functools import lru_cache, partial

import orjson
import structlog

from oarlock.kinds.kind import Kind
from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError, Conflict, KubeError, NotFound
from oarlock.kube.lease import LeaseLost
from oarlock.kube.queue import WorkQueue
from oarlock.kube.resources import NODES
from oarlock.model.job import Json
from oarlock.model.record import UnreadableRecord
from oarlock.model.settings import Settings
from oarlock.model.timing import TIMING
from oarlock.reconcile.loop import JobLoop
from . import metrics
from .agents.endpoint import Endpoint
from .batches import BUDGET, SPARE_REQUESTS, Budget, Superseded
from .driver import JobDriver, Shared
from .events import Events
from .placement.gangs import Capacity
from .preflight import Scope, StatusPruned, check_crd
from .spec import generation
from .watches import JobKey, StoredJob, Watches
from .workers import MAX_OVERCOMMIT, Workers

# Large jobs are reconciled less often. Both the cost of a pass and the number of events grow with
# a job's pods, so a delay in proportion to the cost keeps the total linear.
DELAY_PER_EFFORT = 20
MIN_DELAY, MAX_DELAY = 0.02, 2.0
# Beyond any of these a job computes on a thread: bytes, replicas, and seconds of its last pass.
HEAVY_BYTES, HEAVY_REPLICAS, HEAVY_EFFORT = 16_384, 2000, 0.05
BUSY_QUEUE = 8

log = structlog.get_logger()

# The jobs that are busy have several passes over one version.
_parse = lru_cache(maxsize=128)(orjson.loads)


def max_in_flight(workers: int) -> int:
    """The most requests that a controller makes at once."""
    return workers * MAX_OVERCOMMIT + SPARE_REQUESTS


class Controller:
    def __init__(
        self, api: Api, events: Events, scope: Scope, defaults: Settings, endpoint: Endpoint
    ) -> None:
        self._queue: WorkQueue[JobKey] = WorkQueue()
        self.watches = Watches(api, scope, self._queue.add)
        self._surveys = NODES not in scope.denied
        config = replace(scope.config, priorities=self.watches.priorities)
        self._shared = Shared(api, events, self.watches, Capacity(api), config, defaults, endpoint)
        self._drivers: dict[JobKey, JobDriver] = {}
        # The kinds whose CRD was replaced by one that prunes our record.
        self._pruning: set[Kind] = set()
        self._spare_requests = asyncio.Semaphore(SPARE_REQUESTS)
        # What was last said of each job whose status cannot say it.
        self._complaints: dict[JobKey, str] = {}
        for depth in (metrics.QUEUE_DEPTH, metrics.WORKQUEUE):
            depth.set_function(lambda: len(self._queue))
        for kind in scope.kinds:
            metrics.announce(kind)

    async def run(self, workers: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._surveys:
                tasks.create_task(self._shared.capacity.run())
            tasks.create_task(self._shared.endpoint.serve(self.watches, self._loop_of, self._queue))
            api = self._shared.api
            await Workers[JobKey](workers, lambda: api.replies).run(self._queue, self._try)

    async def _try(self, key: JobKey) -> None:
        structlog.contextvars.bind_contextvars(job=str(key))
        began = time.perf_counter()
        result = "requeue"
        try:
            wake_at = await self._reconcile(key)
        except LeaseLost:
            raise
        except (Conflict, NotFound) as error:
            log.debug("the cache was behind", error=str(error))
            self._queue.retry(key)
        except Superseded:
            self._queue.add(key)
        except StatusPruned as error:
            self._pruning.add(key.kind)
            self._drop(key)
            self._complain(key, "StatusPruned", f"The job is left alone, since {error}")
            self._queue.add_after(key, TIMING.reference_poll)
        except UnreadableRecord as error:
            self._drop(key)
            self._complain(key, "UnreadableStatus", f"The job is left alone: {error}")
        except Exception as error:
            if isinstance(error, ApiError) and _is_too_large(error):
                why = "The job is too large for its status to be stored: submit a smaller one."
                self._complain(key, "TooLarge", why)
            result = "error"
            is_bug = not isinstance(error, KubeError)
            log.error("the pass failed, and will be retried", error=str(error), exc_info=is_bug)
            self._queue.retry(key)
        else:
            self._queue.forget(key)
            result = "success" if wake_at is None else "requeue_after"
            self._complaints.pop(key, None)
            if wake_at is not None:
                self._queue.add_after(key, max(wake_at - time.time(), 0))
        metrics.count_pass(key.kind, result, time.perf_counter() - began)

    async def _reconcile(self, key: JobKey) -> float | None:
        """Returns when the job next needs a pass, if nothing changes before."""
        stored = self.watches.jobs[key.kind].get(key.namespace, key.name)
        manifest = _parse(stored.text) if stored else {}
        deleted = stored and "deletionTimestamp" in manifest["metadata"]
        if not stored or deleted or key.kind.manager(manifest):
            self._drop(key)
            return None
        if key.kind in self._pruning:
            await check_crd(self._shared.api, key.kind)
            self._pruning.discard(key.kind)
        uid = manifest["metadata"]["uid"]
        if not self._loop_of(key, uid):
            self._drop(key)
            self._drivers[key] = JobDriver(self._shared, key, uid)
        driver = self._drivers[key]
        heavy = driver.effort > HEAVY_EFFORT or len(stored.text) > HEAVY_BYTES
        heavy = heavy or driver.replicas(manifest) > HEAVY_REPLICAS
        has_changed = partial(self._has_changed, stored, manifest)
        BUDGET.set(Budget(self._spare_requests, has_changed, heavy, len(self._queue) > BUSY_QUEUE))
        wake_at = await driver.run(manifest)
        if driver.done:
            self._drop(key)
        if not driver.urgent:
            self._queue.hold(key, min(max(driver.effort * DELAY_PER_EFFORT, MIN_DELAY), MAX_DELAY))
        return wake_at

    def _loop_of(self, key: JobKey, uid: str | None) -> JobLoop | None:
        driver = self._drivers.get(key)
        return driver.loop if driver and driver.uid == uid else None

    def _drop(self, key: JobKey) -> None:
        if driver := self._drivers.pop(key, None):
            driver.close()

    def _has_changed(self, stored: StoredJob, manifest: Json) -> bool:
        kind, namespace, name = stored.key
        latest = self.watches.jobs[kind].get(namespace, name)
        if latest is None or latest is stored:
            return latest is None
        now = _parse(latest.text)
        return "deletionTimestamp" in now["metadata"] or generation(now) != generation(manifest)

    def _complain(self, key: JobKey, reason: str, message: str) -> None:
        stored = self.watches.jobs[key.kind].get(key.namespace, key.name)
        if stored and self._complaints.get(key) != message:
            self._complaints[key] = message
            log.error(message)
            uid = _parse(stored.text)["metadata"]["uid"]
            self._shared.events.emit(key, uid, "Warning", reason, message[:1000])


def _is_too_large(error: ApiError) -> bool:
    """The server has a limit, etcd has another, and so has the connection between them."""
    return error.status == 413 or "too large" in error.message or "larger than max" in error.message
