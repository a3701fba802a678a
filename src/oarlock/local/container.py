"""A container as a kubelet keeps it: started, restarted with back-off, and reported on."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oarlock.agent import protocol
from oarlock.model.agent import Report
from oarlock.model.events import Listener, Notice, Output
from oarlock.model.job import Json
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from .agent import AgentLink
from .folder import RunFolder
from .launch import Launch
from .machine import Machine
from .process import Process
from .reaper import Reaper
from .sources import Sources, Unresolved
from .transcript import Transcript

MAX_BACKOFF = 300.0
# A container that lives this long resets its back-off.
HEALTHY_AFTER = 600.0


class Node(NamedTuple):
    """What the pods of one run share: the stand-in for a Kubernetes node."""

    folder: RunFolder
    # The path by which commands reach the folder's volumes. It may be a link to them.
    volumes: Path
    path_map: Mapping[str, Path]
    sources: Sources
    machine: Machine
    reaper: Reaper
    # To be called with a pod's UID and its agent's report.
    hear: Callable[[str, Report], None]
    tell: Listener
    # To be called when a pod has changed.
    wake: Callable[[], None]
    attach: Replica | None = None

    def cannot_write(self, error: OSError) -> None:
        message = f"{self.folder.path} cannot be written ({error.strerror}), so it will have gaps."
        self.tell(Notice(message, warning=True))


@dataclass(eq=False)
class Container:
    launch: Launch
    replica: Replica
    attempt: int
    restart_policy: str
    # Whether its output is labelled with the replica's name alone, without the container's.
    sole: bool
    node: Node
    changed: Callable[[], None]

    # The settings of its agent, if it has one, and the link to that.
    agent: Json | None = field(init=False, default=None)
    link: AgentLink | None = field(init=False, default=None)
    status: Json = field(init=False)
    # Set at its first start, even a failed one, or when it is stopped before any.
    tried: asyncio.Event = field(init=False, default_factory=asyncio.Event)
    # Of its latest run.
    transcript: Transcript | None = field(init=False, default=None)
    _stopping: asyncio.Event = field(init=False, default_factory=asyncio.Event)
    _process: Process | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.name: str = self.launch.container["name"]
        waiting = {"waiting": {"reason": "PodInitializing"}}
        self.status = {"name": self.name, "restartCount": 0, "state": waiting}

    @property
    def succeeded(self) -> bool:
        return bool(self.status["state"].get("terminated", {}).get("exitCode") == 0)

    @property
    def _last_lines(self) -> str:
        """Its termination message. An agent that masks secrets reports the lines instead."""
        is_kept = self.launch.container.get("terminationMessagePolicy") != "File"
        is_masked = self.agent and self.agent["secrets"]
        return self.transcript.tail if self.transcript and is_kept and not is_masked else ""

    @property
    def _attached(self) -> bool:
        return self.sole and self.replica == self.node.attach

    async def run(self) -> None:
        """Returns when the container has ended for good, and all its processes are gone."""
        delay = 0.0
        while not self._stopping.is_set():
            began = time.monotonic()
            self.link = AgentLink(self.replica, self.agent, self._hear) if self.agent else None
            with contextlib.closing(self.link) if self.link else contextlib.nullcontext():
                await self._run_once(self.link)
            if not self._restarts():
                break
            if time.monotonic() - began >= HEALTHY_AFTER:
                delay = 0.0
            self.status["lastState"] = self.status["state"]
            self._enter("waiting", reason="CrashLoopBackOff")
            # The first restart has no back-off, but waits briefly so that the lifecycle can see
            # the crash and stop the pod instead.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), delay or 0.05)
            delay = min(delay * 2 or 1, MAX_BACKOFF)
        self.tried.set()

    def stop(self, *, kill: bool = False) -> None:
        if self._process and (kill or not self._stopping.is_set()):
            self._process.signal(signal.SIGKILL if kill else signal.SIGTERM)
        self._stopping.set()

    def _restarts(self) -> bool:
        wanted = {"Always": True, "OnFailure": not self.succeeded}.get(self.restart_policy, False)
        return wanted and not self._stopping.is_set()

    def _hear(self, report: Report) -> None:
        """Output comes before the report that follows it, and goes into its own attempt's log."""
        if self._process and report.phase != protocol.RUNNING:
            self._process.catch_up()
            if report.attempt > self.attempt:
                log = self.node.folder.log_path(self.replica, report.attempt, self.name)
                self.transcript = Transcript(log, self._print, self.node.cannot_write)
                self._process.continue_in(self.transcript)
                self.attempt = report.attempt
        self.node.hear(self.launch.volumes.pod["metadata"]["uid"], report)

    async def _run_once(self, agent: AgentLink | None) -> None:
        node, launch = self.node, self.launch
        self.status["restartCount"] += self.tried.is_set()
        self.tried.set()
        log = node.folder.log_path(self.replica, self.attempt, self.name)
        self.transcript = transcript = Transcript(log, self._print, node.cannot_write)
        try:
            launch.prepare()
            share = node.machine.share(self.replica, launch.container, launch.declared)
            self._process = Process(launch, share, node.reaper, transcript, self._attached, agent)
        except (OSError, ValueError, Unresolved) as error:
            self._end(protocol.START_ERROR, time.time(), "StartError", _describe_error(error))
            return
        self._enter("running", startedAt=format_time(time.time(), precise=True))
        code, at = await self._process.ending()
        self._end(code, at, *(("Error", self._last_lines) if code else ("Completed", "")))
        if survivors := await self._process.kill_the_rest():
            pids = ", ".join(map(str, survivors))
            message = f"{self.replica} left processes that SIGKILL did not end: {pids}"
            node.tell(Notice(message, warning=True))

    def _end(self, code: int, at: float, reason: str, message: str) -> None:
        ended = format_time(at, precise=True)
        self._enter("terminated", exitCode=code, finishedAt=ended, reason=reason, message=message)

    def _enter(self, state: str, **details: object) -> None:
        self.status["state"] = {state: details}
        self.changed()

    def _print(self, text: str, partial: bool) -> None:
        name = None if self.sole else self.name
        if not self._attached:
            self.node.tell(Output(self.replica, name, self.attempt, text, partial))


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
