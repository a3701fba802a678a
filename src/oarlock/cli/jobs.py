"""What the commands of `cluster_commands` ask of the client, and what they print."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar

import typer

from oarlock.cli.screen import Painter, Screen
from oarlock.cli.streams import note, print_json
from oarlock.cli.table import JobTable
from oarlock.client.cluster.connection import Target, address, gather_or_cancel
from oarlock.client.cluster.watching import JobQuery, wait_for, watch_jobs
from oarlock.client.errors import JobArgumentError
from oarlock.client.find import open_job
from oarlock.client.read.diagnosis import diagnosis_lines
from oarlock.client.read.logs import Selection, with_time
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import is_unchecked, job_sizes, job_state
from oarlock.client.source.loading import references
from oarlock.model.events import Event, Output
from oarlock.model.job import Json
from oarlock.model.state import Phase

P = ParamSpec("P")
T = TypeVar("T")


def blocking(command: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Typer cannot await a command, and has its own way to report a bad argument."""

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return asyncio.run(command(*args, **kwargs))
        except JobArgumentError as error:
            raise typer.BadParameter(str(error), param_hint="JOB") from None

    return run


@blocking
async def show_jobs(target: Target, query: JobQuery, output: str | None, *, watch: bool) -> None:
    table = JobTable(query, output)
    async with target.connect() as cluster, aclosing(watch_jobs(cluster, query)) as changes:
        if watch:
            async for change in changes:
                table.print_change(change)
        else:
            jobs = (await anext(changes)).present
            table.print_all(jobs, cluster.namespace)
            if not output and any(map(is_unchecked, jobs)):
                note(
                    "another controller wrote some of these statuses, and may have stopped since:"
                    " `oarlock why JOB` reads the pods"
                )


@blocking
async def show_logs(target: Target, name: str | None, selection: Selection, follow: bool) -> None:
    screen = Screen(sys.stdout)
    async with open_job(target, name, notify=note) as reader:
        screen.expect("", job_sizes(reader.job))
        await relay(reader.events(selection, follow=follow), "", screen)


@blocking
async def show_why(target: Target, name: str | None, files: list[str], *, as_json: bool) -> None:
    async with open_job(target, name, files, notify=note) as reader:
        diagnosis = await reader.why()
    if as_json:
        fields = asdict(diagnosis)
        del fields["status"]["manifest"]
        print_json(fields)
    else:
        sys.stdout.write(Painter(sys.stdout).page(diagnosis_lines(diagnosis, datetime.now(UTC))))


@blocking
async def ask_job(
    target: Target, name: str | None, request: Callable[[JobReader], Awaitable[T]]
) -> tuple[Json, T]:
    """The job, and its answer."""
    async with open_job(target, name, notify=note) as reader:
        return reader.job, await request(reader)


@blocking
async def await_jobs(
    target: Target, names: list[str], files: list[str], phase: str, seconds: float | None
) -> None:
    async def await_one(job: Json) -> None:
        job = await wait_for(cluster, job, Phase(phase), seconds)
        print(address(job), job_state(job).phase.lower(), flush=True)

    named, _ = references(names, files)
    async with target.connect() as cluster:
        await gather_or_cancel(map(await_one, await cluster.find_all(named)))


@blocking
async def change_jobs(target: Target, names: list[str], files: list[str], verb: str) -> None:
    named, others = references(names, files)
    async with target.connect() as cluster:
        for job in await cluster.find_all(named):
            if verb == "delete":
                await cluster.delete(job)
            else:
                await cluster.set_suspended(job, verb == "suspend")
            print(address(job), f"{verb.removesuffix('e')}ed")
    if others and verb == "delete":
        kinds = ", ".join(dict.fromkeys(document.body["kind"] for document in others))
        note(f"not jobs, so left in place: {kinds}; `kubectl delete -f` removes those too")


async def relay(events: AsyncGenerator[Event, None], name: str, screen: Screen) -> None:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Output) and event.at is not None:
                event = replace(event, text=with_time(event.text, event.at))
            screen.show_event(name, event)
