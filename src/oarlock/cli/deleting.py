"""What `delete` and `submit --replace` ask before they destroy results."""

import signal
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from oarlock.client.cluster.connection import ClusterClient, address
from oarlock.client.cluster.results import JobResults
from oarlock.client.errors import Error
from oarlock.model.job import Json
from oarlock.model.text import listed

Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask about results that were not fetched.")]


async def confirm_deletion(cluster: ClusterClient, jobs: Sequence[Json]) -> None:
    """Asks only on a terminal. Raises Error unless the answer is yes."""
    if not _can_ask():
        return
    found = [await JobResults.of(cluster, job) for job in jobs]
    losing = [address(each.job) for each in found if each and await each.would_be_lost()]
    if not losing:
        return
    question = f"The results of {listed(losing, 5)} were never fetched. Delete them? [y/N] "
    if _answer(question) not in ("y", "yes"):
        raise Error(
            f"nothing was deleted. `oarlock fetch {losing[0]}` brings its results, and"
            " `oarlock cancel` stops a job and keeps them"
        )


def confirm_removal(runs: Sequence[str]) -> None:
    """The same for local runs, whose folders hold all that they made."""
    question = f"Delete the folders of {listed(runs, 5)}, with their logs and results? [y/N] "
    if runs and _can_ask() and _answer(question) not in ("y", "yes"):
        raise Error("nothing was deleted")


def _can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _answer(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    # The event loop's own handler of Ctrl-C could not interrupt the read.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return sys.stdin.readline().strip().lower()
    finally:
        signal.signal(signal.SIGINT, handler)
