"""The lifecycle's state in upstream's status shape, and back."""

from oarlock.kinds.crd import ANY_OBJECT, COUNT, TEXT, TIME, map_of, object_of
from oarlock.kinds.kubeflow.spec import JobSpec, role_labels
from oarlock.model import record
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.state import Phase, ReplicaCounts, State
from oarlock.model.text import format_time, parse_time

_CONDITION = {
    "type": "object",
    "required": ["type", "status"],
    "properties": dict.fromkeys(("type", "status", "reason", "message"), TEXT)
    | dict.fromkeys(("lastUpdateTime", "lastTransitionTime"), TIME),
}
_ROLE = object_of(
    active=COUNT, succeeded=COUNT, failed=COUNT, selector=TEXT, labelSelector=ANY_OBJECT
)
FIELDS: dict[str, Json] = {
    "conditions": {"type": "array", "items": _CONDITION},
    "replicaStatuses": map_of(_ROLE),
    **dict.fromkeys(("startTime", "completionTime", "lastReconcileTime"), TIME),
}


def project(kind: str, spec: type[JobSpec], before: Json, job: Job, plan: Plan, now: float) -> Json:
    state = plan.state
    ended = inherit_state(before)
    if ended and ended.phase.final:
        return before
    status: Json = {
        "conditions": _conditions(kind, job.name, before.get("conditions") or [], state, now),
        "replicaStatuses": {},
        record.KEY: record.encode(state),
    }
    for name in spec.roles:
        role = name.lower()
        if role in plan.counts:
            counts = _counts(plan.counts[role], job.sizes.get(role, 0), state.phase)
            if spec.has_scale_subresource:
                labels = role_labels(kind, job.name, role)
                counts["selector"] = ",".join(f"{key}={value}" for key, value in labels.items())
            status["replicaStatuses"][name] = counts
    for key, moment in (("startTime", state.started_at), ("completionTime", state.ended_at)):
        if moment is not None:
            status[key] = format_time(moment)
    return status


def inherit_state(status: Json) -> State | None:
    conditions = status.get("conditions")
    if not conditions:
        return None
    started_at = parse_time(status.get("startTime"))
    true = {entry["type"]: entry for entry in conditions if entry["status"] == "True"}
    if final := next((name for name in true if name in (Phase.SUCCEEDED, Phase.FAILED)), None):
        return State(
            Phase(final),
            Cause.COMPLETED if final == Phase.SUCCEEDED else Cause.CRASHED,
            true[final].get("message", ""),
            started_at,
            parse_time(status.get("completionTime") or true[final].get("lastTransitionTime")),
        )
    message = conditions[-1].get("message", "")
    if Phase.SUSPENDED in true:
        return State(Phase.SUSPENDED, Cause.SUSPENDED, message, started_at)
    # Upstream's Running means that one pod runs. The pods will show whether all do.
    return State(message=message, started_at=started_at)


def _counts(counted: ReplicaCounts, size: int, phase: Phase) -> Json:
    counts = {"active": counted.running, "succeeded": counted.succeeded, "failed": counted.failed}
    if phase is Phase.SUSPENDED:
        # Kueue gives the job's quota away as soon as this is zero.
        counts["active"] += counted.pending + counted.terminating
    elif phase.final:
        counts["active"] = 0
    if phase is Phase.SUCCEEDED:
        # Workflows wait for this count to reach the number of replicas.
        counts["succeeded"] = size - counted.failed
    return {key: count for key, count in counts.items() if count}


def _conditions(kind: str, name: str, before: list[Json], state: State, now: float) -> list[Json]:
    """One entry per type, of which the last is the job's phase: kubectl shows that one."""
    old = {condition["type"]: condition for condition in before}
    phase, stamp = state.phase, format_time(now)

    def entry(of: str, status: str, reason: str, message: str) -> Json:
        wanted = {"type": str(of), "status": status, "reason": kind + reason, "message": message}
        last = old.get(of, {})
        if wanted.items() <= last.items():
            return last
        since = last.get("lastTransitionTime") if last.get("status") == status else None
        return wanted | {"lastUpdateTime": stamp, "lastTransitionTime": since or stamp}

    entries = [entry(Phase.CREATED, "True", "Created", f"{kind} {name} is created.")]
    if Phase.SUSPENDED in old:
        entries.append(entry(Phase.SUSPENDED, "False", "Resumed", f"{kind} {name} is resumed."))
    if Phase.RUNNING in old and phase is not Phase.RESTARTING:
        reason = "Running" if phase.final else "Suspended"
        entries.append(entry(Phase.RUNNING, "False", reason, f"{kind} {name} is not running."))
    others = [condition for condition in entries if condition["type"] != phase]
    foreign = [condition for condition in before if condition["type"] not in tuple(Phase)]
    return [*foreign, *others, entry(phase, "True", phase, state.message)]
