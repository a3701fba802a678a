"""`oarlock wait`."""

from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.comparison import print_comparison
from oarlock.cli.groups import Group, the_group
from oarlock.client.cluster.connection import address, run_together
from oarlock.client.cluster.watching import wait_for
from oarlock.client.errors import WaitError
from oarlock.client.groups import listed_status
from oarlock.client.read.report import doubt_of
from oarlock.client.read.status import job_state
from oarlock.client.source.loading import references
from oarlock.model.job import Json
from oarlock.model.state import Phase
from oarlock.model.text import listed, parse_duration

_AWAITABLE = ("Running", "Suspended", "Succeeded", "Failed")


async def wait(
    jobs: p.Jobs = None,
    filename: p.FileFlags = None,
    phase: Annotated[
        str, Option("--for", metavar="PHASE", help=f"One of {', '.join(_AWAITABLE)}.")
    ] = "Succeeded",
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Such as 90s or 2h. By default, none.")
    ] = None,
    group: Group = None,
    *,
    target: ClusterFlags,
) -> None:
    """Wait until jobs succeed, or reach another phase.

    Exits 1 as soon as a job ends otherwise, or when the time is up. With --group it waits
    for every job, and then exits 1 if any ended otherwise.
    """
    wanted = phase.removeprefix("condition=").title()
    if wanted not in _AWAITABLE:
        raise typer.BadParameter(f"write one of {', '.join(_AWAITABLE)}", param_hint="--for")
    if timeout and timeout[-1].isdigit():
        timeout += "s"
    try:
        seconds = parse_duration(timeout) if timeout else None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None

    if group is not None:
        async with the_group(target, group, jobs, filename) as members:
            await members.wait(Phase(wanted), seconds)
        statuses = list(map(listed_status, members.readers))
        print_comparison(statuses)
        reached = (wanted, Phase.SUCCEEDED) if wanted == Phase.RUNNING else (wanted,)
        if missed := [status.name for status in statuses if status.phase not in reached]:
            raise WaitError(f"{listed(missed, 5)} ended, and not as {wanted}")
        return

    async def wait_for_one(job: Json) -> None:
        job = await wait_for(cluster, job, Phase(wanted), seconds)
        state = job_state(job)
        print(address(job), state.phase.lower() + doubt_of(state), flush=True)

    named, _ = references(jobs or [], filename or [])
    async with target.connect() as cluster:
        await run_together(map(wait_for_one, await cluster.find_all(named)))
