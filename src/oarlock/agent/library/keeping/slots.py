"""Memory that outlives the process. A slot holds one piece: a header, tensors, outline and label.

The header is wiped first and written last, so a slot that a kill has cut short is an empty one.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import time
import zlib
from contextlib import suppress
from typing import Any

from . import room
from .errors import Damaged, NoRoom
from .link import Link, new_memory
from .manifest import Manifest, read_manifest
from .piece import Piece, from_buffer, lay_out

_MAGIC = b"oarlock\0"
# The magic, the sizes of the tensors, the outline and the label, and the label's CRC.
_HEADER = struct.Struct("8sQQQI")
# The byte that counts attempts which began from this piece and took no step.
_TRIES = 63
_BODY = 64


class Slot:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.manifest: Manifest | None = None
        self.key = ""
        # The bytes of the tensors and of the outline.
        self.sizes = (0, 0)
        self._mapped: Any = from_buffer(b"")
        with suppress(ValueError, LookupError, struct.error):
            magic, tensors, outline, size, crc = _HEADER.unpack(self._read(_HEADER.size, 0))
            start = _BODY + tensors + outline
            if magic == _MAGIC and start + size <= self.capacity:
                label = self._read(size, start)
                if zlib.crc32(label) == crc:
                    self.key, fields = json.loads(label)
                    self.manifest, self.sizes = read_manifest(fields), (tensors, outline)

    @property
    def capacity(self) -> int:
        return os.fstat(self.descriptor).st_size

    @property
    def body(self) -> Any:
        """The tensors and the outline, as one tensor of bytes."""
        end = _BODY + sum(self.sizes)
        if self._mapped.numel() < end:
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0x8000)
            self._mapped = from_buffer(mmap.mmap(self.descriptor, self.capacity, flags))
        return self._mapped[_BODY:end]

    @property
    def tries(self) -> int:
        return self._read(1, _TRIES)[0]

    def set_tries(self, count: int) -> None:
        os.pwrite(self.descriptor, bytes([min(count, 255)]), _TRIES)

    def piece(self) -> Piece:
        try:
            return lay_out(self._read(self.sizes[1], _BODY + self.sizes[0]).decode(), self.body)
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise Damaged("its outline cannot be read") from error

    def put_outline(self, outline: str) -> None:
        os.pwrite(self.descriptor, outline.encode(), _BODY + self.sizes[0])

    def commit(self, manifest: Manifest, key: str) -> None:
        label = json.dumps([key, manifest._asdict()]).encode()
        os.pwrite(self.descriptor, label, _BODY + sum(self.sizes))
        header = _HEADER.pack(_MAGIC, *self.sizes, len(label), zlib.crc32(label))
        os.pwrite(self.descriptor, header, 0)
        self.manifest, self.key = manifest, key

    def wipe(self) -> None:
        self.manifest = None
        os.pwrite(self.descriptor, bytes(_BODY), 0)

    def release(self) -> None:
        self.manifest, self._mapped = None, from_buffer(b"")
        os.ftruncate(self.descriptor, 0)

    def _read(self, size: int, offset: int) -> bytes:
        return os.pread(self.descriptor, size, offset)


class Slots:
    """One process's slots. `neighbours` is how many processes of the pod have such."""

    def __init__(self, link: Link, owner: str, neighbours: int) -> None:
        self._link, self._neighbours = link, neighbours
        self.all = [Slot(descriptor) for descriptor in link.slots(owner)]
        self._free: list[Slot] = []
        # The seconds spent on getting new memory, which is paid once and not at each snapshot.
        self.growing = 0.0

    def of(self, token: str) -> dict[str, Slot]:
        return {s.key: s for s in self.all if s.manifest and s.manifest.token == token}

    def protect(self, *tokens: str) -> None:
        """From now on, `take` may overwrite every slot but those of these snapshots."""
        self._free = [s for s in self.all if not (s.manifest and s.manifest.token in tokens)]

    def take(self, sizes: tuple[int, int]) -> Slot:
        """An empty slot for tensors and an outline of these sizes. Raises NoRoom."""
        size = _BODY + sum(sizes)
        fitting = [slot for slot in self._free if slot.capacity <= 2 * size + (1 << 20)]
        slot = min(fitting, key=lambda slot: abs(slot.capacity - size), default=None)
        missing = size - (slot.capacity if slot else 0)
        if self._link.given_up or (missing > 0 and not room.has_room(missing, self._neighbours)):
            raise NoRoom
        began = time.monotonic()
        try:
            if slot:
                self._free.remove(slot)
            else:
                self.all.append(slot := Slot(new_memory()))
                self._link.hold(slot.descriptor)
            slot.wipe()
            if missing > 0:
                # With some to spare, since an outline grows with the digits of its numbers.
                os.posix_fallocate(slot.descriptor, 0, size + 65_536)
            slot.sizes = sizes
            _ = slot.body
        except OSError as error:
            raise NoRoom from error
        self.growing += time.monotonic() - began
        return slot

    def release_free(self) -> None:
        for slot in self._free:
            slot.release()

    def close(self) -> None:
        for slot in self.all:
            os.close(slot.descriptor)
        self.all = self._free = []
