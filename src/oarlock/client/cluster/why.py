"""`why` on a cluster: the job's status, and what its pods, its events and the Lease add to it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace

from oarlock.client.read.diagnosis import Diagnosis, Evidence, diagnose
from oarlock.client.read.pod_states import pod_detail, pod_phase
from oarlock.client.read.remedies import remedy
from oarlock.client.read.report import duration
from oarlock.client.read.results import about_results, likely_causes
from oarlock.client.read.status import has_foreign_status, job_kind, job_state, status_of
from oarlock.install.manifests import LEASE_NAME, NAME, RIVAL_EVENT
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.kube.resources import EVENTS, LEASES, PVCS
from oarlock.lifecycle.explain import name_stuck
from oarlock.lifecycle.rules import decide
from oarlock.model.cause import Cause
from oarlock.model.job import FROM_FLAGS, Job, Json
from oarlock.model.observation import Observation, Pod, Stage
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import Phase, State
from oarlock.model.text import counted, one_line, parse_time, printable
from oarlock.pods.observe import observe
from .connection import ClusterClient
from .helper import claims_of
from .kueue import explain_wait
from .results import JobResults
from .storage import why_unbound

MAX_GROUPS = 6
MAX_EVENTS = 5
# An operator writes a first status well within this.
FIRST_STATUS_SECONDS = 5.0
# An operator follows a change in the spec well within this, even after a change of leader.
CATCH_UP_SECONDS = 30.0
RECHECK_SECONDS = 2.0


async def diagnose_on_cluster(cluster: ClusterClient, job: Json) -> Diagnosis:
    name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
    job_arg = f"{name} -n {namespace}" if namespace != cluster.api.credentials.namespace else name
    diagnosis = await _diagnose(cluster, job, job_arg)
    job = diagnosis.status.manifest
    state = job_state(job)
    found = [each async for each in _unbound_claims(cluster, job, state)]
    closing = []
    if results := await JobResults.of(cluster, job):
        found += likely_causes(results.model, state, results.made, results.last_words)
        if state.launched or state.attempt:
            closing = [about_results(results.model, state, results.made, job_arg)]
    elif FROM_FLAGS in job["metadata"].get("labels", {}) and _lacks_script(state):
        found.append(("No code was shipped.", "Submit it with `--code .`, which ships the folder."))
    evidence = (*diagnosis.evidence, *(Evidence(one_line(fact)) for fact, _ in found))
    advice = dict.fromkeys([*(advice for _, advice in found), *diagnosis.advice, *closing])
    return replace(diagnosis, evidence=evidence, advice=tuple(advice))


def _lacks_script(state: State) -> bool:
    end = state.last_end
    return state.phase is Phase.FAILED and end is not None and "can't open file" in end.log


async def _unbound_claims(
    cluster: ClusterClient, job: Json, state: State
) -> AsyncIterator[tuple[str, str]]:
    """The evidence and the advice for each claim that a pod waits for."""
    if state.phase not in (Phase.CREATED, Phase.RESTARTING):
        return
    namespace = job["metadata"]["namespace"]
    advice = (
        f"See `kubectl describe pvc -n {namespace}`: its StorageClass must exist and have room. For"
        " results, --results-size asks for less, and --results names a claim that is bound."
    )
    with suppress(Forbidden):
        waiting = (pod["spec"] for pod in await cluster.pods(job) if "nodeName" not in pod["spec"])
        for name in list(dict.fromkeys(name for spec in waiting for name in claims_of(spec)))[:3]:
            with suppress(NotFound):
                claim = await cluster.api.get(PVCS, namespace, name)
                if why := await why_unbound(cluster.api, claim):
                    yield why, advice


async def _diagnose(cluster: ClusterClient, job: Json, job_arg: str) -> Diagnosis:
    kind = job_kind(job)
    namespace = job["metadata"]["namespace"]
    manager = kind.manager(job)
    if not manager:
        job = await _await_status(cluster, job)
    try:
        raw_pods = await cluster.pods(job)
    except Forbidden:
        raw_pods = None
    pods = [observe(kind, pod) for pod in raw_pods or ()]
    state = job_state(job)
    if has_foreign_status(job) and pods and (model := await cluster.model(job)):
        state = _explained_from_pods(model, state, pods)
    diagnosis = diagnose(job, job_arg, local=False, state=state)

    evidence = list(diagnosis.evidence)
    if raw_pods is None:
        evidence.append(Evidence("You may not list pods here, so they were not looked at."))
    if state.phase is not Phase.SUCCEEDED:
        evidence += _pod_groups(pods, state)
        evidence += await _warnings(cluster, job, state, pods)
    diagnosis = replace(diagnosis, evidence=tuple(evidence))

    if state.phase.final:
        return _with_stuck_pods(diagnosis, pods, job_arg)
    if manager:
        rest = f". {diagnosis.message}" if job.get("status") else ", which has written no status."
        cause = Cause.MANAGED_ELSEWHERE
        message = f"Oarlock leaves this job to {one_line(manager)}{rest}"
    elif rival := await _rival(cluster, job):
        cause, message = Cause.RIVAL, rival
    elif sign := (
        await _no_operator_evidence(cluster, job)
        or (raw_pods is not None and await _unnoticed_loss(cluster, job, pods))
    ):
        cause, message = Cause.NO_OPERATOR, f"No operator is serving this job: {sign}"
    elif state.cause is Cause.SUSPENDED and (wait := await explain_wait(cluster.api, job)):
        message, by_itself = wait
        resume = (remedy(Cause.SUSPENDED, job, job_arg, namespace),)
        return replace(diagnosis, message=message, advice=diagnosis.advice if by_itself else resume)
    else:
        return diagnosis
    advice = remedy(cause, job, job_arg, namespace)
    return replace(diagnosis, cause=cause.value, message=message, advice=(advice,))


def _with_stuck_pods(diagnosis: Diagnosis, pods: list[Pod], job_arg: str) -> Diagnosis:
    """Add the pods that still hold a node. A final status never changes, so it cannot."""
    stuck = name_stuck(pods, time.time())
    if not stuck:
        return diagnosis
    status = diagnosis.status
    advice = remedy(Cause.STUCK_TERMINATING, status.manifest, job_arg, status.namespace)
    others = () if diagnosis.cause == Cause.COMPLETED else diagnosis.advice
    evidence = (*diagnosis.evidence, Evidence(one_line(stuck)))
    return replace(diagnosis, evidence=evidence, advice=(*others, advice))


def _explained_from_pods(model: Job, state: State, pods: list[Pod]) -> State:
    """Upstream's status gives no cause, so borrow the one that our operator would store."""
    # The finish grace may come from an operator flag that we cannot see.
    model = replace(model, finish_grace=float("inf"))
    ours = decide(model, state, Observation(pods, live=True), time.time()).state
    # If ours would end, restart or suspend the job, its message tells of what has not happened.
    live = {state.phase, ours.phase} <= {Phase.CREATED, Phase.RUNNING, Phase.RESTARTING}
    if live and (ours.attempt, ours.history) == (state.attempt, state.history):
        return replace(state, cause=ours.cause, message=ours.message)
    return state


