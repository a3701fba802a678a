"""The lifecycle's state as the conditions and counts of replicated jobs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from oarlock.kinds.crd import COUNT, TEXT, TIME, object_of
from oarlock.kinds.kind import true_conditions
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.state import Phase, ReplicaCounts, State
from oarlock.model.text import format_time

_STATES = ("ready", "succeeded", "failed", "active", "suspended")
JOB_COUNTS = {"type": "array", "items": object_of(name=TEXT, **dict.fromkeys(_STATES, COUNT))}
CONDITIONS = {
    "type": "array",
    "items": object_of(
        type=TEXT,
        status=TEXT,
        reason=TEXT,
        message=TEXT,
        lastTransitionTime=TIME,
        observedGeneration={"type": "integer"},
    ),
}


class Condition(NamedTuple):
    type: str
    true: bool
    reason: str
    message: str


def conditions(before: Json, wanted: Iterable[Condition], now: float) -> list[Json]:
    """A condition keeps its time for as long as it keeps its status."""
    since = {
        (old["type"], old["status"]): old.get("lastTransitionTime")
        for old in before.get("conditions") or ()
    }
    return [
        {
            "type": name,
            "status": str(true),
            "reason": reason,
            "message": message,
            "lastTransitionTime": since.get((name, str(true))) or format_time(now),
        }
        for name, true, reason, message in wanted
    ]


def ending(before: Json, state: State, succeeded: str) -> Iterator[Condition]:
    """The condition of a job that is over. The two kinds spell success differently."""
    if state.phase is Phase.SUCCEEDED:
        yield Condition(succeeded, True, "AllJobsCompleted", state.message)
    elif state.phase is Phase.FAILED:
        yield Condition("Failed", True, _failure_reason(before, state), state.message)


def job_counts(job: Job, plan: Plan) -> list[Json]:
    """Counts of Jobs, which are roles here, and not of pods.

    A Job stays active until its last pod has gone, since Kueue then gives its room to another.
    """
    sizes = job.sizes or plan.state.sizes
    totals: dict[str, Json] = {}
    for role in {*sizes, *plan.counts}:
        name = role.rpartition("-")[0] or role
        total = totals.setdefault(name, {"name": name, **dict.fromkeys(_STATES, 0)})
        for key in _states(plan.state, plan.counts.get(role, ReplicaCounts()), sizes.get(role)):
            total[key] += 1
    return [totals[name] for name in sorted(totals, reverse=True)]


def ready_replicas(counts: Iterable[Json], sizes: Mapping[str, int]) -> int:
    return sum(entry.get("ready", 0) * sizes.get(f"{entry.get('name')}-0", 1) for entry in counts)


def _states(state: State, pods: ReplicaCounts, size: int | None) -> Iterator[str]:
    if pods.succeeded == size:
        yield "succeeded"
        return
    if pods.failed and state.phase is Phase.FAILED:
        yield "failed"
        return
    if state.phase is Phase.SUSPENDED:
        yield "suspended"
    if pods.pending or pods.running or pods.terminating:
        yield "active"
    if state.phase.live and pods.running - pods.unready + pods.succeeded == size:
        yield "ready"


def _failure_reason(before: Json, state: State) -> str:
    """A reason that was given stays, since the records of older jobs do not name their policy."""
    if given := true_conditions(before).get("Failed", {}).get("reason"):
        return str(given)
    if state.cause in (Cause.DEADLINE, Cause.INVALID):
        return state.cause.value
    return (state.last_end and state.last_end.policy) or "FailedJobs"
