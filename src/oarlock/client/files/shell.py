"""A folder in which a shell script can be run: in a container, or on this machine."""

import asyncio
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from oarlock.client.errors import Error
from oarlock.model.text import one_line

# Beside the destination: the files that are not whole yet.
PARTIAL = ".oarlock-partial"
ERROR_BYTES = 64 * 1024

_NO_FOLDER = 66
_ENTER = f'cd "$0" 2>/dev/null || {{ [ -e "$0" ] || exit {_NO_FOLDER}; cd "$0" || exit; }}\n'
# A container runtime reports no exit while it has input left that nobody reads. So a script that
# fails says ENOUGH on its stderr, and takes what is under way.
ENOUGH = b"\0"
_DRAIN = r"code=$?; [ $code = 0 ] || { printf '\0' >&2; cat >/dev/null; }; exit $code"
# No path holds two slashes in a row, so they can end a name that holds a newline.
_LIST = """find "$@" -exec stat -c '%f %s %Y %n//' {} +"""
_READ_LINKS = r"""xargs -0 sh -c 'for link; do readlink "$link"; printf "\0"; done' sh"""
_DIGEST = re.compile(rb"^\\?([0-9a-f]{64})  ", re.M)


class File(NamedTuple):
    name: str
    size: int
    mtime: int
    mode: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class NoFolder(Error):
    """The folder does not exist."""


class ScriptFailed(Error):
    def __init__(self, where: str, code: int, errors: bytes) -> None:
        self.errors = os.fsdecode(errors)
        said = one_line(self.errors.strip().partition("\n")[0], 300) or f"exit code {code}"
        if re.search("No space left|quota exceeded", self.errors, re.I):
            said = "the volume is full: remove files from it, or enlarge its claim"
        elif code == 127:
            said += "; the image needs sh, find, stat, readlink, xargs and tar"
        super().__init__(f"{where}: {said}")


class Shell(ABC):
    def __init__(self, path: str, title: str) -> None:
        self.path = path
        # How messages name the folder.
        self.title = title

    def run(
        self, script: str, *arguments: str, feed: AsyncIterable[bytes] | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The script's output. Raises NoFolder, ScriptFailed and Cut."""
        script = f"export LC_ALL=C\n{_ENTER}{script}"
        if feed:
            script = f"({script}\n)\n{_DRAIN}"
        argv = ["sh", "-c", script, self.path, *arguments]
        return self._execute(argv, feed)

    @abstractmethod
    def _execute(
        self, argv: Sequence[str], feed: AsyncIterable[bytes] | None
    ) -> AsyncGenerator[bytes, None]:
        """Calls `_check` at the end."""

    def _check(self, code: int, errors: bytes) -> None:
        if code == _NO_FOLDER:
            raise NoFolder(f"{self.title} does not exist")
        if code:
            raise ScriptFailed(self.title, code, errors.replace(ENOUGH, b""))

    async def read(
        self, script: str, *arguments: str, feed: AsyncIterable[bytes] | None = None
    ) -> bytes:
        return b"".join([data async for data in self.run(script, *arguments, feed=feed)])

    async def listing(
        self, paths: Sequence[str] = (".",), without: Iterable[str] = ()
    ) -> tuple[dict[str, File], list[str]]:
        """The files, links and folders at `paths`, and what could not be read.

        `without` holds patterns for `find -path`. A path that does not exist gives nothing.
        """
        pruned = [word for pattern in without for word in ("-o", "-path", pattern)]
        starts = [path if path == "." else f"./{path}" for path in paths]
        arguments = [*starts, "(", "-name", PARTIAL, *pruned, ")", "-prune", "-o"]
        files: dict[str, File] = {}
        rest = b""
        try:
            async with aclosing(self.run(_LIST, *arguments)) as output:
                async for data in output:
                    *records, rest = (rest + data).split(b"//\n")
                    files.update((file.name, file) for file in map(_parse, records) if file)
        except ScriptFailed as failure:
            lines = [line for line in failure.errors.splitlines() if "No such file" not in line]
            if not failure.errors or (lines and not files):
                raise
            return files, [f"{self.title}: {line}" for line in lines]
        return files, []

    async def digests(self, names: Sequence[str]) -> dict[str, bytes]:
        """Nothing, unless every file could be read."""
        if not names:
            return {}
        with suppress(ScriptFailed):
            found = _DIGEST.findall(await self.read("xargs -0 sha256sum", feed=as_input(names)))
            if len(found) == len(names):
                return dict(zip(names, found, strict=True))
        return {}

    async def link_targets(self, names: Sequence[str]) -> dict[str, str]:
        """The target is empty for a link that could not be read."""
        output = await self.read(_READ_LINKS, feed=as_input(names)) if names else b""
        targets = (os.fsdecode(each).removesuffix("\n") for each in output.split(b"\0"))
        return dict(zip(names, targets, strict=False))


class LocalShell(Shell):
    async def _execute(
        self, argv: Sequence[str], feed: AsyncIterable[bytes] | None
    ) -> AsyncGenerator[bytes, None]:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=pipe)
        assert process.stdin and process.stdout and process.stderr
        errors = asyncio.create_task(process.stderr.read())
        feeder = asyncio.create_task(_feed(process.stdin, feed))
        try:
            while data := await process.stdout.read(2**20):
                yield data
            await feeder
            self._check(await process.wait(), (await errors)[:ERROR_BYTES])
        finally:
            feeder.cancel()
            errors.cancel()
            # It has no public way to close its pipes, which ends the script's children too.
            process._transport.close()  # type: ignore[attr-defined]


async def as_input(names: Iterable[str]) -> AsyncGenerator[bytes, None]:
    """For `xargs -0`. No name can be taken for an option."""
    yield os.fsencode("".join(f"./{name}\0" for name in names))


def literal_pattern(path: str) -> str:
    """The pattern for `listing` that matches just this relative path."""
    return "./" + re.sub(r"[][*?\\]", r"\\\g<0>", path)


async def _feed(pipe: asyncio.StreamWriter, feed: AsyncIterable[bytes] | None) -> None:
    try:
        with suppress(ConnectionError):
            if feed:
                async for data in feed:
                    pipe.write(data)
                    await pipe.drain()
    finally:
        pipe.close()


def _parse(record: bytes) -> File | None:
    """None for a socket, a pipe or a device."""
    try:
        mode, size, mtime, name = record.split(b" ", 3)
        file = File(os.fsdecode(name.removeprefix(b"./")), int(size), int(mtime), int(mode, 16))
        return file if stat.S_ISREG(file.mode) or file.is_folder or file.is_link else None
    except (ValueError, OverflowError):
        return None
