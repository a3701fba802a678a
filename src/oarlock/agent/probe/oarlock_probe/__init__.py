"""The probe: inside a Python process, it tells the agent how that process ends, and where it is.

A program must not notice it. So it starts no thread, replaces no hook, and keeps one descriptor,
far above the program's own. It imports only built-in modules, since any other would hide a user's
module of the same name, and so it speaks in Python literals and not in JSON. No error of its own
may reach the program.

    training   joins in once the process trains with PyTorch
    library    supplies `oarlock`, and joins a Trainer that is to be kept
    preload    parks an interpreter for the next attempt
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import atexit
import faulthandler
import os
import sys

# Taken now, since gevent replaces them later.
from _thread import allocate_lock, get_ident, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_FRAMES = 100

_LOWEST_DESCRIPTOR, _HIGHEST_DESCRIPTOR = 128, 1023
_PLAIN = (str, int, float, bytes, type(None))


class _Socket(_socket.socket):
    def __del__(self) -> None:
        """The program may have closed the descriptor, and opened a file under its number."""


class Probe:
    def __init__(self, address: str) -> None:
        self._address = address
        self._socket: _Socket | None = None
        self._identity = (0, 0)
        # Each is called with the name of every module that is about to be imported.
        self.on_import: list[Callable[[str], None]] = [self._await_pytorch]
        self.on_fork: list[Callable[[], None]] = []
        self.on_exit: list[Callable[[], None]] = []
        self.main_thread = get_ident()
        self.allocate_lock, self.start_thread = allocate_lock, start_new_thread

    @property
    def descriptor(self) -> int | None:
        """That of the connection to the agent, unless the program has closed it."""
        try:
            number = self._socket.fileno() if self._socket else -1
            return number if _identity(number) == self._identity else None
        except OSError:
            return None

    def connect(self) -> None:
        """Raises OSError."""
        if self.descriptor is not None:
            return
        number = min(os.sysconf("SC_OPEN_MAX") - 1, _HIGHEST_DESCRIPTOR)
        while os.path.lexists(f"/proc/self/fd/{number}"):
            number -= 1
        if number < _LOWEST_DESCRIPTOR:
            raise OSError("a program with so few descriptors needs them all")
        dialled = _socket.socket(_socket.AF_UNIX)
        try:
            dialled.settimeout(1)
            dialled.connect(f"\0{self._address}")
            os.dup2(dialled.fileno(), number, inheritable=False)
        finally:
            dialled.close()
        self._socket, self._identity = _Socket(fileno=number), _identity(number)
        self._socket.settimeout(None)
        # SIGURG is ignored by default, so one that comes too late does no harm.
        faulthandler.register(_signal.SIGURG, number, all_threads=False)
        if not faulthandler.is_enabled():
            faulthandler.enable(number, all_threads=False)

    def send(self, message: dict[str, Any], descriptor: int | None = None) -> None:
        """With `descriptor`, the agent gets a copy of that too."""
        if not self._socket or self.descriptor is None:
            return
        rights = []
        if descriptor is not None:
            passed = descriptor.to_bytes(4, sys.byteorder)
            rights.append((_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed))
        try:
            self._socket.sendmsg([f"\n{message!a}\n".encode()], rights, _socket.MSG_NOSIGNAL)
        except OSError:
            return

    def find_spec(self, name: str, *where: object) -> Any:
        """As an import hook, it learns what is imported. It finds only what `library` does."""
        for listener in self.on_import:
            _quietly(listener, name)
        asks = name == "transformers.trainer" and "OARLOCK_KEEP_TRAINER" in os.environ
        if name == "oarlock" or asks:
            from . import library

            return library.find_spec(self, name, *where)
        return None

    def after_fork(self) -> None:
        """Most forks are data loaders. One that turns out to train connects then."""
        if (number := self.descriptor) is not None:
            os.close(number)
        self._socket, self.main_thread = None, get_ident()
        for listener in self.on_fork:
            _quietly(listener)

    def at_exit(self) -> None:
        for listener in (*self.on_exit, self._send_exception):
            _quietly(listener)

    def _send_exception(self) -> None:
        if raised := uncaught_exception():
            self.send({"raised": raised})

    def _await_pytorch(self, _: str) -> None:
        if hasattr(sys.modules.get("torch.optim.optimizer"), "Optimizer"):
            self.on_import = [each for each in self.on_import if each != self._await_pytorch]
            from .training import Training

            Training(self)


def uncaught_exception() -> dict[str, Any] | None:
    """The one that ended the script. A debugger or pytest leaves others in the same place."""
    error = getattr(sys, "last_value", None)
    trace = getattr(error, "__traceback__", None)
    return describe_exception(error) if error and trace and not trace.tb_frame.f_back else None


def describe_exception(error: BaseException) -> dict[str, Any]:
    """Its frames, the innermost first, and its text with those of its causes."""
    frames = []
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        frames.append((code.co_filename, trace.tb_lineno or 0, code.co_name))
        trace = trace.tb_next
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and len(chain) < 5:
        chain.append(cause)
    return {"errors": list(map(_text, chain)), "stack": frames[::-1][:MAX_FRAMES]}


def _text(error: BaseException) -> str:
    """As a traceback ends. A `__str__` that the program wrote is not called."""
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    plain = [each for each in error.args if type(each) in _PLAIN]
    is_built_in = type(kind.__str__) is type(object.__str__) and len(plain) == len(error.args)
    said = str(error) if is_built_in else " ".join(map(str, plain))
    return f"{module}{kind.__qualname__}: {said[:2000]}".rstrip(": ")


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _quietly(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except Exception:
        return


def _is_helper() -> bool:
    """A probed process has started it with no variable of its own, as no launcher would.

    Like a fork, it connects only if it turns out to train.
    """
    parent = f"/proc/{os.getppid()}"
    try:
        if not os.readlink(f"{parent}/fd/{_HIGHEST_DESCRIPTOR}").startswith("socket:"):
            return False
        with open(f"{parent}/environ", "rb") as theirs, open("/proc/self/environ", "rb") as ours:
            return set(theirs.read().split(b"\0")) == set(ours.read().split(b"\0"))
    except OSError:
        return False


def _install() -> None:
    # This raises in a sub-interpreter, which shares the probe of the main one.
    _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    if any(isinstance(finder, Probe) for finder in sys.meta_path):
        return
    # What ssh starts, such as an MPI rank, has none of the agent's variables.
    address = os.environ.get("OARLOCK_PROBE") or f"oarlock-{os.stat('/proc/self/ns/pid').st_ino}"
    probe = Probe(address)
    if not _is_helper():
        probe.connect()
    sys.meta_path.insert(0, probe)
    os.register_at_fork(after_in_child=probe.after_fork)
    atexit.register(probe.at_exit)
    if modules := os.environ.get("OARLOCK_PRELOAD"):
        from . import preload

        preload.begin(probe, modules.split(","))


def install() -> None:
    _quietly(_install)
    if "OARLOCK_PARK" in os.environ:
        # It was not parked, and the script must not start beside the attempt that runs.
        os._exit(1)
