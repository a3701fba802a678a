"""The container's processes, as /proc shows them."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from typing import Iterable, NamedTuple, Optional

_PR_SET_CHILD_SUBREAPER = 36
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_MAX_SCRIPT_BYTES = 1024 * 1024

_PYTHON = re.compile(r"python[\d.]*")
_SHELL = re.compile(r"(a|ba|da|k|z)?sh|busybox")
# Programs that start ranks, and pass a signal on to them in their own way.
_LAUNCHER = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|accelerate(\.commands\.launch)?"
    r"|deepspeed(\.launcher\.launch)?|horovodrun|mpirun|mpiexec.*|(o|p)rte(d|run)|hydra_pmi_proxy"
)

# The first processes of families that are left out.
Spared = Iterable[Optional[int]]


class Stat(NamedTuple):
    state: str
    parent: int
    cpu_seconds: float
    resident_pages: int
    # Sets of signals, with a bit for each.
    blocked: int
    ignored: int
    caught: int

    @property
    def stopped(self) -> bool:
        return self.state in "Tt"

    @property
    def in_background(self) -> bool:
        """A script's `&` leaves SIGQUIT ignored."""
        return bool(self.ignored & _bit(signal.SIGQUIT))

    def handles(self, number: int) -> bool:
        """Whether it catches the signal, or is putting it off."""
        return bool((self.caught | self.blocked) & _bit(number))

    def catches(self, number: int) -> bool:
        return bool(self.caught & _bit(number))


def _bit(number: int) -> int:
    return 1 << (number - 1)


def read(path: str, most_bytes: int = -1) -> str:
    """Empty if it cannot be read: a process may end at any time."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(most_bytes))
    except OSError:
        return ""


def link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def adopt_orphans() -> None:
    """Become the parent of descendants whose own has ended, as process 1 is anyway."""
    if os.getpid() != 1:
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def rename(title: str) -> None:
    """The agent's arguments hold the command, so `pkill -f train.py` would find the agent too."""
    with suppress(OSError, ValueError):
        start, end = map(int, _fields("self")[45:47])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), title.encode().ljust(end - start, b"\0"), start)
        with open("/proc/self/comm", "w") as name:
            name.write(title)


def _fields(pid: int | str) -> list[str]:
    return read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def stat(pid: int | str) -> Stat | None:
    """None if it has ended. A zombie's other threads may still hold its ports and devices."""
    fields = _fields(pid)
    if not fields or (fields[0] == "Z" and int(fields[17]) <= 1):
        return None
    cpu_seconds = sum(map(int, fields[11:15])) / _TICKS_PER_SECOND
    return Stat(fields[0], int(fields[1]), cpu_seconds, int(fields[21]), *map(int, fields[29:32]))


def members(without: Spared = ()) -> dict[int, Stat]:
    """The live processes of the container, but for the agent and the families of `without`."""
    pids = filter(str.isdecimal, os.listdir("/proc"))
    everyone = {int(pid): found for pid in pids if (found := stat(pid))}
    me = os.getpid()
    # What `kubectl exec` starts, such as an MPI rank, does not descend from process 1.
    ours = set(everyone) if me == 1 else family(me, everyone)
    spared = {pid for root in without if root for pid in family(root, everyone)}
    return {pid: everyone[pid] for pid in ours - spared - {me}}


def family(root: int, among: dict[int, Stat]) -> set[int]:
    """A process and its descendants."""
    children: dict[int, list[int]] = {}
    for pid, each in among.items():
        children.setdefault(each.parent, []).append(pid)
    found = [root]
    for pid in found:
        found.extend(children.pop(pid, ()))
    return set(found)


def send(pid: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def arguments(pid: int) -> list[str]:
    return read(f"/proc/{pid}/cmdline").rstrip("\0").split("\0")


def variables(pid: int | str) -> dict[str, str]:
    """Those that it was started with."""
    given = read(f"/proc/{pid}/environ").split("\0")
    return dict(entry.split("=", 1) for entry in given if "=" in entry)


def is_python(argv: list[str]) -> bool:
    program = os.path.basename(argv[0])
    return program == "torchrun" or bool(_PYTHON.fullmatch(program))


def is_shell(argv: list[str]) -> bool:
    return bool(_SHELL.fullmatch(os.path.basename(argv[0])))


def is_launcher(argv: list[str]) -> bool:
    named = [word for word in argv[1:] if not word.startswith("-")] if is_python(argv) else []
    return any(_LAUNCHER.fullmatch(os.path.basename(word)) for word in (argv[0], *named[:1]))


def script_of(argv: list[str], folder: str = ".") -> str:
    """The text of a command, and of the shell scripts that it names."""
    texts = []
    for word in " ".join(argv).split():
        path = os.path.join(folder, word.strip("\"';"))
        is_file = not path.startswith(("/dev/", "/proc/self/")) and os.path.isfile(path)
        if is_file and (path.endswith(".sh") or re.match(r"#!.*sh\b", read(path, 80))):
            texts.append(read(path, _MAX_SCRIPT_BYTES))
    return "\n".join([*argv, *texts])


def bytes_moved(pid: int) -> tuple[int, int]:
    """All that it has read, and all that it has written."""
    counts = [int(line.split()[1]) for line in read(f"/proc/{pid}/io").splitlines()]
    return (counts[0], counts[1]) if counts else (0, 0)


def oom_kills() -> int:
    """How many of the container's processes the kernel has killed for want of memory."""
    text = read("/sys/fs/cgroup/memory.events") or read("/sys/fs/cgroup/memory/memory.oom_control")
    return sum(int(line.split()[1]) for line in text.splitlines() if line.startswith("oom_kill "))
