"""One job's loop: each pass observes, decides, acts and stores, in a few steps."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from oarlock.diagnosis.exceptions import with_exceptions
from oarlock.diagnosis.failures import EXCERPT_BYTES, summarize
from oarlock.kinds.kind import Kind
from oarlock.lifecycle.rules import assess, plan_for
from oarlock.lifecycle.situation import Situation
from oarlock.model.agent import SILENCE, Agent, Report
from oarlock.model.cause import Obstacle
from oarlock.model.failure import LogSummary
from oarlock.model.job import Job, Json
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import Create, Delete, DeleteJob, Plan, ReadLive, Release, Stop, Tell
from oarlock.model.replica import Replica
from oarlock.model.stacks import CANCEL_REQUEST, RESTART_REQUEST, STACKS_REQUEST, restart_request
from oarlock.model.state import Phase, State
from oarlock.model.text import last_lines, one_line
from oarlock.pods.build import Builder
from . import logs
from .backoff import Backoff
from .recorder import Recorder
from .status import StoredStatus
from .step import Step

# A huge job is decided again after this many pods, so that it can be stopped on the way up.
CREATES_PER_PASS = 1000
LABELS_PER_PASS = 100
MASKED_LOG_BYTES = 16 * 1024


class JobLoop:
    """Dropping a loop loses nothing that the stored status, the pods and their agents cannot tell.

    `step` may run on a thread while `hear` is called on another.
    """

    def __init__(self, kind: Kind, now: float, progress_delay: float) -> None:
        self._began_at = now
        self._status = StoredStatus(kind, progress_delay)
        self._recorder = Recorder()
        # By pod UID.
        self.agents: dict[str, Agent] = {}
        self._logs: dict[str, LogSummary] = {}
        self._logs_kept: set[str] = set()
        # The replicas whose pods this loop created, and that the stored status does not name yet.
        self._unrecorded: set[Replica] = set()
        self.create_errors: Mapping[str, Obstacle] = {}
        self._backoff = Backoff()

    @property
    def state(self) -> State:
        return self._status.state

    def load(self, job: Job, builder: Builder | None) -> None:
        """Call this first, and after each edit of the job. A job that is blocked has no builder."""
        self._job, self._builder = job, builder
        self._backoff.succeeded()

    def begin(self, manifest: Json, requests: Mapping[str, str]) -> None:
        """Start a pass over the job as it is stored. Raises UnreadableRecord."""
        self._status.read(manifest)
        self._uid = manifest["metadata"].get("uid", "")
        self._requests = requests
        self._has_read_live = self._has_read_logs = self._has_acted = self._has_more = False

    def hear(self, uid: str, report: Report) -> bool:
        """Take in the report of a pod's agent. Returns whether that calls for a pass."""
        known = self.agents.get(uid)
        latest = replace(report, log="") if report.log else report
        answer = known.answer if known else None
        if report.request:
            answer = latest
        is_back = known is None or report.at - known.report.at > SILENCE
        agent = Agent(
            latest,
            answer=answer,
            heard_since=report.at if is_back or not known else known.heard_since,
        )
        # The log comes once, so what it says is kept. Once a failure is answered, it is not read.
        if report.log and report.attempt >= self.state.attempt:
            log = with_exceptions(summarize(report.log), report.raised)
            agent = agent._replace(log=log, last_lines=last_lines(report.log[-EXCERPT_BYTES:]))
            agent = agent._replace(
                masked_log=report.log[-MASKED_LOG_BYTES:] if report.masked else ""
            )
        elif known and known.report.attempt == report.attempt and (report.exit or report.raised):
            agent = agent._replace(
                log=known.log, last_lines=known.last_lines, masked_log=known.masked_log
            )
        self.agents[uid] = agent
        if not known or is_back or report.request or report.log:
            return True
        return _gist(known.report) != _gist(report)

    def hear_log(self, uid: str, log: LogSummary) -> None:
        self._logs[uid] = log

    def created(
        self, made: Collection[Replica], refused: Mapping[str, Obstacle], now: float
    ) -> None:
        """`refused` gives the reason for each role whose pods the server refused."""
        self._unrecorded.update(made)
        self.create_errors = refused
        if refused:
            self._backoff.failed(now)
        else:
            self._backoff.succeeded()

    def stored(self) -> None:
        self._status.written()

    def observe(self, seen: Observation) -> Observation:
        """Add what this loop has heard and done to what the runtime sees."""
        self.agents = {p.uid: self.agents[p.uid] for p in seen.pods if p.uid in self.agents}
        made_all = self._unrecorded and self._unrecorded <= {pod.replica for pod in seen.pods}
        request = self._requests.get(RESTART_REQUEST)
        return replace(
            seen,
            live=seen.live or (self._has_read_live and not self._has_acted),
            logs=self._logs,
            agents=dict(self.agents),
            listens_since=self._began_at,
            create_errors=self.create_errors,
            may_have_missed_pods=not made_all,
            cancel_asked=self._requests.get(CANCEL_REQUEST) == self._uid,
            restart_asked=request == restart_request(self._uid, self.state.attempt),
        )

    def step(self, seen: Observation, now: float) -> Step:
        """Steps that read come first, then one that changes pods, and last one that stores."""
        situation = assess(self._job, self.state, seen, now)
        if self._has_acted:
            # The status now names the new pods at once, which saves a write.
            return self._finish(Step(), situation, plan_for(situation))
        if not logs.has_new_failure(situation):
            self._logs = {}
        elif seen.live and not self._has_read_logs:
            self._has_read_logs = True
            readable = (m for m in situation.current.values() if not m.pod.masked)
            unread = (m for m in readable if not (m.report and m.log))
            return Step(read_logs=[m.pod for m in logs.most_telling(situation, unread)])
        plan = plan_for(situation)
        if plan.of(ReadLive):
            self._has_read_live = True
            return Step(read_live=True)
        if plan.of(DeleteJob):
            return Step(delete_job=True, plan=plan)
        step = self._act(situation, plan)
        self._has_acted = bool(step.ends or step.creates)
        return step if self._has_acted else self._finish(step, situation, plan)

    def _act(self, situation: Situation, plan: Plan) -> Step:
        releases, creates = plan.of(Release), plan.of(Create)
        step = Step(ends=[*plan.of(Stop), *plan.of(Delete)])
        if builder := self._builder:
            opening = {release.pod.replica.role for release in releases}
            opening.update(create.replica.role for create in creates if create.released)
            step.peers = {role: builder.peers(role, situation.current) for role in opening}
        step.orders = [(tell.pod, tell.order) for tell in plan.of(Tell)]
        for release in releases:
            pod, attempt = release.pod, release.attempt
            if pod.has_agent:
                peers = step.peers[pod.replica.role]
                step.orders.append((pod, {"do": "start", "attempt": attempt, "peers": peers}))
        # A pod that restarts in place is past its gate, and starts on its agent's order alone.
        step.open_gates = [each.pod for each in releases if each.attempt == each.pod.attempt]
        if deleted := {delete.pod.uid for delete in plan.of(Delete)} - self._logs_kept:
            cut_off = [m for m in situation.members if logs.was_cut_off(situation, m)]
            if any(member.pod.uid in deleted for member in cut_off):
                unkept = [m for m in cut_off if m.pod.uid not in self._logs_kept]
                step.keep_logs = logs.most_telling(situation, unkept)
                self._logs_kept = {member.pod.uid for member in cut_off}
        if not creates:
            self.create_errors = {}
        elif not self._backoff.holds(situation.now):
            self._has_more = len(creates) > CREATES_PER_PASS
            step.creates = creates[:CREATES_PER_PASS]
        return step

    def _finish(self, step: Step, situation: Situation, plan: Plan) -> Step:
        now = situation.now
        state = plan.state
        step.plan = plan
        step.members = situation.members
        request = one_line(self._requests.get(STACKS_REQUEST, ""), 64)
        for pod in self._recorder.ask(request, situation):
            step.orders.append((pod, {"do": "look", "look": request}))
        step.evidence = self._recorder.entries(situation, state)
        step.write = self._status.update(self._job, plan, now)
        if state.launched or not state.phase.live:
            self._unrecorded.clear()
        restarting = state.phase is Phase.RESTARTING
        # An agent that is not heard may still wait, and the new label would let it start too soon.
        known = (m for m in situation.members if m.report or not m.pod.alive)
        reused = [m for m in known if m.reuses_pod and m.stage is not Stage.PENDING]
        step.relabel = [] if restarting else reused[:LABELS_PER_PASS]
        timers = (
            plan.wake_at,
            None if step.write else self._status.due_at,
            self._recorder.answer_by,
            self._backoff.retry_at if self.create_errors else None,
            now + 1 if len(step.relabel) == LABELS_PER_PASS else None,
            now if plan.of(ReadLive) else None,
        )
        step.wake_at = min(filter(None, timers), default=None)
        # A restart in place takes several passes, and none of them waits for the server.
        in_place = restarting and bool(self.agents)
        step.urgent = (self._has_more or in_place) and not self.create_errors
        return step


def _gist(report: Report) -> tuple[object, ...]:
    """What makes a report more than a heartbeat, which is left to timers."""
    steps, kept, stopped = report.steps, report.kept, report.stopped_by
    has_numbers = steps and (steps.rate is not None, steps.loss is not None)
    keeping = kept and (kept.note, stopped and kept.written)
    notes = report.note, report.uncounted, report.cut, report.apart is None, keeping
    return report.attempt, report.phase, report.stopped_by, has_numbers, notes
