"""One pass over one job: observe, decide, act, store."""

import time
from dataclasses import dataclass, replace

from oarlock.kinds import record
from oarlock.kinds.cluster.blueprint import Blueprint
from oarlock.kinds.cluster.site import Site
from oarlock.kinds.registry import state_of
from oarlock.kinds.settings import Settings
from oarlock.kube.api import Api
from oarlock.lifecycle import decide
from oarlock.model.cause import Cause
from oarlock.model.job import Json
from oarlock.model.observation import Observation, Obstacle, Pod, Stage
from oarlock.model.plan import Create, Delete, DeleteJob, LookAgain, Plan, Release, Stop
from oarlock.model.problem import InvalidJob
from oarlock.model.state import Phase, State
from oarlock.model.text import one_line
from oarlock.operator import gangs, metrics
from oarlock.operator.batches import Refused, for_each
from oarlock.operator.pods import Pods
from oarlock.operator.preflight import pruning_error
from oarlock.operator.reports import TROUBLE, report
from oarlock.operator.rights import job_resource
from oarlock.operator.supports import Supports
from oarlock.operator.watches import JobKey, Watches

# A change of counts or words waits this long for a transition to carry it.
PROGRESS_DELAY = 3.0
# A huge job is decided again after this many pods, so that it can be stopped on the way up.
CREATES_PER_PASS = 1000
LONGEST_REFUSAL_PAUSE = 10.0
# A gang that is admitted within this time is not worth a survey of the cluster.
GANG_PATIENCE = 2.0


@dataclass(frozen=True, slots=True)
class Cluster:
    """What all jobs share."""

    api: Api
    watches: Watches
    capacity: gangs.Capacity
    site: Site
    defaults: Settings


def edition(manifest: Json) -> object:
    """Differs when the manifest must be loaded again."""
    return [manifest["metadata"].get(key) for key in ("uid", "generation", "labels", "annotations")]


