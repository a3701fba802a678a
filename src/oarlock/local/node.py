"""What the pods of one run share: the local stand-in for a Kubernetes node."""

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
    # The path by which commands reach the folder's volumes. It may be a link to them.
    volumes: Path
    path_map: Mapping[str, Path]
    sources: Sources
    machine: Machine
    reaper: Reaper
    tell: Listener
    # To be called when a pod has changed.
    wake: Callable[[], None]

    def cannot_write(self, error: OSError) -> None:
        message = f"{self.folder.path} cannot be written ({error.strerror}), so it will have gaps."
        self.tell(Notice(message, warning=True))
