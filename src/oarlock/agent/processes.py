"""The container's processes, as /proc shows them."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    state: str
    parent: int
    cpu_seconds: float
    resident_pages: int


def read(path: str) -> str:
    """Empty if it cannot be read: a process may end at any time."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def adopt_orphans() -> None:
    """Become the parent of descendants whose own has ended, as process 1 is anyway."""
    if os.getpid() != 1:
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def members(without: int | None = None) -> dict[int, Stat]:
    """The live processes of the container, but for the agent and the family of `without`."""
    everyone = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        fields = read(f"/proc/{name}/stat").rpartition(")")[2].split()
        # A zombie's other threads may still hold its ports and devices.
        if fields and (fields[0] != "Z" or int(fields[17]) > 1):
            cpu_seconds = sum(map(int, fields[11:15])) / _TICKS_PER_SECOND
            everyone[int(name)] = Stat(fields[0], int(fields[1]), cpu_seconds, int(fields[21]))
    me = os.getpid()
    # What `kubectl exec` starts, such as an MPI rank, does not descend from process 1.
    ours = set(everyone) if me == 1 else family(me, everyone)
    spared = family(without, everyone) if without else set()
    return {pid: everyone[pid] for pid in ours - spared - {me}}


def family(root: int, among: dict[int, Stat]) -> set[int]:
    """A process and its descendants."""
    children: dict[int, list[int]] = {}
    for pid, stat in among.items():
        children.setdefault(stat.parent, []).append(pid)
    found = [root]
    for pid in found:
        found.extend(children.pop(pid, ()))
    return set(found)


def send(pid: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def bytes_moved(pid: int) -> int:
    """All that it has read and written."""
    return sum(int(line.split()[1]) for line in read(f"/proc/{pid}/io").splitlines()[:2])


def oom_kills() -> int:
    """How many of the container's processes the kernel has killed for want of memory."""
    text = read("/sys/fs/cgroup/memory.events") or read("/sys/fs/cgroup/memory/memory.oom_control")
    return sum(int(line.split()[1]) for line in text.splitlines() if line.startswith("oom_kill "))
