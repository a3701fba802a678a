"""`run --attach`: one replica reads our standard input, and its output reaches us unchanged.

Its output goes through a pseudo-terminal on the way, so that it is logged too, and so that the
replica still finds a terminal there, without which pdb has no line editing.
"""

import codecs
import contextlib
import os
import sys
import termios
import tty
from collections.abc import Iterator

_DECODER = codecs.getincrementaldecoder("utf-8")("replace")


def output_channel() -> tuple[int, int]:
    """Our end, and the replica's."""
    if not sys.stdout.isatty():
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(sys.stdout))
    return ours, theirs


def show(data: bytes) -> None:
    with contextlib.suppress(OSError):
        sys.stdout.write(_DECODER.decode(data))
        sys.stdout.flush()


@contextlib.contextmanager
def lent() -> Iterator[None]:
    """A debugger that is killed at its prompt leaves the terminal with no echo."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        if modes:
            with contextlib.suppress(termios.error):  # The terminal has hung up.
                termios.tcsetattr(0, termios.TCSANOW, modes)
