"""Finds and kills all that a container left behind, even after Oarlock itself was killed.

A process belongs to a container if it is in its session, carries its mark in its environment, or
descends from one that does. The mark finds those that called setsid, as torchrun's trainers do.

This file is also the program that outlives Oarlock, so it imports nothing of it.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import psutil

# A process can be stuck in a driver, where no signal reaches it.
PATIENCE = 20.0


class Reaper:
    """Starts a process that waits for the end of a pipe, which comes however this one ends."""

    def __init__(self, litter: Iterable[Path]) -> None:
        """`litter` is removed at the end."""
        # The run is in the name, so that a run inside a run keeps both marks.
        self.mark = f"OARLOCK_RUN_{os.urandom(6).hex().upper()}"
        self._litter = [str(path) for path in litter]
        self._sessions: set[int] = set()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, self.mark, *self._litter],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, session: int) -> None:
        self._sessions.add(session)
        self._tell(session)

    def forget(self, session: int) -> None:
        """It is empty, and its number may be used again."""
        self._sessions.discard(session)
        self._tell(-session)

    def close(self) -> None:
        if self._sessions:
            sweep(self.mark, None, self._sessions)
        _remove(self._litter)
        with self._process:
            self._process.kill()

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % number)


def sweep(mark: str, value: str | None, sessions: Collection[int]) -> list[int]:
    """Kill, and wait until they are gone. With no `value`, any matches. Returns the survivors."""
    deadline, pause = time.monotonic() + PATIENCE, 0.002
    # A dying process loses its environment before it lets go of its ports.
    doomed: set[psutil.Process] = set()
    while doomed := set(filter(_lives, doomed | _members(mark, value, sessions))):
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if time.monotonic() > deadline:
            break
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return sorted(process.pid for process in doomed)


def _members(mark: str, value: str | None, sessions: Collection[int]) -> set[psutil.Process]:
    since = psutil.Process().create_time()
    found, children = [], dict[int, list[psutil.Process]]()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.create_time() < since:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if os.getsid(pid) in sessions or _marked(process, mark, value):
                found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return set(found)


def _marked(process: psutil.Process, mark: str, value: str | None) -> bool:
    carried = process.environ().get(mark)
    return carried is not None and value in (None, carried)


def _lives(process: psutil.Process) -> bool:
    try:
        # Its first thread can be a zombie while the others still hold its files.
        dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.Error:
        return False
    return not dead and process.is_running()


def _remove(litter: Iterable[str]) -> None:
    for path in litter:
        shutil.rmtree(path, ignore_errors=True)


def _outlive(mark: str, *litter: str) -> None:
    sessions: set[int] = set()
    for number in map(int, sys.stdin):
        (sessions.add if number > 0 else sessions.discard)(abs(number))
    sweep(mark, None, sessions)
    _remove(litter)
    # A process that was being started just then shows its mark only once it has called exec.
    time.sleep(0.2)
    sweep(mark, None, ())


if __name__ == "__main__":
    _outlive(*sys.argv[1:])
