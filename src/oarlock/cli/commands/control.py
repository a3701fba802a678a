"""`oarlock suspend`, `resume`, `restart`, `cancel` and `delete`."""

from typing import Annotated

from typer import Argument

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.deleting import Yes, confirm_deletion
from oarlock.cli.streams import note
from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import Target, address, run_together
from oarlock.client.find import is_run_folder, open_job
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.reader import JobReader
from oarlock.client.read.results import shares_folder, where
from oarlock.client.source.loading import references


async def suspend(
    jobs: p.Jobs = None, filename: p.FileFlags = None, *, target: ClusterFlags
) -> None:
    """Stop jobs and free their resources, until resumed."""
    await _set_suspended(target, jobs or [], filename or [], True)


async def resume(
    jobs: p.Jobs = None, filename: p.FileFlags = None, *, target: ClusterFlags
) -> None:
    """Start suspended jobs again."""
    await _set_suspended(target, jobs or [], filename or [], False)


async def restart(job: p.JobOrRun = None, *, target: ClusterFlags) -> None:
    """End the current attempt and start a new one. It costs no retry."""
    async with open_job(target, job, notify=note) as reader:
        await reader.restart()
    print(address(reader.job), "restarting")


async def cancel(
    jobs: Annotated[
        list[str] | None, Argument(metavar="JOB", help="NAME, KIND/NAME or a local run's folder.")
    ] = None,
    filename: p.FileFlags = None,
    *,
    target: ClusterFlags,
) -> None:
    """Stop jobs for good, and keep their logs and results.

    The replicas get SIGTERM and their grace period. The job ends as Failed, with the cause
    Cancelled.
    """

    async def stop(reader: JobReader) -> None:
        print(address(reader.job), "cancelled" if await reader.cancel() else "had ended already")

    folders = [name for name in jobs or () if is_run_folder(name)]
    await run_together(stop(FolderReader(folder)) for folder in folders)
    if (names := [name for name in jobs or () if name not in folders]) or filename or not folders:
        named, _ = references(names, filename or [])
        async with target.connect() as cluster:
            found = await cluster.find_all(named)
            await run_together(stop(ClusterReader(cluster, job)) for job in found)


async def delete(
    jobs: p.Jobs = None, filename: p.FileFlags = None, yes: Yes = False, *, target: ClusterFlags
) -> None:
    """Delete jobs and their pods.

    A job's own claims for results go with it, so on a terminal it asks first if those were never
    fetched. Other objects in a file stay, since a PVC may hold your checkpoints.
    """
    named, others = references(jobs or [], filename or [])
    async with target.connect() as cluster:
        found = await cluster.find_all(named)
        if not yes:
            await confirm_deletion(cluster, found)
        for job in found:
            model = await cluster.model(job)
            await cluster.delete(job)
            print(address(job), "deleted")
            if model and shares_folder(model):
                note(f"its results stay: `oarlock cp {where(model)} FOLDER` brings them")
    if others:
        kinds = ", ".join(dict.fromkeys(document.body["kind"] for document in others))
        note(f"not jobs, so left in place: {kinds}; `kubectl delete -f` removes those too")


async def _set_suspended(target: Target, names: list[str], files: list[str], value: bool) -> None:
    named, _ = references(names, files)
    async with target.connect() as cluster:
        for job in await cluster.find_all(named):
            await cluster.set_suspended(job, value)
            print(address(job), "suspended" if value else "resumed")
