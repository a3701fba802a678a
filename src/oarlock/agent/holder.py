"""Holds the memory in which training processes keep their snapshots, so that it outlives them.

`library.keeping.link` has the protocol. The agent never reads a slot. It gives all of them up when
the container nears its memory limit, and has them written to the folder before the pod goes.
"""

from __future__ import annotations

import mmap
import os
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Any, Callable

from . import processes
from .library.keeping import link, room

LIBRARY = os.path.join(os.path.dirname(__file__), "library")

# In bytes a second. The nearer the limit, the more often the agent looks.
_FASTEST_GROWTH = 8e9
# Long enough for a launcher to see which rank was the first to end.
_PEERS_WAIT = 2.0
_RESCUE = """\
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("oarlock_library", sys.argv[1] + "/__init__.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(spec.name + ".keeping.rescue").main(sys.argv[2:])
"""
_HELD = ("step", "where", "written", "unwritten", "folder")
_TWICE = (
    "another process of this pod runs the same loop with the same arguments, and a restart "
    "could not tell their states apart. Give each an argument of its own"
)


class Loop:
    """One process's loop."""

    def __init__(self, pid: int, about: dict[str, Any], page: int) -> None:
        self.pid, self.about, self.is_open = pid, about, True
        self.page = mmap.mmap(page, mmap.PAGESIZE)
        self.began_at, self.closed_at = time.monotonic(), 0.0
        self.owner = ""
        self.status: dict[str, Any] = {}

    @property
    def progress(self) -> tuple[int, float, float]:
        """The steps done, and when this process's first and last ended."""
        step, first_at, last_at = link.PROGRESS.unpack_from(self.page)
        return step, first_at, last_at


