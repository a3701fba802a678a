"""`oarlock fetch` and `oarlock cp`."""

from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.groups import Group, needs_group, the_group
from oarlock.cli.progress import shown_tally
from oarlock.cli.streams import note
from oarlock.client.cluster.copying import Copy
from oarlock.client.errors import Error
from oarlock.client.files.results import Wanted
from oarlock.client.find import open_job
from oarlock.client.read.reader import JobReader
from oarlock.model.state import Phase
from oarlock.model.text import listed, printable

Overwrite = Annotated[bool, Option("--overwrite", help="Replace the files that differ.")]


async def fetch(
    job: p.JobOrRun = None,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="Only these, in the working directory.")
    ] = None,
    to: Annotated[
        str | None, Option("--to", metavar="FOLDER", help="By default, results/JOB.")
    ] = None,
    overwrite: Overwrite = False,
    code: Annotated[bool, Option("--code", help="The code as it was shipped, instead.")] = False,
    group: Group = None,
    best: Annotated[
        str | None, Option(metavar="NAME", help="Only the group's best job by this number.")
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """Bring here the files that a job made.

    \b
      oarlock fetch JOB
      oarlock fetch JOB outputs/final --to .
      oarlock fetch --group GROUP --best loss

    The job needs --code, and may run or have ended. A second fetch copies only what is missing.
    Exits 1 if a file could not be copied, or would have been overwritten.
    """
    if group is None:
        needs_group("--best", best)
        async with open_job(target, job, notify=note) as reader:
            await _fetch(reader, Wanted(paths or (), to, overwrite), code)
        return
    # With no job to name, the first argument is a path too.
    wanted = Wanted([*([job] if job else ()), *(paths or ())], to, overwrite)
    async with the_group(target, group) as members:
        if best is not None:
            reader = members.best(best)
            has_failed = (await reader.status()).phase == Phase.FAILED
            note(f"the best is {reader.label}" + (", which has failed" if has_failed else ""))
            await _fetch(reader, wanted, code)
            return
        failed = []
        for reader in members.readers:
            own = wanted if to is None else replace(wanted, to=wanted.folder("") / reader.label)
            try:
                await _fetch(reader, own, code)
            except Error as error:
                note(f"{reader.label}: {error}")
                failed.append(reader.label)
    if failed:
        raise Error(f"the files of {listed(failed, 5)} could not all be fetched")


async def _fetch(reader: JobReader, wanted: Wanted, code: bool) -> None:
    with shown_tally() as tally:
        done = await (reader.fetch_code if code else reader.fetch)(wanted, tally)
    nothing = "the job made no files"
    print(printable(f"fetched {done}") if done.files or done.present else nothing)


async def cp(
    source: Annotated[str, Argument(metavar="SOURCE", help="A path here, or pvc/NAME:PATH.")],
    destination: Annotated[str, Argument(metavar="DESTINATION", help="The other of the two.")],
    overwrite: Overwrite = False,
    image: Annotated[
        str | None,
        Option("--image", metavar="IMAGE", help="For the pod that mounts the claim; alpine."),
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """Copy files to or from a persistent volume claim.

    \b
      oarlock cp corpus pvc/data:corpus
      oarlock cp pvc/data:corpus/stats.json .

    Of a folder, its contents are copied into DESTINATION. A second copy does only what is
    missing. Exits 1 if a file could not be copied, or would have been overwritten.
    """
    try:
        copy = Copy(source, destination, image, overwrite)
    except Error as error:
        raise typer.BadParameter(printable(str(error))) from None
    async with target.connect() as cluster:
        with shown_tally() as tally:
            done = await copy.run(cluster, tally)
    print(printable(f"copied {done}"))
