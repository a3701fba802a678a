"""`get`: jobs of every kind, as one table or as objects."""

import sys
from datetime import UTC, datetime

from oarlock.cli.screen import Painter
from oarlock.cli.streams import as_list, note, print_json
from oarlock.client.cluster.watching import JobQuery
from oarlock.client.read.report import PHASE_COLOURS, duration
from oarlock.client.read.status import job_state, status_of
from oarlock.kube.watch import Change
from oarlock.manifest.writer import to_yaml
from oarlock.model.job import Json
from oarlock.model.text import one_line

Row = dict[str, str]


class JobTable:
    def __init__(self, query: JobQuery, output: str | None) -> None:
        self._query, self._output = query, output
        self._as_objects = output in ("json", "yaml")
        self._painter = Painter(sys.stdout)
        self._widths: dict[str, int] = {}
        # A watch always has the column, since it cannot add one later.
        self._shows_progress = True
        # By UID, and without the age, whose change is no reason to print a row again.
        self._printed: dict[str, Row] = {}

    def print_all(self, jobs: list[Json], namespace: str) -> None:
        if self._as_objects:
            one = len(self._query.named) == len(jobs) == 1
            self._print_object(jobs[0] if one else as_list(jobs))
        elif jobs:
            self._shows_progress = any(job_state(job).training for job in jobs)
            self._print_rows(list(map(self._row, jobs)))
        else:
            where = "any namespace" if self._query.all_namespaces else f"namespace {namespace}"
            note(f"no jobs in {where}")

    def print_change(self, change: Change) -> None:
        if self._as_objects:
            for job in (*change.present, *change.gone):
                print("---\n" * (self._output == "yaml"), end="")
                self._print_object(job)
            return
        # Room for the longest phase, since the rows to come cannot widen those printed.
        self._widths = {"KIND": 10, "PHASE": 10, "CAUSE": 14} | self._widths
        rows = []
        for job in change.present:
            uid, row = job["metadata"]["uid"], self._row(job)
            if self._printed.get(uid) != (ageless := row | {"AGE": ""}):
                self._printed[uid] = ageless
                rows.append(row)
        for job in change.gone:
            self._printed.pop(job["metadata"]["uid"], None)
            rows.append(self._row(job) | {"PHASE": "Deleted"})
        if rows:
            self._print_rows(rows)

    def _print_object(self, obj: Json) -> None:
        # kubectl hides these too: they are most of an object, and say nothing to people.
        for item in obj.get("items", [obj]):
            item["metadata"].pop("managedFields", None)
        if self._output == "json":
            print_json(obj)
        else:
            print(to_yaml([obj]).removeprefix("---\n"), end="", flush=True)

    def _row(self, job: Json) -> Row:
        status = status_of(job)
        age = datetime.now(UTC) - (status.created_at or datetime.now(UTC))
        return {
            **({"NAMESPACE": status.namespace} if self._query.all_namespaces else {}),
            "NAME": status.name,
            "KIND": status.kind,
            "PHASE": status.phase,
            "RUNNING": f"{status.running}/{status.replicas}",
            "RESTARTS": str(status.restarts),
            "AGE": duration(age.total_seconds()),
            "CAUSE": status.cause if job.get("status") else "NoStatusYet",
            **({"PROGRESS": str(status.progress or "")} if self._shows_progress else {}),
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
            print("  ".join(cells).rstrip())
        sys.stdout.flush()
