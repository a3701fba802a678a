"""One job's loop: each pass observes, decides, acts and stores, in a few steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from oarlock.kinds.kind import Kind
from oarlock.lifecycle.rules import assess, plan_for
from oarlock.lifecycle.situation import Situation
from oarlock.model.agent import Agent, Report
from oarlock.model.cause import Obstacle
from oarlock.model.failure import LogSummary
from oarlock.model.job import Job, Json
from oarlock.model.member import Member
from oarlock.model.observation import Observation, Stage
from oarlock.model.plan import (
    Create,
    Delete,
    DeleteJob,
    Leave,
    Plan,
    ReadLive,
    Release,
    Restart,
    Stop,
)
from oarlock.model.replica import Replica
from oarlock.model.stacks import RESTART_REQUEST, STACKS_REQUEST, restart_request
from oarlock.model.state import Phase, State
from oarlock.model.text import one_line
from oarlock.pods.build import Builder
from oarlock.reconcile import agents, logs
from oarlock.reconcile.backoff import Backoff
from oarlock.reconcile.effects import (
    CreatePods,
    Effect,
    EndPods,
    KeepEvidence,
    KeepLogs,
    OpenGates,
    ReadLogs,
    Relabel,
    TellAgent,
)
from oarlock.reconcile.recorder import Recorder
from oarlock.reconcile.status import StoredStatus

# A huge job is decided again after this many pods, so that it can be stopped on the way up.
CREATES_PER_PASS = 1000
LABELS_PER_PASS = 100


@dataclass(frozen=True, slots=True)
class Step:
    effects: Sequence[Effect]
    # The last step of a pass has its outcome, and when the next pass is due if nothing changes.
    plan: Plan | None = None
    members: Sequence[Member] = ()
    wake_at: float | None = None
    # The next pass will have work that waits for nothing else, so it should not be put off.
    urgent: bool = False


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
        """Call it first, and after each edit of the job. A job that is blocked has no builder."""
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
        # Once a failure is answered, the logs of its other victims change nothing.
        log = report.log if report.attempt >= self.state.attempt else ""
        latest = replace(report, log="") if report.log else report
        self.agents[uid] = agents.with_report(known, latest, log)
        return agents.is_news(known, report)

    def hear_log(self, uid: str, log: LogSummary) -> None:
        self._logs[uid] = log

    def created(
        self, made: Collection[Replica], refused: Mapping[str, Obstacle], now: float
    ) -> None:
        """`refused` says why, for each role whose pods were."""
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
            restart_asked=request == restart_request(self._uid, self.state.attempt),
        )

    def step(self, seen: Observation, now: float) -> Step:
        """Steps that read come first, then one that changes pods, and last one that stores."""
        situation = assess(self._job, self.state, seen, now)
        if self._has_acted:
            # The status now names the new pods at once, which saves a write.
            return self._finish(situation, plan_for(situation), [])
        if not logs.has_new_failure(situation):
            self._logs = {}
        elif seen.live and not self._has_read_logs:
            self._has_read_logs = True
            unread = (m for m in situation.current.values() if not (m.report and m.log))
            return Step([ReadLogs([m.pod for m in logs.most_telling(situation, unread)])])
        plan = plan_for(situation)
        if ReadLive() in plan.actions:
            self._has_read_live = True
            return Step([ReadLive()])
        if DeleteJob() in plan.actions:
            return Step([DeleteJob()], plan)
        effects = list(self._effects_of(plan, situation))
        self._has_acted = any(isinstance(effect, EndPods | CreatePods) for effect in effects)
        return Step(effects) if self._has_acted else self._finish(situation, plan, effects)

    def _effects_of(self, plan: Plan, situation: Situation) -> Iterator[Effect]:
        ends = [action for action in plan.actions if isinstance(action, Stop | Delete)]
        releases = [action for action in plan.actions if isinstance(action, Release)]
        creates = [action for action in plan.actions if isinstance(action, Create)]
        opening = {action.pod.replica.role for action in releases}
        opening.update(action.replica.role for action in creates if action.released)
        builder = self._builder
        peers = {role: builder.peers(role, situation.current) for role in opening if builder}

        for action in plan.actions:
            if isinstance(action, Release | Restart | Leave) and action.pod.has_agent:
                yield TellAgent(action.pod, agents.order_for(action, peers))
        if ends:
            yield from self._keep_logs(ends, situation)
            yield EndPods(ends)
        # A pod that restarts in place is past its gate, and starts on its agent's order alone.
        if gated := [action.pod for action in releases if action.attempt == action.pod.attempt]:
            yield OpenGates(gated, peers)
        if not creates:
            self.create_errors = {}
        elif not self._backoff.holds(situation.now):
            self._has_more = len(creates) > CREATES_PER_PASS
            yield CreatePods(creates[:CREATES_PER_PASS], peers)

    def _keep_logs(self, ends: Sequence[Stop | Delete], situation: Situation) -> Iterator[KeepLogs]:
        deleted = {end.pod.uid for end in ends if isinstance(end, Delete)}
        cut_off = [member for member in situation.members if logs.was_cut_off(situation, member)]
        unkept = [member for member in cut_off if member.pod.uid not in self._logs_kept]
        if any(member.pod.uid in deleted for member in unkept):
            self._logs_kept = {member.pod.uid for member in cut_off}
            yield KeepLogs(logs.most_telling(situation, unkept))

    def _finish(self, situation: Situation, plan: Plan, effects: list[Effect]) -> Step:
        now, state = situation.now, plan.state
        request = one_line(self._requests.get(STACKS_REQUEST, ""), 64)
        for pod in self._recorder.ask(request, situation):
            effects.append(TellAgent(pod, {"do": "look", "look": request}))
        if entries := self._recorder.entries(situation, state):
            effects.append(KeepEvidence(entries))
        if store := self._status.update(self._job, plan, now):
            effects.append(store)
        if state.launched or not state.phase.live:
            self._unrecorded.clear()

        restarting = state.phase is Phase.RESTARTING
        started = (member for member in situation.members if member.stage is not Stage.PENDING)
        reused = [] if restarting else [member for member in started if member.reuses_pod]
        if reused:
            effects.append(Relabel(reused[:LABELS_PER_PASS]))
        timers = (
            plan.wake_at,
            None if store else self._status.due_at,
            self._recorder.answer_by,
            self._backoff.retry_at if self.create_errors else None,
            now + 1 if len(reused) > LABELS_PER_PASS else None,
            now if ReadLive() in plan.actions else None,
        )
        # A restart in place takes several passes, and none of them waits for the server.
        urgent = (self._has_more or (restarting and bool(self.agents))) and not self.create_errors
        return Step(
            effects, plan, situation.members, min(filter(None, timers), default=None), urgent
        )