def _pod_groups(pods: list[Pod], state: State) -> Iterator[Evidence]:
    """One line for all the replicas that are in the same condition."""
    if state.phase.final and state.history:
        pods = [pod for pod in pods if pod.deletion_deadline is not None]
    groups: dict[str, list[Replica]] = defaultdict(list)
    logs: dict[str, str] = {}
    for pod in sorted(pods, key=lambda pod: (pod.stage is Stage.RUNNING, pod.replica)):
        condition = pod_detail(pod) or pod_phase(pod).lower()
        groups[condition].append(pod.replica)
        if pod.exit and not state.history and not pod.stopped:
            logs.setdefault(condition, pod.exit.log)
    for condition, members in list(groups.items())[:MAX_GROUPS]:
        log = tuple(logs.get(condition, "").splitlines())
        yield Evidence(one_line(f"{name_some(members)}: {condition}"), log)
    if rest := [replica for members in list(groups.values())[MAX_GROUPS:] for replica in members]:
        yield Evidence(one_line(f"{name_some(rest)}: in other states"))


async def _warnings(
    cluster: ClusterClient, job: Json, state: State, pods: list[Pod]
) -> list[Evidence]:
    """The latest Warning events about the job and its troubled pods, without repeats."""
    metadata = job["metadata"]
    if state.cause is Cause.TRAINING:
        return []
    try:
        events = await cluster.api.list(EVENTS, metadata["namespace"], fields="type=Warning")
    except Forbidden:
        return []
    troubled = {
        p.uid: p for p in pods if p.stage in (Stage.PENDING, Stage.FAILED) or p.deletion_deadline
    }
    gangs = (metadata["name"], f"{metadata['name']}-{metadata['uid']}")
    in_status = " ".join([state.message, *(end.message for end in state.history)])
    groups: dict[str, set[Replica]] = {}
    for event in sorted(events, key=lambda e: e.get("lastTimestamp") or e.get("eventTime") or ""):
        about = event["involvedObject"]
        message = event.get("message", "")
        pod = troubled.get(about.get("uid", ""))
        # Our operator's events are earlier versions of the status.
        reason = event.get("reason", "")
        is_transition = reason in tuple(Cause) or reason.startswith(job["kind"])
        repeats_status = is_transition or message[:200] in in_status
        if pod and not pod.stopped:
            message = message.replace(pod.name, "POD").replace(pod.uid, "UID")
        elif about.get("uid") == metadata["uid"] and not repeats_status:
            pod = None
        elif not (about.get("kind") == "PodGroup" and about.get("name") in gangs):
            continue
        text = one_line(f"{event.get('reason', 'Warning')}: {message}", 300)
        groups[text] = groups.pop(text, set()) | ({pod.replica} if pod else set())
    return [
        Evidence(one_line(f"Event{f' for {name_some(who)}' if who else ''}, {text}"))
        for text, who in list(groups.items())[-MAX_EVENTS:]
    ]


