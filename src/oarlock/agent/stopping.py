"""Stops a command so that a save can finish, whatever shell or launcher is in between.

A stop goes in rounds. Each picks the processes that get the signal, from the top down:

- A process that handles the signal gets it, and is trusted with its children.
- One that does not is ended by it, so it gets it only once it is not writing a file.
- A shell or a launcher with such a handler or writer below it is passed over, and gets the signal
  when they have ended. Meanwhile a shell is paused, so that it starts no next command.
- `tee`, and whatever else reads a pipe, is left to see the end of its input.

Whatever is left then, such as an orphan, belongs to the next round.
"""

from __future__ import annotations

import math
import os
import re
import signal
import stat as modes
import time
from contextlib import suppress
from typing import Collection

from . import processes
from .processes import Stat

# A file that has not grown by this much in so many seconds is finished, or is a log.
_MIN_GROWTH, _WRITE_GAP = 4096, 2.0
_SCAN_INTERVAL = 0.25


class Stop:
    def __init__(self, number: int, grace: float) -> None:
        self._signal, self.began_at = number, time.monotonic()
        self.ends_at = self.began_at + grace
        # After a crash: for how long the processes may live while none of them is saving.
        self.patience = math.inf
        # Those that handle the signal only to take a snapshot, which they no longer can. They are
        # ended as if they had no handler.
        self.bare: Collection[int] = ()
        self._saving_at = self.began_at
        self._due: set[int] = set()
        self._told: set[int] = set()
        self._passed: set[int] = set()
        self._first: set[int] | None = None
        self._writers = _Writers()

    @property
    def writing(self) -> str:
        """A file that is being written, if any."""
        return self._writers.any_file()

    @property
    def is_half_over(self) -> bool:
        return time.monotonic() >= (self.began_at + self.ends_at) / 2

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= min(self.ends_at, self._saving_at + self.patience)

    def advance(
        self, members: dict[int, Stat], ranks: Collection[int], waiting: Collection[int]
    ) -> bool:
        """Returns whether any process is left to wait for. The `waiting` ranks save nothing."""
        self._members, self._ranks = members, ranks
        self._first = self._first or set(members)
        self._writers.scan(members)
        for known in (self._due, self._told, self._passed):
            known.intersection_update(members)
        roots = [pid for pid, each in members.items() if each.parent == os.getpid()]
        # What `kubectl exec` started is waited for only if it is a rank.
        roots += set(ranks).intersection(members) - processes.family(os.getpid(), members)
        if not (self._due or self._told):
            self._due, self._passed = self._passed, set()
            for pid in () if self._due else roots:
                self._choose(pid)
        is_late = time.monotonic() > self.ends_at - 1
        for pid in list(self._due):
            handles = self._handles(pid) and pid not in self.bare
            if is_late or handles or not self._writers.wrote_at(pid):
                self._tell(pid)
        for pid in self._told.intersection(self.bare):
            if is_late or not self._writers.wrote_at(pid):
                processes.send(pid)
        self._saving_at = max([self._saving_at, *map(self._writers.wrote_at, members)])
        if any(self._is_at_work(pid) for pid in members.keys() - set(waiting)):
            self._saving_at = time.monotonic()
        return bool(roots)

    def call_off(self) -> None:
        for pid in self._passed:
            processes.send(pid, signal.SIGCONT)

    def _choose(self, pid: int) -> None:
        argv = processes.arguments(pid)
        if self._reads_pipe(pid, argv):
            return
        below = processes.family(pid, self._members) - {pid}
        savers = {each for each in below if self._saves(each)}
        children = [each for each in below if self._members[each].parent == pid]
        is_launcher, is_shell = processes.is_launcher(argv), processes.is_shell(argv)
        if is_shell and self._handles(pid) and savers:
            # A trap runs only once the foreground command has ended.
            if all(self._members[each].in_background for each in savers):
                script = processes.script_of(argv, f"/proc/{pid}/cwd")
                self._due.add(pid)
                if re.search(r"\bp?kill", script):
                    return
            else:
                self._pass_over(pid, pause=True)
            children = [c for c in children if savers & processes.family(c, self._members)]
        elif savers and pid not in self._ranks and (is_launcher or not self._handles(pid)):
            # A launcher may serve its ranks' store, and a wrapper may be reading their output.
            self._pass_over(pid, pause=not (is_launcher or self._pumps(pid, savers)))
        else:
            self._due.add(pid)
            return
        for child in children:
            self._choose(child)

    def _pass_over(self, pid: int, pause: bool) -> None:
        self._passed.add(pid)
        if pause:
            processes.send(pid, signal.SIGSTOP)

    def _tell(self, pid: int) -> None:
        self._due.remove(pid)
        self._told.add(pid)
        processes.send(pid, self._signal)
        if self._members[pid].stopped:
            processes.send(pid, signal.SIGCONT)

    def _handles(self, pid: int) -> bool:
        return self._members[pid].handles(self._signal)

    def _saves(self, pid: int) -> bool:
        has_news = self._handles(pid) or self._writers.wrote_at(pid)
        return bool(has_news) and not self._reads_pipe(pid, processes.arguments(pid))

    def _is_at_work(self, pid: int) -> bool:
        """Whether it may be acting on the signal: by its own handler, or for its parent's."""
        stat = self._members[pid]
        if pid not in (self._first or ()):
            return stat.parent in self._told and self._handles(stat.parent)
        if not self._handles(pid) or stat.stopped or stat.parent in self._ranks:
            return False
        argv = processes.arguments(pid)
        return not (processes.is_shell(argv) or processes.is_launcher(argv))

    def _reads_pipe(self, pid: int, argv: list[str]) -> bool:
        """A Python that reads one is the trainer, unless another Python writes to it."""
        source = processes.link(f"/proc/{pid}/fd/0")
        if not source.startswith("pipe:") or source == processes.link("/proc/self/fd/0"):
            return False
        if pid in self._ranks:
            return False
        writers = (each for each in self._members if processes.link(f"/proc/{each}/fd/1") == source)
        fed_by_python = any(processes.is_python(processes.arguments(each)) for each in writers)
        return fed_by_python or not processes.is_python(argv)

    def _pumps(self, pid: int, others: Collection[int]) -> bool:
        """Whether it has a pipe open that is the output of one of the others, and not its own."""
        outputs = {processes.link(f"/proc/{each}/fd/{n}") for each in others for n in (1, 2)}
        folder = f"/proc/{pid}/fd"
        held = {processes.link(f"{folder}/{n}") for n in processes.entries(folder) if int(n) > 2}
        return any(name.startswith("pipe:") for name in outputs & held)


