"""`oarlock get`."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.streams import as_list, note, print_json
from oarlock.cli.table import Row, TablePrinter
from oarlock.client.cluster.watching import JobQuery, list_jobs, watch_jobs
from oarlock.client.read.report import age
from oarlock.client.read.status import Progress, is_unchecked, status_of
from oarlock.kube.watch import Change
from oarlock.manifest.writer import to_yaml
from oarlock.model.job import Json


class ListFormat(StrEnum):
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


_AS_OBJECTS = (ListFormat.JSON, ListFormat.YAML)


async def get(
    jobs: Annotated[
        list[str] | None, Argument(metavar="JOB", help="NAME, KIND/NAME or a KIND.")
    ] = None,
    filename: p.FileFlags = None,
    all_namespaces: p.AllNamespaces = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Go on to print each change.")] = False,
    output: Annotated[
        ListFormat | None, Option("--output", "-o", help="wide adds each job's message.")
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """List jobs of every kind in one table."""
    query = JobQuery.parse(jobs or [], filename or [], all_namespaces)
    async with target.connect() as cluster:
        if not watch:
            _print_jobs(await list_jobs(cluster, query), query, output, cluster.namespace)
            return
        async with aclosing(watch_jobs(cluster, query)) as changes:
            if output in _AS_OBJECTS:
                await _watch_objects(changes, output)
            else:
                await _watch_table(changes, query, output)


def _print_jobs(jobs: list[Json], query: JobQuery, output: str | None, namespace: str) -> None:
    if output in _AS_OBJECTS:
        _print_object(jobs[0] if len(query.named) == len(jobs) == 1 else as_list(jobs), output)
    elif jobs:
        rows = [_row(job, query, output) for job in jobs]
        for column in ("PROGRESS", "KEPT"):
            if not any(row[column] for row in rows):
                for row in rows:
                    del row[column]
        TablePrinter().print(rows)
    else:
        note(f"no jobs in {'any namespace' if query.all_namespaces else f'namespace {namespace}'}")
    if not output and any(map(is_unchecked, jobs)):
        note(
            "another controller wrote some of these statuses, and may have stopped since:"
            " `oarlock why JOB` reads the pods"
        )


async def _watch_objects(changes: AsyncIterator[Change], output: str | None) -> None:
    async for change in changes:
        for job in (*change.present, *change.gone):
            if output == ListFormat.YAML:
                print("---")
            _print_object(job, output)


async def _watch_table(changes: AsyncIterator[Change], query: JobQuery, output: str | None) -> None:
    # Room for the longest phase, since the rows to come cannot widen those printed.
    table = TablePrinter(KIND=10, PHASE=10, CAUSE=14)
    # By UID, and without the age, whose change is no reason to print a row again.
    printed: dict[str, Row] = {}
    async for change in changes:
        rows = []
        for job in change.present:
            uid = job["metadata"]["uid"]
            row = _row(job, query, output)
            if printed.get(uid) != (ageless := row | {"AGE": ""}):
                printed[uid] = ageless
                rows.append(row)
        for job in change.gone:
            printed.pop(job["metadata"]["uid"], None)
            rows.append(_row(job, query, output) | {"PHASE": "Deleted"})
        if rows:
            table.print(rows)


def _print_object(obj: Json, output: str | None) -> None:
    # kubectl hides these too: they are most of an object, and say nothing to people.
    for item in obj.get("items", [obj]):
        item["metadata"].pop("managedFields", None)
    if output == ListFormat.JSON:
        print_json(obj)
    else:
        print(to_yaml([obj]).removeprefix("---\n"), end="", flush=True)


def _row(job: Json, query: JobQuery, output: str | None) -> Row:
    status = status_of(job)
    return {
        **({"NAMESPACE": status.namespace} if query.all_namespaces else {}),
        "NAME": status.name,
        "KIND": status.kind,
        "PHASE": status.phase,
        "RUNNING": f"{status.running}/{status.replicas}",
        "RESTARTS": str(status.restarts),
        "AGE": age(status.created_at),
        "CAUSE": status.cause if job.get("status") else "NoStatusYet",
        "PROGRESS": str(status.progress or ""),
        "KEPT": _kept(status.progress),
        **({"MESSAGE": status.message} if output == ListFormat.WIDE else {}),
    }


def _kept(progress: Progress | None) -> str:
    """Such as "120 mirrored, lost 3+0", which has the steps that each restart lost."""
    if not (progress and (kept := progress.kept)):
        return ""
    latest = "nothing" if kept.step is None else f"{kept.step} {kept.where}"
    lost = "+".join(map(str, progress.steps_lost))
    return f"{latest}, lost {lost}" if lost else latest
