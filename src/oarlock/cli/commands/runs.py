"""`oarlock runs`."""

import shutil
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.streams import note, print_json
from oarlock.cli.table import Row, TablePrinter
from oarlock.client.errors import Error
from oarlock.client.local.history import PastRun, past_runs
from oarlock.client.read.report import age, duration
from oarlock.local.folder import RUNS
from oarlock.model.results import size
from oarlock.model.text import counted, one_line, parse_duration


def runs(
    prune: Annotated[
        str | None,
        Option(metavar="AGE", help="Delete those that ended this long ago, such as 7d, 12h or 0."),
    ] = None,
    output: p.JsonOutput = None,
) -> None:
    """List the local runs made in this folder, or delete old ones.

    A run's volumes are deleted with it, checkpoints included. One that is running is kept.
    """
    if prune is not None:
        _prune(_parse_age(prune), as_json=bool(output))
    elif output:
        print_json(list(map(asdict, past_runs())))
    elif found := past_runs():
        TablePrinter().print(list(map(_row, found)))
    else:
        note(f"no runs in {RUNS}")


def _parse_age(text: str) -> float:
    try:
        return parse_duration(text[:-1] + "h") * 24 if text.endswith("d") else parse_duration(text)
    except ValueError:
        advice = f"write an age such as 7d, 12h or 0, not {text!r}"
        raise typer.BadParameter(advice, param_hint="--prune") from None


def _prune(seconds: float, *, as_json: bool) -> None:
    now = datetime.now(UTC)
    old = [r for r in past_runs() if r.ended_at and (now - r.ended_at).total_seconds() >= seconds]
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


def _row(run: PastRun) -> Row:
    return {
        "NAME": run.name,
        "PHASE": run.phase,
        "RESTARTS": str(run.restarts),
        "AGE": age(run.began_at),
        "TOOK": duration(((run.ended_at or datetime.now(UTC)) - run.began_at).total_seconds()),
        "SIZE": size(run.bytes),
        "CAUSE": run.cause,
        "FOLDER": run.folder,
    }
