"""The agent's end of the probes: one connection to each Python process of the command."""

from __future__ import annotations

import ast
import math
import os
import re
import signal
import socket
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any, List, Tuple

from . import processes

# File, line and function, the innermost first.
Stack = List[Tuple[str, int, str]]

# A probe that takes longer to answer cannot get the GIL, or its process is stopped.
ANSWER_TIME = 0.9

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK")
_DUMPED_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_FATAL = "Fatal Python error: "
_STEPS = struct.Struct("3d")


class ProbeLink:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.setblocking(False)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid: int = struct.unpack("3i", credentials)[0]
        self.is_launcher = processes.is_launcher(processes.arguments(self.pid))
        named = map(processes.variables(self.pid).get, _RANK_VARIABLES)
        self.rank = next((int(text) for text in named if text and text.isdecimal()), None)
        # The latest of each thing that the probe has said, and its last answer.
        self.said: dict[str, Any] = {}
        self.seen: dict[str, Any] = {}
        self.stack: Stack = []
        # For each recent answer in training, whether it waited for its peers.
        self.waited: deque[bool] = deque(maxlen=60)
        self.asked_at: float | None = None
        self.closed_at = math.inf
        self._dumped = False
        self._shared_steps: int | None = None
        self._buffer = b""

    @property
    def trains(self) -> bool:
        """Whether it has stepped or begun to join a group. Only then does the probe answer."""
        return "trains" in self.said and not self.is_launcher

    @property
    def silent(self) -> bool:
        return self.asked_at is not None and time.monotonic() - self.asked_at > ANSWER_TIME

    @property
    def is_stale(self) -> bool:
        """Whether its stack is from before it fell silent."""
        return self.silent and not self._dumped

    @property
    def is_answered(self) -> bool:
        return bool(self.stack) if self._dumped else self.asked_at is None

    @property
    def steps(self) -> tuple[int, float, float]:
        """How many it has made, and when the first and the last were."""
        if self._shared_steps is not None:
            self.seen["steps"] = _STEPS.unpack(os.pread(self._shared_steps, _STEPS.size, 0))
        count, first_at, last_at = self.seen.get("steps", (0, 0.0, 0.0))
        return int(count), first_at, last_at

    def ask(self, closely: bool) -> None:
        if self.trains and self.asked_at is None:
            self.asked_at = time.monotonic()
            with suppress(OSError):
                self.socket.send(b"!" if closely else b"?")

    def force_stack(self) -> None:
        """Have faulthandler write the stack. That needs no GIL, but may interrupt a system call."""
        if not (self._dumped and (self.trains or not self.stack)):
            self._dumped, self.stack = True, []
            processes.send(self.pid, signal.SIGURG)

    def forget_stack(self) -> None:
        """One that was forced says nothing of a process that has gone on."""
        if not self.trains:
            self._dumped, self.stack = False, []

    def receive(self) -> bool:
        """Take in all that has arrived. Returns whether the connection is still open."""
        while True:
            try:
                data, passed, _, _ = self.socket.recvmsg(
                    1 << 18, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC
                )
            except BlockingIOError:
                return True
            except OSError:
                return False
            for _, _, descriptor in passed:
                self._shared_steps = int.from_bytes(descriptor[:4], sys.byteorder)
            *lines, self._buffer = (self._buffer + data).split(b"\n")
            for line in lines:
                self._take(line.decode("ascii", "replace"))
            if not data:
                return False

    def close(self) -> None:
        self.seen["steps"] = self.steps
        if self._shared_steps is not None:
            os.close(self._shared_steps)
        self._shared_steps = self.asked_at = None
        self.closed_at = time.monotonic()
        self.socket.close()

    def _take(self, line: str) -> None:
        if frame := _DUMPED_FRAME.fullmatch(line):
            self.stack.append((frame[1], int(frame[2]), frame[3]))
        elif line.startswith(_FATAL):
            self.stack = []
            self.said["raised"] = {"errors": [line], "stack": self.stack}
        elif line.startswith("{"):
            try:
                message = ast.literal_eval(line)
            except (ValueError, SyntaxError):
                self.asked_at = None  # A dump of the stack came in between.
                return
            if "changed" in message:
                message["changed"].update(self.said.get("changed", {}))
            self.said.update(message)
            if seen := message.get("seen"):
                self.seen, self.stack = seen, seen["stack"]
                self.rank = seen.get("rank", self.rank)
                self.asked_at, self._dumped = None, False


class Probes:
    """Listens for probes. As process 1, it does so at an address that they can work out."""

    def __init__(self) -> None:
        is_first = os.getpid() == 1
        tag = os.stat("/proc/self/ns/pid").st_ino if is_first else os.urandom(8).hex()
        self.variables = {} if is_first else {"OARLOCK_PROBE": f"oarlock-{tag}"}
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0oarlock-{tag}")
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self.links: list[ProbeLink] = []

    @property
    def sockets(self) -> list[socket.socket]:
        return [self._listener, *(link.socket for link in self.links)]

    def receive(self, ready: set[int] | None = None) -> list[ProbeLink]:
        """The probes that had news or have ended, of those whose descriptors are `ready`."""
        heard = [link for link in self.links if ready is None or link.socket.fileno() in ready]
        with suppress(BlockingIOError):
            while ready is None or self._listener.fileno() in ready:
                heard.append(ProbeLink(self._listener.accept()[0]))
                self.links.append(heard[-1])
        for link in heard:
            if not link.receive():
                link.close()
                self.links.remove(link)
        return heard

    def close(self) -> None:
        for each in self.sockets:
            each.close()
        self.links = []
