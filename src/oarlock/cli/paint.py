"""Colour and wrapping. All text passes `printable` on its way through."""

import os
import re
import shutil
import textwrap
import zlib
from collections.abc import Iterable
from typing import TextIO

from oarlock.cli.streams import is_terminal
from oarlock.client.read.report import Line
from oarlock.model.text import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_CODES |= {"blue": 34, "magenta": 35, "cyan": 36}
_LABEL_COLOURS = ("cyan", "magenta", "blue", "green", "yellow")


class Painter:
    def __init__(self, stream: TextIO) -> None:
        terminal = is_terminal(stream)
        self.width = shutil.get_terminal_size().columns if terminal else None
        self._colour = terminal and not os.environ.get("NO_COLOR")

    def paint(self, text: str, style: str = "") -> str:
        text = printable(text)
        if not (self._colour and style and text):
            return text
        return f"\x1b[{';'.join(str(_CODES[name]) for name in style.split())}m{text}\x1b[0m"

    def page(self, lines: Iterable[Line]) -> str:
        return "".join(f"{self.paint(self._fit(line), line.style)}\n" for line in lines)

    def _fit(self, line: Line) -> str:
        if not (self.width and line.prose):
            return line.text
        indent = " " * (len(line.text) - len(line.text.lstrip()))
        # A command stays on one line, to be copied. textwrap breaks at no NUL.
        text = re.sub("`[^`]*`", lambda quote: quote[0].replace(" ", "\0"), printable(line.text))
        return textwrap.fill(
            text,
            min(self.width, 120),
            subsequent_indent=indent + ("  " if indent else ""),
            break_long_words=False,
            break_on_hyphens=False,
        ).replace("\0", " ")


def label_colour(label: str) -> str:
    """The same in every run, and different for neighbours."""
    role, _, index = label.rpartition("-")
    step = int(index) if index.isdecimal() else zlib.crc32(index.encode())
    return _LABEL_COLOURS[(zlib.crc32(role.encode()) + step) % len(_LABEL_COLOURS)]
