"""The lifecycle's state in upstream's status shape, and back."""

from oarlock.kinds.crd import ANY_OBJECT, COUNT, TEXT, TIME, map_of, object_of
from oarlock.kinds.kind import Kind, true_conditions
from oarlock.kinds.metadata import MAX_REPLICAS
from oarlock.model import record
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica, replicas_of
from oarlock.model.state import Phase, ReplicaCounts, State
from oarlock.model.text import format_time, parse_time
from .labels import role_labels
from .spec import KubeflowSpec
from .upstream import role_names

_CONDITION = {
    "type": "object",
    "required": ["type", "status"],
    "properties": dict.fromkeys(("type", "status", "reason", "message"), TEXT)
    | dict.fromkeys(("lastUpdateTime", "lastTransitionTime"), TIME),
}
_ROLE = object_of(
    **dict.fromkeys(("active", "succeeded", "failed", "pending"), COUNT),
    selector=TEXT,
    labelSelector=ANY_OBJECT,
)
FIELDS: dict[str, Json] = {
    "conditions": {"type": "array", "items": _CONDITION},
    "replicaStatuses": map_of(_ROLE),
    **dict.fromkeys(("startTime", "completionTime", "lastReconcileTime"), TIME),
}
_PHASES = frozenset(Phase)
# Upstream gives every failure one reason, so only its message tells them apart.
_FAILURES = {
    "longer than specified deadline": Cause.DEADLINE,
    "specified backoff limit": Cause.RETRIES_USED,
}


def project(
    kind: Kind, spec: type[KubeflowSpec], manifest: Json, job: Job, plan: Plan, now: float
) -> Json:
    before = manifest.get("status") or {}
    if _ending(before):
        return before
    state = plan.state
    queued = kind.queue(manifest) is not None
    status: Json = {
        "conditions": _conditions(kind.name, job.name, before, state, now),
        "replicaStatuses": {},
        record.KEY: record.encode(state),
    }
    written = role_names(spec, manifest.get("spec"))
    names = {name.lower(): name for name in (*spec.roles, *written, *spec.roles)}
    for role, name in names.items():
        if role in plan.counts:
            counts = _counts(plan.counts[role], job.sizes.get(role, 0), state.phase, queued)
            if spec.has_scale_subresource:
                labels = role_labels(kind.name, job.name, role)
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
    if ending := _ending(status):
        phase = Phase(ending["type"])
        message = ending.get("message", "")
        told = (cause for phrase, cause in _FAILURES.items() if phrase in message)
        cause = Cause.COMPLETED if phase is Phase.SUCCEEDED else next(told, Cause.CRASHED)
        ended_at = parse_time(status.get("completionTime") or ending.get("lastTransitionTime"))
        return State(phase, cause, message, started_at, ended_at, foreign=True)
    message = conditions[-1].get("message", "")
    if Phase.SUSPENDED in true_conditions(status):
        return State(Phase.SUSPENDED, Cause.SUSPENDED, message, started_at, foreign=True)
    # Upstream's Running means that one pod runs. The pods will show whether all do.
    return State(message=message, started_at=started_at, launched=_launched(status), foreign=True)


def running(status: Json) -> int:
    roles = (status.get("replicaStatuses") or {}).values()
    return sum(role.get("active", 0) - role.get("pending", 0) for role in roles)


def _ending(status: Json) -> Json | None:
    true = true_conditions(status)
    return next((true[name] for name in true if name in (Phase.SUCCEEDED, Phase.FAILED)), None)


def _launched(status: Json) -> frozenset[Replica]:
    """Replicas that must have had a pod, since upstream makes a role's pods in order.

    One that has no pod now was lost while no operator ran. That cannot be told in a role that has
    successes, whose pods may just have been tidied away.
    """
    return frozenset(
        replica
        for name, counts in (status.get("replicaStatuses") or {}).items()
        if not counts.get("succeeded")
        for replica in replicas_of(name.lower(), min(counts.get("active", 0), MAX_REPLICAS))
    )


def _counts(counted: ReplicaCounts, size: int, phase: Phase, queued: bool) -> Json:
    counts = {"active": counted.running, "succeeded": counted.succeeded, "failed": counted.failed}
    if phase is Phase.SUSPENDED:
        # Kueue gives the job's quota away as soon as this is zero.
        counts["active"] += counted.pending + counted.terminating
    elif phase.final:
        counts["active"] = 0
    elif queued:
        # Kueue reads it as it evicts the job, before we have seen the suspension.
        counts["pending"] = counted.pending + counted.terminating
        counts["active"] += counts["pending"]
    if phase is Phase.SUCCEEDED:
        # Workflows wait for this count to reach the number of replicas.
        counts["succeeded"] = size - counted.failed
    return {key: count for key, count in counts.items() if count}


def _conditions(kind: str, name: str, previous: Json, state: State, now: float) -> list[Json]:
    """One entry per type, of which the last is the job's phase: kubectl shows that one."""
    before: list[Json] = previous.get("conditions") or []
    old = {condition["type"]: condition for condition in before}
    phase = state.phase

    def entry(of: str, status: str, reason: str, message: str) -> Json:
        wanted = {"type": str(of), "status": status, "reason": kind + reason, "message": message}
        last = old.get(of, {})
        if wanted.items() <= last.items():
            return last
        stamp = format_time(now)
        since = last.get("lastTransitionTime") if last.get("status") == status else None
        return wanted | {"lastUpdateTime": stamp, "lastTransitionTime": since or stamp}

    entries = [entry(Phase.CREATED, "True", "Created", f"{kind} {name} is created.")]
    if Phase.SUSPENDED in old:
        entries.append(entry(Phase.SUSPENDED, "False", "Resumed", f"{kind} {name} is resumed."))
    if Phase.RUNNING in old and phase is not Phase.RESTARTING:
        suspended = not phase.final and (phase is Phase.SUSPENDED or Phase.SUSPENDED in old)
        reason = "Suspended" if suspended else "Running"
        entries.append(entry(Phase.RUNNING, "False", reason, f"{kind} {name} is not running."))
    others = [condition for condition in entries if condition["type"] != phase]
    foreign = [condition for condition in before if condition["type"] not in _PHASES]
    return [*foreign, *others, entry(phase, "True", phase, state.message)]
