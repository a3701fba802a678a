"""The agent's end of the probes: one connection to each Python process of the command."""

from __future__ import annotations

import ast
import os
import re
import signal
import socket
import struct
import time
from collections import deque
from contextlib import suppress
from typing import Any

from . import processes
from .protocol import LIBRARY_FRAME, MAX_FRAMES

FOLDER = os.path.join(os.path.dirname(__file__), "probe")
# A probe that takes longer to answer cannot get the GIL, or its process is stopped.
ANSWER_TIME = 0.9

_DUMPED_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_COMMUNICATION = re.compile(r"/torch/distributed/(distributed_c10d|rendezvous)\.py$")


class ProbeLink:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.setblocking(False)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid: int = struct.unpack("3i", credentials)[0]
        # The probe's last answer.
        self.seen: dict[str, Any] = {}
        # File, line and function, the innermost first.
        self.stack: list[tuple[str, int, str]] = []
        # For each recent answer in training, whether it waited for its peers.
        self.waited: deque[bool] = deque(maxlen=60)
        self.asked_at: float | None = None
        self._dumped = False
        self._buffer = b""

    @property
    def silent(self) -> bool:
        return self.asked_at is not None and time.monotonic() - self.asked_at > ANSWER_TIME

    @property
    def trains(self) -> bool:
        return bool(self.seen.get("steps") or self.seen.get("groups"))

    @property
    def collective(self) -> str:
        """The function of torch.distributed that it is in, if any."""
        inside = [name for path, _, name in self.stack if _COMMUNICATION.search(path)]
        return inside[-1] if inside else ""

    def ask(self) -> None:
        if self.asked_at is None:
            self.asked_at = time.monotonic()
            with suppress(OSError):
                self.socket.send(b"?")

    def force_stack(self) -> None:
        """Have faulthandler write the stack, which it can do without the GIL."""
        if not self._dumped:
            self._dumped, self.stack = True, []
            processes.send(self.pid, signal.SIGURG)

    def receive(self) -> bool:
        """Returns whether the connection is still open."""
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return True
        except OSError:
            return False
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            self._take(line.decode("ascii", "replace"))
        return bool(data)

    def describe(self) -> dict[str, Any]:
        own = next((frame for frame in self.stack if not LIBRARY_FRAME.search(frame[0])), None)
        shown = self.stack[:MAX_FRAMES]
        described = {
            "stack": [f"{path}:{line} in {name}"[-200:] for path, line, name in reversed(shown)],
            "collective": self.collective,
            "groups": self.seen.get("groups", {}),
            "silent": self.silent,
        }
        if frame := own or next(iter(self.stack), None):
            path, line, name = frame
            is_file = os.path.isfile(path)  # Reading /dev/stdin would take the command's input.
            source = processes.read(path).split("\n")[line - 1 : line] if is_file else []
            code = "".join(source).strip()[:80] or name
            described["where"] = f"{os.path.basename(path)}:{line} in {code}"
        return described

    def _take(self, line: str) -> None:
        if frame := _DUMPED_FRAME.fullmatch(line):
            self.stack.append((frame[1], int(frame[2]), frame[3]))
        elif line.startswith("{"):
            try:
                seen = ast.literal_eval(line)
            except (ValueError, SyntaxError):
                return  # A dump of the stack came in between.
            stepped = seen["steps"] > self.seen.get("steps", 0)
            self.seen, self.stack = seen, seen["stack"]
            self.asked_at, self._dumped = None, False
            if stepped:
                # DistributedDataParallel waits inside backward.
                backward = any(name == "backward" for _, _, name in self.stack[:3])
                self.waited.append(backward or bool(self.collective))


def ranks_among(probes: list[ProbeLink], members: dict[int, processes.Stat]) -> list[ProbeLink]:
    """Leave out launchers, and helpers such as data loaders."""
    found = [p for p in probes if p.pid in members and not p.seen.get("launcher")]
    below = {p: processes.family(p.pid, members) - {p.pid} for p in found}

    def launches(parent: ProbeLink) -> bool:
        children = (p for p in found if p.pid in below[parent])
        return any(p.trains or p.seen.get("rank") != parent.seen.get("rank") for p in children)

    found = [p for p in found if p.trains or not launches(p)]
    return [p for p in found if p.trains or not any(p.pid in below[other] for other in found)]
