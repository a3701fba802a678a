"""The probe in a process that has PyTorch: its steps, and a thread that answers the agent.

The thread starts at the first step, or when the process joins a group. None of the program's code
runs on it, and so neither does the garbage collector.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import gc
import os
import sys
from functools import partial, wraps
from posix import read
from time import monotonic
from typing import Any, Callable

from . import Probe, _quietly, look, uncaught_exception

# The number of steps, and the times of the first and the last.
_Steps = ctypes.c_double * 3
_SHARED_AND_WRITABLE = 3, 1  # mmap's `prot` and `flags`
_NO_COLLECTION = 2**31 - 1


class Training:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._torch = sys.modules["torch"]
        self._reset()
        self._threshold = gc.get_threshold()
        probe.on_fork += self._reset, self._resume_collection
        probe.on_exit.append(self._close)
        self._awaited = {
            "torch.optim.optimizer": ("register_optimizer_step_post_hook", self._hook_steps),
            look.C10D: ("_update_default_pg", self._hook_groups),
        }
        probe.on_import.append(self._hook)

    def _reset(self) -> None:
        self._lock = self._probe.allocate_lock()
        self._started = self._closed = False
        self._steps = _Steps()
        self._stepped: set[tuple[int, int]] = set()
        # Steps that are not counted: one has run under torch.compile, or a CUDA graph has one.
        self._compiled = self._captured = False

    def _hook(self, _: str) -> None:
        for name, (needed, hook) in list(self._awaited.items()):
            if hasattr(sys.modules.get(name), needed):
                del self._awaited[name]
                hook(sys.modules[name])

    def _hook_steps(self, module: Any) -> None:
        compiler = sys.modules.get("torch._compile")
        self._count_eagerly = compiler._disable_dynamo(self._count) if compiler else self._count
        module.register_optimizer_step_post_hook(self._after_step)

    def _hook_groups(self, c10d: Any) -> None:
        """init_process_group calls the first before it waits for peers, unless it has a store."""
        for name in ("rendezvous", "_update_default_pg"):
            setattr(c10d, name, self._starting(getattr(c10d, name)))

    def _starting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            _quietly(self._start)
            if function.__name__ == "_update_default_pg":
                _quietly(self._tell_group, *arguments)
            return function(*arguments, **keywords)

        return wrapper

    def _tell_group(self, group: Any) -> None:
        """At once, since the group may be gone before the agent asks."""
        if group is not None:
            with self._lock:
                self._probe.send({"joined": (group.rank(), group.size())})

    def _after_step(self, optimizer: Any, *_: object) -> None:
        """torch.compile traces this. It can leave its graph only where the step does so anyway."""
        compiler = getattr(self._torch, "compiler", None)
        if not (compiler and hasattr(compiler, "is_compiling") and compiler.is_compiling()):
            self._count(optimizer)
        elif type(optimizer).__module__.startswith("torch.optim."):
            self._count_eagerly(optimizer)
        else:
            self._compiled = True

    def _count(self, optimizer: Any) -> None:
        try:
            self._start()
            # One step may be many calls: of several optimizers, or for each of ZeRO's partitions.
            groups = (group["params"] for group in optimizer.param_groups if group["params"])
            stepped = id(optimizer), id(next(groups, [None])[0])
            count, first_at, _ = self._steps
            if stepped in self._stepped or not count:
                self._stepped.clear()
                count += 1
            self._stepped.add(stepped)
            self._steps[:] = [count, first_at or monotonic(), monotonic()]
            if not first_at:
                self._answer(closely=False)  # It may hang or end before it is asked.
            cuda = self._torch.cuda
            self._captured |= cuda.is_initialized() and cuda.is_current_stream_capturing()
        except Exception:
            return

    def _start(self) -> None:
        if self._started:
            return
        self._started = True
        self._probe.connect()
        _quietly(self._share_steps)
        self._probe.send({"trains": True})
        # Signals are the program's, and must wake its own threads.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            self._probe.start_thread(_quietly, (self._serve,))
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def _share_steps(self) -> None:
        """So the agent has the count while the GIL is held, and after os._exit or SIGKILL.

        Python's own mmap would keep a descriptor.
        """
        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_ssize_t
        descriptor, size = libc.memfd_create(b"oarlock-steps", 1), ctypes.sizeof(_Steps)
        try:
            os.write(descriptor, bytes(size))
            offset = ctypes.c_long(0)
            address = libc.mmap(None, size, *_SHARED_AND_WRITABLE, descriptor, offset)
            if address != -1:
                self._steps = _Steps.from_address(address)
                self._probe.send({}, descriptor)
        finally:
            os.close(descriptor)

    def _serve(self) -> None:
        if (descriptor := self._probe.descriptor) is None:
            return
        # With no bytecode between these three calls, no collection can begin on this thread.
        requests = zip(
            iter(partial(read, descriptor, 64), b""),
            iter(gc.get_threshold, None),
            iter(partial(gc.set_threshold, _NO_COLLECTION), True),
        )
        for request, self._threshold, _ in requests:
            _quietly(self._answer, b"!" in request)
            is_connected = self._probe.descriptor == descriptor
            self._resume_collection()
            if not is_connected:
                return

    def _resume_collection(self) -> None:
        if gc.get_threshold()[0] == _NO_COLLECTION:  # Or the program has set its own since.
            gc.set_threshold(*self._threshold)

    def _answer(self, closely: bool) -> None:
        with self._lock:
            if self._closed:
                return
            seen = look.look(self._probe.main_thread, closely)
            compiled, self._compiled = self._compiled, False
            seen.update(steps=self._steps[:], compiled=compiled, captured=self._captured)
            raised = uncaught_exception()
            self._probe.send({"seen": seen, **({"raised": raised} if raised else {})})

    def _close(self) -> None:
        """A thread that is inside PyTorch when the interpreter ends would abort the process."""
        if self._started and self._lock.acquire(timeout=1):
            self._lock.release()
            self._answer(closely=False)
            self._closed = True
