"""Tables as kubectl prints them: a line for each row, never wrapped or cut, for grep and awk."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from oarlock.cli.streams import is_terminal
from oarlock.client.read.report import PHASE_COLOURS
from oarlock.model.text import one_line

# The cells of a row, by the headings of their columns.
Row = dict[str, str]


class TablePrinter:
    """Prints its headings once. Rows that come later line up with them, if they fit."""

    def __init__(self, **least_widths: int) -> None:
        self._widths = least_widths
        self._has_headings = False
        self._console = Console(width=100_000, force_terminal=is_terminal(sys.stdout))

    def print(self, rows: Sequence[Row]) -> None:
        cells = [[_cell(*cell) for cell in row.items()] for row in rows]
        table = Table(box=None, padding=0, header_style="", show_header=not self._has_headings)
        for heading, *column in zip(rows[0], *cells, strict=True):
            widest = max(cell.cell_len for cell in column)
            self._widths[heading] = max(self._widths.get(heading, 0), len(heading), widest)
            # The gap is part of the width, since Rich's padding would double the time.
            table.add_column(heading, width=self._widths[heading] + 2, no_wrap=True)
        for row in cells:
            table.add_row(*row)
        with self._console.capture() as capture:
            self._console.print(table)
        print("\n".join(map(str.rstrip, capture.get().splitlines())), flush=True)
        self._has_headings = True


def _cell(heading: str, text: str) -> Text:
    """A Text, since Rich would take markup and emoji codes out of a string."""
    return Text(one_line(text), PHASE_COLOURS.get(text, "") if heading == "PHASE" else "")
