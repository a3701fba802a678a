"""The loop around the reconcilers: a keyed queue, its workers, and what an error leads to."""

import asyncio
import time
from dataclasses import replace
from functools import lru_cache
from typing import NoReturn

import orjson
import structlog

from oarlock.kinds.settings import Settings
from oarlock.kube.api import Api
from oarlock.kube.errors import Conflict, KubeError, NotFound
from oarlock.kube.lease import LeaseLost
from oarlock.kube.queue import WorkQueue
from oarlock.kube.resources import NODES
from oarlock.model.record import UnreadableRecord
from oarlock.operator import metrics
from oarlock.operator.events import Events
from oarlock.operator.gangs import Capacity
from oarlock.operator.preflight import CannotOperate, Scope
from oarlock.operator.reconciler import Reconciler, Shared, generation
from oarlock.operator.watches import JobKey, Watches

# Large jobs are reconciled less often. Both the cost of a pass and the number of events grow with
# a job's pods, so a delay in proportion to the cost keeps the total linear.
DELAY_PER_EFFORT = 20
MIN_DELAY, MAX_DELAY = 0.02, 2.0

log = structlog.get_logger()

# The jobs that are busy have several passes over one version.
_parse = lru_cache(maxsize=128)(orjson.loads)


class Controller:
    def __init__(self, api: Api, events: Events, scope: Scope, defaults: Settings) -> None:
        self._queue: WorkQueue[JobKey] = WorkQueue()
        self.watches = Watches(api, scope, self._queue.add)
        self._capacity, self._surveys = Capacity(api), NODES not in scope.denied
        config = replace(scope.config, priorities=self.watches.priorities)
        self._shared = Shared(api, events, self.watches, self._capacity, config, defaults)
        self._reconcilers: dict[JobKey, Reconciler] = {}
        metrics.QUEUE_DEPTH.set_function(lambda: len(self._queue))

    async def run(self, workers: int) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._surveys:
                tasks.create_task(self._capacity.run())
            for _ in range(workers):
                tasks.create_task(self._work())

    async def _work(self) -> NoReturn:
        while True:
            key = await self._queue.get()
            try:
                with structlog.contextvars.bound_contextvars(job=str(key)):
                    await self._try(key)
            finally:
                self._queue.done(key)
            await asyncio.sleep(0)  # A long line of idle jobs must not starve the lease.

    async def _try(self, key: JobKey) -> None:
        began = time.perf_counter()
        try:
            wake_at = await self._reconcile(key)
        except (LeaseLost, CannotOperate):
            raise
        except (Conflict, NotFound) as error:
            log.debug("the cache was behind", error=str(error))
            self._queue.retry(key)
        except UnreadableRecord as error:
            log.error(f"leaving the job alone: {error}")
        except Exception as error:
            metrics.RECONCILE_ERRORS.inc()
            is_bug = not isinstance(error, KubeError)
            log.error("the pass failed, and will be retried", error=str(error), exc_info=is_bug)
            self._queue.retry(key)
        else:
            self._queue.forget(key)
            if wake_at is not None:
                self._queue.add_after(key, max(wake_at - time.time(), 0))
        metrics.RECONCILE_TIME.observe(time.perf_counter() - began)

    async def _reconcile(self, key: JobKey) -> float | None:
        """Returns when the job next needs a pass, if nothing changes before."""
        stored = self.watches.jobs[key.kind].get(key.namespace, key.name)
        manifest = _parse(stored.text) if stored else {}
        deleted = not manifest or "deletionTimestamp" in manifest["metadata"]
        if deleted or key.kind.manager(manifest):
            self._reconcilers.pop(key, None)
            return None
        reconciler = self._reconcilers.get(key)
        if reconciler is None or reconciler.generation != generation(manifest):
            reconciler = self._reconcilers[key] = await Reconciler.load(self._shared, key, manifest)
        wake_at = await reconciler.run(manifest)
        if reconciler.spent:
            del self._reconcilers[key]
        if not reconciler.behind:
            delay = min(max(reconciler.effort * DELAY_PER_EFFORT, MIN_DELAY), MAX_DELAY)
            self._queue.hold(key, delay)
        return wake_at
