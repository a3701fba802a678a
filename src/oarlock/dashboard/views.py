"""What the page is told about a job, as JSON. Times are seconds since the epoch."""

import math
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from oarlock.client.errors import Error
from oarlock.client.read.comparison import short_commit
from oarlock.client.read.pod_states import pod_phase
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import Status, as_abandoned, job_sizes, job_state, status_of
from oarlock.model.archive import Entry
from oarlock.model.cause import Cause, Trait
from oarlock.model.experiment import ranks_in
from oarlock.model.job import Json
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica, replicas_of
from oarlock.model.stacks import Stacks, curve_in, stacks_in
from oarlock.model.state import Phase, State, Training
from oarlock.model.text import parse_time, printable
from .curves import rate_curve, reported_curves
from .timeline import timeline


def row(id_: str, job: Json, status: Status | None = None) -> Json:
    state = job_state(job)
    status = status or status_of(job)
    place = "local" if id_.startswith("local/") else f"cluster/{status.namespace}"
    return {
        "id": id_,
        # A job that is deleted and submitted again has the same id.
        "uid": job["metadata"].get("uid"),
        "group": status.group and {"id": f"{place}/{status.group}", "name": status.group},
        "diverged": status.diverged,
        "name": status.name,
        "kind": status.kind,
        "where": "this machine" if id_.startswith("local/") else status.namespace,
        "phase": status.phase,
        "cause": status.cause,
        "troubled": status.diverged or not Cause(status.cause).has(Trait.ROUTINE | Trait.EXPECTED),
        "message": status.message,
        "replicas": status.replicas,
        "running": status.running,
        "restarts": status.restarts,
        "createdAt": parse_time(job["metadata"].get("creationTimestamp")) or state.started_at,
        "endedAt": state.ended_at,
        "progress": state.training and _progress(state.training),
    }


def cost(status: Status) -> Json:
    took = None if status.duration is None else round(status.duration)
    return {"took": took, "hours": status.accelerator_hours}


def shown_number(number: float) -> float | str:
    """JSON has no NaN, which is the loss that people most need to see."""
    return number if math.isfinite(number) else str(number)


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
    status = as_abandoned(why.status) if why.cause == Cause.ABANDONED else why.status
    about = row(id_, job, status)
    # Nobody knows what a job did after the last sign of whoever runs it.
    last_sign = max([state.launched_at or 0, *(point.at for point in curve[-1:])])
    now = last_sign if is_stale else time.time()
    if is_stale and pods is not None:
        about["running"] = sum(pod.stage is Stage.RUNNING for pod in pods)
    attempts = timeline(state, why.attempts, curve, stacks, about["createdAt"], now)
    lasts = ((each["number"], each["parts"][-1]) for each in attempts if each["parts"])
    stalled = {number: end for number, (kind, _, end) in lasts if kind == "stalled"}
    curves = [("Steps a second", list(rate_curve(curve, stalled)))]
    curves += reported_curves(archive).items()
    replicas = _replicas(job, state, pods, stacks, is_stale)
    return about | {
        **cost(status),
        "about": [fact for fact in _about(status, await reader.about_results()) if fact[1]],
        "cause": why.cause,
        "troubled": about["troubled"] or is_stale,
        "message": why.message,
        "evidence": why.evidence,
        "advice": why.advice,
        "attempt": max([state.attempt, *state.replaced.values()]),
        "timeline": attempts,
        "ranks": list(_ranks(replicas, state, ranks_in(archive), stacks)),
        "curves": [(name, samples) for name, samples in curves if samples],
        "stacks": stacks[-1] if stacks else None,
    }


def _progress(training: Training) -> Json:
    loss = training.loss
    return {
        "step": training.step,
        "total": training.total_steps,
        "rate": training.rate,
        "loss": None if loss is None else shown_number(loss),
        "goodput": training.goodput,
        "lost": dict(training.lost),
        "slow": training.slow,
    }


def _about(status: Status, results: str) -> Iterator[tuple[str, str]]:
    yield "Command", printable(shlex.join(status.command))
    yield "Commit", short_commit(status)
    yield "Sweep", printable(", ".join(f"{name}={text}" for name, text in status.values.items()))
    yield "Reported", ", ".join(f"{name} {value:.5g}" for name, value in status.numbers.items())
    if kept := status.progress.kept if status.progress else None:
        yield "Kept", f"{kept}; {kept.note}" if kept.note else str(kept)
    yield "Results", results


def _ranks(
    replicas: Iterable[Json], state: State, hosts: Mapping[str, list[int]], stacks: Sequence[Stacks]
) -> Iterator[Json]:
    """A cell for each rank of a replica, or one for all of it if no agent has named its ranks."""
    is_stalled = state.cause is Cause.STALLED and state.phase is Phase.RUNNING
    current = [taken for taken in stacks if is_stalled and taken.attempt == state.attempt]
    doing = {n: s.state for taken in current[-1:] for s in taken.stacks for n in s.ranks}
    blamed = state.awaited if is_stalled else state.last_end
    for cell in replicas:
        ranks = sorted(hosts.get(cell["replica"], ()))
        culprit = blamed.rank if blamed and blamed.rank in ranks else None
        for rank in ranks:
            blame = cell["blame"] if culprit in (None, rank) else None
            yield cell | {"rank": rank, "blame": blame, "doing": doing.get(rank, "")}
        if not ranks:
            yield cell


def _replicas(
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
