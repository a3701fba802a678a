"""A local run's end of its agents, and the requests that other commands leave in its folder."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import orjson

from oarlock import agent
from oarlock.agent import protocol
from oarlock.diagnosis.reports import BadReport, read_report
from oarlock.lifecycle.facts import Facts
from oarlock.local import archive
from oarlock.local.folder import RunFolder
from oarlock.model.agent import Report
from oarlock.model.job import Json
from oarlock.model.observation import Observation
from oarlock.model.replica import Replica
from oarlock.model.stacks import RESTART_REQUEST, STACKS_REQUEST, restart_request
from oarlock.model.state import State
from oarlock.reconcile.hub import Hub
from oarlock.reconcile.recorder import Recorder

PYTHON = sys.executable

_POLL_SECONDS = 0.2
_START = str(Path(agent.__file__).with_name("start.py"))


class Agents:
    """Those of one run."""

    def __init__(self, folder: RunFolder, wake: Callable[[], None]) -> None:
        self._folder, self._wake = folder, wake
        self._hub = Hub(time.time())
        self._recorder = Recorder(self._hub)
        self._requests = dict.fromkeys((RESTART_REQUEST, STACKS_REQUEST), "")
        # By pod UID.
        self.links: dict[str, AgentLink] = {}
        self._poll()

    def close(self) -> None:
        self._timer.cancel()

    def hear(self, uid: str, report: Report) -> None:
        if self._hub.hear(uid, report):
            self._wake()

    def tell(self, uid: str, order: Json) -> None:
        if link := self.links.get(uid):
            link.send(order)

    def observe(self, seen: Observation, state: State) -> Observation:
        asked = self._requests[RESTART_REQUEST] == restart_request("", state.attempt)
        return replace(self._hub.observe(seen, state), restart_asked=asked)

    def record(self, facts: Facts, following: State) -> None:
        """Raises OSError."""
        request = self._requests[STACKS_REQUEST]
        for pod in self._recorder.ask(request, facts):
            self.tell(pod.uid, {"do": "look", "look": request})
        if entries := self._recorder.entries(facts, following):
            archive.keep(self._folder, entries)

    def _poll(self) -> None:
        before = dict(self._requests)
        for key in before:
            with suppress(OSError, UnicodeError):
                path = self._folder.path / "requests" / key.removeprefix("oarlock/")
                self._requests[key] = path.read_text()[:100]
        if before != self._requests or self._recorder.answer_by:
            self._wake()
        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)


class AgentLink:
    """The socket that one run of one container's agent inherits."""

    def __init__(
        self,
        agents: Agents,
        uid: str,
        replica: Replica,
        settings: Json,
        before_report: Callable[[Report], None],
    ) -> None:
        self._agents, self._uid, self._replica = agents, uid, replica
        self._before_report, self._buffer = before_report, b""
        self._ours, self.theirs = socket.socketpair()
        self._ours.setblocking(False)
        config = orjson.dumps(settings | {"fd": self.theirs.fileno()}).decode()
        # What makes a command line and its variables those of the agent.
        self.argv = [PYTHON, "-I", "-S", _START]
        self.env = {protocol.CONFIG_VARIABLE: config}
        asyncio.get_running_loop().add_reader(self._ours, self._read)
        agents.links[uid] = self

    def send(self, order: Json) -> None:
        # An agent that does not read goes silent, and the lifecycle then deletes its pod.
        with suppress(OSError):
            self._ours.send(orjson.dumps(order) + b"\n")

    def close(self) -> None:
        """Takes in the agent's last report."""
        while self._read():
            pass
        asyncio.get_running_loop().remove_reader(self._ours)
        self._ours.close()
        self.theirs.close()
        del self._agents.links[self._uid]

    def _read(self) -> bool:
        try:
            data = self._ours.recv(protocol.MAX_REPORT_BYTES)
        except OSError:
            return False
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            with suppress(BadReport):
                report = read_report(line, self._replica, time.time())
                self._before_report(report)
                self._agents.hear(self._uid, report)
        return bool(data)
