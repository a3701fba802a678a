"""`oarlock logs`."""

import sys
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.screen import Screen
from oarlock.cli.streams import note
from oarlock.client.errors import Error
from oarlock.client.find import open_job
from oarlock.client.read.logs import Selection, parse_since
from oarlock.client.read.status import job_sizes


async def logs(
    job: p.JobOrRun = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on, across restarts, until the job has ended.")
    ] = False,
    role: Annotated[
        list[str] | None, Option("--role", metavar="ROLE", help="Such as worker. Repeatable.")
    ] = None,
    replica: Annotated[
        list[str] | None,
        Option("--replica", metavar="REPLICA", help="Such as worker-1, or an index. Repeatable."),
    ] = None,
    container: Annotated[
        str | None, Option("--container", "-c", metavar="NAME", help="Only this container.")
    ] = None,
    tail: Annotated[
        int | None, Option(min=0, metavar="N", help="Only the last N lines of each log.")
    ] = None,
    attempt: Annotated[
        int | None, Option(min=0, metavar="N", help="Only this attempt. The first is 0.")
    ] = None,
    previous: Annotated[
        bool, Option("--previous", "-p", help="Only the attempt before the latest.")
    ] = False,
    since: Annotated[
        str | None,
        Option(metavar="WHEN", help="Only lines after a time, or of the last 90s, 10m or 2h."),
    ] = None,
    timestamps: Annotated[
        bool, Option("--timestamps", help="Begin each line with its time, in UTC.")
    ] = False,
    *,
    target: ClusterFlags,
) -> None:
    """Print the logs of all replicas, merged and labelled."""
    if previous and attempt is not None:
        raise typer.BadParameter("it cannot go with --attempt", param_hint="--previous")
    try:
        start = None if since is None else parse_since(since)
    except Error as error:
        raise typer.BadParameter(str(error), param_hint="--since") from None
    selection = Selection(
        role or (), replica or (), container, tail, attempt, previous, start, timestamps
    )
    screen = Screen(sys.stdout)
    async with open_job(target, job, notify=note) as reader:
        screen.expect("", job_sizes(reader.job))
        await screen.relay("", reader.events(selection, follow=follow))
