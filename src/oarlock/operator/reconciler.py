"""One pass over one job: observe, decide, act, store."""

import time
from dataclasses import dataclass, replace

from oarlock.kinds.settings import Settings
from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError
from oarlock.lifecycle import decide
from oarlock.model.cause import Cause
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.observation import Observation, Obstacle, Pod, Stage
from oarlock.model.plan import Create, Delete, DeleteJob, Plan, ReadLive, Release, Stop
from oarlock.model.problem import InvalidJob
from oarlock.model.state import State
from oarlock.model.text import one_line
from oarlock.operator import metrics
from oarlock.operator.batches import Refused, for_each
from oarlock.operator.events import Events
from oarlock.operator.gangs import Capacity, GangStatus
from oarlock.operator.owned import OwnedObjects
from oarlock.operator.permissions import job_resource
from oarlock.operator.pods import Pods
from oarlock.operator.status import Status
from oarlock.operator.watches import JobKey, Watches
from oarlock.pods.build import Builder

# A huge job is decided again after this many pods, so that it can be stopped on the way up.
CREATES_PER_PASS = 1000
MAX_REFUSAL_PAUSE = 10.0


@dataclass(frozen=True, slots=True)
class Cluster:
    """What all jobs share."""

    api: Api
    events: Events
    watches: Watches
    capacity: Capacity
    config: ClusterConfig
    defaults: Settings


def generation(manifest: Json) -> object:
    """Differs when the manifest must be loaded again."""
    return [manifest["metadata"].get(key) for key in ("uid", "generation", "labels", "annotations")]


class Reconciler:
    """Serves one generation of one job. It holds nothing that its loss would get wrong."""

    def __init__(self, cluster: Cluster, key: JobKey, manifest: Json) -> None:
        self.generation = generation(manifest)
        # The seconds spent deciding in the last pass, which grow with the size of the job.
        self.effort = 0.0
        # The last pass left pods to create, and nothing stands in their way.
        self.behind = False
        self.finished = False
        self._cluster, self._key = cluster, key
        self._builder: Builder | None = None
        remark = None
        try:
            workload = key.kind.load(manifest, cluster.defaults)
            self._builder, self._job = Builder(workload, cluster.config), workload.job
            remark = workload.remark(cluster.config)
        except InvalidJob as error:
            self._job = key.kind.without_roles(
                manifest, one_line(f"The job is invalid. {error}", 2000)
            )
        api, watches = cluster.api, cluster.watches
        self._status = Status(api, cluster.events, watches.jobs[key.kind], key, self._job, remark)
        self._pods = Pods(api, watches.pods(key.kind), key, self._job.uid)
        self._supports = OwnedObjects(api, watches.supports(key.kind), key, self._job)
        self._gang = GangStatus()
        # What the server last refused, a supporting object or the pods of a role, and the pause.
        self._blocker: Obstacle | None = None
        self._refusals: dict[str, Obstacle] = {}
        self._pause, self._paused_until = 0.0, 0.0

    async def run(self, manifest: Json) -> float | None:
        """Returns when the job next needs a pass, if nothing changes before."""
        self.effort, self.behind = 0.0, False
        state = self._status.read(manifest)
        self.finished = state.phase.final
        await self._tend_supports(state)
        plan = self._decide(state)
        if ReadLive() in plan.actions:
            if not await self._read_live(manifest, state):
                return time.time()
            plan = self._decide(state, live=True)
        if DeleteJob() in plan.actions:
            await self._delete_job()
            return None
        try:
            if await self._act(plan):
                plan = self._decide(state)
        except ApiError:
            await self._status.store(plan)  # What cannot be done must not hide what is known.
            raise
        timers = (
            plan.wake_at,
            await self._status.store(plan),
            await self._pods.nudge(),
            self._gang.look_again_at,
            self._paused_until if self._refusals or self._blocker else None,
            time.time() if ReadLive() in plan.actions else None,
        )
        return min(filter(None, timers), default=None)

    def _decide(self, state: State, live: bool = False) -> Plan:
        began = time.perf_counter()
        seen = Observation(
            pods=[self._with_mount_failure(pod) for pod in self._pods.cached()],
            live=live,
            admitted=self._blocker is None and self._gang.admitted,
            obstacle=self._blocker or self._gang.obstacle,
            refusals=self._refusals,
        )
        plan = decide(self._job, state, seen, time.time())
        self.effort += time.perf_counter() - began
        return plan

    def _with_mount_failure(self, pod: Pod) -> Pod:
        # A pod gets its address after its volumes, so an older event is then void.
        if pod.stage is Stage.PENDING and pod.node and not (pod.address or pod.obstacle):
            failures = self._cluster.watches.mount_failures.members(pod.uid)
            if words := min((each.message for each in failures), default=None):
                return replace(pod, obstacle=Obstacle(Cause.MISSING_OBJECT, words))
        return pod

    async def _read_live(self, manifest: Json, state: State) -> bool:
        """Returns whether the job is as the cache had it."""
        kind, namespace, name = self._key
        expected = state.launched - state.succeeded - state.failed
        names = map(self._builder.workload.pod_name, expected) if self._builder else ()
        await self._pods.read_live(set(names))
        live = await self._cluster.api.get(job_resource(kind), namespace, name)
        self._cluster.watches.jobs[kind].remember(live)
        return bool(live["metadata"]["resourceVersion"] == manifest["metadata"]["resourceVersion"])

    async def _tend_supports(self, state: State) -> None:
        pods = self._pods.cached()
        if not state.phase.live:
            self._blocker, self._refusals, self._gang = None, {}, GangStatus()
            await self._supports.withdraw(state, pods)
        elif self._builder and not self._job.suspended:
            if self._blocker is None or time.time() >= self._paused_until:
                try:
                    await self._supports.provide(self._builder, pods)
                    self._blocker = None
                except Refused as refused:
                    self._blocker = refused.obstacle
                    self._back_off()
            group = self._supports.pod_group()
            self._gang.judge(self._builder, group, pods, self._cluster.capacity)

    async def _act(self, plan: Plan) -> bool:
        """Returns whether pods may have come or gone."""
        ends = [each for each in plan.actions if isinstance(each, Stop | Delete)]
        releases = [each for each in plan.actions if isinstance(each, Release)]
        creates = [each for each in plan.actions if isinstance(each, Create)][:CREATES_PER_PASS]
        if not creates:
            self._refusals = {}
        elif self._refusals and time.time() < self._paused_until:
            creates = []
        await for_each(ends, self._pods.end)
        if self._builder and releases:
            await self._pods.release(self._builder, releases)
        if self._builder and creates:
            self._refusals = await self._pods.create(self._builder, creates)
            if self._refusals:
                self._supports.look_for_borrowed_again()
                self._back_off()
            else:
                self._pause, self.behind = 0.0, len(creates) == CREATES_PER_PASS
        return bool(ends or creates)

    def _back_off(self) -> None:
        self._pause = min(max(self._pause * 2, 0.25), MAX_REFUSAL_PAUSE)
        self._paused_until = time.time() + self._pause

    async def _delete_job(self) -> None:
        kind, namespace, name = self._key
        if await self._cluster.api.delete(job_resource(kind), namespace, name, uid=self._job.uid):
            metrics.DELETED.labels(namespace, kind.framework).inc()
        self._cluster.watches.jobs[kind].forget(namespace, name, self._job.uid)
