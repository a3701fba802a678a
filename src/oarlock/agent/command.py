"""One run of the user's command, whose output passes through the agent unchanged."""

from __future__ import annotations

import os
import re
import select
import signal
import threading
import time
from contextlib import suppress

from .kept_log import KEPT_LOG
from .protocol import STORE_WARNING

TAIL_BYTES = 128 * 1024

_STORE_WARNING = re.compile(rf"(?m)^.*({STORE_WARNING}).*\n".encode())
# Python ignores the first two itself. An ignored SIGQUIT marks the command's own background
# processes (`Stat.in_background`), so it must not come from an `oarlock run ... &`.
_NOT_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT)


class Command:
    def __init__(self, argv: list[str], env: dict[str, str], parked: bool = False) -> None:
        """A `parked` Python does its imports, and then waits for `begin`. Raises OSError."""
        self.argv = argv
        # When it last printed.
        self.printed_at = 0.0
        self.tail = b""
        self._writers: set[int] = set()
        self._pumps: list[threading.Thread] = []
        self._lock = threading.Lock()
        # From the end of a pipe that we read, to the descriptor that its bytes are meant for.
        self._pipes: dict[int, int] = {}
        self._wake: int | None = None
        theirs = self._open_pipes()
        actions = [(os.POSIX_SPAWN_DUP2, end, target) for target, end in theirs.items()]
        if parked:
            theirs[-1], self._wake = os.pipe()
            os.set_inheritable(theirs[-1], True)
            env = {**env, "OARLOCK_PARK": str(theirs[-1])}
        try:
            self.pid = os.posix_spawnp(
                argv[0],
                argv,
                env,
                file_actions=actions,
                # A group of its own keeps `kill 0` from the agent, but could not read a terminal.
                setpgroup=os.getpgrp() if os.isatty(0) else 0,
                setsigdef=_NOT_IGNORED,
            )
        except OSError:
            self.discard()
            raise
        finally:
            for end in set(theirs.values()):
                os.close(end)

    @property
    def blocked(self) -> bool:
        """Whoever reads the container's output is behind, which is no fault of the command."""
        return bool(self._writers)

    def begin(self, env: dict[str, str]) -> None:
        for source, target in self._pipes.items():
            self._pumps.append(threading.Thread(target=self._pump, args=(source, target)))
            self._pumps[-1].start()
        if self._wake is not None:
            with suppress(BrokenPipeError), open(self._wake, "wb") as wake:
                wake.write(os.fsencode("".join(f"{name}={env[name]}\0" for name in env)))

    def discard(self) -> None:
        """For one that has not begun. A parked interpreter exits when its pipe closes."""
        for end in (*self._pipes, *filter(None, [self._wake])):
            os.close(end)

    def drain(self, seconds: float) -> None:
        """Wait until its last output has been passed on."""
        deadline = time.monotonic() + seconds
        for pump in self._pumps:
            while pump.is_alive() and (self.blocked or time.monotonic() < deadline):
                pump.join(0.05)

    def _open_pipes(self) -> dict[int, int]:
        theirs: dict[int, int] = {}
        for target in (1, 2):
            if target == 2 and 1 in theirs and os.path.sameopenfile(1, 2):
                theirs[2] = theirs[1]  # One pipe keeps the two streams in order.
            elif not os.isatty(target):
                ours, theirs[target] = os.pipe()
                self._pipes[ours] = target
        return theirs

    def _pump(self, source: int, target: int) -> None:
        while data := os.read(source, 65_536):
            is_noisy = b"frame #" in data or b"TCPStore" in data
            news = _STORE_WARNING.sub(b"", data) if is_noisy else data
            with self._lock:
                self.tail = (self.tail + news)[-TAIL_BYTES:]
            self._writers.add(target)
            write(target, data)
            if news.strip():
                self.printed_at = time.monotonic()
            self._writers.discard(target)
        os.close(source)


def write(target: int, data: bytes) -> None:
    """A log that cannot be written must not stop training."""
    KEPT_LOG.add(data)
    with suppress(OSError):
        while data:
            select.select([], [target], [])
            data = data[os.write(target, data) :]
