"""`oarlock doctor`: is a cluster ready for the switch, sound after it, or ready for the way back?

`survey` does all the reading, and nothing here writes. The checks are functions of what it found.
"""

from collections.abc import Iterable
from dataclasses import replace

from oarlock.client.cluster.connection import ClusterClient
from .installation import check_installation
from .jobs import check_jobs
from .rivals import check_rivals
from .storage import check_storage
from .survey import Level, Verdict, survey

__all__ = ["Level", "Verdict", "examine"]


async def examine(cluster: ClusterClient, namespace: str | None, *, leaving: bool) -> list[Verdict]:
    """Run every check. With no `namespace`, on the jobs of all namespaces."""
    found = await survey(cluster.api, namespace)
    checks = (check_installation, check_rivals, check_jobs)
    verdicts = _merged(verdict for check in checks for verdict in check(found, leaving))
    return verdicts if leaving else [*verdicts, await check_storage(cluster.api, cluster.namespace)]


def _merged(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """One verdict for all the jobs of which the same is said."""
    jobs: dict[Verdict, dict[str, None]] = {}
    for verdict in verdicts:
        jobs.setdefault(replace(verdict, jobs=()), {}).update(dict.fromkeys(verdict.jobs))
    return [replace(verdict, jobs=tuple(names)) for verdict, names in jobs.items()]
