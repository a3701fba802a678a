"""Whether an operator manages a job. A status looks the same after its writer has died."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from oarlock.client.cluster.connection import ClusterClient
from oarlock.client.read.report import duration
from oarlock.client.read.status import has_foreign_status, job_kind, job_state
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import LEASES
from oarlock.model.job import Json
from oarlock.model.problem import InvalidJob
from oarlock.model.state import Phase
from oarlock.model.text import parse_time, printable
from oarlock.operator.install import LEASE_NAME

# An operator writes a first status well within this.
FIRST_STATUS_SECONDS = 5.0
# And it follows a change in the spec well within this, even after a change of leader.
CATCH_UP_SECONDS = 30.0
SECOND_LOOK_SECONDS = 2.0


async def await_status(cluster: ClusterClient, job: Json) -> Json:
    """Give the operator its first moments with a job that was created just now."""
    patience = min(FIRST_STATUS_SECONDS, FIRST_STATUS_SECONDS + 1 - _age(job))
    until = time.monotonic() + patience
    while not job.get("status") and time.monotonic() < until:
        await asyncio.sleep(0.2)
        job = await cluster.refresh(job)
    return job


async def no_operator_evidence(cluster: ClusterClient, job: Json) -> str | None:
    """Why we believe that no operator manages this unfinished job, if we do."""
    if not job.get("status"):
        return f"it has no status, {duration(_age(job))} after its creation."
    if has_foreign_status(job) and job_kind(job).opt_in:
        return None  # Its own controller manages it, and does not use our Lease.
    if not (await _lapsed_lease(cluster, job) or _ignored_suspension(job)):
        return None
    # A leader may have stepped down only a moment ago.
    await asyncio.sleep(SECOND_LOOK_SECONDS)
    if (await cluster.refresh(job))["status"] != job["status"]:
        return None
    sign = await _lapsed_lease(cluster, job) or _ignored_suspension(job)
    return sign and f"{sign} The last status was: {printable(job_state(job).message)}"


async def _lapsed_lease(cluster: ClusterClient, job: Json) -> str | None:
    leases: list[Json] = []
    for namespace in (None, job["metadata"]["namespace"], "kubeflow"):
        with suppress(Forbidden):
            leases += await cluster.api.list(
                LEASES, namespace, fields=f"metadata.name={LEASE_NAME}"
            )
            if namespace is None:
                break
    specs = [lease.get("spec") or {} for lease in leases]
    ends = [_lease_end(spec) for spec in specs]
    # An operator that runs without a Lease may have written the status since.
    if not ends or max(ends) > time.time() or max(ends) < max(_writes(job, "status"), default=0):
        return None
    return f"the operator's Lease ran out {duration(time.time() - max(ends))} ago."


def _lease_end(spec: Json) -> float:
    return (parse_time(spec.get("renewTime")) or 0) + float(spec.get("leaseDurationSeconds", 0))


def _ignored_suspension(job: Json) -> str | None:
    """The one sign left by a dead operator that had no Lease: a suspend or resume goes unmet."""
    quiet = time.time() - max(_writes(job), default=time.time())
    if quiet <= CATCH_UP_SECONDS or has_foreign_status(job):
        return None
    try:
        suspend = bool(job_kind(job).load(job).job.suspended)
    except InvalidJob:
        return None
    phase = job_state(job).phase
    if suspend == (phase is Phase.SUSPENDED):
        return None
    wanted = "suspended" if suspend else "resumed"
    return f"it should be {wanted}, but for {duration(quiet)} has stayed {phase}."


def _writes(obj: Json, subresource: str | None = None) -> Iterator[float]:
    """When each of its managers last changed it."""
    for entry in obj["metadata"].get("managedFields") or ():
        if subresource in (None, entry.get("subresource")) and (
            at := parse_time(entry.get("time"))
        ):
            yield at


def _age(job: Json) -> float:
    return time.time() - (parse_time(job["metadata"]["creationTimestamp"]) or 0)
