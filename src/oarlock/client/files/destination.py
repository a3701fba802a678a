"""A folder of this machine that takes files whose names and links nobody has checked."""

import fcntl
import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from oarlock.client.errors import Error
from .shell import PARTIAL, File


class Unsafe(Exception):
    """Writing the file would reach outside the folder. The message says how."""


class Destination:
    """Nothing is written through a link, and nothing has its real name before it is whole.

    Paths are strings here, since pathlib would double the time that a small file takes.
    """

    def __init__(self, path: Path) -> None:
        self._root = str(path)
        self._partial = path / PARTIAL
        self._draft = f"{self._partial}/{os.urandom(8).hex()}"
        # By name, whether each folder that was looked at exists. None of them is a link.
        self._folders = {"": True}

    def __enter__(self) -> Self:
        self._partial.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self._partial, os.O_RDONLY | os.O_NOFOLLOW)
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """After an error the large partial files stay, for the next transfer."""
        with suppress(OSError):
            Path(self._draft).unlink(missing_ok=True)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # No other transfer uses it.
            if error:
                self._partial.rmdir()
            else:
                shutil.rmtree(self._partial)
        os.close(self._lock)

    def look_up(self, name: str) -> File | None:
        """What is there now. Raises Unsafe and OSError."""
        parts = name.split("/")
        if "\0" in name or not {"", ".", "..", PARTIAL}.isdisjoint(parts):
            raise Unsafe("its name leads out of the folder")
        if not self._has_folder(name.rpartition("/")[0]):
            return None
        try:
            found = os.lstat(f"{self._root}/{name}")
        except FileNotFoundError:
            return None
        return File(name, found.st_size, int(found.st_mtime), found.st_mode)

    def write(self, file: File, content: bytes) -> None:
        draft = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _mode(file))
        try:
            while content:
                content = content[os.write(draft, content) :]
            os.utime(draft, (file.mtime, file.mtime))
            self._name(self._draft, file.name)
        except (OSError, Unsafe):
            Path(self._draft).unlink()
            raise
        finally:
            os.close(draft)

    @contextmanager
    def append(self, file: File) -> Iterator[BinaryIO]:
        """Opens the part of `file` that has come so far, and names it if it is then whole."""
        path = self._part(file)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        with open(os.open(path, flags, _mode(file)), "ab") as part:  # noqa: PTH123
            try:
                fcntl.flock(part, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Error(f"another transfer is writing {file.name}: wait for it") from None
            except OSError:
                pass  # The file system has no locks.
            yield part
            part.flush()
            if part.tell() == file.size:
                os.utime(part.fileno(), (file.mtime, file.mtime))
                self._name(str(path), file.name)

    def received(self, file: File) -> int:
        """How much of this version of the file an earlier transfer has left."""
        with suppress(FileNotFoundError):
            return self._part(file).stat().st_size
        return 0

    def remove(self, name: str) -> None:
        Path(self._root, name).unlink(missing_ok=True)

    def link_target(self, name: str) -> str:
        return str(Path(self._root, name).readlink())

    def link(self, name: str, target: str) -> None:
        """Raises Unsafe unless the link stays inside, whatever other links it passes."""
        parts = [part for part in target.split("/") if part not in ("", ".")]
        ups = parts.count("..")
        if target.startswith("/") or ups > name.count("/") or ".." in parts[ups:]:
            raise Unsafe(f"it is a link to {target}, outside the folder")
        Path(self._draft).symlink_to(target)
        try:
            self._name(self._draft, name)
        finally:
            Path(self._draft).unlink(missing_ok=True)

    def _part(self, file: File) -> Path:
        digest = hashlib.sha256(os.fsencode(file.name)).hexdigest()[:24]
        return self._partial / f"{digest}-{file.size}-{file.mtime}"

    def _name(self, draft: str, name: str) -> None:
        self._make_folder(name.rpartition("/")[0])
        os.replace(draft, f"{self._root}/{name}")  # noqa: PTH105

    def _has_folder(self, name: str) -> bool:
        if name not in self._folders:
            found = self.look_up(name)
            if found and found.is_link:
                raise Unsafe(f"{name} is a link here, which could lead out of the folder")
            self._folders[name] = found is not None
        return self._folders[name]

    def _make_folder(self, name: str) -> None:
        if not self._has_folder(name):
            self._make_folder(posixpath.dirname(name))
            with suppress(FileExistsError):
                Path(self._root, name).mkdir()
            del self._folders[name]  # A link may have taken the name since.
            self._has_folder(name)


def _mode(file: File) -> int:
    return stat.S_IMODE(file.mode) & 0o777 | 0o600
