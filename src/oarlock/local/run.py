"""One job, run on this machine: observe its pods, let the lifecycle decide, and act."""

import asyncio
import contextlib
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from oarlock.kinds.kind import Workload
from oarlock.lifecycle import decide
from oarlock.lifecycle.facts import Facts
from oarlock.local.addresses import Loopback
from oarlock.local.agent import Agents
from oarlock.local.caveats import caveats
from oarlock.local.container import Node
from oarlock.local.folder import RUNS, RunFolder
from oarlock.local.machine import Machine
from oarlock.local.meeting import Meeting
from oarlock.local.options import Options, limited
from oarlock.local.pod import LocalPod
from oarlock.local.preflight import check, drafts_of, unusable_folder
from oarlock.local.reaper import Reaper
from oarlock.local.sources import Sources
from oarlock.local.volumes import SECRETS, normal
from oarlock.model.events import Event, Listener, Notice, Progress
from oarlock.model.job import Json
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Action, Create, Delete, Dismiss, Plan, Release, Restart, Stop
from oarlock.model.podspec import NO_IMAGE
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State
from oarlock.model.text import format_time
from oarlock.pods.build import Builder
from oarlock.reconcile.hub import order_for


class LocalRun:
    # Set when `execute` starts.
    folder: RunFolder

    def __init__(
        self,
        workload: Workload,
        manifest: Json,
        companions: Sequence[Json],
        options: Options,
        listener: Listener,
    ) -> None:
        """Raises InvalidJob, with all that keeps the job from running here. Creates nothing."""
        self._job = limited(workload.job, options.max_restarts)
        self._workload = replace(workload, job=self._job)
        self._options, self._listener = options, listener
        metadata = manifest.get("metadata") or {}
        # What an API server would add.
        added = {"name": self._job.name, "namespace": self._job.namespace}
        added["creationTimestamp"] = format_time(time.time())
        self._object = {**manifest, "metadata": metadata | added, "status": {}}
        self._sources = Sources(companions, metadata.get("namespace"))
        self._path_map = {
            normal(inside): Path(outside).expanduser().absolute()
            for inside, outside in options.path_map.items()
        }
        self._drafts = drafts_of(workload, self._sources, self._path_map)
        check(self._job, self._drafts, options)

        self._state = State()
        self._addresses = Loopback()
        self._builder = Builder(self._workload, local=self._addresses)
        self._pods: dict[Replica, LocalPod] = {}
        self._meeting: Meeting | None = None
        self._running: set[Replica] | None = None
        self._progress: Progress | None = None
        self._noticed: set[Notice] = set()
        self._changed = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interrupts = 0
        self._listener_error: Exception | None = None

    async def execute(self) -> Json:
        """The job with its final status, once every process is gone.

        Raises InvalidJob if the folder cannot be made, and whatever the listener raises.
        """
        self._loop = asyncio.get_running_loop()
        with self._node() as node:
            self._announce(node)
            try:
                with self._watching_the_master():
                    await self._drive(node)
            except BaseException:
                await self._abandon(node)
                raise
        return self._object

    def interrupt(self) -> None:
        """Stop gracefully; the second time, at once. Safe on any thread."""
        self._interrupts += 1
        if self._loop:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._changed.set)

    @contextlib.contextmanager
    def _node(self) -> Iterator[Node]:
        chosen = self._options.folder
        try:
            self.folder = RunFolder.create(self._object, chosen and Path(chosen))
            volumes, temporary = self.folder.volumes, [self.folder.volumes / SECRETS]
            volumes.mkdir()
            if shlex.quote(str(volumes)) != str(volumes):
                # Its path goes into shell scripts, which would split it at a space.
                temporary.append(Path(tempfile.mkdtemp(prefix="oarlock-")))
                volumes = temporary[-1] / "volumes"
                volumes.symlink_to(self.folder.volumes)
        except OSError as error:
            raise InvalidJob([unusable_folder(chosen or RUNS, error.strerror)]) from None
        with (
            contextlib.closing(self._addresses),
            contextlib.closing(Reaper(temporary)) as reaper,
            contextlib.closing(Agents(self.folder, self._changed.set)) as agents,
        ):
            yield Node(
                folder=self.folder,
                volumes=volumes,
                path_map=self._path_map,
                sources=self._sources,
                machine=Machine(self._job),
                reaper=reaper,
                agents=agents,
                tell=self._tell,
                wake=self._changed.set,
                attach=self._options.attach,
            )

    @contextlib.contextmanager
    def _watching_the_master(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._job.leader and len(self._job.replicas) > 1:
                self._meeting = Meeting(self._addresses.port(self._job.leader))
                stack.callback(asyncio.create_task(self._meeting.watch()).cancel)
            yield

    def _announce(self, node: Node) -> None:
        if self._job.suspended:
            self._tell(Notice("The manifest suspends the job, so nothing is started."))
            return
        images = {spec.get("image") for pod in self._drafts for spec in pod.written["containers"]}
        if images - {NO_IMAGE}:
            self._tell(Notice("Images are not used: commands run in your own environment."))
        for message in node.machine.shortfalls():
            self._tell(Notice(message, warning=True))
        for notice in caveats(self._workload, self._drafts):
            self._tell(notice)

    async def _drive(self, node: Node) -> None:
        while True:
            self._changed.clear()
            if self._listener_error:
                raise self._listener_error
            before = self._state
            plan = self._decide(node, interrupted=self._interrupts > 0)
            for action in plan.actions:
                self._perform(action, node)
            if plan.state != before:
                continue
            over = plan.state.phase.final or plan.state.phase is Phase.SUSPENDED
            if over and not self._wind_down():
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(plan.wake_at and plan.wake_at - time.time()):
                    await self._changed.wait()

    def _decide(self, node: Node, *, interrupted: bool) -> Plan:
        """Observe, decide, and record the outcome."""
        seen, now = replace(self._observe(), interrupted=interrupted), time.time()
        if self._meeting and any(pod.stage is Stage.SUCCEEDED for pod in seen.pods):
            seen = replace(seen, never_met=self._meeting.missed())
        seen = node.agents.observe(seen, self._state)
        plan = decide(self._job, self._state, seen, now)
        try:
            node.agents.record(Facts(self._job, self._state, seen, now), plan.state)
        except OSError as error:
            node.cannot_write(error)
        self._state = plan.state
        status = self._workload.kind.status(self._object, self._job, plan, now)
        if status != self._object["status"]:
            self._object["status"] = status
            try:
                self.folder.store(self._object)
            except OSError as error:
                node.cannot_write(error)
        if not plan.state.phase.final:
            self._follow({pod.replica for pod in seen.pods if pod.stage is Stage.RUNNING}, node)
        if (progress := Progress(plan.state, seen.pods)) != self._progress:
            self._progress = progress
            self._tell(progress)
        return plan

    def _observe(self) -> Observation:
        for replica, pod in list(self._pods.items()):
            if pod.task.done() and not pod.task.cancelled() and (bug := pod.task.exception()):
                del self._pods[replica]
                raise bug
            if pod.gone:
                del self._pods[replica]
        pods = tuple(pod.seen for pod in self._pods.values())
        failing = self._state.phase.live and any(pod.stage is Stage.FAILED for pod in pods)
        logs = {pod.seen.uid: pod.log for pod in self._pods.values()} if failing else {}
        return Observation(pods, live=True, logs=logs, prompt=True)

    def _follow(self, running: set[Replica], node: Node) -> None:
        """Keep the job's own ConfigMaps current, and the volumes that show them."""
        unchanged = running == self._running or not self._workload.follows_pods
        if self._running is not None and unchanged:
            return
        self._running = running
        if self._sources.update(owned.body for owned in self._builder.objects(running=running)):
            try:
                for pod in self._pods.values():
                    pod.volumes.refresh()
            except OSError as error:
                node.cannot_write(error)

    def _perform(self, action: Action, node: Node) -> None:
        match action:
            case Create(replica):
                self._pods[replica] = LocalPod(self._builder, action, node)
                self._changed.set()
            case Release(pod):
                self._pods[pod.replica].release()
                node.agents.tell(pod.uid, order_for(action))
            case Restart(pod) | Dismiss(pod):
                node.agents.tell(pod.uid, order_for(action))
            case Stop(pod):
                self._pods[pod.replica].stop()
            case Delete(pod, grace):
                self._pods[pod.replica].delete(grace)

    def _wind_down(self) -> bool:
        """No process outlives a run, whatever its clean-up policy. Whether any is left."""
        left = [pod for pod in self._pods.values() if not pod.task.done()]
        for pod in left:
            if self._interrupts > 1:
                pod.kill()
            elif not pod.stopping:
                pod.stop()
        return bool(left)

    async def _abandon(self, node: Node) -> None:
        for pod in self._pods.values():
            pod.kill()
        self._decide(node, interrupted=True)
        await asyncio.gather(*(pod.task for pod in self._pods.values()), return_exceptions=True)

    def _tell(self, event: Event) -> None:
        if isinstance(event, Notice):
            if event in self._noticed:
                return
            self._noticed.add(event)
        try:
            if not self._listener_error:
                self._listener(event)
        except Exception as error:
            # It may come from a callback of the loop, where nobody would see it.
            self._listener_error = error
            self._changed.set()
