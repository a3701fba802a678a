"""Whether any operator is looking after a job. A status says nothing of its own writer's death."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from oarlock.client.cluster import Cluster
from oarlock.client.report import duration
from oarlock.client.status import job_kind, job_state
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import LEASES
from oarlock.lifecycle.rules import decide
from oarlock.model import record
from oarlock.model.job import Json
from oarlock.model.observation import Observation, Pod
from oarlock.model.plan import Plan
from oarlock.model.problem import InvalidJob
from oarlock.model.state import Phase, State
from oarlock.model.text import parse_time, printable
from oarlock.operator.install import LEASE_NAME
from oarlock.pods.observe import observe

# An operator writes a first status well within this.
FIRST_STATUS_SECONDS = 5.0
# And it follows a change in the pods well within this, even after a change of leader.
CATCH_UP_SECONDS = 30.0
SECOND_LOOK_SECONDS = 2.0


async def await_status(cluster: Cluster, job: Json) -> Json:
    """Give the operator its first moments with a job that was created just now."""
    patience = min(FIRST_STATUS_SECONDS, FIRST_STATUS_SECONDS + 1 - _age(job))
    until = time.monotonic() + patience
    while not job.get("status") and time.monotonic() < until:
        await asyncio.sleep(0.2)
        job = await cluster.refresh(job)
    return job


async def absence(cluster: Cluster, job: Json, pods: list[Json] | None) -> str | None:
    """The sign that no operator serves this unfinished job, if there is one."""
    if not job.get("status"):
        return f"it has no status, {duration(_age(job))} after its creation."
    if not job["status"].get(record.KEY):
        if job_kind(job).opt_in:
            return None  # Its own controller serves it.
        pods = None  # Upstream shares our Lease, but not our rules.
    if not (await _lapsed_lease(cluster, job) or _disagreement(job, pods)):
        return None
    # A pod may have vanished, or a leader stepped down, only a moment ago.
    await asyncio.sleep(SECOND_LOOK_SECONDS)
    if (await cluster.refresh(job))["status"] != job["status"]:
        return None
    sign = await _lapsed_lease(cluster, job) or _disagreement(job, pods)
    return sign and f"{sign} The last status was: {printable(job_state(job).message)}"


def next_plan(job: Json, state: State, pods: list[Pod], now: float) -> Plan | None:
    """What our operator would do now."""
    try:
        workload = job_kind(job).load(job)
    except InvalidJob:
        return None
    # Its finish grace may come from a flag that we cannot see.
    patient = replace(workload.job, finish_grace=float("inf"))
    return decide(patient, state, Observation(pods, live=True), now)


async def _lapsed_lease(cluster: Cluster, job: Json) -> str | None:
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


def _disagreement(job: Json, pods: list[Json] | None) -> str | None:
    if pods is None:
        return None
    now, state = time.time(), job_state(job)
    seen = [observe(job_kind(job), pod) for pod in pods]
    moments = [at for each in (job, *pods) for at in _writes(each)]
    quiet = now - max(moments, default=now)
    plan = next_plan(job, state, seen, now) if quiet > CATCH_UP_SECONDS else None
    if plan is None or plan.state.phase is state.phase:
        return None
    due = plan.state.phase if plan.state.phase is not Phase.CREATED else "resumed"
    return f"it should be {due.lower()}, but for {duration(quiet)} has stayed {state.phase}."


def _writes(obj: Json, subresource: str | None = None) -> Iterator[float]:
    """When each of its managers last changed it."""
    for entry in obj["metadata"].get("managedFields") or ():
        if subresource in (None, entry.get("subresource")) and (
            at := parse_time(entry.get("time"))
        ):
            yield at


def _age(job: Json) -> float:
    return time.time() - (parse_time(job["metadata"]["creationTimestamp"]) or 0)
