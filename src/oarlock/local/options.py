"""What a local run is told beyond its manifest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from oarlock.model.replica import Replica


@dataclass(frozen=True, slots=True)
class Options:
    # New or empty. The default is a new one under ./.oarlock/runs.
    folder: Path | None = None
    # From a path in a container to the one that stands for it here. It wins over volumes.
    path_map: Mapping[str, Path] = field(default_factory=dict)
    # Replaces the manifest's own limit.
    max_restarts: int | None = None
    # The replica that gets our standard input and output.
    attach: Replica | None = None
