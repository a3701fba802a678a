"""Which of the command's processes are ranks, and what each is doing."""

from __future__ import annotations

import os
import re
from typing import Any, Iterable

from . import processes, protocol, threads
from .probes import ProbeLink, Stack
from .processes import Stat

_C10D = re.compile(r"/torch/distributed/(distributed_c10d|rendezvous)\.py$")
_AUTOGRAD = re.compile(r"/torch/autograd/(graph|__init__)\.py$")
_PYTHON_LOCKS = re.compile(r"/python[\d.]+t?/(threading|queue)\.py$")
_LOCKING = re.compile(r"\.acquire\(|^with ")
# The threads of these release no lock of the program's.
_BYSTANDERS = re.compile(r"/(tqdm|wandb|tensorboard|mlflow|torch/_inductor)/")
_LOADER = "/torch/utils/data/dataloader.py"
# The calls of MPI, Horovod and the like, which show only in the source.
_COMMUNICATES = re.compile(r"\.(all_?reduce|all_?gather|barrier|bcast|broadcast)\(", re.IGNORECASE)


def ranks_among(probes: Iterable[ProbeLink], members: dict[int, Stat]) -> list[ProbeLink]:
    """Those that train. Until one does, those that may: no launcher, and no helper."""
    found = [probe for probe in probes if probe.pid in members and not probe.is_launcher]
    if training := [probe for probe in found if probe.trains]:
        # Until it has joined, a rank is known by a number of its own.
        taken = {probe.rank for probe in training} | {None}
        return training + _topmost([p for p in found if p.rank not in taken], members, training)
    return _topmost([p for p in found if not members[p.pid].in_background] or found, members)


def _topmost(
    found: list[ProbeLink], members: dict[int, Stat], ranks: Iterable[ProbeLink] = ()
) -> list[ProbeLink]:
    """Leave out whoever has started a process of another rank, and then the others' children."""
    every = [*found, *ranks]
    below = {probe: processes.family(probe.pid, members) - {probe.pid} for probe in every}
    kept = [p for p in found if all(c.rank == p.rank for c in every if c.pid in below[p])]
    return [p for p in kept if not any(p.pid in below[o] and o.rank == p.rank for o in every)]


def stack_of(probe: ProbeLink) -> Stack:
    """The main thread's, and on top that of autograd's thread, where a device's backward runs."""
    if probe.is_stale:
        return []
    if probe.stack and _AUTOGRAD.search(probe.stack[0][0]):
        for thread in probe.seen.get("threads", ()):
            if thread["stack"] and not thread["name"]:
                return [*thread["stack"], *probe.stack]
    return probe.stack


def call_of(probe: ProbeLink) -> str:
    """The call in which it may be waiting for its peers, by its stack."""
    stack = stack_of(probe)
    if inside := [name for path, _, name in stack if _C10D.search(path)]:
        return inside[-1]
    if not stack:
        return ""
    if not probe.seen.get("sizes"):
        found = _COMMUNICATES.search(_source(_own_frame(stack) or stack[0]))
        return found[1].lower() if found else ""
    if not (probe.seen["synchronous"] and threads.in_futex(probe.pid)):
        return ""
    if _AUTOGRAD.search(stack[0][0]):
        return "backward"  # Of DistributedDataParallel.
    # Of an operation that was launched earlier. Python's own waits have a frame of their own.
    is_native = not _PYTHON_LOCKS.search(stack[0][0])
    return "Work.wait" if is_native and re.search(r"\.wait\(\)", _source(stack[0])) else ""


def doing(probe: ProbeLink, members: dict[int, Stat]) -> protocol.Doing:
    """What the last answer and the kernel show. It is BLOCKED only after a close look."""
    if probe.pid not in members:
        return protocol.ENDED
    stack = stack_of(probe)
    if probe.silent or not stack:
        return protocol.UNSEEN
    if call_of(probe):
        return protocol.WAITS
    if "threads" in probe.seen and _is_blocked(probe, stack, members):
        return protocol.WAITS if probe.seen.get("pending") else protocol.BLOCKED
    is_outside = threads.awaits_input(probe.pid) or "sleep(" in _source(stack[0])
    # A rank whose device waits for a collective blocks wherever it next needs a result.
    return protocol.WAITS if probe.seen.get("pending") and not is_outside else protocol.WORKS


