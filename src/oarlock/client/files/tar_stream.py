"""Reads tar archives as they arrive, one after another.

`tarfile` needs a thread for this, and takes longer over a header than a small file takes to copy.
"""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

from .transfer import Cut

REGULAR, HARD_LINK, SYMBOLIC_LINK = b"0", b"1", b"2"

_BLOCK = 512
_LONGEST_NAME = 64 * 1024
# GNU tar and BusyBox give a long name or link in a member of its own, and others in a PAX header.
_LONG = {b"L": b"path", b"K": b"linkpath"}
_PAX_RECORD = re.compile(rb"(\d+) (\w[\w.]*)=")


class Member(NamedTuple):
    name: str
    type: bytes
    size: int
    mtime: int
    link: str


class TarStream:
    def __init__(self, source: AsyncIterator[bytes]) -> None:
        self._source = source
        self._buffer = b""
        self._at = 0
        # What is left of the current member: its content, and the padding after that.
        self._left = self._padding = 0

    async def next(self) -> Member | None:
        """None at the end. Raises Cut, and ValueError for what is no archive."""
        extended: dict[bytes, bytes] = {}
        while True:
            if self._left:
                async for _ in self.pieces():
                    pass
            if len(self._buffer) - self._at < self._padding + _BLOCK and not await self._fill():
                return None
            header = self._take(self._padding + _BLOCK)[-_BLOCK:]
            self._padding = 0
            if not header[0]:
                continue
            kind = header[156:157].replace(b"\0", REGULAR)
            size = int(extended[b"size"]) if b"size" in extended else _number(header[124:136])
            self._left, self._padding = size, -size % _BLOCK
            if size < 0 or (kind in b"LKx" and size > _LONGEST_NAME):
                raise ValueError("a header is damaged")
            if kind in _LONG:
                extended[_LONG[kind]] = (await self.content()).rstrip(b"\0")
            elif kind == b"x":
                extended |= _pax_fields(await self.content())
            else:
                return _member(header, kind, size, extended)

    async def content(self) -> bytes:
        """All of the current member."""
        size = self._left
        if len(self._buffer) - self._at < size:
            return b"".join([piece async for piece in self.pieces()])
        self._left = 0
        return self._take(size)

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        """The current member, as it arrives."""
        while self._left:
            if self._at == len(self._buffer):
                self._buffer, self._at = await anext(self._source, b""), 0
                if not self._buffer:
                    raise Cut("the archive ended in the middle of a file")
            piece = self._take(self._left)
            self._left -= len(piece)
            yield piece

    def _take(self, most: int) -> bytes:
        data = self._buffer[self._at : self._at + most]
        self._at += len(data)
        return data

    async def _fill(self) -> bool:
        while len(self._buffer) - self._at < self._padding + _BLOCK:
            if not (more := await anext(self._source, b"")):
                return False
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return True


def _member(header: bytes, kind: bytes, size: int, extended: dict[bytes, bytes]) -> Member:
    name = header[:100].partition(b"\0")[0]
    if header[257:263] == b"ustar\0" and header[345]:
        name = header[345:500].partition(b"\0")[0] + b"/" + name
    name = extended.get(b"path", name).removeprefix(b"./")
    link = extended.get(b"linkpath", header[157:257]).partition(b"\0")[0]
    return Member(os.fsdecode(name), kind, size, _number(header[136:148]), os.fsdecode(link))


def _number(field: bytes) -> int:
    """In octal or, from 8 GiB and before 1970, in base 256."""
    if field[0] & 0x80:
        return int.from_bytes(field[1:], signed=field[0] == 0xFF)
    return int(field.rstrip(b"\0 ") or b"0", 8)


def _pax_fields(content: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while (record := _PAX_RECORD.match(content, at)) and int(record[1]):
        at += int(record[1])
        fields[record[2]] = content[record.end() : at - 1]
    return fields