class _Writers:
    """Which processes are writing a file, other than by appending to it."""

    def __init__(self) -> None:
        self._scanned_at = -math.inf
        # By process and path: its size when it last counted as growing, and when that was.
        self._files: dict[tuple[int, str], tuple[int, float]] = {}

    def wrote_at(self, pid: int) -> float:
        """When it last did, or 0 if that is too long ago."""
        times = (at for (writer, _), (_, at) in self._files.items() if writer == pid)
        latest = max(times, default=0.0)
        return latest if time.monotonic() < latest + _WRITE_GAP else 0.0

    def any_file(self) -> str:
        (pid, path), _ = max(self._files.items(), key=lambda item: item[1][1], default=((0, ""), 0))
        return path if self.wrote_at(pid) else ""

    def scan(self, members: dict[int, Stat]) -> None:
        now = time.monotonic()
        if now < self._scanned_at + _SCAN_INTERVAL:
            return
        self._scanned_at = now
        self._files = {key: file for key, file in self._files.items() if key[0] in members}
        for pid, stat in members.items():
            for path, status in _open_for_writing(pid).items():
                size, at = self._files.get((pid, path), (None, 0.0))
                is_fresh = size is None and time.time() < status.st_mtime + _WRITE_GAP
                has_grown = size is not None and status.st_size - size >= _MIN_GROWTH
                # In state D it may be flushing the file to a slow disk.
                if is_fresh or has_grown or stat.state == "D":
                    size, at = status.st_size, now
                self._files[pid, path] = status.st_size if size is None else size, at


def _open_for_writing(pid: int) -> dict[str, os.stat_result]:
    found = {}
    for number in processes.entries(f"/proc/{pid}/fd"):
        entry = f"/proc/{pid}/fd/{number}"
        path = processes.link(entry)
        is_lasting = path.startswith("/") and not path.endswith(" (deleted)")
        if int(number) > 2 and is_lasting and not path.startswith(("/dev/", "/proc/")):
            with suppress(OSError, IndexError):
                flags = int(processes.read(f"/proc/{pid}/fdinfo/{number}").split()[3], 8)
                is_written = flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND
                if is_written and modes.S_ISREG((status := os.stat(entry)).st_mode):
                    found[path] = status
    return found
