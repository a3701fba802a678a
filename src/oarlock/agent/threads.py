"""What a thread waits for, by the system call that it is in. What cannot be seen proves nothing."""

from __future__ import annotations

import os
import re
import signal
from typing import Collection

from . import processes

# By machine: futex, accept4, and the calls that wait for a descriptor or a child.
_FUTEX, _ACCEPT, _INPUT = {
    "x86_64": (202, 288, {0, 7, 17, 19, 43, 45, 47, 61, 72, 73, 232, 247, 257, 271, 281, 288}),
    "aarch64": (98, 242, {22, 25, 32, 56, 63, 65, 67, 73, 95, 202, 207, 212, 242, 260}),
}.get(os.uname().machine, (None, None, set()))
# FUTEX_WAIT and FUTEX_WAIT_BITSET on memory that no other process has, whatever the clock.
_PRIVATE_WAITS = {128, 137, 384, 393}
# The threads of gloo, NCCL and CUDA, which release no lock of the program's.
_BYSTANDER = re.compile(r"gloo_|pt_gloo|pt_tcpstore|pt_nccl|NCCL|cuda|jemalloc")
# A program may wait on a lock for the handler of one of these.
_WAKING = (signal.SIGALRM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT)


def _call(pid: int, thread: int) -> list[int]:
    """The call's number and arguments, or nothing if the thread runs or cannot be seen."""
    words = processes.read(f"/proc/{pid}/task/{thread}/syscall").split()
    return [int(word, 0) for word in words] if words[1:] else []


def in_futex(pid: int) -> bool:
    """Whether the main thread sleeps on a lock or a condition, of Python's or of C++."""
    return _call(pid, pid)[:1] == [_FUTEX]


def awaits_input(pid: int) -> bool:
    """Whether the main thread waits for a socket, a pipe, a file or a child."""
    return any(number in _INPUT for number in _call(pid, pid)[:1])


def is_deadlocked(pid: int, stat: processes.Stat, bystanders: Collection[int] = ()) -> bool:
    """Whether every thread waits with no time limit, for a lock that only they could free."""
    if any(map(stat.catches, _WAKING)) or not _waits_for_ever(pid, pid):
        return False
    return all(
        thread in bystanders
        or _waits_for_ever(pid, thread)
        or _BYSTANDER.match(processes.read(f"/proc/{pid}/task/{thread}/comm"))
        for thread in _threads(pid)
    )


def listeners(pid: int) -> list[int]:
    """The threads that wait for a connection."""
    return [thread for thread in _threads(pid) if _call(pid, thread)[:1] == [_ACCEPT]]


def _threads(pid: int) -> list[int]:
    return [int(entry) for entry in processes.entries(f"/proc/{pid}/task")]


def _waits_for_ever(pid: int, thread: int) -> bool:
    call = _call(pid, thread)
    return call[:1] == [_FUTEX] and call[2] in _PRIVATE_WAITS and not call[4]


def bears_a_signal(pid: int) -> bool:
    """Whether the main thread computes, or waits for a lock: neither fails with EINTR."""
    return in_futex(pid) or processes.read(f"/proc/{pid}/syscall").startswith("running")
