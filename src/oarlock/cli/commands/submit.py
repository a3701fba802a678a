"""`oarlock submit`."""

import asyncio
import sys
from functools import partial
from typing import Annotated

import typer
from typer import Option

from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.comparison import how_to_compare
from oarlock.cli.deleting import Yes, confirm_deletion
from oarlock.cli.job_flags import JobFlags, Purpose, load_jobs
from oarlock.cli.screen import Screen
from oarlock.cli.streams import ExitCode, note, warn
from oarlock.client.cluster.connection import ClusterClient, address, run_together
from oarlock.client.cluster.following import Follower
from oarlock.client.cluster.results import JobResults
from oarlock.client.cluster.submission import endless_retries, submit_bundle
from oarlock.client.errors import Error
from oarlock.client.groups import which_exist
from oarlock.client.read.diagnosis import rank_notes
from oarlock.client.read.logs import Selection
from oarlock.client.read.results import about_results
from oarlock.client.read.status import job_sizes, job_state
from oarlock.kinds.registry import kind_of
from oarlock.model.events import Notice
from oarlock.model.job import Json
from oarlock.model.state import Phase
from oarlock.model.text import printable

_TRIES_FOR_RESULTS = 10


def submit(
    ctx: typer.Context,
    flags: JobFlags,
    replace: Annotated[
        bool, Option("--replace", help="First delete the job of that name, if there is one.")
    ] = False,
    yes: Yes = False,
    wait: Annotated[bool, Option("--wait", help="Stay until the jobs have ended.")] = False,
    follow: Annotated[bool, Option("--follow", help="Stay, and show their logs.")] = False,
    *,
    target: ClusterFlags,
) -> None:
    """Create jobs on a cluster.

    \b
      oarlock submit job.yaml --follow
      oarlock submit --code . --nodes 3 --image IMAGE -- python train.py

    Other objects in the files are applied first. With --wait or --follow, exits 1 if a job
    fails; Ctrl-C leaves the jobs running.
    """
    purpose: Purpose = "replace" if replace else "submit"
    bundle = load_jobs(ctx, flags, purpose, target.namespace, target.look_up)
    warn(dict.fromkeys(map(str, (*bundle.warnings, *endless_retries(bundle)))))
    if bundle.shipped:
        note(f"shipping {bundle.shipped}")
    jobs: list[Json] = []

    def report(stored: Json, verb: str) -> None:
        name = f"{stored['kind'].lower()}/{stored['metadata']['name']}"
        if kind_of(stored):
            jobs.append(stored)
            name = address(stored)
        print(printable(name), verb, flush=True)

    async def store_and_follow() -> int:
        async with target.connect() as cluster:
            confirm = None if yes else partial(confirm_deletion, cluster)
            await submit_bundle(cluster, bundle, report, _tell, replace=replace, confirm=confirm)
            if bundle.sweep:
                note(how_to_compare(bundle.sweep, jobs[0]["metadata"]["namespace"]))
            selection = Selection() if follow else None
            return await _follow(cluster, jobs, selection) if wait or follow else ExitCode.OK

    try:
        raise typer.Exit(asyncio.run(store_and_follow()))
    except (Error, KeyboardInterrupt) as error:
        if bundle.sweep:
            created = [job["metadata"]["name"] for job in jobs]
            note(asyncio.run(which_exist(target, bundle, created)))
        elif isinstance(error, KeyboardInterrupt):
            for job in jobs:
                stop = f"`oarlock cancel {_name_and_namespace(job)}`"
                note(f"{address(job)} goes on; {stop} stops it")
        raise


def _tell(notice: Notice) -> None:
    note(f"warning: {notice}" if notice.warning else str(notice))


async def _about_results(cluster: ClusterClient, job: Json) -> list[str]:
    if not (results := await JobResults.of(cluster, job)):
        return []
    # A job can be over a moment before its pods are.
    for _ in range(_TRIES_FOR_RESULTS if results.is_kept else 0):
        if not results.has_live_pods:
            break
        await asyncio.sleep(0.3)
        results = await JobResults.of(cluster, job) or results
    return [about_results(results.model, job_state(job), results.made, _name_and_namespace(job))]


async def _follow(cluster: ClusterClient, jobs: list[Json], selection: Selection | None) -> int:
    screen = Screen(sys.stdout)
    names = [job["metadata"]["name"] for job in jobs]
    if len(set(names)) < len(names):
        names = [f"{job['metadata']['namespace']}/{address(job)}" for job in jobs]
    followers = {n: Follower(cluster, job, selection) for n, job in zip(names, jobs, strict=True)}
    for name, follower in followers.items():
        screen.expect(name, job_sizes(follower.job))
    async with screen:
        await run_together(screen.relay(name, f.events()) for name, f in followers.items())
    exit_code = ExitCode.OK
    for name, follower in followers.items():
        state = job_state(follower.job)
        if state.phase is not Phase.SUCCEEDED:
            exit_code = ExitCode.FAILED
        verb = "logs" if state.phase is Phase.SUCCEEDED else "why"
        made = await _about_results(cluster, follower.job)
        more = f"More: oarlock {verb} {_name_and_namespace(follower.job)}"
        screen.conclude(name, state, "\n".join([*rank_notes(follower.job), *made, more]))
    return exit_code


def _name_and_namespace(job: Json) -> str:
    return f"{job['metadata']['name']} -n {job['metadata']['namespace']}"
