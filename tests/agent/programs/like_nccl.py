"""A backend that waits and fails in NCCL's manner, and carries its data over gloo.

A call returns once it is enqueued. A rank blocks later, in `synchronize`, and spins there. An
operation may never complete, and a lost peer shows only so. There is a flight recorder, and at a
timeout a watchdog prints on every rank and aborts.
"""

import ctypes
import json
import os
import queue
import threading
import time
from contextlib import suppress
from functools import partial

import torch
import torch.distributed as dist

NAME = "likenccl"
# A test may change these.
timeout, is_wedged = 600.0, False

_stream, _entries = queue.Queue(), []
_idle = threading.Event()
# In microseconds. With none, the stream is done.
_rest = ctypes.c_int()


class Launched(dist.Work):
    def wait(self, *_):
        return True


class Group(dist.ProcessGroup):
    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self.gloo, self.launched = dist.ProcessGroupGloo(store, rank, size, timeout), 0

    def getBackendName(self):
        return NAME

    def _get_sequence_number_for_group(self):
        return self.launched

    def allreduce(self, tensors, *_):
        return self._launch("all_reduce", lambda: self.gloo.allreduce(tensors))

    def barrier(self, opts):
        work = self._launch("all_reduce_barrier", self.gloo.barrier)
        synchronize()
        return work

    def send(self, tensors, peer, tag):
        return self._launch("send", lambda: self.gloo.send(tensors, peer, tag))

    def recv(self, tensors, peer, tag):
        return self._launch("recv", lambda: self.gloo.recv(tensors, peer, tag))

    def _launch(self, name, start):
        self.launched += name not in ("send", "recv")
        entry = {
            "process_group": [dist.distributed_c10d._world.pg_names[self], ""],
            "profiling_name": f"nccl:{name}",
            "state": "scheduled",
            "retired": False,
            "at": time.monotonic(),
        }
        _entries.append(entry)
        _stream.put((entry, (lambda: threading.Event()) if is_wedged else start))
        return Launched()


def synchronize(holding_gil=False):
    """As `.item()` does, in one call that spins. It rests in between, to spare the machine."""
    if any(not entry["retired"] for entry in _entries):
        _idle.clear()
        _rest.value = 500
        _stream.put(None)
        if not _idle.wait(0.5):
            libc = ctypes.PyDLL(None) if holding_gil else ctypes.CDLL(None)
            list(map(libc.usleep, iter(partial(getattr, _rest, "value"), 0)))
            _idle.wait()


def start(store):
    dist.Backend.register_backend(NAME, Group, devices=["cpu"])
    torch._C._distributed_c10d._dump_nccl_trace_json = _dump
    threading.Thread(target=_run_stream, daemon=True).start()
    threading.Thread(target=_watch, args=(store,), daemon=True).start()


def _run_stream():
    while True:
        if (queued := _stream.get()) is None:
            _rest.value = 0
            _idle.set()
            continue
        entry, launch = queued
        try:
            launch().wait()
        except RuntimeError:
            threading.Event().wait()
        entry.update(state="completed", retired=True)


def _numbers():
    return len(_entries), sum(entry["retired"] for entry in _entries)


def _dump(include_collectives=True, only_active=False):
    enqueued, completed = map(str, _numbers())
    status = {"0": {"last_enqueued_collective": enqueued, "last_completed_collective": completed}}
    entries = [each for each in _entries if not (only_active and each["retired"])]
    return json.dumps(
        {"pg_status": status, **({"entries": entries} if include_collectives else {})}
    )


def _watch(store):
    with open("/proc/thread-self/comm", "w") as name:
        name.write("pt_nccl_watchdg")
    is_late = False
    while not is_late:
        time.sleep(0.5)
        is_late = any(not e["retired"] and e["at"] + timeout < time.monotonic() for e in _entries)
        with suppress(RuntimeError):
            if is_late:
                store.set("dump", "")
            elif store.check(["dump"]):
                break
    if is_late:
        _log("Watchdog caught collective operation timeout: WorkNCCL(OpType=ALLREDUCE)")
    enqueued, completed = _numbers()
    _log(
        "Received a dump signal due to a collective timeout from a rank. Last enqueued NCCL work:"
        f" {enqueued}, last completed NCCL work: {completed}."
    )
    time.sleep(1)
    _log("Terminating the process after attempting to dump debug info")
    os.abort()


def _log(text):
    now = time.strftime("%m%d %H:%M:%S")
    os.write(2, f"[rank{dist.get_rank()}]:[E{now} ProcessGroupNCCL.cpp:1] {text}\n".encode())
