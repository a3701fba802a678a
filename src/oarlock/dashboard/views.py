"""What the page is told about a job, as JSON. Times are seconds since the epoch."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from oarlock.client.errors import Error
from oarlock.client.read.pod_states import pod_phase
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import as_abandoned, job_sizes, job_state, status_of
from oarlock.model.archive import Entry
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica, replicas_of
from oarlock.model.stacks import Stacks, curve_in, stacks_in
from oarlock.model.state import Phase, State, Training
from oarlock.model.text import parse_time
from .timeline import timeline


def row(id_: str, job: Json, *, abandoned: bool = False) -> Json:
    state = job_state(job)
    status = as_abandoned(status_of(job)) if abandoned else status_of(job)
    kept = status.progress.kept if status.progress else None
    return {
        "id": id_,
        "name": status.name,
        "kind": status.kind,
        "where": "this machine" if id_.startswith("local/") else status.namespace,
        "phase": status.phase,
        "cause": status.cause,
        "troubled": not Cause(status.cause).has(Trait.ROUTINE | Trait.EXPECTED),
        "message": status.message,
        "replicas": status.replicas,
        "running": status.running,
        "restarts": status.restarts,
        "createdAt": parse_time(job["metadata"].get("creationTimestamp")) or state.started_at,
        "endedAt": state.ended_at,
        "progress": state.training and _progress(state.training),
        "kept": kept and {"step": kept.step, "text": str(kept), "note": kept.note},
    }


async def details(id_: str, reader: JobReader) -> Json:
    why = await reader.why()
    pods = await reader.pods()
    job = why.status.manifest
    state = job_state(job)
    archive: list[Entry] = []
    with suppress(Error):  # Whoever may not read ConfigMaps still sees the rest.
        archive = await reader.archive()
    stacks = stacks_in(archive)
    curve = curve_in(archive)
    is_stale = Cause(why.cause).has(Trait.STALE)
    about = row(id_, job, abandoned=why.cause == Cause.ABANDONED)
    # Nobody knows what a job did after the last sign of whoever runs it.
    last_sign = max([state.launched_at or 0, *(point.at for point in curve[-1:])])
    now = last_sign if is_stale else time.time()
    return about | {
        "cause": why.cause,
        "troubled": about["troubled"] or is_stale,
        "message": why.message,
        "evidence": why.evidence,
        "advice": why.advice,
        "attempt": max([state.attempt, *state.replaced.values()]),
        "timeline": timeline(state, why.attempts, curve, stacks, about["createdAt"], now),
        "ranks": list(_ranks(job, state, pods, stacks, is_stale)),
        "curve": curve,
        "stacks": stacks[-1] if stacks else None,
    }


def _progress(training: Training) -> Json:
    loss = training.loss
    return {
        "step": training.step,
        "total": training.total_steps,
        "rate": training.rate,
        # JSON has no NaN, which is the loss that people most need to see.
        "loss": loss if loss is None or math.isfinite(loss) else str(loss),
        "goodput": training.goodput,
        "lost": dict(training.lost),
        "slow": training.slow,
    }


def _ranks(
    job: Json, state: State, pods: Sequence[Pod] | None, stacks: Sequence[Stacks], is_stale: bool
) -> Iterator[Json]:
    current = {pod.replica: pod for pod in pods or ()}
    last = state.last_end
    culprit = _culprit(state, stacks)
    for role, size in (state.sizes or job_sizes(job)).items():
        for replica in replicas_of(role, size):
            pod = current.get(replica)
            was_blamed = last and last.replica == replica
            node = pod.node if pod else last.node if last and was_blamed else None
            yield {
                "replica": str(replica),
                "node": "this machine" if pods is None else node,
                "state": "unknown" if is_stale else _state_of(replica, state, pod, pods is None),
                "blame": "now" if str(replica) == culprit else "earlier" if was_blamed else None,
            }


def _culprit(state: State, stacks: Sequence[Stacks]) -> str:
    """The replica that the job's present trouble is down to, if any."""
    if state.cause is Cause.STALLED and state.phase is Phase.RUNNING:
        stalls = (taken for taken in reversed(stacks) if not taken.request)
        return next((taken.culprit for taken in stalls if taken.attempt == state.attempt), "")
    last = state.last_end
    is_down = state.phase in (Phase.RESTARTING, Phase.FAILED)
    return str(last.replica or "") if last and (is_down or last.cause == state.cause) else ""


def _state_of(replica: Replica, state: State, pod: Pod | None, is_local: bool) -> str:
    if replica in state.succeeded:
        return "succeeded"
    if replica in state.failed:
        return "failed"
    if not state.phase.live:
        return "stopped"
    if pod and pod.attempt >= state.attempt_of(replica):
        return pod_phase(pod).lower()
    return "running" if is_local and state.phase is Phase.RUNNING else "waiting"
