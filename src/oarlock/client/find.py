"""From what a user typed to a reader, for a run folder or a job on a cluster."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from oarlock.kinds.registry import kind_named
from oarlock.kube.errors import CredentialsError
from oarlock.local.folder import RunFolder
from .cluster.cluster_reader import ClusterReader
from .cluster.connection import Target
from .errors import ClusterError, JobArgumentError, JobNotFound
from .local.folder_reader import FolderReader, short_path
from .read.reader import JobReader
from .source.loading import references


@asynccontextmanager
async def open_job(
    target: Target, name: str | None, files: Sequence[str] = (), *, notify: Callable[[str], None]
) -> AsyncIterator[JobReader]:
    """The job at a run folder's path, or the one on the cluster that `name` or `files` name.

    Unless `target` asks for a cluster, two guesses are made, and `notify` is told: with
    no job named, the latest local run; with no credentials, the latest local run of that name.
    """
    if name and is_run_folder(name):
        yield FolderReader(name)
        return
    if not name and not files and not target.is_explicit and (latest := RunFolder.latest()):
        notify(f"reading the local run in {short_path(latest.path)}")
        yield FolderReader(latest.path)
        return
    named, _ = references([name] if name else [], files)
    if len(named) > 1:
        raise JobArgumentError(f"name one job, not {', '.join(job.name for job in named)}")
    job = None
    try:
        async with target.connect() as cluster:
            job = await cluster.find(named[0])
            yield ClusterReader(cluster, job)
    except (ClusterError, JobNotFound) as error:
        if job or target.is_explicit or not (local := RunFolder.latest(named[0].name)):
            raise
        path = short_path(local.path)
        if not isinstance(error.__cause__, CredentialsError):
            reason = str(error).partition("\n")[0]
            hint = f"For the local run of that name, give its folder: {path}"
            raise type(error)(f"{reason}\n{hint}") from None
        notify(f"reading the local run in {path}")
        yield FolderReader(local.path)


def is_run_folder(name: str) -> bool:
    """A project often has a folder with its job's name, so a bare name must hold a run."""
    prefix, slash, _ = name.partition("/")
    if (Path(name) / "run.json").is_file() or name.startswith((".", "/")):
        return True
    return bool(slash) and not kind_named(prefix) and Path(prefix).is_dir()
