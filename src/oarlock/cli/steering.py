"""`wait`, `suspend`, `resume` and `delete`."""

from collections.abc import Sequence

from oarlock.cli.streams import complain
from oarlock.cli.target import Target, references
from oarlock.client.cluster import Cluster, address, every
from oarlock.client.status import job_state
from oarlock.client.watching import wait_for
from oarlock.model.job import Json
from oarlock.model.state import Phase


def await_jobs(
    target: Target, words: Sequence[str], files: Sequence[str], phase: str, timeout: float | None
) -> None:
    named, _ = references(words, files)

    async def await_one(cluster: Cluster, job: Json) -> None:
        job = await wait_for(cluster, job, Phase(phase), timeout)
        print(address(job), job_state(job).phase.lower(), flush=True)

    async def work(cluster: Cluster) -> None:
        await every(await_one(cluster, job) for job in await every(map(cluster.find, named)))

    target.use(work)


def set_suspended(
    target: Target, words: Sequence[str], files: Sequence[str], suspend: bool
) -> None:
    named, _ = references(words, files)

    async def work(cluster: Cluster) -> None:
        for job in await every(map(cluster.find, named)):
            await cluster.set_suspended(job, suspend)
            print(address(job), "suspended" if suspend else "resumed")

    target.use(work)


def delete_jobs(target: Target, words: Sequence[str], files: Sequence[str]) -> None:
    named, others = references(words, files)

    async def work(cluster: Cluster) -> None:
        for job in await every(map(cluster.find, named)):
            await cluster.delete(job)
            print(address(job), "deleted")

    target.use(work)
    if kinds := ", ".join(dict.fromkeys(each.body["kind"] for each in others)):
        complain(f"not jobs, so left in place: {kinds}; `kubectl delete -f` removes those too")
