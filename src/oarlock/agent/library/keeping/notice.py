"""SIGTERM, held back until the ranks have saved."""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any


class Notice:
    def __init__(self) -> None:
        self.has_come = False
        self._previous: Any = None
        # A pool of processes ends its workers with SIGTERM.
        os.register_at_fork(after_in_child=self.release)

    @property
    def is_only_ours(self) -> bool:
        """Whether SIGTERM would end the process at once, were it not for keeping."""
        return self._previous is signal.SIG_DFL and signal.getsignal(signal.SIGTERM) == self._hear

    def hold(self) -> None:
        previous = signal.getsignal(signal.SIGTERM)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and previous not in (None, signal.SIG_IGN):
            self._previous = signal.signal(signal.SIGTERM, self._hear)

    def release(self) -> None:
        with suppress(ValueError):  # Only the main thread may.
            if signal.getsignal(signal.SIGTERM) == self._hear:
                signal.signal(signal.SIGTERM, self._previous)

    def deliver(self) -> None:
        """Let the signal do what it would have done. Returns if the script's own handler does."""
        self.has_come = False
        self.release()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        signal.raise_signal(signal.SIGTERM)
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and os.getpid() == 1:
            os._exit(128 + signal.SIGTERM)  # A container's first process ignores the signal.

    def _hear(self, *_: object) -> None:
        self.has_come = True
