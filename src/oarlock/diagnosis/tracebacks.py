"""Finds the errors in the end of a log, where several ranks and their launcher print at once.

Anything can be in a log, so its size, its lines' length and their number are cut first, and no
pattern here or in `launchers` backtracks further than a line.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from oarlock.agent.protocol import LIBRARY_FRAME
from oarlock.model.text import printable

# How much of the end of a log is read. Eight ranks' tracebacks and a launcher's report fit.
TAIL_BYTES = 128 * 1024
TAIL_LINES = 1000
# The kubelet cuts a termination message to this, in mid-line.
_MESSAGE_BYTES = 2048
_HALF_LINE = 400
_CONTEXT_LINES = 24

# PyTorch's mark of a rank, which can follow a progress bar, then mpirun's and Horovod's.
_RANK = re.compile(r"\[(?:rank(\d{1,7})\]|(?<=^.)(?:\d{1,9},)?(\d{1,7})\]<std(?:out|err)>): ?")
_TEE = re.compile(r"\[default\d{1,4}\]:")
_HEADER = "Traceback (most recent call last):"
FATAL = "Fatal Python error: "
_DUMP_HEADINGS = ("Thread 0x", "Stack (most", "Current thread's C", "Extension modules", " ")
_FRAME = re.compile(r'( *)File "([^"]+)", line (\d{1,9})(?:,? in (\S+))?')
_RAISED = re.compile(r"[A-Za-z_][\w.<>]*(:( .*)?)?$")
_BARE_ERROR = re.compile(r"[\w.]*(Error|Exception): \S| *what\(\): ")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_SURVIVED = ("Exception ignored", "Exception in thread")
# What libraries and launchers print on the way out, as opposed to a program that goes on.
_NOISE = re.compile(
    r"\s|\W*$|\[?[WEF]\d{3,4} |frame #|wandb: |terminate called|Exception raised|\w+Error$"
)


class Line(NamedTuple):
    rank: int | None
    text: str


@dataclass(slots=True)
class Raised:
    """An exception or a fatal message. `start` and `end` are its first and last line's index."""

    rank: int | None
    start: int
    end: int = 0
    error: str = ""
    # The innermost frame of the user's own code, and the file of the innermost of all.
    where: str = ""
    innermost: str = ""
    # The exception that was being handled when this one was raised.
    context: "Raised | None" = field(default=None, repr=False)


def lines_of(log: str, since: int = 0) -> list[Line]:
    """The lines from the offset `since`, and a screenful of the program's output before it."""
    tail = log[-TAIL_BYTES:].rstrip()
    at_limit = len(log) <= _MESSAGE_BYTES and len(log.encode(errors="replace")) == _MESSAGE_BYTES
    if len(log) > TAIL_BYTES or at_limit:
        tail = tail.split("\n", 1)[-1]
    needed = log[since:].rstrip().count("\n") + 1
    lines: list[Line] = []
    end, context = len(tail), 0
    while end >= 0 and context < _CONTEXT_LINES and len(lines) < TAIL_LINES:
        newline = tail.rfind("\n", 0, end)
        lines.append(_line(tail[newline + 1 : end]))
        end = newline
        if len(lines) > needed and is_output(lines[-1]):
            context += 1
    return lines[::-1]


def _line(raw: str) -> Line:
    text = raw.rstrip("\r").rpartition("\r")[2]
    if len(text) > 2 * _HALF_LINE:
        text = f"{text[:_HALF_LINE]} ... {text[-_HALF_LINE:]}"
    text = printable(text).rstrip()
    if tee := _TEE.match(text):
        text = text[tee.end() :]
    rank = None
    while mark := _RANK.search(text):
        rank, text = int(mark[1] or mark[2]), text[mark.end() :]
    return Line(rank, text)


def is_output(line: Line) -> bool:
    """Whether a program that is still at work could have printed it."""
    text = line.text
    return not (_NOISE.match(text) or text.endswith(_HEADER) or text.startswith((FATAL, *_CHAINED)))


def find_errors(lines: Sequence[Line]) -> list[Raised]:
    """In the order of their ends, without those that Python says the process has survived."""
    readers: dict[int | None, _Reader] = {}
    found = []
    for index, (rank, text) in enumerate(lines):
        reader = readers.get(rank) or readers.setdefault(rank, _Reader(rank))
        if text and (raised := reader.read(index, text)):
            found.append(raised)
    return found


class _Reader:
    """Follows the lines of one rank, or those that name none."""

    def __init__(self, rank: int | None) -> None:
        self._rank = rank
        self._open: Raised | None = None
        self._last: Raised | None = None
        self._indent = ""
        self._chained = self._survived = False
        # What faulthandler prints at a fatal signal: the error first, then frames, innermost first.
        self._dump: Raised | None = None

    def read(self, index: int, text: str) -> Raised | None:
        if text.startswith(FATAL):
            self._dump = Raised(self._rank, index, index, text)
            return self._dump
        if self._dump and self._read_dump(self._dump, index, text):
            return None
        if text.startswith(_SURVIVED):
            self._survived = True
        elif text.startswith(_CHAINED):
            self._chained = True
        elif text.endswith(_HEADER):
            self._open = Raised(self._rank, index)
            self._indent = ""
        elif frame := _FRAME.match(text):
            # A syntax error has no header, and a log that was cut may have lost it.
            self._open = raised = self._open or Raised(self._rank, index)
            self._indent = frame[1]
            raised.innermost = frame[2]
            raised.where = _own_line(frame) or raised.where
        elif self._open and not text.startswith(self._indent) and _RAISED.match(text.lstrip()):
            return self._close(self._open, index, text)
        elif _BARE_ERROR.match(text):
            return self._close(Raised(self._rank, index), index, text)
        return None

    def _close(self, raised: Raised, index: int, text: str) -> Raised | None:
        raised.end, raised.error = index, text.strip().removeprefix("what():").lstrip()
        raised.context = self._last if self._chained else None
        survived = self._survived
        self._open, self._last = None, raised
        self._chained = self._survived = False
        return None if survived else raised

    def _read_dump(self, dump: Raised, index: int, text: str) -> bool:
        if text.startswith("Current thread 0x"):
            dump.where = ""
        elif frame := _FRAME.match(text):
            dump.where = dump.where or _own_line(frame)
        elif not text.startswith(_DUMP_HEADINGS):
            self._dump = None
            return False
        dump.end = index
        return True


def _own_line(frame: re.Match[str]) -> str:
    _, path, number, function = frame.groups()
    if LIBRARY_FRAME.search(path):
        return ""
    place = f"{PurePosixPath(path).name[-60:]}:{number}"
    return place if function in (None, "<module>") else f"{place} in {function[:60]}"
