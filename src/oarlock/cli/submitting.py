"""`submit`, and staying to see how the jobs end."""

import sys
from contextlib import aclosing

from oarlock.cli import exits
from oarlock.cli.screen import Screen, open_screen
from oarlock.cli.streams import complain, warn
from oarlock.cli.summary import summary
from oarlock.cli.target import Target
from oarlock.client.cluster import Cluster, address, every
from oarlock.client.following import Follower
from oarlock.client.loading import Bundle
from oarlock.client.logs import Selection
from oarlock.client.status import job_sizes, job_state
from oarlock.client.submission import submit_bundle
from oarlock.kinds.registry import kind_of
from oarlock.model.job import Json
from oarlock.model.state import Phase
from oarlock.model.text import printable


def submit_jobs(target: Target, bundle: Bundle, *, wait: bool, follow: bool) -> int:
    warn(bundle.warnings)
    jobs: list[Json] = []

    async def work(cluster: Cluster) -> int:
        async for stored in submit_bundle(cluster, bundle):
            if kind_of(stored):
                jobs.append(stored)
                print(address(stored), "created", flush=True)
            else:
                print(printable(f"{stored['kind'].lower()}/{stored['metadata']['name']} applied"))
        return await _attend(cluster, jobs, Selection() if follow else None) if wait else exits.OK

    try:
        return target.use(work)
    except KeyboardInterrupt:
        for job in jobs:
            complain(f"{address(job)} goes on; `oarlock delete {_spelled(job)}` stops it")
        raise


async def _attend(cluster: Cluster, jobs: list[Json], selection: Selection | None) -> int:
    screen = open_screen(sys.stdout)
    names = [job["metadata"]["name"] for job in jobs]
    if len(set(names)) < len(names):
        names = [f"{job['metadata']['namespace']}/{address(job)}" for job in jobs]
    followers = {n: Follower(cluster, job, selection) for n, job in zip(names, jobs, strict=True)}
    for name, follower in followers.items():
        screen.expect(name, job_sizes(follower.job))
    async with screen:
        await every(_relay(each, name, screen) for name, each in followers.items())
    states = {name: job_state(follower.job) for name, follower in followers.items()}
    for name, state in states.items():
        verb = "logs" if state.phase is Phase.SUCCEEDED else "why"
        screen.conclude(
            summary(name, state, f"More: oarlock {verb} {_spelled(followers[name].job)}")
        )
    return exits.OK if all(s.phase is Phase.SUCCEEDED for s in states.values()) else exits.FAILED


async def _relay(follower: Follower, name: str, screen: Screen) -> None:
    async with aclosing(follower.events()) as events:
        async for event in events:
            screen.hear(name, event)


def _spelled(job: Json) -> str:
    return f"{job['metadata']['name']} -n {job['metadata']['namespace']}"