class Holder:
    """`known` is what a loop is told of its pod. `wake` is called when a status needs reporting."""

    def __init__(self, known: dict[str, Any], wake: Callable[[], None] = lambda: None) -> None:
        node = processes.read("/proc/sys/kernel/random/boot_id").strip()
        self._known, self._wake = {"pod": os.urandom(8).hex(), "node": node, **known}, wake
        self._lock = threading.Lock()
        self._slots: dict[str, list[int]] = {}
        # By owner, the loop that last had those slots.
        self._owners: dict[str, Loop] = {}
        self._given_up = False
        self._rescuing: list[tuple[Loop, str]] = []
        # Of this attempt.
        self._loops: list[Loop] = []
        address, self._token = f"oarlock-keep-{os.urandom(8).hex()}", os.urandom(16).hex()
        self.variables = {link.VARIABLE: f"{address}:{self._token}"}
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._server.bind(f"\0{address}")
        self._server.listen(128)
        self._watching = False
        threading.Thread(target=self._accept, daemon=True).start()

    def begin_attempt(self) -> None:
        with self._lock:
            self._loops = []

    def leading(self) -> Loop | None:
        """Of this attempt's loops, the last to begin."""
        with self._lock:
            return self._loops[-1] if self._loops else None

    def latest(self) -> Loop | None:
        """Of the loops that have had slots, in any attempt, the last to begin."""
        with self._lock:
            return max(self._owners.values(), key=lambda each: each.began_at, default=None)

    def bare(self) -> list[int]:
        """The processes that handle SIGTERM only in order to save a snapshot."""
        with self._lock:
            return [each.pid for each in self._loops if each.is_open and each.status.get("bare")]

    def rescue(self, env: dict[str, str]) -> int | None:
        """Start a process that writes what no folder has yet. Returns its PID, if there is any."""
        with self._lock:
            loops = [each for each in self._owners.values() if each.status.get("unwritten")]
            loops = [] if self._given_up else [each for each in loops if each.status.get("folder")]
            slots = [(each, slot) for each in loops for slot in self._slots[each.owner]]
            self._rescuing = [(each, each.status["unwritten"]) for each in loops]
        if not slots:
            return None
        argv, actions = [loops[0].about["python"], "-c", _RESCUE, LIBRARY], []
        first = max(slot for _, slot in slots) + 1
        for number, (each, slot) in enumerate(slots, first):
            actions.append((os.POSIX_SPAWN_DUP2, slot, number))
            argv += [each.status["folder"], each.status["unwritten"], str(number)]
        try:
            return os.posix_spawn(argv[0], argv, env, file_actions=actions)
        except OSError:
            return None

    def rescued(self, succeeded: bool) -> None:
        """The process of `rescue` has ended. What it failed at is not tried again."""
        with self._lock:
            for each, token in self._rescuing:
                if each.status["unwritten"] == token:
                    written = {"written": each.status["step"]} if succeeded else {}
                    each.status = {**each.status, "unwritten": "", **written}

    def close(self) -> None:
        """Give back the memory."""
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        with self._lock:
            slots, self._slots, self._owners, self._watching = self._slots, {}, {}, False
        for slot in (slot for owned in slots.values() for slot in owned):
            os.close(slot)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection = self._server.accept()[0]
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        loop = None
        with connection, suppress(OSError, ValueError, LookupError, TypeError):
            about, page = link.receive(connection)
            if page is None:
                return
            try:
                # Any user of this machine can see an abstract socket, but not the variable.
                if about["token"] != self._token:
                    return
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                loop = Loop(struct.unpack("3i", credentials)[0], about, page)
            finally:
                os.close(page)
            link.send(connection, self._open(loop))
            while True:
                self._obey(connection, loop, *link.receive(connection))
        if loop:
            loop.is_open, loop.closed_at = False, time.monotonic()
            self._end_peers(loop)

    def _end_peers(self, loop: Loop) -> None:
        """When a rank is killed, its launcher sends the others SIGTERM, and waits for them.

        They hold that back for a save which cannot come, and on a GPU they never learn so.
        """
        if loop.status.get("bare") and loop.status.get("ranks", 1) > 1:
            time.sleep(_PEERS_WAIT)
            with self._lock:
                peers = [each for each in self._loops if each.about["run"] == loop.about["run"]]
                is_current = loop in self._loops
            for each in peers if is_current else ():
                if each.began_at < loop.closed_at and each.pid in self.bare():
                    processes.send(each.pid)

    def _open(self, loop: Loop) -> dict[str, Any]:
        """Loops with no name are numbered in the order in which they begin.

        One that nothing tells apart from an earlier one `repeats` that, and gets its number.
        """
        about = loop.about
        if about["version"] > link.VERSION:
            return {"error": "the image's Oarlock is newer than the operator's. Upgrade that"}
        script = about["script"], about["lane"]
        with self._lock:
            loop.page[link.GIVEN_UP] = self._given_up
            # The workers that a launcher has replaced are forgotten.
            earlier = [
                each
                for each in self._loops
                if (each.about["script"], each.about["lane"]) == script
                and (each.pid == loop.pid or each.about["run"] != about["run"])
            ]
            twins = [each for each in earlier if each.about["key"] == about["key"]]
            if any(each.pid != loop.pid and _is_alive(each) for each in twins):
                return {"error": _TWICE}
            unnamed = {each.about["number"] for each in earlier if not each.about["name"]}
            about["number"] = twins[0].about["number"] if twins else len(unnamed)
            self._loops.append(loop)
        return {**self._known, "number": about["number"], "repeats": bool(twins)}

    def _obey(
        self, connection: socket.socket, loop: Loop, message: dict[str, Any], passed: int | None
    ) -> None:
        order = message.pop("do")
        if order == "slots":
            with self._lock:
                loop.owner = message["owner"]
                # Until this process has restored, what the last one left is what is kept.
                if earlier := self._owners.get(loop.owner):
                    held = {key: earlier.status.get(key) for key in _HELD}
                    loop.status = {**held, **loop.status}
                self._owners[loop.owner] = loop
                slots = list(self._slots.setdefault(loop.owner, []))
            for slot in slots:
                link.send(connection, {}, slot)
            link.send(connection, {})
        elif order == "hold" and passed is not None:
            with self._lock:
                self._slots[loop.owner].append(passed)
                was_watching, self._watching = self._watching, True
            if not was_watching:
                threading.Thread(target=self._watch_memory, daemon=True).start()
        elif order == "status":
            loop.status = {**loop.status, **message}
            if "note" in message:
                self._wake()

    def _watch_memory(self) -> None:
        while self._watching and not self._given_up:
            if (left := room.headroom()) < 0:
                self.give_up()
            time.sleep(min(max(left / _FASTEST_GROWTH, 0.02), 2.0))

    def give_up(self) -> None:
        """Free the pages, and keep each file's size: a process that has it mapped reads zeros."""
        with self._lock:
            self._given_up = True
            for loop in self._loops:
                loop.page[link.GIVEN_UP] = 1
            for slot in (slot for owned in self._slots.values() for slot in owned):
                with suppress(OSError, ValueError), mmap.mmap(slot, 0) as mapped:
                    mapped.madvise(mmap.MADV_REMOVE)


def _is_alive(loop: Loop) -> bool:
    """Its end may not have been read from the socket yet."""
    state = processes.read(f"/proc/{loop.pid}/stat").rpartition(") ")[2][:1]
    return loop.is_open and state not in ("", "Z")
