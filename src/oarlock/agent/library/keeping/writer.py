"""Writes snapshots to the folder, in the background, and removes those that are outdated."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import Any, Callable, Mapping

from . import identity
from .errors import Damaged
from .folder import Folder
from .manifest import Manifest
from .piece import Piece
from .slots import Slot

_GIVEN_UP = "the snapshot's memory was given up meanwhile"


class Writer:
    """`tidies` is true for one of the ranks that share the folder."""

    def __init__(self, folder: Folder, tidies: bool) -> None:
        self.folder, self._tidies = folder, tidies
        self._thread: threading.Thread | None = None
        # Of the last write: why it failed, and the CPU time that it took.
        self.error, self.seconds = "", 0.0

    @property
    def busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def start(
        self,
        manifest: Manifest,
        pieces: Mapping[str, Piece | Slot],
        spared: set[str],
        still_there: Callable[[], bool],
    ) -> None:
        """Older snapshots go first, but for those with a token in `spared`."""

        def write() -> None:
            began = time.thread_time()
            self.error = "it was cut short"
            try:
                self.tidy(manifest.identity, manifest.step, {manifest.token, *spared})
                for key, each in pieces.items():
                    self.folder.write(
                        manifest, key, each.piece() if isinstance(each, Slot) else each
                    )
                self.error = "" if still_there() else _GIVEN_UP
            except Damaged:
                self.error = _GIVEN_UP
            except OSError as error:
                self.error = error.strerror or str(error)
            self.seconds = time.thread_time() - began

        # No daemon: a thread that is inside PyTorch when the interpreter ends aborts the process.
        self._thread = threading.Thread(target=write, name="oarlock-keep")
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def discard(self, manifest: Manifest) -> None:
        if self._tidies:
            self.folder.remove(manifest)

    def tidy(self, ours: dict[str, Any], step: float, spared: set[str]) -> None:
        """Other code's snapshots stay, and so does one of a later step."""
        with suppress(OSError):
            for manifest, _, _ in self.folder.snapshots()[0] if self._tidies else ():
                is_outdated = manifest.step <= step and manifest.token not in spared
                if is_outdated and not identity.difference(manifest.identity, ours):
                    self.folder.remove(manifest)
