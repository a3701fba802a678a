"""A transfer's progress bar, and its last lines."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from oarlock.client.files.transfer import Tally
from oarlock.model.text import listed
from .streams import is_terminal, note

if TYPE_CHECKING:
    from rich.live import Live

_MOST_WARNINGS = 10


class _Telling(Tally):
    def tell(self, text: str) -> None:
        note(text)


@contextmanager
def shown_tally() -> Iterator[Tally]:
    """On a terminal, a bar stays below all else while the block runs."""
    tally = _Telling()
    try:
        with ExitStack() as stack:
            if is_terminal(sys.stderr):
                stack.enter_context(_bar(tally))
            yield tally
    finally:
        for text in tally.warnings[:_MOST_WARNINGS]:
            note(f"warning: {text}")
        if more := tally.warnings[_MOST_WARNINGS:]:
            note(f"warning: {listed(more, 1)}")


def _bar(tally: Tally) -> "Live":
    from rich import progress
    from rich.console import Console, RenderableType
    from rich.live import Live

    bar = progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    task = bar.add_task("", total=None)

    def draw() -> RenderableType:
        bar.update(task, completed=tally.bytes, total=tally.total_bytes or None)
        return bar.get_renderable()

    return Live(console=Console(stderr=True), get_renderable=draw, transient=True)
