"""What the probe's thread sees of a rank: its stack, its process groups, and what it has launched.

A close look is taken only when training has paused. Much of this is private to PyTorch, so each
part may be missing from an answer.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain, repeat, starmap, takewhile
from operator import attrgetter, methodcaller
from typing import Any, Iterator

from . import MAX_FRAMES, describe_exception

C10D = "torch.distributed.distributed_c10d"

_MAX_GROUPS = 32
_MAX_THREADS = 64
_RECORDERS = ("_dump_nccl_trace_json", "_dump_fr_trace_json")
# In Linux's tcp_info, in units of 8 bytes: how much has been sent, and received.
_TCP_BYTES = slice(15, 17)
_PLACE = attrgetter("f_code.co_filename", "f_lineno", "f_code.co_name")


def look(main: int, closely: bool) -> dict[str, Any]:
    seen: dict[str, Any] = {"stack": _stack(main)}
    parts = (_groups, _launched, _peer, _threads, _handled, _traffic) if closely else (_groups,)
    for part in parts:
        with suppress(Exception):
            seen.update(part(main))
    return seen


def _frames(thread: int) -> Iterator[Any]:
    """Innermost first, for one C call to consume.

    Were the GIL given up halfway, a function could return, and leave its locals to be finalized
    on this thread.
    """
    innermost = map(methodcaller("get", thread), starmap(sys._current_frames, [()]))
    return takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr))


def _stack(thread: int) -> list[tuple[str, int, str]]:
    return list(map(_PLACE, _frames(thread)))[:MAX_FRAMES]


def _joined() -> dict[str, tuple[str, Any, int]]:
    """By PyTorch's name for each group: a name that only its members share, itself, its size."""
    world = sys.modules[C10D]._world
    return {
        name: (f"{name}/{next(iter(ranks))}", group, len(ranks))
        for group, ranks in list(world.pg_group_ranks.items())
        if (name := world.pg_names.get(group)) and world.pg_map[group][0] != "fake"
    }


def _groups(_: int) -> dict[str, Any]:
    c10d = sys.modules[C10D]
    counts, sizes = {}, {}
    for name, group, size in list(_joined().values())[:_MAX_GROUPS]:
        sizes[name] = size
        with suppress(Exception):  # Not every backend counts.
            counts[name] = group._get_sequence_number_for_group()
    backends = {str(backend) for backend, _ in list(c10d._world.pg_map.values())} - {"fake"}
    # With no backend named, PyTorch takes gloo unless there is a GPU.
    on_cpu = {"gloo", "mpi", "cpu:gloo"}
    on_cpu |= set() if sys.modules["torch"].cuda.is_initialized() else {"undefined"}
    seen = {"rank": c10d.get_rank(), "groups": counts, "sizes": sizes}
    return {**seen, "synchronous": backends <= on_cpu}


def _launched(_: int) -> dict[str, Any]:
    """From the flight recorder: each group's oldest operation that is not complete."""
    native = sys.modules["torch"]._C._distributed_c10d
    dumps = [getattr(native, name) for name in _RECORDERS if hasattr(native, name)]
    statuses = [(dump, json.loads(dump(False, False)).get("pg_status")) for dump in dumps]
    recorded = [_operations(dump, str(status)) for dump, status in statuses if status]
    joined = _joined()
    pending = {joined[name][0]: op for each in recorded for name, op in each if name in joined}
    return {"pending": pending} if recorded else {}


@lru_cache(maxsize=len(_RECORDERS))
def _operations(dump: Any, _status: str) -> list[tuple[str, str]]:
    """Newest first. The dump is large, so it is read again only when the status has changed."""
    return [
        (entry["process_group"][0], entry["profiling_name"].partition(":")[2].partition(" ")[0])
        for entry in reversed(json.loads(dump(True, True)).get("entries", ()))
        if not (entry["retired"] or entry["state"] == "completed")
    ]


def _peer(main: int) -> dict[str, Any]:
    """The rank that a blocking send or recv names."""
    names = {"send": "dst", "recv": "src"}
    path, _, function = _stack(main)[0]
    if function not in names or not path.endswith("/distributed_c10d.py"):
        return {}
    frame = next(_frames(main))
    peer = frame.f_code.co_name == function and frame.f_locals.get(names[function])
    return {"peer": peer} if type(peer) is int else {}


def _threads(main: int) -> dict[str, Any]:
    known = {thread.ident: thread for thread in threading.enumerate()}
    ours = threading.get_ident()
    idents: list[int] = next(map(list, starmap(sys._current_frames, [()])))
    threads = []
    for ident in [each for each in idents if each not in (main, ours)][:_MAX_THREADS]:
        thread = known.get(ident)
        is_pythons = thread and not isinstance(thread, threading._DummyThread)
        threads.append(
            {
                "id": thread and thread.native_id,
                "name": thread.name if thread and is_pythons else "",
                "daemon": not thread or thread.daemon,
                "stack": _stack(ident),
            }
        )
    return {"threads": threads, "own_thread": threading.get_native_id()}


def _handled(main: int) -> dict[str, Any]:
    """The exception whose `except` or `finally` the main thread is in. Since Python 3.10."""
    error: Any = sys._current_exceptions().get(main)
    error = error[1] if isinstance(error, tuple) else error
    is_failure = isinstance(error, Exception) and not isinstance(error, StopIteration)
    return {"handled": describe_exception(error)} if error and is_failure else {}


def _traffic(_: int) -> dict[str, Any]:
    """The bytes that each TCP connection has carried."""
    getsockopt, carried = ctypes.PyDLL(None).getsockopt, {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        info = (ctypes.c_uint64 * _TCP_BYTES.stop)()
        size = ctypes.byref(ctypes.c_int(ctypes.sizeof(info)))
        if getsockopt(descriptor, socket.IPPROTO_TCP, socket.TCP_INFO, info, size) == 0:
            carried[descriptor] = sum(info[_TCP_BYTES])
    return {"traffic": carried}
