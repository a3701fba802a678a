"""`oarlock get`."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.comparison import print_comparison
from oarlock.cli.groups import Group, the_group
from oarlock.cli.streams import as_list, note, print_json
from oarlock.cli.table import Row, TablePrinter
from oarlock.client.cluster.watching import JobQuery, list_jobs, watch_jobs
from oarlock.client.groups import listed_status
from oarlock.client.read.comparison import Order, cost, origin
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
        ListFormat | None, Option("--output", "-o", help="wide adds commit, command and message.")
    ] = None,
    group: Group = None,
    sort: Annotated[
        str | None,
        Option(metavar="NAME", help="The best first, by a reported number; or min:NAME, max:NAME."),
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """List jobs of every kind in one table.

    With --group, the table has what differs between the jobs, and their latest numbers.
    """
    if watch and (group is not None or sort):
        raise BadParameter("it goes with neither --group nor --sort", param_hint="--watch")
    if group is not None:
        async with the_group(target, group, jobs, filename, all_namespaces) as members:
            readers = members.ranked(sort)
        if output in _AS_OBJECTS:
            _print_object(as_list([reader.job for reader in readers]), output)
        else:
            print_comparison(map(listed_status, readers), wide=bool(output))
        return
    query = JobQuery.parse(jobs or [], filename or [], all_namespaces)
    async with target.connect() as cluster:
        if not watch:
            found = await list_jobs(cluster, query)
            if sort:
                order = Order.parse(sort)
                order.check(list(map(status_of, found)))
                found.sort(key=lambda job: order.key(status_of(job)))
            _print_jobs(found, query, output, cluster.namespace)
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
        rows = [_row(job, query, output, with_cost=True) for job in jobs]
        for column in ("GROUP", "TOOK", "GPU-HOURS", "PROGRESS", "KEPT", "COMMIT", "COMMAND"):
            if column in rows[0] and not any(row[column] for row in rows):
                for row in rows:
                    del row[column]
        # A gap would shift the columns after it, for awk.
        gaps = dict.fromkeys(("TOOK", "GPU-HOURS", "GROUP"), "-")
        TablePrinter().print([{k: v or gaps.get(k, "") for k, v in row.items()} for row in rows])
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


def _row(job: Json, query: JobQuery, output: str | None, *, with_cost: bool = False) -> Row:
    """A watch leaves out what grows with the clock."""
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
        **({**cost(status), "GROUP": status.group or ""} if with_cost else {}),
        "PROGRESS": str(status.progress or ""),
        "KEPT": _kept(status.progress),
        **({**origin(status), "MESSAGE": status.message} if output == ListFormat.WIDE else {}),
    }


def _kept(progress: Progress | None) -> str:
    """Such as "120 mirrored, lost 3+0", which has the steps that each restart lost."""
    if not (progress and (kept := progress.kept)):
        return ""
    latest = "nothing" if kept.step is None else f"{kept.step} {kept.where}"
    lost = "+".join(map(str, progress.steps_lost))
    return f"{latest}, lost {lost}" if lost else latest
