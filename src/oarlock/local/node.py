"""What the pods of one run share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from oarlock.local.folder import RunFolder
from oarlock.local.machine import Machine
from oarlock.local.reaper import Reaper
from oarlock.local.sources import Sources
from oarlock.model.events import Listener, Notice


@dataclass(frozen=True)
class Node:
    folder: RunFolder
    # The folder's volumes, by the path that commands are given.
    volumes: Path
    path_map: Mapping[str, Path]
    sources: Sources
    machine: Machine
    reaper: Reaper
    tell: Listener
    # To be called when a pod has changed.
    wake: Callable[[], None]

    def cannot_write(self, error: OSError) -> None:
        words = f"{self.folder.path} cannot be written ({error.strerror}), so it will have gaps."
        self.tell(Notice(words, warning=True))
