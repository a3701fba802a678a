"""What a local run is told beyond its manifest, and how that limits its restarts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from oarlock.model.job import Job, RetryLimit
from oarlock.model.replica import Replica

# A cluster may retry a job for ever. Somebody is waiting for a local run.
DEFAULT_LIMIT = RetryLimit(
    3, "a local run stops after 3 restarts, unless backoffLimit or --max-restarts allows more"
)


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


def limited(job: Job, max_restarts: int | None) -> Job:
    if max_restarts is not None:
        limit = RetryLimit(max_restarts, f"--max-restarts is {max_restarts}")
        return replace(job, retry_limit=limit)
    return job if job.retry_limit else replace(job, retry_limit=DEFAULT_LIMIT)
