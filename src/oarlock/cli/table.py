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
        table = Table(box=None, pad_edge=False, header_style="", show_header=not self._has_headings)
        for heading in rows[0]:
            widest = max(_cell(heading, row).cell_len for row in rows)
            self._widths[heading] = max(self._widths.get(heading, 0), len(heading), widest)
            table.add_column(heading, width=self._widths[heading], no_wrap=True)
        for row in rows:
            table.add_row(*(_cell(heading, row) for heading in row))
        with self._console.capture() as capture:
            self._console.print(table)
        print("\n".join(map(str.rstrip, capture.get().splitlines())), flush=True)
        self._has_headings = True


def _cell(heading: str, row: Row) -> Text:
    """A Text, since Rich would take markup and emoji codes out of a string."""
    text = one_line(row[heading])
    return Text(text, PHASE_COLOURS.get(text, "") if heading == "PHASE" else "")
