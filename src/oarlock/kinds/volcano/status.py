"""The lifecycle's state in Volcano's status shape, and back."""

from oarlock.kinds.crd import COUNT, TEXT, TIME, map_of, object_of
from oarlock.manifest.schema.fields import load
from oarlock.model import record
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.state import Phase, State
from oarlock.model.text import format_time, parse_time
from .flags import read_plugins
from .spec import VolcanoSpec
from .workload import claim_name

KEPT_PHASES = 20

_ENDINGS = {
    "Completed": (Phase.SUCCEEDED, Cause.COMPLETED),
    "Failed": (Phase.FAILED, Cause.CRASHED),
    "Aborted": (Phase.FAILED, Cause.ABORTED),
    "Terminated": (Phase.FAILED, Cause.TERMINATED),
}
# What each is called while pods remain.
_UNDER_WAY = {"Completed": "Completing", "Aborted": "Aborting", "Terminated": "Terminating"}
_POD_PHASES = ("pending", "running", "succeeded", "failed")
_COUNTED = (*_POD_PHASES, "terminating")
_COUNTS = (*_POD_PHASES, "unknown", "terminating", "minAvailable", "retryCount", "version")
FIELDS: dict[str, Json] = {
    "state": object_of(phase=TEXT, reason=TEXT, message=TEXT, lastTransitionTime=TIME),
    "conditions": {"type": "array", "items": object_of(status=TEXT, lastTransitionTime=TIME)},
    "taskStatusCount": map_of(object_of(phase=map_of(COUNT))),
    "controlledResources": map_of(TEXT),
    "runningDuration": TEXT,
    **dict.fromkeys(_COUNTS, COUNT),
}


def project(manifest: Json, job: Job, plan: Plan, now: float) -> Json:
    before = manifest.get("status") or {}
    if _is_settled(before):
        return before
    state = plan.state
    spec = load(VolcanoSpec, manifest.get("spec") or {}, ())[0] or VolcanoSpec()
    counts = {name: sum(getattr(task, name) for task in plan.counts.values()) for name in _COUNTED}
    phase = _phase(state, counts)
    history = list(before.get("conditions") or ())
    if phase != (before.get("state") or {}).get("phase") or not history:
        history.append({"status": phase, "lastTransitionTime": format_time(now)})
    since = history[-1].get("lastTransitionTime") or format_time(now)
    per_task = {
        task: {name.title(): count for name in _POD_PHASES if (count := getattr(tally, name))}
        for task, tally in plan.counts.items()
    }
    # Volcano also counts the restart that it then refuses.
    refused = state.cause is Cause.RETRIES_USED and spec.max_retry > 0
    optional = {
        **counts,
        "taskStatusCount": {task: {"phase": phases} for task, phases in per_task.items() if phases},
        "minAvailable": spec.minimum,
        "retryCount": state.retries + 1 if refused else state.retries,
        "version": state.attempt,
        "controlledResources": _controlled(spec, job, state),
        "runningDuration": state.ended_at and f"{state.ended_at - (state.started_at or 0):.0f}s",
    }
    return {
        "state": {
            "phase": phase,
            "reason": state.cause.value,
            "message": state.message,
            "lastTransitionTime": since,
        },
        "conditions": history[-KEPT_PHASES:],
        **{key: value for key, value in optional.items() if value},
        record.KEY: record.encode(state),
    }


def inherit_state(manifest: Json) -> State | None:
    status = manifest.get("status") or {}
    last = status.get("state") or {}
    if not last.get("phase"):
        return None
    settled = {under_way: ending for ending, under_way in _UNDER_WAY.items()}
    name = settled.get(last["phase"], last["phase"])
    phase, cause = _ENDINGS.get(name, (Phase.CREATED, Cause.STARTING))
    return State(
        phase,
        cause,
        last.get("message") or f"The job is {name}.",
        started_at=parse_time(manifest["metadata"].get("creationTimestamp")),
        ended_at=parse_time(last.get("lastTransitionTime")) if phase.final else None,
        # The pods that are left are being torn down, and must not count as lost.
        attempt=int(name == "Restarting"),
        restarts=status.get("retryCount", 0),
        retries=status.get("retryCount", 0),
        # An ending that is under way has pods that we must still remove.
        foreign=last["phase"] not in settled,
    )


def _is_settled(status: Json) -> bool:
    """Whether the job is over and its pods have stopped. Its counts must then outlive them."""
    if (status.get("state") or {}).get("phase") not in _ENDINGS:
        return False
    ours = status.get(record.KEY)
    remaining = any(map(status.get, ("pending", "running", "terminating")))
    return ours is None or (Phase(ours["phase"]).final and not remaining)


def _phase(state: State, counts: dict[str, int]) -> str:
    if state.phase in (Phase.CREATED, Phase.RESTARTING):
        # Volcano is Restarting only while it tears down, and Pending again after that.
        tearing_down = counts["terminating"] or not state.launched
        return "Restarting" if state.phase is Phase.RESTARTING and tearing_down else "Pending"
    if state.phase is Phase.RUNNING:
        return "Running"
    ending = "Completed" if state.phase is Phase.SUCCEEDED else "Failed"
    if state.phase is Phase.SUSPENDED or state.cause is Cause.ABORTED:
        ending = "Aborted"
    elif state.cause is Cause.TERMINATED:
        ending = "Terminated"
    remaining = counts["pending"] + counts["running"] + counts["terminating"]
    return _UNDER_WAY.get(ending, ending) if remaining else ending


def _controlled(spec: VolcanoSpec, job: Job, state: State) -> dict[str, str]:
    torn_down = state.phase.final or state.phase is Phase.SUSPENDED
    plugins = () if torn_down else read_plugins(spec.plugins, [])
    claims = [claim_name(job, volume) for volume in spec.volumes if not job.blocked]
    return {f"plugin-{name}": name for name in plugins} | {f"volume-pvc-{c}": c for c in claims}
