"""Reads a container's log file, and the file of times beside it, in constant memory.

`<container>.times` is a series of `STAMP`s: an offset in the log, and when the byte at that offset
was printed. The folders of earlier releases have no such file.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from oarlock.model.text import last_frame

STAMP = struct.Struct("<Qd")

# Also the longest line: one that is longer is given in pieces.
_BLOCK = 256 * 1024


class TimedLine(NamedTuple):
    text: str
    at: float | None


def times_path(log: Path) -> Path:
    return log.with_suffix(".times")


class LogCursor:
    """A place in a log that may still grow. No file stays open, so there can be thousands."""

    def __init__(self, path: Path, tail: int | None = None, since: float | None = None) -> None:
        """`since` is ignored if the log has no times."""
        self._path = path
        self._offset = 0
        if tail is not None:
            size = path.stat().st_size
            self._offset = _after_newline(path, size - 1, tail) if tail else size
        self._since = since
        # The last frame of a progress bar whose line has not ended.
        self._frame = b""
        if since is not None:
            with _Times(path) as times:
                self._offset = max(self._offset, _after_newline(path, times.offset_at(since), 1))

    def lines(self, *, growing: bool) -> Iterator[TimedLine]:
        """While the log is `growing`, an unfinished line is left for later."""
        size = self._path.stat().st_size
        while self._offset < size and (block := self._next_block(growing)) is not None:
            yield from block

    def _next_block(self, growing: bool) -> list[TimedLine] | None:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            data = file.read(_BLOCK)
            more = bool(file.read(1))
        if growing or more:
            data = data[: data.rfind(b"\n") + 1] or (data if more else b"")
        if not data:
            return None
        if more and b"\n" not in data and b"\r" in data:
            frame, _, rest = data.rpartition(b"\r")
            self._frame = last_frame(frame).encode() or self._frame
            self._offset += len(data) - len(rest)
            return []
        lines = []
        with _Times(self._path) as times:
            for raw in data.removesuffix(b"\n").split(b"\n"):
                self._offset += len(raw)
                text = last_frame(raw) or self._frame.decode()
                self._frame = b""
                at = times.time_at(self._offset - bool(raw))
                self._offset += 1
                if self._since is None or at is None or at >= self._since:
                    lines.append(TimedLine(text, at))
        self._offset -= not data.endswith(b"\n")
        return lines


class _Times(ExitStack):
    def __init__(self, log: Path) -> None:
        super().__init__()
        self._data: mmap | bytes = b""
        # An empty file cannot be mapped.
        with suppress(OSError, ValueError), times_path(log).open("rb") as file:
            self._data = self.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ))
        self._stamps = range(0, len(self._data) - STAMP.size + 1, STAMP.size)
        # The offsets for which the last answer holds, and that answer.
        self._span, self._time = range(0), 0.0

    def time_at(self, offset: int) -> float | None:
        if offset not in self._span:
            after = bisect_right(self._stamps, offset, key=lambda at: self._stamp(at)[0])
            if not after:
                return None
            start, self._time = self._stamp(self._stamps[after - 1])
            is_last = after == len(self._stamps)
            self._span = range(start, 2**63 if is_last else self._stamp(self._stamps[after])[0])
        return self._time

    def offset_at(self, moment: float) -> int:
        """No line that ends before this offset is as late as `moment`."""
        first = bisect_left(self._stamps, moment, key=lambda at: self._stamp(at)[1])
        return self._stamp(self._stamps[first - 1])[0] if first else 0

    def _stamp(self, position: int) -> tuple[int, float]:
        offset, moment = STAMP.unpack_from(self._data, position)
        return offset, moment


def _after_newline(path: Path, end: int, count: int) -> int:
    """Where the line after the `count`th newline before `end` begins, or else the file."""
    with path.open("rb") as file:
        while end > 0:
            start = file.seek(max(0, end - _BLOCK))
            block = file.read(end - start)
            if block.count(b"\n") >= count:
                return start + len(block.rsplit(b"\n", count)[0]) + 1
            count, end = count - block.count(b"\n"), start
    return 0
