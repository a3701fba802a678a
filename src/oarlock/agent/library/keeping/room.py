"""How much more memory snapshots may take. The agent reads this too, so it needs no PyTorch."""

from __future__ import annotations

import os
from typing import NamedTuple

# Shares of the limit: snapshots grow only below the first, and are given up above the second.
FILL_TO, GIVE_UP_AT = 0.8, 0.9

_ROOT = "/sys/fs/cgroup"


class Memory(NamedTuple):
    limit: int
    # What the kernel cannot take back. Cached files it can.
    used: int


def memory(root: str = _ROOT, groups: str = "/proc/self/cgroup") -> list[Memory]:
    """Under each limit that applies: the machine's, and those of the process's cgroups."""
    machine = _table("/proc/meminfo")
    total = machine.get("MemTotal", 0) * 1024
    found = [Memory(total, total - machine.get("MemAvailable", 0) * 1024)] if total else []
    for line in _read(groups).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            top, limit, used, prefix = root, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            top, prefix = f"{root}/memory", "total_"
            limit, used = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        parts = [part for part in path.split("/") if part]
        # A container may see its own cgroup at the top, whatever its path is said to be.
        for depth in range(len(parts) + 1):
            folder = os.path.join(top, *parts[:depth])
            text = _read(f"{folder}/{limit}").strip()
            if text.isdecimal() and not 0 < total <= int(text):
                stat = _table(f"{folder}/memory.stat")
                cached = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                found.append(Memory(int(text), int(_read(f"{folder}/{used}") or 0) - cached))
    return found


def has_room(size: int, processes: int) -> bool:
    """Whether so many processes like this one can each take `size` more, also at their peaks."""
    status = _table("/proc/self/status")
    peak = (status.get("VmHWM", 0) - status.get("VmRSS", 0)) * 1024
    return all(used + (size + peak) * processes <= limit * FILL_TO for limit, used in memory())


def headroom() -> float:
    """The bytes that may still be taken before snapshots must be given up."""
    return min((limit * GIVE_UP_AT - used for limit, used in memory()), default=float("inf"))


def _table(path: str) -> dict[str, int]:
    rows = (line.split() for line in _read(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""
