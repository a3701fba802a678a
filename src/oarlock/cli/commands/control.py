"""`oarlock suspend`, `resume`, `restart`, `cancel` and `delete`."""

from typing import Annotated

from typer import Argument, Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.deleting import Yes, confirm_deletion, confirm_removal
from oarlock.cli.groups import Group, needs_group, the_group
from oarlock.cli.streams import note
from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import ClusterClient, Target, address, run_together
from oarlock.client.find import is_run_folder, open_job
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.reader import JobReader
from oarlock.client.read.results import shares_folder, where
from oarlock.client.source.loading import references
from oarlock.model.job import Json
from oarlock.model.text import one_line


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
    group: Group = None,
    *,
    target: ClusterFlags,
) -> None:
    """Stop jobs for good, and keep their logs and results.

    The replicas get SIGTERM and their grace period. The job ends as Failed, with the cause
    Cancelled.
    """

    async def stop(reader: JobReader) -> None:
        print(address(reader.job), "cancelled" if await reader.cancel() else "had ended already")

    if group is not None:
        async with the_group(target, group, jobs, filename) as members:
            await members.cancel(stop)
        return
    folders = [name for name in jobs or () if is_run_folder(name)]
    await run_together(stop(FolderReader(folder)) for folder in folders)
    if (names := [name for name in jobs or () if name not in folders]) or filename or not folders:
        named, _ = references(names, filename or [])
        async with target.connect() as cluster:
            found = await cluster.find_all(named)
            await run_together(stop(ClusterReader(cluster, job)) for job in found)


async def delete(
    jobs: p.Jobs = None,
    filename: p.FileFlags = None,
    yes: Yes = False,
    group: Group = None,
    except_best: Annotated[
        str | None, Option(metavar="NAME", help="Keep the group's best job by this number.")
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """Delete jobs and their pods.

    A job's own claims for results go with it, so on a terminal it asks first if those were never
    fetched. Other objects in a file stay, since a PVC may hold your checkpoints.
    """
    if group is not None:
        async with the_group(target, group, jobs, filename) as members:
            doomed = members.readers if except_best is None else members.all_but_best(except_best)
            if except_best is not None and len(members.readers) - len(doomed) > 1:
                best = members.best(except_best).label
                note(f"{best} has failed, so the best that succeeded stays too")
            if members.cluster:
                await _delete(members.cluster, [reader.job for reader in doomed], yes)
                return
            if not yes:
                confirm_removal([reader.label for reader in doomed])
            await members.delete(doomed, lambda reader: print(one_line(reader.label), "deleted"))
        return
    needs_group("--except-best", except_best)
    named, others = references(jobs or [], filename or [])
    async with target.connect() as cluster:
        await _delete(cluster, await cluster.find_all(named), yes)
    if others:
        kinds = ", ".join(dict.fromkeys(document.body["kind"] for document in others))
        note(f"not jobs, so left in place: {kinds}; `kubectl delete -f` removes those too")


async def _delete(cluster: ClusterClient, jobs: list[Json], yes: bool) -> None:
    if not yes:
        await confirm_deletion(cluster, jobs)
    for job in jobs:
        model = await cluster.model(job)
        await cluster.delete(job)
        print(address(job), "deleted")
        if model and shares_folder(model):
            note(f"its results stay: `oarlock cp {where(model)} FOLDER` brings them")


async def _set_suspended(target: Target, names: list[str], files: list[str], value: bool) -> None:
    named, _ = references(names, files)
    async with target.connect() as cluster:
        for job in await cluster.find_all(named):
            await cluster.set_suspended(job, value)
            print(address(job), "suspended" if value else "resumed")
