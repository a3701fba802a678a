"""What an attempt leaves in /dev/shm, which a new pod would not have."""

from __future__ import annotations

import os
from contextlib import suppress


class Leftovers:
    def __init__(self, folder: str | None) -> None:
        """What is in the folder now, from an init container, stays. None is no folder."""
        self._folder = folder
        self._kept = set(self._paths())

    def remove(self) -> None:
        for path in self._paths():
            if path not in self._kept:
                is_folder = os.path.isdir(path) and not os.path.islink(path)
                with suppress(OSError):
                    os.rmdir(path) if is_folder else os.unlink(path)

    def _paths(self) -> list[str]:
        """The deepest first, and none on a volume that is mounted below the folder."""
        if not self._folder:
            return []
        found: list[str] = []
        for parent, folders, files in os.walk(self._folder):
            folders[:] = [name for name in folders if not os.path.ismount(f"{parent}/{name}")]
            found += (f"{parent}/{name}" for name in (*folders, *files))
        return found[::-1]
