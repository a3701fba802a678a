"""What `get`, `wait`, `cancel`, `fetch` and `delete` do with --group."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Annotated

import typer
from typer import Option

from oarlock.client.cluster.connection import Target
from oarlock.client.groups import Members, open_group
from oarlock.client.read.comparison import comparison
from oarlock.client.read.status import Status
from .table import TablePrinter

Group = Annotated[
    str | None,
    Option("--group", metavar="NAME", help="The jobs of this group, on the cluster or run here."),
]


def the_group(target: Target, group: str, *others: object) -> AbstractAsyncContextManager[Members]:
    """`others` are the command's other ways to name jobs."""
    if any(others):
        raise typer.BadParameter("give a group or jobs, not both", param_hint="--group")
    return open_group(target, group)


def needs_group(flag: str, value: object) -> None:
    if value is not None:
        raise typer.BadParameter("it goes with --group: add that", param_hint=flag)


def print_comparison(statuses: Iterable[Status], *, wide: bool = False) -> None:
    TablePrinter().print(comparison(list(statuses), wide=wide))


def how_to_compare(group: str, namespace: str | None = None) -> str:
    where = f" -n {namespace}" if namespace else ""
    return f"`oarlock get --group {group}{where} --sort loss` ranks the trials"
