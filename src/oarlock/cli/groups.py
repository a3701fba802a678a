"""What `get`, `wait`, `cancel`, `fetch` and `delete` do with --group."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated

import typer
from typer import Option

from oarlock.client.cluster.connection import Target
from oarlock.client.groups import Members, open_group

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
