"""A replica's part in one attempt: its pod, and beside that its agent.

An agent knows sooner than the kubelet that the command has failed, and only the agent knows of
restarts in place. `join` says whose word counts for what, so that blame and retries need not.
"""

from dataclasses import replace

from oarlock.agent import protocol
from .agent import SILENCE, Agent, Report
from .failure import Failure, LogSummary
from .observation import STOPPED, Exit, Observation, Pod, Stage
from .state import State


class Member:
    def __init__(self, pod: Pod) -> None:
        self.pod, self.replica = pod, pod.replica
        # What the pod says, until `join` adds what its agent says.
        self.attempt, self.began_at = pod.attempt, pod.created_at
        self.stage, self.exit, self.disruption = pod.stage, pod.exit, pod.disruption
        self.held, self.obstacle, self.address = pod.held, pod.obstacle, pod.address
        self.log: LogSummary | None = None
        self.masked_log = ""
        # The agent's last report on this attempt, and its phase unless its container has ended.
        self.report: Report | None = None
        self.phase: protocol.Phase | None = None
        # When an agent that is still there counts as not heard, unless it reports before.
        self.silent_at: float | None = None
        self.heard_since = 0.0

    def as_shown(self) -> Pod:
        """The pod for a display, which need not know who has said what."""
        return replace(
            self.pod, attempt=self.attempt, stage=self.stage, held=self.held, exit=self.exit
        )

    @property
    def stopped_by(self) -> protocol.StoppedBy | None:
        return self.report.stopped_by if self.report else None

    @property
    def reuses_pod(self) -> bool:
        """Whether the pod has restarted in place, and still has an earlier attempt's label."""
        return self.pod.attempt < self.attempt


def join(pod: Pod, state: State, seen: Observation) -> Member:
    member = Member(pod)
    member.log = seen.logs.get(pod.uid)
    if not pod.has_agent:
        return member
    agent = seen.agents.get(pod.uid)
    ended = pod.exit is not None or not pod.alive
    if pod.template:
        member.attempt = max(pod.attempt, _attempt_in_place(pod, agent, state, ended))
    if agent and agent.report.attempt >= member.attempt:
        _take_report(member, agent, ended)
    if not ended and member.phase != protocol.LEAVING:
        heard_at = member.report.at if member.report else max(seen.listens_since, pod.created_at)
        member.silent_at = heard_at + SILENCE
    if ended and pod.template and not pod.disruption and _ended_waiting(member):
        member.disruption = "its agent ended while it waited to start"
    return member


def _attempt_in_place(pod: Pod, agent: Agent | None, state: State, ended: bool) -> int:
    """The attempt of a pod that can restart in place, even if its agent is not heard.

    An agent is told to start an attempt only once its replica is in the stored `launched` of that
    attempt. So a launched replica's pod belongs to the current attempt, and no other pod can be
    running that attempt.
    """
    due = state.attempt_of(pod.replica)
    reported = agent.report.attempt if agent else 0
    # An agent that is ahead of the state means that the status was wiped.
    if pod.replica in state.launched or reported > due:
        return max(due, reported)
    is_going = ended or pod.deletion_deadline is not None
    return min(reported, due - 1 if is_going else due)


def _take_report(member: Member, agent: Agent, ended: bool) -> None:
    member.report = report = agent.report
    member.heard_since = agent.heard_since
    member.address = member.address or report.address or None
    member.log, member.masked_log = agent.log or member.log, agent.masked_log
    if member.pod.masked and member.exit and not member.exit.log:
        member.exit = replace(member.exit, log=agent.last_lines)
    if member.pod.template and report.attempt:
        member.began_at = max(member.began_at, report.began_at)
    if not ended:
        member.phase = report.phase
        member.held = report.phase == protocol.WAITING
        member.stage = Stage.PENDING if member.held else Stage.RUNNING
        member.obstacle = None
    # A failure stays the command's own, however the container has ended since.
    if report.phase == protocol.FAILED and (end := report.exit):
        failure = agent.log.failure(end.code) if agent.log else Failure()
        member.exit = Exit(end.code, end.at, end.reason, agent.last_lines, failure)
        member.stage = Stage.FAILED
        member.held = False
    # A trainer that is told to stop often exits with 0. If an eviction was why, the pod says so
    # only once it has settled.
    has_no_excuse = member.pod.settled or member.pod.sidecars
    if report.stopped_by and member.stage is Stage.SUCCEEDED and member.exit and has_no_excuse:
        member.stage, member.exit = Stage.FAILED, replace(member.exit, reason=STOPPED)


def _ended_waiting(member: Member) -> bool:
    """Whether the container ended between attempts, which is no fault of the user's command."""
    if member.pod.exit and member.pod.exit.log.endswith(protocol.GAVE_UP):
        return True
    report = member.report
    return bool(report and report.phase == protocol.WAITING and report.attempt > member.pod.attempt)
