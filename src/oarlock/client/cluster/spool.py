"""Merges logs by time without holding them in memory.

A merge needs the next line of every log, but a job may have more containers than one should keep
connections open to. So each log is streamed into one temporary file, and merged from there.
"""

import pickle
from collections.abc import AsyncIterable, Iterator
from itertools import chain
from typing import IO, TypeVar

T = TypeVar("T")

# The merge holds this many lines of each log.
_BATCH = 50


async def spooled(lines: AsyncIterable[T], file: IO[bytes]) -> tuple[int, Iterator[T]]:
    """Append the lines to a file that other logs share. Returns their count, and a reader."""
    offsets: list[int] = []
    batch: list[T] = []
    async for line in lines:
        batch.append(line)
        if len(batch) == _BATCH:
            offsets.append(file.tell())
            pickle.dump(batch, file)
            batch = []

    def read_back() -> Iterator[T]:
        for offset in offsets:
            file.seek(offset)
            yield from pickle.load(file)

    return len(offsets) * _BATCH + len(batch), chain(read_back(), batch)
