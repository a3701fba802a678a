"""Joins what one job's agents report to what is seen of its pods. Both runtimes use it.

A pod that restarts in place then looks like a pod of the new attempt: held at its gate, running or
failed. So blame and retries need not know of agents.

The hub stores nothing, and a pod's label names its attempt only some time after a restart. What
makes that safe is an order of events: an agent is told to start an attempt only once its replica
is in the stored `launched` of that attempt. So the pod of a launched replica belongs to the
current attempt even if its agent is not heard, and no other pod can be running that attempt.
"""

from dataclasses import replace

from oarlock.agent import protocol
from oarlock.model.agent import SILENCE, Agent, Report
from oarlock.model.job import Json
from oarlock.model.observation import Exit, Observation, Pod, Stage
from oarlock.model.plan import Dismiss, Release, Restart
from oarlock.model.state import State

# Enough for the job's message. The whole tail goes into `Observation.logs`.
_EXIT_LOG_LINES = 20


class Hub:
    def __init__(self, now: float) -> None:
        self._since = now
        # By pod UID: the latest report, and the latest that answered a request for stacks.
        self._reports: dict[str, Report] = {}
        self._answers: dict[str, Report] = {}

    def hear(self, uid: str, report: Report) -> bool:
        """Returns whether it is news. A heartbeat is not: timers look at those."""
        last = self._reports.get(uid)
        if last and last.log and last.attempt == report.attempt and not report.log:
            report = replace(report, log=last.log)
        self._reports[uid] = report
        if report.look:
            self._answers[uid] = report
        if last is None or report.look or report.at - last.at > SILENCE:
            return True
        return _gist(last) != _gist(report)

    def observe(self, seen: Observation, state: State) -> Observation:
        if not any(pod.agent for pod in seen.pods):
            return seen
        present = {pod.uid for pod in seen.pods}
        for known in (self._reports, self._answers):
            for uid in known.keys() - present:
                del known[uid]
        pods = [self._join(pod, pod.agent, state) if pod.agent else pod for pod in seen.pods]
        logs = {uid: report.log for uid, report in self._reports.items() if report.log}
        return replace(seen, pods=pods, logs={**seen.logs, **logs})

    def answer(self, uid: str, request: str) -> Report | None:
        """The pod's report that answers this request for stacks."""
        answer = self._answers.get(uid)
        return answer if answer and answer.look == request else None

    def _join(self, pod: Pod, agent: Agent, state: State) -> Pod:
        report, due = self._reports.get(pod.uid), state.attempt_of(pod.replica)
        attempt, ended = pod.attempt, pod.exit is not None or not pod.alive
        if agent.template and pod.replica in state.launched:
            attempt = max(attempt, due)
        elif agent.template and report:
            # One that is going before it was launched has no part in the new attempt.
            going = ended or pod.deletion_deadline is not None
            attempt = max(attempt, min(report.attempt, due - going))
        if report and report.attempt < attempt:
            report = None
        agent = replace(
            agent,
            report=report,
            silent_at=(report.at if report else max(self._since, pod.created_at)) + SILENCE,
            gone=ended or (report is not None and report.phase == protocol.LEAVING),
        )
        changes: Json = {"agent": agent, "attempt": attempt}
        if report:
            changes |= _as_reported(pod, report, ended)
        if ended and not pod.disruption and agent.template and _ended_waiting(pod, report):
            changes["disruption"] = "its agent ended while it waited to start"
        return replace(pod, **changes)


def order_for(action: Release | Restart | Dismiss, peers: str = "") -> Json:
    """What to tell the pod's agent."""
    match action:
        case Restart(_, attempt, grace):
            return {"do": "restart", "attempt": attempt, "grace": grace}
        case Release(pod):
            return {"do": "start", "attempt": pod.attempt, "peers": peers}
    return {"do": "leave", "attempt": action.pod.attempt}


def _gist(report: Report) -> tuple[object, ...]:
    steps = report.steps
    has_numbers = steps and (steps.rate is not None, steps.loss is not None)
    return report.attempt, report.phase, bool(report.log), has_numbers, report.note


def _as_reported(pod: Pod, report: Report, ended: bool) -> Json:
    """An agent knows sooner than the kubelet, and knows of attempts, until its container ends."""
    changes: Json = {"address": pod.address or report.address}
    if pod.agent and pod.agent.template and report.attempt:
        changes["created_at"] = max(pod.created_at, report.since)
    if report.phase == protocol.FAILED:
        log = "\n".join(report.log.splitlines()[-_EXIT_LOG_LINES:])
        end = Exit(report.exit_code, report.exit_at, report.exit_reason, log)
        changes |= {"stage": Stage.FAILED, "exit": end, "held": False}
    elif not ended:
        waits = report.phase == protocol.WAITING
        stage = Stage.PENDING if waits else Stage.RUNNING
        changes |= {"stage": stage, "held": waits, "obstacle": None}
    return changes


def _ended_waiting(pod: Pod, report: Report | None) -> bool:
    """The user's command had no part in it, so it must not cost a retry."""
    if pod.exit and pod.exit.log.endswith(protocol.GAVE_UP):
        return True
    between_attempts = report and pod.agent and report.attempt > pod.agent.labelled
    return bool(between_attempts and report and report.phase == protocol.WAITING)
