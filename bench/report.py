"""The results as a table and as JSON, with the machine that gave them."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import psutil
from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.figures import CONTENDERS, NEVER, Results, Verdict
from oarlock.kube.resources import Json
from testbed.cluster import KUBERNETES

_WORDS = {True: "met", False: "MISSED", None: "not judged"}


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}, Kubernetes {KUBERNETES}"
    )


def number(value: float | None) -> str:
    if value is None:
        return ""
    if value == NEVER:
        return "never"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(results: Results, notes: Sequence[str]) -> None:
    numeric = ("Floor", "Oarlock", "Peer", "/ floor", "/ peer", "Runs")
    columns = [Column(title, justify="right") for title in numeric]
    table = Table("Figure", *columns, "Target", "Result", box=box.MARKDOWN)
    for figure, samples in results.samples.items():
        verdicts = results.verdicts(figure)
        table.add_row(
            figure.name,
            *(number(results.median(figure, contender)) for contender in CONTENDERS),
            _times(results.ratio(figure, "floor")),
            _times(results.ratio(figure, "peer")),
            "/".join(str(len(samples.get(each, ())) or "-") for each in CONTENDERS),
            "; ".join(str(verdict.target) for verdict in verdicts),
            "; ".join(map(_outcome, verdicts)),
        )
    console = Console(width=240, markup=False, highlight=False)
    console.print(table)
    for line in (hardware(), *notes, *(f"FAILED {failure}" for failure in results.failures)):
        console.print(line, soft_wrap=True)


def as_json(results: Results, notes: Sequence[str]) -> Json:
    """JSON has no infinity, so what never happened is written as null."""
    figures = [
        {
            "name": figure.name,
            "samples": samples,
            "medians": {each: results.median(figure, each) for each in samples},
            "targets": [
                {"target": str(verdict.target), "ratio": verdict.ratio, "met": verdict.met}
                for verdict in results.verdicts(figure)
            ],
        }
        for figure, samples in results.samples.items()
    ]
    return {
        "hardware": hardware(),
        "notes": list(notes),
        "figures": figures,
        "failures": results.failures,
    }


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f} x"


def _outcome(verdict: Verdict) -> str:
    shown = verdict.target.figure and verdict.ratio is not None
    return _WORDS[verdict.met] + (f" ({_times(verdict.ratio)})" if shown else "")
