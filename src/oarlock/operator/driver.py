"""Drives one job's loop on a cluster: observes through the caches, and acts through the API."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError
from oarlock.kube.resources import EVENTS
from oarlock.model import record
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import AgentDelivery, ClusterConfig
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.observation import Observation, Pod, Stage, Stray
from oarlock.model.plan import Delete
from oarlock.model.results import OWN_CLAIMS
from oarlock.model.settings import Settings
from oarlock.model.timing import TIMING
from oarlock.reconcile.backoff import Backoff
from oarlock.reconcile.loop import JobLoop
from oarlock.reconcile.step import StatusWrite, Step
from . import metrics
from .agents.endpoint import Endpoint
from .agents.files import NoAgents
from .batches import Refused, Superseded, compute, for_each
from .events import Events, report
from .evidence import ArchiveWriter
from .logs import Logs
from .owned import OwnedObjects
from .placement.claims import Claimant
from .placement.gangs import Capacity, GangStatus
from .placement.node_health import with_node_health
from .pods import Pods
from .preflight import StatusPruned
from .results import OwnClaims
from .rivals import Rival
from .spec import generation, load_spec
from .stopped import containers_in_doubt, with_evictions, with_killings
from .watches import JobKey, Watches

log = structlog.get_logger()


class Shared(NamedTuple):
    """What all jobs share."""

    api: Api
    events: Events
    watches: Watches
    capacity: Capacity
    config: ClusterConfig
    defaults: Settings
    endpoint: Endpoint


class JobDriver:
    """Lasts through every edit of the job, so that the loop forgets nothing."""

    def __init__(self, shared: Shared, key: JobKey, uid: str) -> None:
        self.uid = uid
        self.loop = JobLoop(key.kind, time.time(), TIMING.progress_delay)
        # Of the last pass: the seconds spent deciding, and whether the next should follow at once.
        self.effort, self.urgent = 0.0, False
        # The job has ended, and has no agent left to give orders to.
        self.done = False
        self._shared, self._key = shared, key
        self._emit = partial(shared.events.emit, key, uid)
        self._announce = partial(shared.events.changed, key, uid)
        self._pods = Pods(shared.api, shared.watches.pods(key.kind), key, uid)
        self._archive = ArchiveWriter(shared.api, key, uid)
        self._logs = Logs(shared.api, key, self._archive)
        self._rival = Rival(shared.api, key, partial(self._emit, "Warning"))
        self._gauges = metrics.JobGauges(key.namespace, key.kind.title, key.name)
        self._generation: object = None
        # By attempt: why its pods could not be given the agent.
        self._no_agents: dict[int, str] = {}

    def close(self) -> None:
        self._shared.watches.claims.withdraw(self._key)
        self._gauges.update(None)

    def replicas(self, manifest: Json) -> int:
        if self._generation == generation(manifest):
            return len(self._spec.job.replicas)
        return sum(self._key.kind.summary(manifest).sizes.values())

    async def run(self, manifest: Json) -> float | None:
        """Make one pass. Returns when the job needs the next, if nothing changes before."""
        self.effort, self.urgent = 0.0, False
        self._manifest = manifest
        self._unlabelled: list[Stray] = []
        await compute(self.loop.begin, manifest, manifest["metadata"].get("annotations") or {})
        # Nothing watches the objects that a manifest names, so a missing one is polled.
        if self._generation != generation(manifest) or self._spec.lacks_reference:
            await self._load(manifest)
        pods = self._pods.cached()
        if until := await self._rival.holds_until(manifest, self.loop.state, pods):
            return until
        await self._sync_owned(pods)
        step = await self._steps()
        assert step.plan
        state = step.plan.state
        self._rival.stored(state)
        if self._results:
            await self._results.sync(self.loop.state, self._pods.cached())
        if state.cause is Cause.TRAINING:
            self._logs.forget()
        with_agents = any(pod.has_agent and pod.alive for pod in pods)
        self._gauges.update(state if with_agents and state.phase.live else None)
        self.urgent = step.urgent
        # A write brings one more pass, which should not have to load the job again.
        self.done = state.phase.final and not (with_agents or step.write)
        polls = self._spec.lacks_reference and not state.phase.final
        timers = (
            step.wake_at,
            await self._pods.nudge(),
            self._gang.check_at,
            self._results.check_at if self._results else None,
            self._claimant.check_at if self._claimant else None,
            self._backoff.retry_at if self._object_error else None,
            time.time() + TIMING.reference_poll if polls else None,
        )
        return min(filter(None, timers), default=None)

    async def _steps(self) -> Step:
        failure: ApiError | None = None
        while True:
            if self.loop.agents:
                await self._shared.endpoint.catch_up()
            began = time.perf_counter()
            step = await compute(self.loop.step, self._observe(), time.time())
            self.effort += time.perf_counter() - began
            if step.read_live:
                await self._read_live()
            try:
                await self._act(step)
            except ApiError as error:
                failure = error  # What cannot be done must not keep what is known from the status.
            if step.plan:
                await self._record(step)
                if failure:
                    raise failure
                return step

    async def _load(self, manifest: Json) -> None:
        shared, key = self._shared, self._key
        self._spec = spec = await load_spec(
            shared.api, key, manifest, shared.defaults, shared.config
        )
        self._generation = generation(manifest)
        self.loop.load(spec.job, spec.builder)
        self._owned = OwnedObjects(shared.api, shared.watches.owned(key.kind), key, spec.job)
        self._results = None
        if spec.job.settings.results == OWN_CLAIMS:
            self._results = OwnClaims(shared.api, shared.watches, key, spec.job, self._archive)
        self._object_error: Obstacle | None = None
        self._backoff = Backoff()
        self._gang = GangStatus()
        self._needs_dry_run = bool(spec.doubts)
        claims = shared.watches.claims
        self._claimant = Claimant(claims, key, spec.builder, manifest) if spec.builder else None
        if not self._claimant:
            claims.withdraw(key)
        # The job runs despite these, so they are events.
        if spec.doubts and not self.loop.state.phase.final:
            self._emit("Warning", "ManifestWarning", spec.doubts)
        if spec.note and not manifest.get("status"):
            self._emit("Warning", "SchedulerFallback", spec.note)

    async def _sync_owned(self, pods: list[Pod]) -> None:
        """What pods need comes first: Services, a PodGroup, the agent's files and the like."""
        state, spec = self.loop.state, self._spec
        if not state.phase.live:
            self._object_error, self._gang = None, GangStatus()
            if not (state.foreign and state.phase.final):
                await self._owned.clean_up(state, pods)
            return
        if not spec.builder or spec.job.suspended:
            return
        if not self._backoff.holds(time.time()):
            try:
                if self._needs_dry_run and not (pods or state.attempt):
                    # So that an invalid role fails the job before another role has started.
                    await self._pods.dry_run(spec.builder, spec.doubts)
                    self._needs_dry_run = False
                noted = self._owned.note
                made = await self._owned.ensure(spec.builder, pods)
                if self._owned.note != noted:
                    self._emit("Warning", "NoNetworkPolicy", self._owned.note)
                services = [body["metadata"]["name"] for body in made if body["kind"] == "Service"]
                self._announce("Create", "Service", services)
                self._object_error = None
                self._backoff.succeeded()
            except Refused as refused:
                self._object_error = refused.obstacle
                self._backoff.failed(time.time())
        if gang := spec.builder.gang:
            group = next(iter(self._owned.of_type(gang.type)), None)
            self._gang.update(spec.builder, group, pods, self._shared.capacity)
        if any(pod.has_agent and self._mount_failure(pod) for pod in pods):
            await self._deliver_agent()

    def _observe(self) -> Observation:
        state = self.loop.state
        seen = Observation(
            pods=[self._with_surroundings(pod) for pod in self._pods.cached()],
            strays=[*self._pods.strays(), *self._unlabelled],
            admitted=self._object_error is None and self._gang.admitted,
            obstacle=self._object_error or self._gang.obstacle,
            note=" ".join(filter(None, (self._spec.note, self._owned.note))) or None,
            no_agents=self._shared.endpoint.why_not or self._no_agents.get(state.attempt, ""),
            certified_since=self._shared.endpoint.trust.created_at,
        )
        seen = self.loop.observe(seen)
        return self._claimant.consider(state, seen, time.time()) if self._claimant else seen

    def _with_surroundings(self, pod: Pod) -> Pod:
        """Add what the pod's status does not show: its node's health, and the kubelet's events."""
        if pod.stage is Stage.SUCCEEDED and (role := self._spec.job.roles.get(pod.replica.role)):
            killings = filter(None, self._shared.watches.killings.members(pod.uid))
            evictions = filter(None, self._shared.watches.evictions.members(pod.uid))
            in_doubt = containers_in_doubt(role, self.loop.agents.get(pod.uid))
            pod = with_killings(pod, in_doubt, killings)
            pod = with_evictions(pod, (event.message for event in evictions))
        pod = with_node_health(pod, self._shared.watches.node(pod.node))
        if message := self._mount_failure(pod):
            return replace(pod, obstacle=Obstacle(Cause.MISSING_OBJECT, message))
        return pod

    def _mount_failure(self, pod: Pod) -> str | None:
        # A pod gets its address after its volumes, so an older event is then void.
        if pod.stage is not Stage.PENDING or not pod.node or pod.address or pod.obstacle:
            return None
        failures = filter(None, self._shared.watches.mount_failures.members(pod.uid))
        # A busy kubelet gives up on its own cache after a second, and tries again.
        return min((f.message for f in failures if "failed to sync" not in f.message), default=None)

    async def _act(self, step: Step) -> None:
        if step.read_logs:
            for uid, summary in (await self._logs.read(self._spec.job, step.read_logs)).items():
                self.loop.hear_log(uid, summary)
        for pod, order in step.orders:
            self._shared.endpoint.tell(pod.uid, order)
        if step.keep_logs:
            await self._logs.keep(self._spec.job, step.keep_logs)
        await for_each(step.ends, self._pods.end)
        deleted = (end.pod for end in step.ends if isinstance(end, Delete))
        self._announce("Delete", "Pod", [pod.name for pod in deleted if not pod.deletion_deadline])
        await for_each(step.open_gates, partial(self._pods.open_gate, step.peers))
        if step.creates:
            await self._create(step)

    async def _record(self, step: Step) -> None:
        if step.evidence:
            self._archive.add(step.evidence)
        if step.write:
            await self._store(step.write, step.members)
        await for_each(step.relabel, self._pods.label_attempt)
        if step.delete_job:
            await self._delete_job()

    async def _read_live(self) -> None:
        """Raises Superseded if the cache had an old copy of the job."""
        kind, namespace, name = self._key
        state, builder = self.loop.state, self._spec.builder
        expected = state.launched - state.succeeded - state.failed
        await self._pods.read_live(
            set(map(builder.workload.pod_name, expected)) if builder else set()
        )
        if builder and not state.launched.issuperset(self._spec.job.replicas):
            self._unlabelled = await self._pods.find_unlabelled(builder.workload)
        live = await self._shared.api.get(kind.resource, namespace, name)
        self._shared.watches.jobs[kind].remember(live)
        if live["metadata"]["resourceVersion"] != self._manifest["metadata"]["resourceVersion"]:
            raise Superseded

    async def _create(self, step: Step) -> None:
        builder = self._spec.builder
        assert builder
        with_agent = any(action.agent for action in step.creates)
        delivery = await self._deliver_agent() if with_agent else None
        nodes = {node for action in step.creates for node in action.avoid}
        if gone := set(filter(self._shared.watches.takes_no_pods, nodes)):
            # Karpenter before 1.5 makes no node for a pod that names one.
            avoid = tuple(sorted(nodes - gone))
            step.creates = [replace(action, avoid=avoid) for action in step.creates]
        attach = partial(self._results.attach, self.loop.state) if self._results else None
        made, refused = await self._pods.create(builder, step, delivery, attach)
        self._announce("Create", "Pod", [*map(builder.workload.pod_name, sorted(made))])
        if refused:
            self._owned.forget_reused()
            if not self.loop.create_errors:
                why = next(iter(refused.values())).detail
                self._emit("Warning", "FailedCreatePod", f"Error creating: {why}")
        self.loop.created(made, refused, time.time())

    async def _deliver_agent(self) -> AgentDelivery | None:
        try:
            return await self._shared.endpoint.deliver(self._shared.api, self._key.namespace)
        except NoAgents as why:
            self._no_agents = {self.loop.state.attempt: str(why)}
            return None

    async def _store(self, write: StatusWrite, members: Sequence[Member]) -> None:
        kind, namespace, name = self._key
        if await self._namespace_is_going(write):
            log.info("its namespace is being deleted, so the loss of its pods is not answered")
            return
        # The version makes the write fail if the job has changed since it was read.
        metadata = self._manifest["metadata"]
        identity = {key: metadata[key] for key in ("name", "uid", "resourceVersion")}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity}
        written = await self._shared.api.replace(
            kind.resource, namespace, name, body | {"status": write.status}, subresource="status"
        )
        if record.KEY not in written["status"]:
            raise StatusPruned(kind)
        self._shared.watches.jobs[kind].remember(written)
        self.loop.stored()
        report(self._shared.events, self._key, self.uid, write, members)

    async def _namespace_is_going(self, write: StatusWrite) -> bool:
        """Deleting a namespace takes its pods before its jobs, and that is no failure of theirs."""
        end = write.after.last_end
        if not end or end.cause is not Cause.DELETED or end == self.loop.state.last_end:
            return False
        try:
            # We may not read namespaces, but one that is being deleted refuses all that is new.
            probe = {"metadata": {"name": self._key.name}}
            await self._shared.api.create(EVENTS, self._key.namespace, probe, dry_run=True)
        except ApiError as error:
            return "because it is being terminated" in error.message
        return False

    async def _delete_job(self) -> None:
        kind, namespace, name = self._key
        if await self._shared.api.delete(kind.resource, namespace, name, uid=self.uid):
            metrics.DELETED.labels(namespace, kind.framework).inc()
        self._shared.watches.jobs[kind].forget(namespace, name, self.uid)
