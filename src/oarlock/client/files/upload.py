"""From this machine to a folder behind a shell.

Small files go in batches. Each is unpacked aside, and its last member is a script that moves the
others into place, so a batch that is cut moves nothing. A large file goes alone, and is resumed.
"""

import asyncio
import hashlib
import os
import posixpath
import shlex
import stat
import tarfile
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from oarlock.client.errors import Error
from .shell import PARTIAL, File, ScriptFailed, Shell
from .transfer import Cut, Tally

_LARGE_BYTES = 16 * 2**20
_BATCH_BYTES, _BATCH_FILES = 256 * 2**20, 10_000
_PIECE_BYTES = 2**20
_NAMES_IN_A_COMMAND = 200

_UNPACK = """\
trap 'rm -rf "$1"' EXIT
mkdir -p "$1" && tar -xof - -C "$1" && sh -e "$1/move"
"""
# The part, the bytes that it has, those that it should have, its time, its mode and its name.
_APPEND = """\
set -e
mkdir -p "${1%/*}" "${6%/*}"
: >>"$1"
[ "$(stat -c %s "$1")" = "$2" ]
cat >>"$1"
[ "$(stat -c %s "$1")" = "$3" ]
TZ=UTC touch -t "$4" "$1"
chmod "$5" "$1"
mv -f "$1" "$6"
"""


class _Item(NamedTuple):
    path: str
    # With its name on the volume.
    file: File


async def copy_to(volume: Shell, source: Path, path: str, tally: Tally, *, overwrite: bool) -> str:
    """Copy a file, or what a folder holds, to `path` in `volume`. Returns where it went."""
    into_folder = path.endswith("/")
    path = posixpath.normpath(path)
    there, _ = await volume.listing([path])
    into_folder = into_folder or (path in there and there[path].is_folder)
    try:
        if is_folder := source.is_dir():  # noqa: ASYNC240
            items = await asyncio.to_thread(list, _walk(str(source), path))
        else:
            path = posixpath.normpath(f"{path}/{source.name}") if into_folder else path
            items = [_item(str(source.resolve()), path)]  # noqa: ASYNC240
        folder = path if is_folder else posixpath.dirname(path) or "."
        await _Upload(volume, folder, there, tally).run(items, overwrite)
    except OSError as error:
        raise Error(f"cannot read {error.filename or source}: {error.strerror}") from None
    return path


