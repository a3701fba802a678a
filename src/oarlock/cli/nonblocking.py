"""Standard streams that can neither hold up a local run nor end it.

One event loop serves a run's signals, restarts and output, so a write that blocks stops them
all. Every line is in the run folder too, so a line that cannot be shown is left out.
"""

import errno
import io
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from .streams import ExitCode, note

MAX_BACKLOG = 4 * 1024 * 1024
# A reader that takes nothing for this long has stopped reading. A slow one loses no line.
STALL_SECONDS = 1.0
# The end of the output has the run's result, so the oldest lines are the ones to go.
_SKIPPED = "oarlock: {:,} lines were not read in time: `oarlock logs` has them\n"
_CHUNK = 16 * 1024


def with_nonblocking_output(command: Callable[[], int]) -> int:
    """Run a command whose stdout and stderr, where they are files or pipes, never block it."""
    originals = sys.stdout, sys.stderr
    streams = [_nonblocking(stream) for stream in originals]
    sys.stdout, sys.stderr = streams
    status: int = ExitCode.INTERRUPTED
    try:
        status = command()
        for stream in streams:
            if isinstance(stream, NonBlockingWriter):
                stream.drain(wait_if_stalled=status != ExitCode.INTERRUPTED)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    finally:
        sys.stdout, sys.stderr = originals
    return status


def _nonblocking(stream: TextIO) -> TextIO:
    with suppress(OSError):
        if not stream.isatty():
            return NonBlockingWriter(stream.fileno(), stream.encoding)  # type: ignore[return-value]
    return stream


class NonBlockingWriter(io.TextIOBase):
    """A stream that writes at once if that cannot block, and otherwise on a thread.

    Raises BrokenPipeError once, when the reader has gone. Other errors only lose the text.
    """

    def __init__(self, descriptor: int, encoding: str) -> None:
        self._descriptor = descriptor
        self._encoding = encoding
        self._backlog: deque[bytes] = deque()
        self._size = self._skipped = 0
        self._progress = threading.Condition()
        self._writing = self._stalled = self._warned = False
        self._broken: BrokenPipeError | None = None
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLOUT)

    def fileno(self) -> int:
        return self._descriptor

    def write(self, text: str) -> int:
        data = text.encode(self._encoding, "backslashreplace")
        with self._progress:
            if not self._writing and len(data) <= select.PIPE_BUF and self._poll.poll(0):
                self._send(data)
            else:
                self._postpone(data)
            broken, self._broken = self._broken, None
        if broken:
            raise broken
        return len(text)

    def drain(self, *, wait_if_stalled: bool) -> None:
        with self._progress:
            while self._writing and (self._progress.wait(STALL_SECONDS) or wait_if_stalled):
                pass

    def _postpone(self, data: bytes) -> None:
        while self._size > MAX_BACKLOG:
            self._stalled = self._stalled or not self._progress.wait(STALL_SECONDS)
            if self._stalled and self._backlog:
                self._size -= len(oldest := self._backlog.popleft())
                self._skipped += oldest.count(b"\n")
        self._backlog.append(data)
        self._size += len(data)
        if not self._writing:
            self._writing = True
            threading.Thread(target=self._write_backlog, daemon=True).start()

    def _write_backlog(self) -> None:
        while True:
            with self._progress:
                if not self._backlog:
                    self._writing = False
                    self._progress.notify_all()
                    return
                batch = bytearray()
                while self._backlog and len(batch) < _CHUNK:
                    batch += self._backlog.popleft()
                self._size -= len(batch)
                if self._skipped:
                    batch[:0] = _SKIPPED.format(self._skipped).encode()
                    self._skipped = 0
            for start in range(0, len(batch), _CHUNK):
                self._send(bytes(batch[start : start + _CHUNK]))
                with self._progress:
                    self._stalled = False
                    self._progress.notify_all()

    def _send(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # Whoever shares the pipe has made it non-blocking.
                select.select([], [self._descriptor], [])
            except OSError as error:
                if error.errno == errno.EPIPE:
                    self._broken = BrokenPipeError(*error.args)
                elif not self._warned:
                    self._warned = True
                    note(f"warning: cannot write the output ({error.strerror}); the run goes on")
                return
