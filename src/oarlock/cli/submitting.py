"""`oarlock submit`: what it prints, and following the jobs afterwards."""

import asyncio
import sys

from oarlock.cli.jobs import blocking, relay
from oarlock.cli.screen import Screen
from oarlock.cli.streams import ExitCode, note, warn
from oarlock.client.cluster.cluster_reader import Follower
from oarlock.client.cluster.connection import ClusterClient, Target, address, gather_or_cancel
from oarlock.client.cluster.submission import endless_retries, submit_bundle
from oarlock.client.read.logs import Selection
from oarlock.client.read.ranks import rank_notes
from oarlock.client.read.status import job_sizes, job_state
from oarlock.client.source.loading import Bundle
from oarlock.kinds.registry import kind_of
from oarlock.model.job import Json
from oarlock.model.state import Phase
from oarlock.model.text import printable


@blocking
async def submit_jobs(
    target: Target, bundle: Bundle, *, replace: bool, wait: bool, follow: bool
) -> int:
    warn([*bundle.warnings, *endless_retries(bundle)])
    if bundle.shipped:
        note(f"shipping {bundle.shipped}")
    jobs: list[Json] = []

    def report(stored: Json, verb: str) -> None:
        name = f"{stored['kind'].lower()}/{stored['metadata']['name']}"
        if kind_of(stored):
            jobs.append(stored)
            name = address(stored)
        print(printable(name), verb, flush=True)

    try:
        async with target.connect() as cluster:
            await submit_bundle(cluster, bundle, report, replace=replace)
            selection = Selection() if follow else None
            return await _follow(cluster, jobs, selection) if wait or follow else ExitCode.OK
    except (asyncio.CancelledError, KeyboardInterrupt):  # Ctrl-C arrives as either.
        for job in jobs:
            note(f"{address(job)} goes on; `oarlock delete {_name_and_namespace(job)}` stops it")
        raise


async def _follow(cluster: ClusterClient, jobs: list[Json], selection: Selection | None) -> int:
    screen = Screen(sys.stdout)
    names = [job["metadata"]["name"] for job in jobs]
    if len(set(names)) < len(names):
        names = [f"{job['metadata']['namespace']}/{address(job)}" for job in jobs]
    followers = {n: Follower(cluster, job, selection) for n, job in zip(names, jobs, strict=True)}
    for name, follower in followers.items():
        screen.expect(name, job_sizes(follower.job))
    async with screen:
        await gather_or_cancel(
            relay(follower.events(), name, screen) for name, follower in followers.items()
        )
    exit_code = ExitCode.OK
    for name, follower in followers.items():
        state, verb = job_state(follower.job), "logs"
        if state.phase is not Phase.SUCCEEDED:
            exit_code, verb = ExitCode.FAILED, "why"
        more = f"More: oarlock {verb} {_name_and_namespace(follower.job)}"
        screen.conclude(name, state, "\n".join([*rank_notes(follower.job), more]))
    return exit_code


def _name_and_namespace(job: Json) -> str:
    return f"{job['metadata']['name']} -n {job['metadata']['namespace']}"
