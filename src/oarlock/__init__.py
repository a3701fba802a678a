"""Run distributed training jobs on a laptop or on Kubernetes, from one manifest.

import oarlock

run = oarlock.run("job.yaml")        # here, as processes
job = oarlock.submit("job.yaml")     # on the cluster that kubectl would use
if not job.wait().succeeded:
    print(job.why())
"""

from importlib import import_module
from typing import TYPE_CHECKING

from oarlock._version import __version__

if TYPE_CHECKING:
    from oarlock.agent.library import CannotKeep, keep, report
    from oarlock.client.api.group import Group, group, sweep
    from oarlock.client.api.job import Job, cp, get, jobs, submit
    from oarlock.client.api.run import Run, run
    from oarlock.client.errors import ClusterError, Error, JobNotFound, ManifestError, WaitError
    from oarlock.client.files.transfer import Transfer
    from oarlock.client.read.diagnosis import Attempt, Diagnosis, Evidence
    from oarlock.client.read.logs import LogLine
    from oarlock.client.read.status import Kept, Progress, Status
    from oarlock.client.source.command import command_job
    from oarlock.client.source.options import JobOptions
    from oarlock.model.stacks import Stack, Stacks

__all__ = [
    "Attempt",
    "CannotKeep",
    "ClusterError",
    "Diagnosis",
    "Error",
    "Evidence",
    "Group",
    "Job",
    "JobNotFound",
    "JobOptions",
    "Kept",
    "LogLine",
    "ManifestError",
    "Progress",
    "Run",
    "Stack",
    "Stacks",
    "Status",
    "Transfer",
    "WaitError",
    "__version__",
    "command_job",
    "cp",
    "get",
    "group",
    "jobs",
    "keep",
    "report",
    "run",
    "submit",
    "sweep",
]

# Imported on first use, the lightest first: every command and the operator import this package.
_MODULES = (
    "client.errors",
    "model.stacks",
    "client.files.transfer",
    "client.source.command",
    "client.source.options",
    "client.read.logs",
    "client.read.status",
    "client.read.diagnosis",
    "client.api.run",
    "client.api.job",
    "client.api.group",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            # A training script may have none of Oarlock's dependencies.
            if name in (library := import_module("oarlock.agent.library")).__all__:
                # Found at once from now on, since a script calls `report` at every step.
                return globals().setdefault(name, getattr(library, name))
            for path in _MODULES:
                module = import_module(f"oarlock.{path}")
                # A module may import something else of that name, such as the model's Job.
                if name in vars(module) and vars(module)[name].__module__ == module.__name__:
                    return vars(module)[name]
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
