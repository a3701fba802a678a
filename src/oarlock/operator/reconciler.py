"""One pass over one job: observe, decide, act, store."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import structlog

from oarlock.kinds.kind import MissingReference
from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError, Forbidden, NotFound
from oarlock.kube.resources import EVENTS
from oarlock.lifecycle import decide
from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.observation import Observation, Pod, Stage, Stray
from oarlock.model.plan import Create, Delete, DeleteJob, Plan, ReadLive, Release, Stop
from oarlock.model.problem import InvalidJob
from oarlock.model.settings import Settings
from oarlock.model.state import Phase, State
from oarlock.model.text import one_line
from oarlock.model.timing import TIMING
from oarlock.operator import metrics
from oarlock.operator.agents.jobs import Agents
from oarlock.operator.batches import Refused, for_each
from oarlock.operator.events import Events
from oarlock.operator.logs import Logs
from oarlock.operator.owned import OwnedObjects
from oarlock.operator.placement.claims import Turn
from oarlock.operator.placement.gangs import Capacity, GangStatus
from oarlock.operator.placement.node_health import with_node_health
from oarlock.operator.pods import Pods
from oarlock.operator.rivals import Rival
from oarlock.operator.share import compute
from oarlock.operator.status import StatusWriter
from oarlock.operator.watches import JobKey, Watches
from oarlock.pods.build import Builder
from oarlock.pods.gang import fallback_note

# A huge job is decided again after this many pods, so that it can be stopped on the way up.
CREATES_PER_PASS = 1000

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Shared:
    """What all jobs share."""

    api: Api
    events: Events
    watches: Watches
    capacity: Capacity
    config: ClusterConfig
    defaults: Settings
    agents: Agents


def generation(manifest: Json) -> object:
    """Differs when the manifest must be loaded again."""
    return [manifest["metadata"].get(key) for key in ("uid", "generation", "labels", "annotations")]


class Reconciler:
    """Serves one generation of one job. Dropping it loses nothing that is not stored."""

    def __init__(self, shared: Shared, key: JobKey, manifest: Json, referenced: list[Json]) -> None:
        self.generation = generation(manifest)
        # The seconds spent deciding in the last pass, which grow with the size of the job.
        self.effort = 0.0
        # The last pass left pods to create, and nothing stands in their way.
        self.behind = False
        # It is not worth keeping: the job has ended, or must be loaded again.
        self.spent = False
        self._shared, self._key = shared, key
        self._builder: Builder | None = None
        self._note: str | None = None
        # What we doubt in the manifest, and leave to the API server to judge.
        self._doubts, self._warned, self._judged = "", False, False
        try:
            workload = key.kind.load(manifest, shared.defaults, referenced, strict=False)
            self._builder, self._job = Builder(workload, shared.config), workload.job
            self._note = fallback_note(workload, shared.config)
            doubts = (str(problem) for problem in workload.problems if problem.advisory)
            self._doubts = one_line("; ".join(doubts), 1000)
        except MissingReference as error:
            why = Obstacle(Cause.MISSING_OBJECT, one_line(f"The job waits for an object. {error}"))
            self._job = key.kind.load_blocked(manifest, why)
        except InvalidJob as error:
            why = Obstacle(Cause.INVALID, one_line(f"The job is invalid. {error}", 2000))
            self._job = key.kind.load_blocked(manifest, why)
        api, watches = shared.api, shared.watches
        self._status = StatusWriter(api, shared.events, watches.jobs[key.kind], key, self._job)
        self._pods = Pods(api, watches.pods(key.kind), key, self._job.uid)
        self._owned = OwnedObjects(api, watches.owned(key.kind), key, self._job)
        self._logs = Logs(api, key, self._job)
        self._rival = Rival(api, key, partial(shared.events.emit, key, self._job.uid, "Warning"))
        # What the last decision was taken on.
        self._seen = Observation()
        self._announce = partial(shared.events.changed, key, self._job.uid)
        self._gang = GangStatus()
        self._turn = Turn(watches.turns, key, self._builder, manifest) if self._builder else None
        self._unlabelled: list[Stray] = []
        # What the server last refused, an owned object or the pods of a role, and the back-off.
        self._object_error: Obstacle | None = None
        self._create_errors: dict[str, Obstacle] = {}
        self._pause, self._paused_until = 0.0, 0.0

    @property
    def size(self) -> int:
        return len(self._job.replicas)

    @classmethod
    async def load(cls, shared: Shared, key: JobKey, manifest: Json) -> Self:
        referenced = []
        for resource, name, *_ in key.kind.references(manifest):
            with suppress(NotFound) if resource.namespaced else suppress(NotFound, Forbidden):
                referenced.append(await shared.api.get(resource, key.namespace, name))
        # The constructor may run on a thread, so it changes nothing that is shared.
        reconciler = await compute(cls, shared, key, manifest, referenced)
        if not reconciler._turn:
            shared.watches.turns.withdraw(key)
        return reconciler

    async def run(self, manifest: Json) -> float | None:
        """Returns when the job next needs a pass, if nothing changes before."""
        self.effort, self.behind = 0.0, False
        self._agents = self._shared.agents.of(self._key, manifest)
        state = await compute(self._status.read, manifest)
        if until := await self._rival.holds_until(manifest, state, self._pods.cached()):
            return until
        state = self._rival.with_our_counts(state)
        # Nothing watches the objects that a manifest names, so a missing one is polled.
        polls = self._job.blocked is not None and self._job.blocked.cause is Cause.MISSING_OBJECT
        self.spent = state.phase.final or polls
        if not state.phase.final:
            self._warn(first=not manifest.get("status"))
        await self._sync_owned(state)
        plan = await self._decide(state)
        if ReadLive() in plan.actions:
            if not await self._read_live(manifest, state):
                return time.time()
            await self._logs.read(
                state, self._agents.observe(Observation(self._pods.cached()), state).pods
            )
            plan = await self._decide(state, live=True)
            if await self._namespace_is_going(state, plan):
                log.info("its namespace is being deleted, so the loss of its pods is not answered")
                return None
        if DeleteJob() in plan.actions:
            await self._delete_job()
            return None
        self._agents.order(plan.actions, self._builder, self._seen.pods)
        self._agents.record(
            self._shared.api, Facts(self._job, state, self._seen, time.time()), plan.state
        )
        await self._logs.keep(state, self._seen.pods, plan.actions)
        try:
            if await self._act(plan, state):
                plan = await self._decide(state)
        except ApiError:
            await self._status.store(plan)  # What cannot be done must not hide what is known.
            raise
        restarting = plan.state.phase is Phase.RESTARTING
        # A restart in place takes several passes, and none of them waits for the server.
        self.behind |= restarting and bool(self._agents.links) and not self._create_errors
        timers = (
            plan.wake_at,
            await self._status.store(plan),
            await self._pods.nudge(),
            None if restarting else await self._pods.follow_attempts(self._seen.pods),
            self._agents.recorder.answer_by,
            self._gang.check_at,
            self._turn.check_at if self._turn else None,
            time.time() + TIMING.reference_poll if polls and not state.phase.final else None,
            self._paused_until if self._create_errors or self._object_error else None,
            time.time() if ReadLive() in plan.actions else None,
        )
        self._rival.stored(plan.state)
        if plan.state.launched or not plan.state.phase.live:
            self._pods.unrecorded.clear()
        return min(filter(None, timers), default=None)

    def _warn(self, *, first: bool) -> None:
        """Once for each generation, as events: the job runs despite these."""
        emit = partial(self._shared.events.emit, self._key, self._job.uid, "Warning")
        if self._doubts and not self._warned:
            emit("ManifestWarning", self._doubts)
            self._warned = True
        if self._note and first:
            emit("SchedulerFallback", self._note)

    async def _decide(self, state: State, live: bool = False) -> Plan:
        began = time.perf_counter()
        pods, unrecorded = self._pods.cached(), self._pods.unrecorded
        seen = Observation(
            pods=[self._with_surroundings(pod) for pod in pods],
            strays=[*self._pods.strays(), *(self._unlabelled if live else ())],
            unwitnessed=not (unrecorded and unrecorded <= {pod.name for pod in pods}),
            live=live,
            admitted=self._object_error is None and self._gang.admitted,
            obstacle=self._object_error or self._gang.obstacle,
            create_errors=self._create_errors,
            note=" ".join(filter(None, (self._note, self._agents.note(self._job)))) or None,
            logs=self._logs.tails,
        )
        self._seen = seen = self._agents.observe(seen, state)
        if self._turn:
            seen = self._turn.consider(state, seen, time.time())
        plan = await compute(decide, self._job, state, seen, time.time())
        self.effort += time.perf_counter() - began
        return plan

    def _with_surroundings(self, pod: Pod) -> Pod:
        """Add what its status does not show: its node's health, and a failure to mount."""
        pod = with_node_health(pod, self._shared.watches.node(pod.node))
        # A pod gets its address after its volumes, so an older event is then void.
        if pod.stage is Stage.PENDING and pod.node and not (pod.address or pod.obstacle):
            failures = self._shared.watches.mount_failures.members(pod.uid)
            # A busy kubelet gives up on its own cache after a second, and tries again.
            lasting = (f.message for f in failures if "failed to sync" not in f.message)
            if message := min(lasting, default=None):
                return replace(pod, obstacle=Obstacle(Cause.MISSING_OBJECT, message))
        return pod

    async def _read_live(self, manifest: Json, state: State) -> bool:
        """Returns whether the job is as the cache had it."""
        kind, namespace, name = self._key
        expected = state.launched - state.succeeded - state.failed
        names = map(self._builder.workload.pod_name, expected) if self._builder else ()
        await self._pods.read_live(set(names))
        self._unlabelled = []
        if self._builder and not state.launched:
            self._unlabelled = await self._pods.find_unlabelled(self._builder.workload)
        live = await self._shared.api.get(kind.resource, namespace, name)
        self._shared.watches.jobs[kind].remember(live)
        return bool(live["metadata"]["resourceVersion"] == manifest["metadata"]["resourceVersion"])

    async def _namespace_is_going(self, state: State, plan: Plan) -> bool:
        """Deleting a namespace takes its pods before its jobs, and that is no failure of theirs."""
        history = plan.state.history
        if history[-1:] == state.history[-1:] or history[-1].cause is not Cause.DELETED:
            return False
        try:
            # We may not read namespaces, but one that is being deleted refuses all that is new.
            probe = {"metadata": {"name": self._key.name}}
            await self._shared.api.create(EVENTS, self._key.namespace, probe, dry_run=True)
        except ApiError as error:
            return "because it is being terminated" in error.message
        return False

    async def _sync_owned(self, state: State) -> None:
        pods = self._pods.cached()
        if state.foreign and state.phase.final:
            return
        if not state.phase.live:
            self._object_error, self._create_errors, self._gang = None, {}, GangStatus()
            await self._owned.clean_up(state, pods)
        elif self._builder and not self._job.suspended:
            if self._object_error is None or time.time() >= self._paused_until:
                try:
                    if self._doubts and not (self._judged or pods or state.attempt):
                        # So that an invalid role fails the job before another role has started.
                        await self._pods.dry_run(self._builder, one_line(self._doubts, 300))
                        self._judged = True
                    made = await self._owned.ensure(self._builder, pods)
                    services = (
                        body["metadata"]["name"] for body in made if body["kind"] == "Service"
                    )
                    self._announce("Create", "Service", [*services])
                    self._object_error = None
                except Refused as refused:
                    self._object_error = refused.obstacle
                    self._back_off()
            if gang := self._builder.gang:
                group = next(iter(self._owned.of_type(gang.type)), None)
                self._gang.update(self._builder, group, pods, self._shared.capacity)

    async def _act(self, plan: Plan, state: State) -> bool:
        """Returns whether pods may have come or gone."""
        ends = [action for action in plan.actions if isinstance(action, Stop | Delete)]
        releases = [action for action in plan.actions if isinstance(action, Release)]
        creates = [action for action in plan.actions if isinstance(action, Create)]
        del creates[CREATES_PER_PASS:]
        if not creates:
            self._create_errors = {}
        elif self._create_errors and time.time() < self._paused_until:
            creates = []
        await for_each(ends, self._pods.end)
        deleted = (end.pod for end in ends if isinstance(end, Delete))
        self._announce("Delete", "Pod", [p.name for p in deleted if p.deletion_deadline is None])
        if self._builder and releases:
            await self._pods.release(self._builder, releases, self._seen.pods)
        if self._builder and creates:
            builder = await self._agents.builder_for(self._shared.api, self._builder, state)
            self._create_errors = await self._pods.create(builder, creates, self._seen.pods)
            made = (a.replica for a in creates if a.replica.role not in self._create_errors)
            self._announce("Create", "Pod", [*map(self._builder.workload.pod_name, made)])
            if self._create_errors:
                if not self._pause:
                    why = f"Error creating: {next(iter(self._create_errors.values())).detail}"
                    self._shared.events.emit(
                        self._key, self._job.uid, "Warning", "FailedCreatePod", why
                    )
                self._owned.forget_reused()
                self._back_off()
            else:
                self._pause, self.behind = 0.0, len(creates) == CREATES_PER_PASS
        return bool(ends or creates)

    def _back_off(self) -> None:
        self._pause = min(max(self._pause * 2, 0.25), TIMING.max_create_pause)
        self._paused_until = time.time() + self._pause

    async def _delete_job(self) -> None:
        kind, namespace, name = self._key
        if await self._shared.api.delete(kind.resource, namespace, name, uid=self._job.uid):
            metrics.DELETED.labels(namespace, kind.framework).inc()
        self._shared.watches.jobs[kind].forget(namespace, name, self._job.uid)