def _is_blocked(probe: ProbeLink, stack: Stack, members: dict[int, Stat]) -> bool:
    if workers := _awaited_workers(probe, members):
        # A worker that has sent a batch has one listener, which hands over shared memory.
        return any(
            threads.is_deadlocked(pid, members[pid], threads.listeners(pid)[:1]) for pid in workers
        )
    if not (_PYTHON_LOCKS.search(stack[0][0]) or _LOCKING.search(_source(stack[0]))):
        return False
    bystanders = {probe.seen["own_thread"]} | {
        thread["id"]
        for thread in probe.seen["threads"]
        if any(_BYSTANDERS.search(path) for path, _, _ in thread["stack"])
    }
    return threads.is_deadlocked(probe.pid, members[probe.pid], bystanders)


def _awaited_workers(probe: ProbeLink, members: dict[int, Stat]) -> list[int]:
    """Its DataLoader's processes, if it is waiting for a batch."""
    if not any(path.endswith(_LOADER) and name == "_try_get_data" for path, _, name in probe.stack):
        return []
    own = processes.arguments(probe.pid)
    children = {
        pid: processes.arguments(pid) for pid in members if members[pid].parent == probe.pid
    }
    return [
        pid for pid, argv in children.items() if argv == own or "--multiprocessing-fork" in argv
    ]


def describe(probe: ProbeLink, members: dict[int, Stat]) -> dict[str, Any]:
    """`model.agent.Rank` reads this."""
    seen, state = probe.seen, doing(probe, members)
    described: dict[str, Any] = {
        "rank": probe.rank,
        "doing": state,
        "steps": probe.steps[0],
        "silent": probe.silent,
        **{key: seen[key] for key in ("groups", "sizes", "synchronous") if key in seen},
    }
    if raised := probe.said.get("raised") or seen.get("handled"):
        described["raised"] = describe_exception(raised)
    if state == protocol.ENDED:
        return described
    described["stopped"] = any(
        members[pid].stopped for pid in (probe.pid, *_awaited_workers(probe, members))
    )
    if not probe.silent:
        described.update({key: seen[key] for key in ("pending", "peer") if key in seen})
        described["collective"] = call_of(probe)
    stack = stack_of(probe)
    if stack and stack[-1][2] == "_shutdown":
        holders = [thread for thread in seen.get("threads", ()) if not thread["daemon"]]
        described["exiting"] = holders[0]["name"] if holders else "?"
        stack = holders[0]["stack"] if holders else stack
    # A backend may be written in Python, and is still not where the program is.
    called = max((n for n, (path, _, _) in enumerate(stack) if _C10D.search(path)), default=0)
    if frame := _own_frame(stack[called:]) or next(iter(stack), None):
        code = _source(frame)[:80] or frame[2]
        described["where"] = f"{os.path.basename(frame[0])}:{frame[1]} in {code}"
    return {**described, "stack": _shown(stack)}


def describe_exception(raised: dict[str, Any]) -> dict[str, Any]:
    """`model.agent.Raised` reads this."""
    described = {"errors": raised["errors"], "stack": _shown(raised["stack"])}
    if frame := _own_frame(raised["stack"]):
        path, line, name = frame
        place = f"{os.path.basename(path)}:{line}"
        described["where"] = place if name == "<module>" else f"{place} in {name}"
    return described


def _own_frame(stack: Stack) -> tuple[str, int, str] | None:
    return next((frame for frame in stack if not protocol.LIBRARY_FRAME.search(frame[0])), None)


def _shown(stack: Stack) -> list[str]:
    frames = reversed(stack[: protocol.MAX_FRAMES])
    return [f"{path}:{line} in {name}"[-200:] for path, line, name in frames]


def _source(frame: tuple[str, int, str]) -> str:
    path, line, _ = frame
    # Reading /dev/stdin would take the command's input.
    lines = processes.read(path).split("\n") if os.path.isfile(path) and line else []
    return "".join(lines[line - 1 : line] if lines else ()).strip()
