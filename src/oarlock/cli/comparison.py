"""The table of a group's jobs. `run` prints it too, so it imports nothing of a cluster's."""

from collections.abc import Iterable

from oarlock.client.read.comparison import comparison
from oarlock.client.read.status import Status
from .table import TablePrinter


def print_comparison(statuses: Iterable[Status], *, wide: bool = False) -> None:
    TablePrinter().print(comparison(list(statuses), wide=wide))


def how_to_compare(group: str, namespace: str | None = None) -> str:
    where = f" -n {namespace}" if namespace else ""
    return f"`oarlock get --group {group}{where} --sort loss` ranks the trials"
