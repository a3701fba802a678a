"""`get`: jobs of every kind, as one table or as objects."""

import sys
from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from oarlock.cli.paint import Painter
from oarlock.cli.streams import as_list, complain, print_json
from oarlock.cli.target import references
from oarlock.client.cluster import Cluster, Reference, every, resource_of
from oarlock.client.report import PHASE_COLOURS, duration
from oarlock.client.status import job_kind, status_of
from oarlock.client.watching import Change, Merger, changes
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_named
from oarlock.manifest.writer import to_yaml
from oarlock.model.job import Json
from oarlock.model.text import one_line

Row = dict[str, str]


class Listing:
    def __init__(
        self, words: Sequence[str], files: Sequence[str], *, everywhere: bool, output: str | None
    ) -> None:
        self._everywhere, self._output = everywhere, output
        self._painter = Painter(sys.stdout)
        self._widths: dict[str, int] = {}
        # As with kubectl, a first word may be a kind. `jobs` is too plain to mean Volcano's alone.
        first = words[0] if words else ""
        kind = None if first in ("job", "jobs") else kind_named(first)
        if kind or first in ("job", "jobs"):
            words = words[1:]
        self._kinds = [kind] if kind else KINDS
        named = references(words, files)[0] if words or files else []
        self._named = [each._replace(kind=each.kind or kind) for each in named]

    async def show(self, cluster: Cluster) -> None:
        jobs = _in_order(await self._read(cluster))
        if self._output in ("json", "yaml"):
            self._print_object(jobs[0] if len(self._named) == len(jobs) == 1 else as_list(jobs))
        elif jobs:
            self._print_rows(list(map(self._row, jobs)))
        else:
            where = "any namespace" if self._everywhere else f"namespace {cluster.namespace}"
            complain(f"no jobs in {where}")

    async def watch(self, cluster: Cluster) -> None:
        by_kind = await self._read(cluster)
        jobs = _in_order(by_kind)
        # Room for the longest phase, since the rows to come cannot widen those printed.
        self._widths = {"KIND": 10, "PHASE": 10}
        shown = {job["metadata"]["uid"]: self._gist(job) for job in jobs}
        self._print_news(jobs, [])
        places = {job["metadata"]["namespace"] for job in jobs} if self._named else set()
        async with aclosing(Merger[Change]()) as merger:
            for kind in by_kind:
                for namespace in [None] if self._everywhere else places or [cluster.namespace]:
                    merger.add(changes(cluster.api, resource_of(kind), namespace))
            async for change in merger:
                news = []
                for job in filter(self._wanted, change.present):
                    if shown.get(uid := job["metadata"]["uid"]) != (gist := self._gist(job)):
                        shown[uid] = gist
                        news.append(job)
                gone = [job for job in change.gone if shown.pop(job["metadata"]["uid"], None)]
                self._print_news(news, gone)

    async def _read(self, cluster: Cluster) -> dict[Kind, list[Json]]:
        if self._everywhere or not self._named:
            namespace = None if self._everywhere else cluster.namespace
            found = await cluster.by_kind(namespace, self._kinds)
            return {kind: list(filter(self._wanted, jobs)) for kind, jobs in found.items()}
        found = {}
        for job in await every(map(cluster.find, self._named)):
            found.setdefault(job_kind(job), []).append(job)
        return found

    def _wanted(self, job: Json) -> bool:
        def names(reference: Reference) -> bool:
            return reference.name == job["metadata"]["name"] and reference.kind in (
                None,
                job_kind(job),
            )

        return not self._named or any(map(names, self._named))

    def _gist(self, job: Json) -> object:
        """What must change for the job to be printed again."""
        if self._output in ("json", "yaml"):
            return job["metadata"]["resourceVersion"]
        return self._row(job) | {"AGE": ""}

    def _print_news(self, jobs: list[Json], gone: list[Json]) -> None:
        if self._output in ("json", "yaml"):
            for job in (*jobs, *gone):
                print("---\n" * (self._output == "yaml"), end="")
                self._print_object(job)
        elif jobs or gone:
            ended = (self._row(job) | {"PHASE": "Deleted"} for job in gone)
            self._print_rows([*map(self._row, jobs), *ended])

    def _print_object(self, obj: Json) -> None:
        # kubectl hides these too: they are most of an object, and say nothing to people.
        for each in obj.get("items", [obj]):
            each["metadata"].pop("managedFields", None)
        if self._output == "json":
            print_json(obj)
        else:
            print(to_yaml([obj]).removeprefix("---\n"), end="", flush=True)

    def _row(self, job: Json) -> Row:
        status = status_of(job)
        age = datetime.now(UTC) - (status.created_at or datetime.now(UTC))
        return {
            **({"NAMESPACE": status.namespace} if self._everywhere else {}),
            "NAME": status.name,
            "KIND": status.kind,
            "PHASE": status.phase,
            "RUNNING": f"{status.running}/{status.replicas}",
            "RESTARTS": str(status.restarts),
            "AGE": duration(age.total_seconds()),
            "CAUSE": status.cause if job.get("status") else "NoStatusYet",
            **({"MESSAGE": one_line(status.message)} if self._output == "wide" else {}),
        }

    def _print_rows(self, rows: list[Row]) -> None:
        if "NAME" not in self._widths:
            rows = [{column: column for column in rows[0]}, *rows]
        for column in list(rows[0])[:-1]:
            self._widths[column] = max(self._widths.get(column, 0), *(len(r[column]) for r in rows))
        for row in rows:
            cells = (
                self._painter.paint(
                    text.ljust(self._widths.get(column, 0)),
                    PHASE_COLOURS.get(text, "") if column == "PHASE" else "",
                )
                for column, text in row.items()
            )
            print("  ".join(cells))
        sys.stdout.flush()


def _in_order(by_kind: dict[Kind, list[Json]]) -> list[Json]:
    jobs = (job for each in by_kind.values() for job in each)
    return sorted(jobs, key=lambda job: (job["metadata"]["namespace"], job["metadata"]["name"]))
