"""`oarlock suspend`, `resume`, `restart` and `delete`."""

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.deleting import Yes, confirm_deletion
from oarlock.cli.streams import note
from oarlock.client.cluster.connection import Target, address
from oarlock.client.find import open_job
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
