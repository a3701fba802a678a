"""`oarlock runs`."""

import shutil
from dataclasses import asdict
from datetime import UTC, datetime

from oarlock.cli.streams import note, print_json
from oarlock.client.errors import Error
from oarlock.client.local.history import PastRun, past_runs
from oarlock.client.read.report import duration
from oarlock.client.source.archive import size
from oarlock.local.folder import RUNS
from oarlock.model.text import counted, one_line

_COLUMNS = ("NAME", "PHASE", "RESTARTS", "AGE", "TOOK", "SIZE", "CAUSE", "FOLDER")


def show_runs(*, as_json: bool) -> None:
    runs = past_runs()
    if as_json:
        print_json(list(map(asdict, runs)))
    elif not runs:
        note(f"no runs in {RUNS}")
    else:
        rows = [_COLUMNS, *map(_row, runs)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def prune_runs(seconds: float, *, as_json: bool) -> None:
    now = datetime.now(UTC)
    ended = [(run, now - run.ended_at) for run in past_runs() if run.ended_at]
    old = [run for run, since in ended if since.total_seconds() >= seconds]
    for run in old:
        try:
            shutil.rmtree(run.folder)
        except OSError as error:
            raise Error(f"{run.folder} cannot be deleted: {error}") from None
        if not as_json:
            print(one_line(run.folder), "deleted")
    if as_json:
        print_json(list(map(asdict, old)))
    note(f"{counted(len(old), 'run')} deleted, {size(sum(run.bytes for run in old))} freed")


def _row(run: PastRun) -> tuple[str, ...]:
    now = datetime.now(UTC)
    age, took = (
        duration((end - run.began_at).total_seconds()) for end in (now, run.ended_at or now)
    )
    cells = run.name, run.phase, str(run.restarts), age, took, size(run.bytes), run.cause
    return tuple(map(one_line, (*cells, run.folder)))
