"""The probe: inside a Python process, it tells the agent its steps, collectives and stack.

It imports only built-in modules, because any other would hide a user's module of the same name.
So it answers with a Python literal, not with JSON. No error of its own may reach the program.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import faulthandler
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK")
_MAX_GROUPS = 32


class Probe:
    def __init__(self, address: str) -> None:
        self._address = address
        self._hooked = False
        self._socket: _socket.socket | None = None
        self._reset()

    def connect(self) -> None:
        self._dormant = False
        try:
            self._socket = connection = _socket.socket(_socket.AF_UNIX)
            connection.settimeout(1)
            connection.connect(f"\0{self._address}")
            connection.settimeout(None)
            # SIGURG is ignored by default, so one that comes too late does no harm.
            faulthandler.register(_signal.SIGURG, connection.fileno(), all_threads=False)
            _thread.start_new_thread(self._serve, (connection,))
        except Exception:
            self._socket = None

    def after_fork(self) -> None:
        """Most forks are data loaders. One that turns out to train connects at its first step."""
        if self._socket:
            faulthandler.unregister(_signal.SIGURG)
            self._socket.close()
        self._socket = None
        self._reset()

    def find_spec(self, *_: object) -> None:
        """As an import hook that finds nothing, it learns when PyTorch's optimizers are there."""
        if not self._hooked:
            module = sys.modules.get("torch.optim.optimizer")
            if register := getattr(module, "register_optimizer_step_post_hook", None):
                self._hooked = True
                register(self._count_step)

    def watch_exceptions(self) -> None:
        previous = sys.excepthook

        def report(*exception: Any) -> None:
            previous(*exception)
            self._raised = True
            self._answer()

        sys.excepthook = report

    def close(self) -> None:
        """A thread that is inside PyTorch when the interpreter ends would abort the process."""
        self._answer()
        self._lock.acquire(timeout=1)

    def _reset(self) -> None:
        self._lock = _thread.allocate_lock()
        self._main_thread = _thread.get_ident()
        self._dormant, self._raised = True, False
        self._steps, self._first_step_at, self._last_step_at = 0, 0.0, 0.0
        self._stepped: set[int] = set()

    def _count_step(self, optimizer: object, *_: object) -> None:
        # torch.compile traces this hook, and could not trace the rest.
        compiler = getattr(sys.modules["torch"], "compiler", None)
        if compiler and hasattr(compiler, "is_compiling") and compiler.is_compiling():
            return
        self._last_step_at = time.monotonic()
        # Several optimizers that each take a turn make one step.
        if id(optimizer) in self._stepped or not self._steps:
            self._stepped.clear()
            self._first_step_at = self._first_step_at or self._last_step_at
            self._steps += 1
            if self._dormant:
                self.connect()
        self._stepped.add(id(optimizer))

    def _serve(self, connection: _socket.socket) -> None:
        try:
            # Signals are the program's, and must wake its own threads.
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            while connection.recv(64):
                self._answer()
        except Exception:
            return

    def _answer(self) -> None:
        if self._socket and self._lock.acquire(timeout=1):
            try:
                self._socket.sendall(f"\n{self._snapshot()!a}\n".encode(), _socket.MSG_NOSIGNAL)
            except Exception:
                return
            finally:
                self._lock.release()

    def _snapshot(self) -> dict[str, object]:
        stack: list[tuple[str, int, str]] = []
        frame = sys._current_frames().get(self._main_thread)
        while frame and len(stack) < 100:
            stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        named = (os.environ.get(name, "") for name in _RANK_VARIABLES)
        rank = next((int(text) for text in named if text.isdecimal()), None)
        groups: dict[str, int] = {}
        try:
            c10d = sys.modules["torch.distributed.distributed_c10d"]
            rank, groups = c10d.get_rank(), _count_collectives(c10d)
        except Exception:
            pass  # The process has joined no group, or this PyTorch keeps them elsewhere.
        return {
            "rank": rank,
            "launcher": any(path.endswith("/torch/distributed/run.py") for path, _, _ in stack),
            "stack": stack,
            "groups": groups,
            "steps": self._steps,
            "first_step_at": self._first_step_at,
            "last_step_at": self._last_step_at,
            "raised": self._raised,
        }


def _count_collectives(c10d: Any) -> dict[str, int]:
    """How many this rank has begun in each of its groups, under a name that all members share."""
    world = c10d._world
    return {
        f"{world.pg_names[group]}/{next(iter(ranks))}": group._get_sequence_number_for_group()
        for group, ranks in list(world.pg_group_ranks.items())[:_MAX_GROUPS]
        if group in world.pg_names
    }


def install() -> None:
    address = os.environ.get("OARLOCK_PROBE")
    if not address:
        return
    probe = Probe(address)
    sys.meta_path.insert(0, probe)
    if order := os.environ.pop("OARLOCK_PARK", None):
        _park(*order.split(":"))
    probe.connect()
    if sys.stderr and not faulthandler.is_enabled():
        faulthandler.enable(all_threads=False)  # A segmentation fault then names its line.
    probe.watch_exceptions()
    os.register_at_fork(after_in_child=probe.after_fork)
    atexit.register(probe.close)


def _park(descriptor: str, modules: str) -> None:
    """Import, and then wait for the variables of the next attempt. The script has not begun."""
    try:
        before = dict(os.environ)
        for name in modules.split(","):
            __import__(name)
        command = sys.argv[0]
        if command.endswith("torchrun") or _runs_module("torch.distributed.run"):
            _park_workers(modules)
        with open(int(descriptor), "rb") as pipe:
            entries = os.fsdecode(pipe.read()).split("\0")[:-1]
    except BaseException:
        os._exit(1)  # To go on would start the script beside the attempt that runs.
    if not entries:
        os._exit(0)
    for name, _, value in (entry.partition("=") for entry in entries):
        if before.get(name) != value:
            os.environ[name] = value


def _runs_module(name: str) -> bool:
    with open("/proc/self/cmdline") as file:
        return f"\0-m\0{name}\0" in file.read()


def _park_workers(modules: str) -> None:
    """In a parked torchrun: park its trainers too, and hand them over when it would start them.

    Whatever torchrun does otherwise than foreseen, such as redirecting output, it does cold.
    """
    import subprocess

    try:
        run = __import__("torch.distributed.run", fromlist=["*"])
        handler = sys.modules["torch.distributed.elastic.multiprocessing.api"].SubprocessHandler
        start_cold = handler._popen
        config, program, arguments = run.config_from_args(run.parse_args(sys.argv[1:]))
    except Exception:
        return
    argv, parked = [program, *arguments], []
    for _ in range(config.nproc_per_node if program == sys.executable else 0):
        theirs, ours = os.pipe()
        env = {**os.environ, "OARLOCK_PARK": f"{theirs}:{modules}"}
        parked.append(
            (subprocess.Popen(argv, env=env, pass_fds=[theirs], start_new_session=True), ours)
        )
        os.close(theirs)

    def start(self: Any, args: Any, env: dict[str, str]) -> Any:
        if parked:
            worker, pipe = parked.pop()
            with open(pipe, "wb") as wake:
                if list(args) == argv and not (self._stdout or self._stderr or worker.poll()):
                    wake.write(os.fsencode("".join(f"{name}={env[name]}\0" for name in env)))
                    return worker
        return start_cold(self, args, env)

    handler._popen = start
