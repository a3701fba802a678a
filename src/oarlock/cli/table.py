"""Tables as kubectl prints them: a line for each row, never wrapped or cut, for grep and awk."""

import sys
from collections.abc import Sequence
from itertools import starmap

from rich.cells import cell_len

from oarlock.client.read.report import PHASE_COLOURS
from oarlock.model.text import one_line
from .screen import Painter

# The cells of a row, by the headings of their columns.
Row = dict[str, str]


class TablePrinter:
    """Prints its headings once. Rows that come later line up with them, if they fit."""

    def __init__(self, **least_widths: int) -> None:
        self._widths = least_widths
        self._has_headings = False
        self._painter = Painter(sys.stdout)

    def print(self, rows: Sequence[Row]) -> None:
        rows = [{heading: one_line(text) for heading, text in row.items()} for row in rows]
        if not self._has_headings:
            rows.insert(0, {heading: heading for heading in rows[0]})
            self._has_headings = True
        for heading in rows[0]:
            widest = max(cell_len(row[heading]) for row in rows)
            self._widths[heading] = max(self._widths.get(heading, 0), widest)
        # Rich's Table would take half a second to lay out a thousand rows.
        lines = ("  ".join(starmap(self._cell, row.items())).rstrip() for row in rows)
        print("\n".join(lines), flush=True)

    def _cell(self, heading: str, text: str) -> str:
        style = PHASE_COLOURS.get(text, "") if heading == "PHASE" else ""
        return self._painter.paint(text, style) + " " * (self._widths[heading] - cell_len(text))
