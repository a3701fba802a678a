"""`why` on a cluster: the job's status, and what its pods and events add to it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from oarlock.client.cluster import Cluster
from oarlock.client.diagnosis import Diagnosis, Evidence, diagnose
from oarlock.client.remedies import Finding, remedy
from oarlock.client.status import job_kind, job_state
from oarlock.client.supervision import absence, await_status, next_plan
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import EVENTS
from oarlock.lifecycle.evidence import describe_exit
from oarlock.lifecycle.explain import name_stuck
from oarlock.lifecycle.teardown import overdue
from oarlock.model import record
from oarlock.model.cause import Cause
from oarlock.model.job import Json
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import Phase, State
from oarlock.model.text import one_line
from oarlock.pods.observe import observe

MAX_GROUPS = 6
MAX_EVENTS = 5


async def inquire(cluster: Cluster, job: Json) -> Diagnosis:
    kind, name, namespace = job_kind(job), job["metadata"]["name"], job["metadata"]["namespace"]
    spelled = f"{name} -n {namespace}" if namespace != cluster.api.credentials.namespace else name
    manager = kind.manager(job)
    if not manager:
        job = await await_status(cluster, job)
    try:
        raw_pods = await cluster.pods(job)
    except Forbidden:
        raw_pods = None
    pods = [observe(kind, pod) for pod in raw_pods or ()]
    state = job_state(job)
    if job.get("status") and not job["status"].get(record.KEY) and raw_pods:
        state = _in_our_words(job, state, pods)
    diagnosis = diagnose(job, spelled, local=False, state=state)

    evidence = list(diagnosis.evidence)
    if raw_pods is None:
        evidence.append(Evidence("You may not list pods here, so they were not looked at."))
    if state.phase is not Phase.SUCCEEDED:
        evidence += _pod_groups(pods, state)
        evidence += await _warnings(cluster, job, state, pods)
    diagnosis = replace(diagnosis, evidence=tuple(evidence))

    if state.phase.final:
        return _with_leftovers(diagnosis, pods, remedy(Cause.STUCK_TERMINATING, spelled, namespace))
    if manager:
        words = f"Oarlock leaves this job to {one_line(manager)}."
        finding, words = Finding.MANAGED_ELSEWHERE, f"{words} {diagnosis.message}"
        if not job.get("status"):
            words = f"Oarlock leaves this job to {one_line(manager)}, which has written no status."
    elif sign := await absence(cluster, job, raw_pods):
        finding, words = Finding.NO_OPERATOR, f"No operator is serving this job: {sign}"
    else:
        return diagnosis
    advice = remedy(finding, spelled, namespace)
    return replace(diagnosis, cause=finding.value, message=words, advice=(advice,))


def _with_leftovers(diagnosis: Diagnosis, pods: list[Pod], advice: str) -> Diagnosis:
    """A final status never changes, so it cannot tell of a pod that still holds its node."""
    words = name_stuck(overdue(pods, time.time()))
    if not words:
        return diagnosis
    others = () if diagnosis.cause == Cause.COMPLETED else diagnosis.advice
    evidence = (*diagnosis.evidence, Evidence(one_line(words)))
    return replace(diagnosis, evidence=evidence, advice=(*others, advice))


def _in_our_words(job: Json, state: State, pods: list[Pod]) -> State:
    """Upstream's status gives no reasons, but its pods tell us what they tell our operator."""
    plan = next_plan(job, state, pods, time.time())
    if plan and plan.rule in ("wait", "stumble", "run"):
        return replace(state, cause=plan.state.cause, message=plan.state.message)
    return state


def _pod_groups(pods: list[Pod], state: State) -> Iterator[Evidence]:
    """However many replicas share a fate, they make one line."""
    if state.phase.final and state.history:
        pods = [pod for pod in pods if pod.deletion_deadline is not None]
    groups: dict[str, list[Replica]] = defaultdict(list)
    logs: dict[str, str] = {}
    for pod in sorted(pods, key=lambda pod: (pod.stage is Stage.RUNNING, pod.replica)):
        groups[fate := _fate(pod)].append(pod.replica)
        if pod.exit and not state.history and not pod.stopped:
            logs.setdefault(fate, pod.exit.log)
    for fate, members in list(groups.items())[:MAX_GROUPS]:
        yield Evidence(
            one_line(f"{name_some(members)}: {fate}"), (*logs.get(fate, "").splitlines(),)
        )
    if rest := [each for members in list(groups.values())[MAX_GROUPS:] for each in members]:
        yield Evidence(one_line(f"{name_some(rest)}: in other states"))


def _fate(pod: Pod) -> str:
    if pod.deletion_deadline is not None:
        late = pod.deletion_deadline < time.time()
        where = f" on {pod.node}" if pod.node else ""
        return f"terminating{where}, past its grace period" if late else "terminating"
    if pod.disruption:
        return f"evicted ({pod.disruption})"
    if pod.stopped and pod.stage is not Stage.SUCCEEDED:
        return "stopped when the job ended"
    if pod.exit and pod.stage is not Stage.SUCCEEDED:
        return describe_exit(replace(pod.exit, log=""))[1]
    if pod.obstacle:
        return pod.obstacle.detail
    if pod.stage is Stage.PENDING:
        return "waiting for its peers" if pod.held else "starting"
    return pod.stage.name.lower()


async def _warnings(cluster: Cluster, job: Json, state: State, pods: list[Pod]) -> list[Evidence]:
    """The latest Warning events about the job and its troubled pods, each said once."""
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
    said = " ".join([state.message, *(each.message for each in state.history)])
    groups: dict[str, set[Replica]] = {}
    for event in sorted(events, key=lambda e: e.get("lastTimestamp") or e.get("eventTime") or ""):
        about, message = event["involvedObject"], event.get("message", "")
        pod = troubled.get(about.get("uid", ""))
        if pod and not pod.stopped:
            message = message.replace(pod.name, "POD").replace(pod.uid, "UID")
        elif about.get("uid") == metadata["uid"] and not _repeats_status(event, said):
            pod = None
        elif not (about.get("kind") == "PodGroup" and about.get("name") in gangs):
            continue
        text = one_line(f"{event.get('reason', 'Warning')}: {message}", 300)
        groups[text] = groups.pop(text, set()) | ({pod.replica} if pod else set())
    return [
        Evidence(one_line(f"Event{f' for {name_some(who)}' if who else ''}, {text}"))
        for text, who in list(groups.items())[-MAX_EVENTS:]
    ]


def _repeats_status(event: Json, said: str) -> bool:
    """Our operator's events are earlier versions of the status."""
    return event.get("reason") in tuple(Cause) or event.get("message", "")[:200] in said
