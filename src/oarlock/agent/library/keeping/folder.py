"""Snapshots as files: a folder for each, with `manifest.json` and a `KEY.pt` for each piece.

A file gets its name once it is whole and on the disk. A snapshot counts if all its pieces are
there, in one folder or in those of several replicas.
"""

from __future__ import annotations

import errno
import json
import mmap
import os
import re
import shutil
from contextlib import contextmanager, suppress
from typing import IO, Any, Iterator, NamedTuple

import torch

from .errors import Damaged
from .manifest import FORMAT, Manifest, read_manifest
from .outline import decode
from .piece import Piece, as_bytes, from_buffer, to_buffer

# The pieces of this role are files by their names, and are stored as those files.
FILES = "checkpoint"

_SNAPSHOT = re.compile(r"step-\d{9,}-[0-9a-f]+")
_MANIFEST = "manifest.json"
_TRIED = "tried-"
# What a snapshot leaves free for the script's own files.
_SPARE = 64 << 20


class Stored(NamedTuple):
    manifest: Manifest
    keys: list[str]
    tries: int


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def mark(self) -> str:
        """A name that is the same for all ranks that see this very folder. Raises OSError."""
        os.makedirs(self.path, exist_ok=True)
        if not (marks := self._marks()):
            os.close(os.open(f"{self.path}/.id-{os.urandom(8).hex()}", os.O_CREAT, 0o644))
        return min(marks or self._marks())

    def snapshots(self) -> tuple[list[Stored], list[str]]:
        """Those that can be read, and what is wrong with the others. Raises OSError."""
        found, wrong = [], []
        for name in filter(_SNAPSHOT.fullmatch, _listing(self.path)):
            files = _listing(f"{self.path}/{name}")
            try:
                with open(f"{self.path}/{name}/{_MANIFEST}") as file:
                    manifest = read_manifest(json.load(file))
                if manifest.name != name:
                    raise ValueError("its manifest is another snapshot's")
            except FileNotFoundError:
                continue
            except ValueError as error:
                wrong.append(f"{self.path}/{name} cannot be read: {error}")
                continue
            keys = [key for key in manifest.digests if f"{key}.pt" in files]
            found.append(Stored(manifest, keys, sum(each.startswith(_TRIED) for each in files)))
        return found, wrong

    def read(self, manifest: Manifest, key: str) -> Piece:
        """Raises Damaged, or OSError if the storage fails. The caller checks the checksum."""
        path = f"{self.path}/{manifest.name}/{key}"
        # Mapped, so that a restore needs no memory of its own. PyTorch can since 2.1.
        mapped = {"mmap": True} if torch.__version__ >= "2.1" else {}
        try:
            saved = torch.load(f"{path}.pt", map_location="cpu", weights_only=True, **mapped)
            if key.startswith(FILES):
                files = [mapped_file(f"{path}/{_inside(name)}") for name in saved["files"]]
                return Piece(saved["outline"], files)
            return Piece(saved["outline"], saved["tensors"])
        except Exception as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOENT, errno.EINVAL):
                raise
            raise Damaged(f"{path}.pt cannot be read") from error

    def write(self, manifest: Manifest, key: str, piece: Piece) -> None:
        """Raises OSError, and then leaves no part of the piece."""
        folder = f"{self.path}/{manifest.name}"
        os.makedirs(folder, exist_ok=True)
        if shutil.disk_usage(folder).free < piece.size + min(piece.size, _SPARE):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if not os.path.exists(f"{folder}/{_MANIFEST}"):
            with _whole(f"{folder}/{_MANIFEST}") as file:
                file.write(json.dumps(manifest._asdict(), indent=1).encode())
        saved: dict[str, Any] = {"format": FORMAT, "step": manifest.step, "outline": piece.outline}
        state = decode(piece, plain=True)
        if key.startswith(FILES):
            write_files(f"{folder}/{key}", state, sync=True)
            names = {id(tensor): name for name, tensor in state.items()}
            saved["files"] = [names[id(tensor)] for tensor in piece.tensors]
        else:
            tensors = list(map(_alone, piece.tensors))
            saved.update(state=decode(Piece(piece.outline, tensors), plain=True), tensors=tensors)
        with _whole(f"{folder}/{key}.pt") as file:
            try:
                torch.save(saved, file)
            except RuntimeError as error:  # As PyTorch reports a write that failed.
                cause = error.__context__
                raise cause if isinstance(cause, OSError) else OSError(str(error)) from None

    def has(self, manifest: Manifest, key: str) -> bool:
        return os.path.exists(f"{self.path}/{manifest.name}/{key}.pt")

    def remove(self, manifest: Manifest) -> None:
        """The manifest goes last, since a folder without one would stay for ever."""
        folder = f"{self.path}/{manifest.name}"
        with suppress(OSError):
            for name in _listing(folder):
                if os.path.isdir(f"{folder}/{name}"):
                    shutil.rmtree(f"{folder}/{name}")
                elif name != _MANIFEST:
                    os.unlink(f"{folder}/{name}")
            shutil.rmtree(folder)

    def set_tries(self, manifest: Manifest, count: int) -> None:
        """As empty files, which a full disk still takes."""
        folder = f"{self.path}/{manifest.name}"
        with suppress(OSError):
            for number in range(count):
                os.close(os.open(f"{folder}/{_TRIED}{number}", os.O_CREAT, 0o644))
            for name in [] if count else _listing(folder):
                if name.startswith(_TRIED):
                    os.unlink(f"{folder}/{name}")

    def _marks(self) -> list[str]:
        return [name for name in _listing(self.path) if name.startswith(".id-")]


def mapped_file(path: str) -> Any:
    with open(path, "rb") as file:
        is_empty = not os.fstat(file.fileno()).st_size
        return from_buffer(
            b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        )


def write_files(folder: str, files: dict[str, Any], sync: bool = False) -> None:
    for name, tensor in files.items():
        path = f"{folder}/{_inside(name)}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with _whole(path, sync) as file:
            file.write(to_buffer(tensor))


@contextmanager
def _whole(path: str, sync: bool = True) -> Iterator[IO[bytes]]:
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with suppress(OSError):
            os.unlink(partial)


def _alone(tensor: Any) -> Any:
    """With a storage of its own, or `torch.save` would write the whole slot that it lies in."""
    if not (tensor.is_cpu and tensor.is_contiguous() and tensor.numel()):
        return tensor if tensor.numel() else torch.empty_like(tensor)
    return from_buffer(to_buffer(as_bytes(tensor))).view(tensor.dtype).view(tensor.shape)


def _inside(name: str) -> str:
    if os.path.isabs(name) or ".." in name.split("/"):
        raise Damaged(f"the name {name!r} points outside its snapshot")
    return name


def _listing(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except (FileNotFoundError, NotADirectoryError):
        return []