async def _rival(cluster: ClusterClient, job: Json) -> str | None:
    """The operator's event about another controller that overwrites this job's status."""
    about = f"involvedObject.uid={job['metadata']['uid']},reason={RIVAL_EVENT}"
    with suppress(Forbidden):
        events = await cluster.api.list(EVENTS, job["metadata"]["namespace"], fields=about)
        if latest := max(events, key=lambda event: event["lastTimestamp"], default=None):
            ours = _last_write(job, "status", NAME)
            if ours <= (parse_time(latest["lastTimestamp"]) or 0):
                return one_line(latest["message"])
    return None


async def _await_status(cluster: ClusterClient, job: Json) -> Json:
    """Give the operator its first moments with a job that was created just now."""
    until = time.monotonic() + min(FIRST_STATUS_SECONDS, FIRST_STATUS_SECONDS + 1 - _age(job))
    while not job.get("status") and time.monotonic() < until:
        await asyncio.sleep(0.2)
        job = await cluster.refresh(job)
    return job


async def _no_operator_evidence(cluster: ClusterClient, job: Json) -> str | None:
    """Why we believe that no operator manages this unfinished job, if we do."""
    if not job.get("status"):
        return f"it has no status, {duration(_age(job))} after its creation."
    if has_foreign_status(job) and job_kind(job).opt_in:
        return None  # The kind's own controller manages the job, and has no Lease of ours.
    if not (await _lapsed_lease(cluster, job) or await _ignored_suspension(cluster, job)):
        return None
    # A leader may have stepped down only a moment ago.
    await asyncio.sleep(RECHECK_SECONDS)
    if (await cluster.refresh(job))["status"] != job["status"]:
        return None
    sign = await _lapsed_lease(cluster, job) or await _ignored_suspension(cluster, job)
    return sign and f"{sign} The last status was: {printable(job_state(job).message)}"


async def _unnoticed_loss(cluster: ClusterClient, job: Json, pods: list[Pod]) -> str | None:
    """A status that still counts pods which have gone or ended, after the time to write one."""
    claimed = status_of(job).running
    if has_foreign_status(job) or sum(pod.alive for pod in pods) >= claimed:
        return None
    deadline = time.monotonic() + FIRST_STATUS_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        if (await cluster.refresh(job))["status"] != job["status"]:
            return None
    left = sum(observe(job_kind(job), pod).alive for pod in await cluster.pods(job))
    counts = f"its status has {counted(claimed, 'running replica')}, but {left or 'none'} still"
    return f"{counts} {'run' if left > 1 else 'runs'}." if left < claimed else None


async def _lapsed_lease(cluster: ClusterClient, job: Json) -> str | None:
    leases: list[Json] = []
    named = f"metadata.name={LEASE_NAME}"
    for namespace in (None, job["metadata"]["namespace"], "kubeflow"):
        with suppress(Forbidden):
            leases += await cluster.api.list(LEASES, namespace, fields=named)
            if namespace is None:
                break
    ends = [
        (parse_time(spec.get("renewTime")) or 0) + spec.get("leaseDurationSeconds", 0)
        for spec in (lease.get("spec") or {} for lease in leases)
    ]
    # An operator that runs without a Lease may have written the status since.
    if not ends or max(ends) > time.time() or max(ends) < _last_write(job, "status"):
        return None
    return f"the operator's Lease ran out {duration(time.time() - max(ends))} ago."


async def _ignored_suspension(cluster: ClusterClient, job: Json) -> str | None:
    """The one sign left by a dead operator that had no Lease: a suspend or resume goes unmet."""
    quiet = time.time() - (_last_write(job) or time.time())
    if quiet <= CATCH_UP_SECONDS or has_foreign_status(job):
        return None
    phase = job_state(job).phase
    model = await cluster.model(job)
    if not model or bool(model.suspended) == (phase is Phase.SUSPENDED):
        return None
    wanted = "suspended" if model.suspended else "resumed"
    return f"it should be {wanted}, but for {duration(quiet)} has stayed {phase}."


def _last_write(job: Json, subresource: str | None = None, manager: str | None = None) -> float:
    """When the job was last changed, by its managed fields. 0 if they do not say."""
    times = (
        parse_time(entry.get("time")) or 0
        for entry in job["metadata"].get("managedFields") or ()
        if subresource in (None, entry.get("subresource")) and manager in (None, entry["manager"])
    )
    return max(times, default=0)


def _age(job: Json) -> float:
    return time.time() - (parse_time(job["metadata"]["creationTimestamp"]) or 0)
