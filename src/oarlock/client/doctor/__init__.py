"""`oarlock doctor`: is a cluster ready for the switch, sound after it, or ready for the way back?

`survey` does all the reading, and nothing here writes. The checks are functions of what it found.
"""

from oarlock.client.cluster.connection import ClusterClient
from oarlock.client.doctor.finding import Finding, Level, merged
from oarlock.client.doctor.installation import check_installation
from oarlock.client.doctor.jobs import check_jobs
from oarlock.client.doctor.rivals import check_rivals
from oarlock.client.doctor.survey import survey

__all__ = ["Finding", "Level", "examine"]


async def examine(cluster: ClusterClient, namespace: str | None, *, leaving: bool) -> list[Finding]:
    """With no `namespace`, the jobs of all are checked."""
    found = await survey(cluster.api, namespace)
    checks = (check_installation, check_rivals, check_jobs)
    return merged(finding for check in checks for finding in check(found, leaving))
