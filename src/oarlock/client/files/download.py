"""From a folder behind a shell to one on this machine."""

import errno
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from pathlib import Path

from oarlock.client.errors import Error
from .destination import Destination, Unsafe
from .shell import File, ScriptFailed, Shell, as_input
from .tar_stream import HARD_LINK, REGULAR, SYMBOLIC_LINK, Member, TarStream
from .transfer import Cut, Tally

# A larger file is not held in memory, and goes on from where it was cut.
_SMALL_BYTES = 2**20
# Only GNU tar reads TAR_OPTIONS. xargs may start several archives.
_PACK = "TAR_OPTIONS='--no-unquote --hard-dereference -b 128' xargs -0 {} tar -cf -"
_REST = """tail -c "+$2" "./$1" && [ "$(stat -c '%s %Y' "./$1")" = "$3" ]"""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def open_destination(folder: Path) -> Iterator[Destination]:
    try:
        with Destination(folder) as destination:
            yield destination
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror or error}") from None


class Download:
    """`wanted` maps names in `source` to the files that they become.

    An absolute link into `seen_at`, where the job saw the folder, becomes a relative one.
    """

    def __init__(
        self,
        source: Shell,
        wanted: Mapping[str, File],
        destination: Destination,
        tally: Tally,
        *,
        overwrite: bool,
        seen_at: str = "",
    ) -> None:
        self._source, self._destination, self._tally = source, destination, tally
        self._overwrite, self._seen_at = overwrite, seen_at
        self._missing: dict[str, File] = {}
        self._received: dict[str, File] = {}
        for name, file in wanted.items():
            try:
                if self._is_missing(file):
                    self._missing[name] = file
            except (Unsafe, OSError) as error:
                self._refuse(file, error)
        tally.total_bytes += sum(file.size for file in self._missing.values() if not file.is_link)

    async def run(self) -> None:
        for name, file in list(self._missing.items()):
            if file.size > _SMALL_BYTES and (offset := self._destination.received(file)):
                await self._resume(name, file, offset)
        errors = await self._unpack("")
        if self._missing:
            # BusyBox gives no content for a second name of a file in one archive.
            errors += await self._unpack("-n 1")
        for name, file in self._received.items() if errors else ():
            # tar fills a file that shrinks or cannot be read with zeros.
            if f"./{name}: " in errors:
                self._destination.remove(file.name)
                self._tally.files -= 1
                self._missing[name] = file
        for name in self._missing:
            said = errors.partition(f"./{name}: ")[2].partition("\n")[0] or errors[:200]
            if any(sign in said for sign in ("No such file", "changed as we read", "shrank")):
                self._tally.warn(f"{name} changed during the transfer, and was left out")
            else:
                self._tally.failures.append(f"{name} cannot be read: {said or 'it did not come'}")

    def _is_missing(self, file: File) -> bool:
        here = self._destination.look_up(file.name)
        if here is None or (here.is_link and file.is_link):
            return True
        if not (here.is_folder or here.is_link) and here[1:3] == file[1:3]:
            self._tally.present += 1
            return False
        if not self._overwrite:
            self._tally.conflicts.append(file.name)
        return self._overwrite

    async def _resume(self, name: str, file: File, offset: int) -> None:
        rest = self._source.run(_REST, name, str(offset + 1), f"{file.size} {file.mtime}")
        try:
            with self._destination.append(file) as part:
                async with aclosing(rest):
                    async for data in rest:
                        self._tally.bytes += part.write(data)
                        if part.tell() > file.size:
                            break
                is_whole = part.tell() == file.size
        except ScriptFailed:
            is_whole = False
        if is_whole:
            self._tally.total_bytes -= offset
            self._tally.files += 1
            del self._missing[name]

    async def _unpack(self, option: str) -> str:
        """Returns what tar complained of."""
        if not self._missing:
            return ""
        output = self._source.run(_PACK.format(option), feed=as_input(list(self._missing)))
        stream = TarStream(output)
        try:
            async with aclosing(output):
                while member := await stream.next():
                    if member.type != HARD_LINK and member.name in self._missing:
                        await self._receive(member, stream)
        except ScriptFailed as failure:
            if not failure.errors:
                raise Cut(str(failure)) from None
            return failure.errors
        except (ValueError, OverflowError):
            raise Error(f"{self._source.title} sent something that is no tar archive") from None
        return ""

    async def _receive(self, member: Member, stream: TarStream) -> None:
        listed = self._missing[member.name]
        file = File(listed.name, member.size, member.mtime, listed.mode)
        try:
            if member.type == SYMBOLIC_LINK:
                self._link(member, file.name)
            elif member.type == REGULAR and not listed.is_link:
                if file.size > _SMALL_BYTES:
                    await self._write_large(file, stream)
                else:
                    self._destination.write(file, await stream.content())
                    self._tally.bytes += file.size
                self._tally.files += 1
                self._received[member.name] = file
            else:
                return
        except (Unsafe, OSError) as error:
            self._refuse(file, error)
        del self._missing[member.name]

    async def _write_large(self, file: File, stream: TarStream) -> None:
        with self._destination.append(file) as part:
            part.truncate(0)
            part.seek(0)
            async for piece in stream.pieces():
                self._tally.bytes += part.write(piece)

    def _link(self, member: Member, name: str) -> None:
        target = member.link
        if self._seen_at and f"{target}/".startswith(f"{self._seen_at}/"):
            target = posixpath.relpath(target, posixpath.dirname(f"{self._seen_at}/{member.name}"))
        here = self._destination.look_up(name)
        if here and here.is_link and self._destination.link_target(name) == target:
            self._tally.present += 1
        elif here and not self._overwrite:
            self._tally.conflicts.append(name)
        else:
            try:
                self._destination.link(name, target)
                self._tally.files += 1
            except Unsafe as why:
                self._tally.warn(f"{name} was left out: {why}")

    def _refuse(self, file: File, error: Unsafe | OSError) -> None:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise error
        why = error.strerror if isinstance(error, OSError) else error
        self._tally.failures.append(f"{file.name} was not written: {why}")


async def copy_from(volume: Shell, path: str, to: str, tally: Tally, *, overwrite: bool) -> Path:
    """Copy a file of `volume`, or what a folder of it holds. Returns where it went."""
    folder = Path(to)
    found, unread = await volume.listing([path])
    if path not in found:
        raise Error(f"{volume.title} has no {path}")
    tally.failures += unread
    if found[path].is_folder:
        prefix = "" if path == "." else f"{path}/"
        files = (file for file in found.values() if not file.is_folder)
        wanted = {file.name: File(file.name.removeprefix(prefix), *file[1:]) for file in files}
        result = folder
    else:
        is_folder = to.endswith("/") or folder.is_dir()  # noqa: ASYNC240
        result = folder / posixpath.basename(path) if is_folder else folder
        folder, wanted = result.parent, {path: found[path]._replace(name=result.name)}
    del found
    with open_destination(folder) as destination:
        await Download(volume, wanted, destination, tally, overwrite=overwrite).run()
    return result
