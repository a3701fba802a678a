"""Finds and kills all that a container left behind, even after Oarlock itself was killed.

A process belongs to a container if it is in its session, has its marker variable, or descends from
one that does. The marker finds those that called setsid, as torchrun's trainers do.

This file also runs as a script that cleans up after Oarlock's death, so it imports none of Oarlock.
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

# Seconds to wait for killed processes. One that is stuck in a driver never reacts to a signal.
KILL_TIMEOUT = 20.0


class Reaper:
    """Starts a helper that cleans up when its stdin closes, as it does even if we are killed."""

    def __init__(self, temporary: Iterable[Path]) -> None:
        """`temporary` names the folders to remove at the end."""
        # The variable's name is unique, so that a nested run's processes keep both markers.
        self.mark = f"OARLOCK_RUN_{os.urandom(6).hex().upper()}"
        self._temporary = [str(path) for path in temporary]
        self._sessions: set[int] = set()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, self.mark, *self._temporary],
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
        """Call it once the session has no processes, since its ID may then be reused."""
        self._sessions.discard(session)
        self._tell(-session)

    def close(self) -> None:
        if self._sessions:
            sweep(self.mark, None, self._sessions)
        _remove(self._temporary)
        with self._process:
            self._process.kill()

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"%d\n" % number)


def sweep(mark: str, value: str | None, sessions: Collection[int]) -> list[int]:
    """Kill, and wait until they are gone. With no `value`, any matches. Returns the survivors."""
    deadline = time.monotonic() + KILL_TIMEOUT
    pause = 0.002
    # Kept across rounds: a dying process loses its marker before it releases its ports.
    remaining: set[psutil.Process] = set()
    while remaining := set(filter(_lives, remaining | _members(mark, value, sessions))):
        for process in remaining:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if time.monotonic() > deadline:
            break
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return sorted(process.pid for process in remaining)


def _members(mark: str, value: str | None, sessions: Collection[int]) -> set[psutil.Process]:
    since = psutil.Process().create_time()
    found = []
    children: dict[int, list[psutil.Process]] = {}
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
    tag = process.environ().get(mark)
    return tag is not None and value in (None, tag)


def _lives(process: psutil.Process) -> bool:
    try:
        # The first thread can be a zombie while the others still hold files.
        dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.Error:
        return False
    return not dead and process.is_running()


def _remove(temporary: Iterable[str]) -> None:
    for path in temporary:
        shutil.rmtree(path, ignore_errors=True)


def _clean_up_after_parent(mark: str, *temporary: str) -> None:
    sessions: set[int] = set()
    for number in map(int, sys.stdin):
        (sessions.add if number > 0 else sessions.discard)(abs(number))
    sweep(mark, None, sessions)
    _remove(temporary)
    # Sweep again: a process that was just being started has its marker only after exec.
    time.sleep(0.2)
    sweep(mark, None, ())


if __name__ == "__main__":
    _clean_up_after_parent(*sys.argv[1:])