class _Upload:
    def __init__(self, volume: Shell, folder: str, there: dict[str, File], tally: Tally) -> None:
        self._volume, self._there, self._tally = volume, there, tally
        self._partial = f"./{folder}/{PARTIAL}"
        self._folders = {folder, *(file.name for file in there.values() if file.is_folder), ""}

    async def run(self, items: Sequence[_Item], overwrite: bool) -> None:
        links = [name for name, file in self._there.items() if file.is_link]
        targets = await self._volume.link_targets(links)
        missing = [item for item in items if self._is_missing(item, targets, overwrite)]
        self._tally.total_bytes += sum(item.file.size for item in missing if not item.file.is_link)
        for batch in _batches([item for item in missing if item.file.size <= _LARGE_BYTES]):
            stage = f"{self._partial}/{os.urandom(8).hex()}"
            await self._send(_UNPACK, stage, feed=self._archive(batch, stage))
            self._tally.files += len(batch)
        for item in (item for item in missing if item.file.size > _LARGE_BYTES):
            await self._send_large(item)
            self._tally.files += 1
        # What another transfer is writing stays, and what one left long ago goes.
        tidy = 'find "$1" -mindepth 1 -maxdepth 1 -mmin +60 -exec rm -rf {} +; rmdir "$1"; :'
        await self._volume.read(tidy, self._partial)

    def _is_missing(self, item: _Item, targets: Mapping[str, str], overwrite: bool) -> bool:
        file = item.file
        other = self._there.get(file.name)
        above = posixpath.dirname(file.name)
        while above not in self._folders and above not in self._there:
            above = posixpath.dirname(above)
        is_below_file = above in self._there and not self._there[above].is_folder
        if is_below_file or (other and other.is_folder):
            clash = above if is_below_file else file.name
            self._tally.failures.append(f"{clash} is a file on one side, and a folder on the other")
            return False
        if other is None:
            return True
        if file.is_link:
            is_same = targets.get(file.name) == os.readlink(item.path)  # noqa: PTH115
        else:
            is_same = not other.is_link and (other.size, other.mtime) == (file.size, file.mtime)
        if is_same:
            self._tally.present += 1
            return False
        if not overwrite:
            self._tally.conflicts.append(file.name)
        return overwrite

    async def _send(self, script: str, *arguments: str, feed: AsyncGenerator[bytes, None]) -> None:
        try:
            await self._volume.read(script, *arguments, feed=feed)
        except ScriptFailed as failure:
            raise failure if failure.errors else Cut(str(failure)) from None

    async def _archive(self, batch: Sequence[_Item], stage: str) -> AsyncGenerator[bytes, None]:
        pieces = bytearray()
        for path, file in batch:
            member = tarfile.TarInfo(f"files/{file.name}")
            member.mtime, member.mode = file.mtime, file.mode & 0o777
            if file.is_link:
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)  # noqa: PTH115
            content = b"" if file.is_link else _read(path)
            pieces += _packed(member, content)
            self._tally.bytes += len(content)
            if len(pieces) >= _PIECE_BYTES:
                yield bytes(pieces)
                pieces.clear()
        script = os.fsencode("\n".join(self._moves(batch, stage)))
        yield bytes(pieces) + _packed(tarfile.TarInfo("move"), script) + bytes(1024)

    def _moves(self, batch: Sequence[_Item], stage: str) -> Iterator[str]:
        """A folder that is new moves as a whole."""
        moved: dict[str, dict[str, None]] = defaultdict(dict)
        new = set()
        for _, file in batch:
            name = file.name
            while (above := posixpath.dirname(name)) not in self._folders:
                new.add(name := above)
            moved[above][f"{stage}/files/{name}"] = None
        self._folders |= new
        for folder, found in moved.items():
            names = list(found)
            for start in range(0, len(names), _NAMES_IN_A_COMMAND):
                some = names[start : start + _NAMES_IN_A_COMMAND]
                yield shlex.join(["mv", "-f", *some, f"./{folder}/"])

    async def _send_large(self, item: _Item) -> None:
        file = item.file
        digest = hashlib.sha256(os.fsencode(file.name)).hexdigest()[:24]
        part = f"{self._partial}/{digest}-{file.size}-{file.mtime}"
        had = int(await self._volume.read('stat -c %s "$1" 2>/dev/null || echo 0', part))
        if had > file.size:
            await self._volume.read('rm "$1"', part)
            had = 0
        self._tally.total_bytes -= had
        when = time.strftime("%Y%m%d%H%M.%S", time.gmtime(file.mtime))
        facts = str(had), str(file.size), when, f"{file.mode & 0o777:o}", f"./{file.name}"
        await self._send(_APPEND, part, *facts, feed=self._rest(item, had))

    async def _rest(self, item: _Item, offset: int) -> AsyncGenerator[bytes, None]:
        with open(item.path, "rb", buffering=0) as source:  # noqa: ASYNC230, PTH123
            source.seek(offset)
            while data := source.read(_PIECE_BYTES):
                if _item(item.path, item.file.name) != item:
                    raise Error(f"{item.path} changed during the transfer: copy it again")
                self._tally.bytes += len(data)
                yield data


def _walk(folder: str, name: str) -> Iterator[_Item]:
    with os.scandir(folder) as entries:
        found = [entry for entry in entries if entry.name != PARTIAL]
    for entry in found:
        inside = entry.name if name == "." else f"{name}/{entry.name}"
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, inside)
        elif entry.is_symlink() or entry.is_file():
            yield _item(entry.path, inside)


def _item(path: str, name: str) -> _Item:
    facts = os.lstat(path)
    if not (stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode)):
        raise Error(f"{path} is neither a file nor a folder")
    return _Item(path, File(name, facts.st_size, int(facts.st_mtime), facts.st_mode))


def _batches(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    start = size = 0
    for end, item in enumerate(items, start=1):
        size += item.file.size
        if size >= _BATCH_BYTES or end - start == _BATCH_FILES or end == len(items):
            yield items[start:end]
            start, size = end, 0


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def _packed(member: tarfile.TarInfo, content: bytes) -> bytes:
    member.size = len(content)
    return member.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