class Reconciler:
    """Serves one edition of one job. It holds nothing that its loss would get wrong."""

    def __init__(self, cluster: Cluster, key: JobKey, manifest: Json) -> None:
        self.edition = edition(manifest)
        # The seconds spent deciding in the last pass, which grow with the size of the job.
        self.effort = 0.0
        self.finished = False
        self._cluster, self._key = cluster, key
        self._blueprint: Blueprint | None = None
        try:
            self._blueprint = Blueprint(key.kind.load(manifest, cluster.defaults), cluster.site)
            self._job = self._blueprint.job
        except InvalidJob as error:
            self._job = key.kind.salvage(manifest, one_line(f"The job is invalid. {error}", 2000))
        self._remark = self._blueprint.workload.remark(cluster.site) if self._blueprint else None
        self._pods = Pods(cluster.api, cluster.watches.pods(key.kind), key, self._job.uid)
        self._supports = Supports(cluster.api, cluster.watches.supports(key.kind), key, self._job)
        self._blocker: Obstacle | None = None
        self._shortfall: Obstacle | None = None
        self._refusals: dict[str, Obstacle] = {}
        self._pause, self._paused_until = 0.0, 0.0
        self._gang_waits_since: float | None = None
        self._unstored_since: float | None = None

    async def run(self, manifest: Json) -> float | None:
        """Returns when the job next needs a pass, if nothing changes before."""
        self.effort = 0.0
        stored = state_of(self._key.kind, manifest)
        state = stored or State()
        self.finished = state.phase.final
        await self._tend_supports(state)
        plan = self._decide(state)
        if LookAgain() in plan.actions:
            if not await self._read_live(manifest, state):
                return time.time()
            plan = self._decide(state, live=True)
        if DeleteJob() in plan.actions:
            await self._delete_job()
            return None
        if await self._act(plan):
            plan = self._decide(state)
        store_at = await self._store(manifest, stored, plan)
        timers = (
            plan.wake_at,
            store_at,
            await self._pods.nudge(),
            self._paused_until if self._refusals or self._blocker else None,
            time.time() if LookAgain() in plan.actions else None,
            self._gang_waits_since
            and time.time() + (gangs.SURVEY_SECONDS / 2 if self._shortfall else GANG_PATIENCE),
        )
        return min(filter(None, timers), default=None)

    def _decide(self, state: State, live: bool = False) -> Plan:
        began = time.perf_counter()
        seen = Observation(
            pods=[self._with_mount_failure(pod) for pod in self._pods.cached()],
            live=live,
            admitted=self._blocker is None and self._is_admitted(),
            obstacle=self._blocker or self._shortfall,
            refusals=self._refusals,
        )
        plan = decide(self._job, state, seen, time.time())
        self.effort += time.perf_counter() - began
        if self._remark and _is_live(plan.state) and self._remark not in plan.state.message:
            message = f"{plan.state.message} {self._remark}"
            return replace(plan, state=replace(plan.state, message=message))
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
        await self._pods.read_live()
        if self._blueprint:
            missing = (
                state.launched - state.succeeded - {pod.replica for pod in self._pods.cached()}
            )
            await self._pods.recover(list(map(self._blueprint.workload.pod_name, missing)))
        live = await self._cluster.api.get(job_resource(kind), namespace, name)
        self._cluster.watches.jobs[kind].remember(live)
        return bool(live["metadata"]["resourceVersion"] == manifest["metadata"]["resourceVersion"])

    async def _tend_supports(self, state: State) -> None:
        if not _is_live(state):
            self._blocker = self._shortfall = self._gang_waits_since = None
            self._refusals = {}
            await self._supports.withdraw(state, self._pods.cached())
        elif self._blueprint and not self._job.suspended:
            if self._blocker is None or time.time() >= self._paused_until:
                try:
                    await self._supports.provide(self._blueprint, self._pods.cached())
                    self._blocker = None
                except Refused as refused:
                    self._blocker = refused.obstacle
                    self._back_off()
            if self._blueprint.gang:
                await self._diagnose_gang(self._blueprint)

    def _is_admitted(self) -> bool:
        return not self._blueprint or gangs.is_admitted(self._blueprint, self._supports.pod_group())

    async def _diagnose_gang(self, blueprint: Blueprint) -> None:
        pods = self._pods.cached()
        unplaced = bool(pods) and all(
            pod.node is None and pod.stage is Stage.PENDING for pod in pods
        )
        if self._is_admitted() and not unplaced:
            self._shortfall = self._gang_waits_since = None
            return
        self._gang_waits_since = self._gang_waits_since or time.time()
        if time.time() - self._gang_waits_since >= GANG_PATIENCE:
            free = await self._cluster.capacity.free_by_node()
            self._shortfall = gangs.diagnose(blueprint, self._supports.pod_group(), free)

    async def _act(self, plan: Plan) -> bool:
        """Returns whether anything was tried."""
        ends = [each for each in plan.actions if isinstance(each, Stop | Delete)]
        releases = [each for each in plan.actions if isinstance(each, Release)]
        creates = [each for each in plan.actions if isinstance(each, Create)][:CREATES_PER_PASS]
        if not creates:
            self._refusals = {}
        elif time.time() < self._paused_until:
            creates = []
        await for_each(ends, self._pods.end)
        if self._blueprint and releases:
            await self._pods.release(self._blueprint, releases)
        if self._blueprint and creates:
            self._refusals = await self._pods.create(self._blueprint, creates)
            if self._refusals:
                self._back_off()
            else:
                self._pause = 0.0
        return bool(ends or creates)

    def _back_off(self) -> None:
        self._pause = min(max(self._pause * 2, 0.25), LONGEST_REFUSAL_PAUSE)
        self._paused_until = time.time() + self._pause

    async def _store(self, manifest: Json, stored: State | None, plan: Plan) -> float | None:
        """Write the status if it is due. Returns when it will be, if it is put off."""
        (kind, namespace, name), now = self._key, time.time()
        status = kind.status(manifest, self._job, plan, now)
        if status == manifest.get("status"):
            self._unstored_since = None
            return None
        self._unstored_since = self._unstored_since or now
        routine = record.KEY in manifest.get("status", ()) and _is_routine(stored, plan.state)
        if routine and now < self._unstored_since + PROGRESS_DELAY:
            return self._unstored_since + PROGRESS_DELAY
        # The version makes the write fail if the job has changed since this plan's reading of it.
        identity = {key: manifest["metadata"][key] for key in ("name", "uid", "resourceVersion")}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity}
        api = self._cluster.api
        written = await api.replace(
            job_resource(kind), namespace, name, body | {"status": status}, subresource="status"
        )
        if record.KEY not in written["status"]:
            raise pruning_error(kind)
        self._cluster.watches.jobs[kind].remember(written)
        self._unstored_since = None
        await report(api, self._key, self._job.uid, stored, plan.state, self._remark)
        return None

    async def _delete_job(self) -> None:
        kind, namespace, name = self._key
        if await self._cluster.api.delete(job_resource(kind), namespace, name, uid=self._job.uid):
            metrics.DELETED.labels(namespace, kind.framework).inc()
        self._cluster.watches.jobs[kind].forget(namespace, name, self._job.uid)


def _is_routine(stored: State | None, state: State) -> bool:
    if stored is None or not _is_live(stored):
        return False
    new_trouble = state.cause is not stored.cause and state.cause in TROUBLE
    return state.only_progress_since(stored) and not new_trouble


def _is_live(state: State) -> bool:
    return not state.phase.final and state.phase is not Phase.SUSPENDED
