"""What a transfer has done, for those who wait for it and for its result."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from oarlock.client.errors import Error
from oarlock.model.results import size
from oarlock.model.text import counted, listed, one_line

T = TypeVar("T")

_TRIES = 3


@dataclass(frozen=True, slots=True)
class Transfer:
    """What `fetch` or `cp` copied to `destination`. `present` files were there already."""

    destination: str
    files: int
    bytes: int
    present: int

    def __str__(self) -> str:
        there = f"; {self.present} there already" if self.present else ""
        return f"{counted(self.files, 'file')}, {size(self.bytes)}, to {self.destination}{there}"


class Cut(Error):
    """The connection or the container ended. Another try goes on from there."""


class Tally:
    """Counts a transfer over all its tries. A command subclasses it, to show a progress bar."""

    def __init__(self) -> None:
        self.files = self.bytes = self.total_bytes = 0
        self.warnings: list[str] = []
        self.begin()

    def begin(self) -> None:
        """A try begins, and will find what the earlier ones copied."""
        self.total_bytes = self.bytes
        self.present = -self.files
        # The files that differ from those at the destination, and that were left alone.
        self.conflicts: list[str] = []
        self.failures: list[str] = []

    def tell(self, text: str) -> None:
        """What the transfer waits for."""

    def warn(self, text: str) -> None:
        if (text := one_line(text)) not in self.warnings:
            self.warnings.append(text)

    def result(self, destination: object) -> Transfer:
        """Raises Error unless all was copied."""
        done = Transfer(str(destination), self.files, self.bytes, max(self.present, 0))
        problems = [one_line(failure, 600) for failure in self.failures[:5]]
        if len(self.failures) > len(problems):
            problems.append(f"{len(self.failures) - len(problems)} more could not be copied")
        if self.conflicts:
            names = one_line(listed(sorted(self.conflicts), 5))
            problems.append(
                f"{counted(len(self.conflicts), 'file')} there would be overwritten, and stayed"
                f" ({names}): add --overwrite, or choose another folder"
            )
        if problems:
            raise Error("\n".join([f"copied only {done}", *problems]))
        return done


async def with_retries(transfer: Callable[[], Awaitable[T]], tally: Tally) -> T:
    """A pod may end under a transfer, and the next try then finds another."""
    for left in reversed(range(_TRIES)):
        tally.begin()
        try:
            return await transfer()
        except Cut as cut:
            if not left:
                raise Error(f"{cut}\nRun the command again: it goes on where it was cut.") from None
            tally.tell(f"{cut}; trying again")
            await asyncio.sleep(1)
    raise AssertionError


@contextmanager
def warning_tally() -> Iterator[Tally]:
    """For the Python API, where what a transfer left out is a warning."""
    tally = Tally()
    try:
        yield tally
    finally:
        for text in tally.warnings:
            warnings.warn(text, stacklevel=4)
