"""One job, run on this machine: drives the job's loop, with processes for pods."""

import asyncio
import contextlib
import math
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from oarlock.diagnosis.failures import summarize
from oarlock.kinds.kind import Workload
from oarlock.model.agent import Report
from oarlock.model.events import Event, Listener, Notice, Snapshot
from oarlock.model.job import Json, RetryLimit
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Delete
from oarlock.model.podspec import NO_IMAGE
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from oarlock.model.stacks import REQUESTS
from oarlock.model.text import format_time
from oarlock.pods.build import Builder
from oarlock.reconcile.loop import JobLoop
from oarlock.reconcile.step import Step
from .addresses import Loopback
from .caveats import caveats
from .container import Node
from .folder import RUNS, RunFolder
from .machine import Machine, Slot
from .pod import LocalPod
from .preflight import Options, check, dry_run, unusable_folder
from .reaper import Reaper
from .rendezvous import RendezvousWatch
from .sources import Sources
from .volumes import SECRETS, normal

# Other commands leave their requests in the run's folder, which is read this often.
_POLL_SECONDS = 0.2
# A cluster may retry a job for ever. Somebody is waiting for a local run.
DEFAULT_LIMIT = RetryLimit(
    3, "a local run stops after 3 restarts, unless backoffLimit or --max-restarts allows more"
)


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
        limit = workload.job.retry_limit or DEFAULT_LIMIT
        if options.max_restarts is not None:
            limit = RetryLimit(options.max_restarts, f"--max-restarts is {options.max_restarts}")
        self._job = replace(workload.job, retry_limit=limit, ttl=None)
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
        self._drafts = dry_run(workload, self._sources, self._path_map)
        check(self._job, self._drafts, options)

        self._addresses = Loopback()
        self._builder = Builder(self._workload, local=self._addresses)
        self._job_loop = JobLoop(workload.kind, time.time(), progress_delay=0)
        self._job_loop.load(self._job, self._builder)
        self._pods: dict[Replica, LocalPod] = {}
        self._rendezvous: RendezvousWatch | None = None
        self._running: set[Replica] | None = None
        self._noticed: set[Notice] = set()
        self._changed = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interrupts = 0
        self._listener_error: Exception | None = None

    async def execute(self, slot: Slot | None = None) -> Json:
        """The job with its final status, once every process is gone.

        Raises InvalidJob if the folder cannot be made, and whatever the listener raises.
        """
        self._loop = asyncio.get_running_loop()
        with self._node(slot or Slot()) as node:
            self._announce(node)
            try:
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
    def _node(self, slot: Slot) -> Iterator[Node]:
        chosen = self._options.folder
        try:
            self.folder = RunFolder.create(self._object, chosen and Path(chosen))
            if self._options.code:
                self.folder.code.write_bytes(self._options.code)
            volumes = self.folder.volumes
            temporary = [self.folder.volumes / SECRETS]
            volumes.mkdir()
            if shlex.quote(str(volumes)) != str(volumes):
                # The path goes into shell scripts, which would split it at a space.
                temporary.append(Path(tempfile.mkdtemp(prefix="oarlock-")))
                volumes = temporary[-1] / "volumes"
                volumes.symlink_to(self.folder.volumes)
        except OSError as error:
            raise InvalidJob([unusable_folder(chosen or RUNS, error.strerror)]) from None
        with contextlib.ExitStack() as stack:
            stack.callback(self._addresses.close)
            reaper = stack.enter_context(contextlib.closing(Reaper(temporary)))
            if self._job.leader and len(self._job.replicas) > 1:
                self._rendezvous = RendezvousWatch(self._addresses.port(self._job.leader))
                stack.callback(asyncio.create_task(self._rendezvous.watch()).cancel)
            yield Node(
                folder=self.folder,
                volumes=volumes,
                path_map=self._path_map,
                sources=self._sources,
                machine=Machine(self._job, slot),
                reaper=reaper,
                hear=self._hear,
                tell=self._tell,
                wake=self._changed.set,
                attach=self._options.attach,
            )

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
            requests = self._read_requests()
            step = self._pass(node, requests)
            assert step.plan
            over = not step.plan.state.phase.live and not self._changed.is_set()
            if over and not self._wind_down():
                return
            wake_at = step.wake_at or math.inf
            while time.time() < wake_at and not self._changed.is_set():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(wake_at - time.time(), _POLL_SECONDS)):
                        await self._changed.wait()
                if self._read_requests() != requests:
                    break
            await asyncio.sleep(0)

    def _pass(self, node: Node, requests: Mapping[str, str]) -> Step:
        self._job_loop.begin(self._object, requests)
        while True:
            step = self._job_loop.step(self._observe(), time.time())
            self._carry_out(step, node)
            if step.plan:
                break
        if not step.plan.state.phase.final:
            self._follow({m.replica for m in step.members if m.stage is Stage.RUNNING}, node)
        self._tell(Snapshot(step.plan.state, [member.as_shown() for member in step.members]))
        return step

    def _read_requests(self) -> dict[str, str]:
        requests = {}
        for key in REQUESTS:
            with contextlib.suppress(OSError, UnicodeError):
                path = self.folder.path / "requests" / key.removeprefix("oarlock/")
                requests[key] = path.read_text()[:100]
        return requests

    def _hear(self, uid: str, report: Report) -> None:
        if self._job_loop.hear(uid, report):
            self._changed.set()

    def _observe(self) -> Observation:
        for replica, pod in list(self._pods.items()):
            if pod.task.done() and not pod.task.cancelled() and (bug := pod.task.exception()):
                del self._pods[replica]
                raise bug
            if pod.gone:
                del self._pods[replica]
        pods = [pod.seen for pod in self._pods.values()]
        succeeding = any(pod.stage is Stage.SUCCEEDED for pod in pods)
        never_met = bool(succeeding and self._rendezvous and self._rendezvous.missed())
        seen = Observation(
            pods, live=True, local=True, never_met=never_met, interrupted=self._interrupts > 0
        )
        return self._job_loop.observe(seen)

    def _carry_out(self, step: Step, node: Node) -> None:
        """The folder has whole logs and nothing is cached, so some effects need nothing."""
        for pod in step.read_logs:
            if log := self._pods[pod.replica].log:
                self._job_loop.hear_log(pod.uid, summarize(log))
        for pod, order in step.orders:
            self._pods[pod.replica].tell_agent(order)
        for end in step.ends:
            if isinstance(end, Delete):
                self._pods[end.pod.replica].delete(end.grace)
            else:
                self._pods[end.pod.replica].stop()
        for pod in step.open_gates:
            self._pods[pod.replica].open_gate()
        if made := {each.replica: LocalPod(self._builder, each, node) for each in step.creates}:
            self._pods |= made
            self._job_loop.created(made, {}, time.time())
        for member in step.relabel:
            self._pods[member.replica].label_attempt(member.attempt)
        if step.write:
            self._object = self._object | {"status": step.write.status}
            self._job_loop.stored()
            self._changed.set()
        try:
            if step.evidence:
                self.folder.keep(step.evidence)
            if step.write:
                self.folder.store(self._object)
        except OSError as error:
            node.cannot_write(error)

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
        self._interrupts += 1
        self._pass(node, {})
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
            # The error may come from a callback of the loop, where nobody would see it.
            self._listener_error = error
            self._changed.set()
