"""What follows from an observation, worked out once per decision."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from propcache import cached_property

from oarlock.agent import protocol
from oarlock.diagnosis.waits import Waits
from oarlock.model.cause import Cause, Trait
from oarlock.model.failure import KILLED, Failure, Symptom
from oarlock.model.job import Dependency, Gate, Job
from oarlock.model.member import Member, join
from oarlock.model.observation import Exit, Observation, Pod, Stage
from oarlock.model.replica import Replica
from oarlock.model.state import AttemptEnd, ReplicaCounts, State
from .adoption import restarts_made

# How long a pod's phase may take to follow the exit of its last container.
SETTLE_TIME = 10.0


@dataclass(frozen=True)
class Facts:
    job: Job
    state: State
    seen: Observation
    now: float

    @cached_property
    def members(self) -> list[Member]:
        """A member for each pod, of whatever attempt."""
        return [join(pod, self.state, self.seen) for pod in self.seen.pods]

    @cached_property
    def current(self) -> Mapping[Replica, Member]:
        """The members of the attempts that are under way."""
        wanted = (member for member in self.members if self._wants(member.replica))
        return {m.replica: m for m in wanted if m.attempt >= self.state.attempt_of(m.replica)}

    @cached_property
    def pods(self) -> Mapping[Replica, Pod]:
        """The pods of the current members."""
        return {replica: member.pod for replica, member in self.current.items()}

    @cached_property
    def stale(self) -> list[Member]:
        """The members of ended attempts, and those whose replicas were scaled away."""
        return [member for member in self.members if self.current.get(member.replica) is not member]

    @cached_property
    def ahead(self) -> list[Member]:
        """The members that are newer than the state, which is then an old copy or was wiped."""
        return [m for m in self.members if m.attempt > self.state.attempt_of(m.replica)]

    @cached_property
    def running(self) -> frozenset[Replica]:
        return self._at(Stage.RUNNING)

    @cached_property
    def succeeded(self) -> frozenset[Replica]:
        """A failed sidecar that nothing would restart fails its pod, as it does upstream."""
        exited = self._at(Stage.SUCCEEDED)
        strict = {name for name, role in self.job.roles.items() if not role.restarts_sidecars}
        spoiled = {r for r in exited if r.role in strict and self.pods[r].failed_sidecar}
        return self._wanted(self.state.succeeded) | (exited - spoiled)

    @cached_property
    def settling(self) -> Mapping[Replica, float]:
        """The replicas whose success the kubelet has yet to confirm, and until when it may.

        A trainer that is told to stop often exits with 0, and the pod's status says that it was
        evicted only once every container has ended. So success is not stored before then.
        """
        until = {}
        for replica in self.succeeded - self.state.succeeded:
            pod = self.pods[replica]
            if not pod.settled and pod.deletion_deadline is None and pod.exit and pod.exit.at:
                wait = self.job.settings.sidecar_grace + (0 if pod.sidecars else SETTLE_TIME)
                until[replica] = pod.exit.at + wait
        return {replica: at for replica, at in until.items() if not self.due(at)}

    @cached_property
    def confirmed(self) -> frozenset[Replica]:
        return self.succeeded.difference(self.settling)

    @cached_property
    def failed(self) -> frozenset[Replica]:
        """Replicas whose failure was answered without a restart."""
        return self._wanted(self.state.failed)

    @cached_property
    def first_failure(self) -> AttemptEnd | None:
        """The record of the first failure that was tolerated in this attempt."""
        if not self.failed:
            return None
        for end in self.state.history:
            if not end.replica and end.cause is Cause.STALLED and end.attempt == self.state.attempt:
                return end
            current = end.replica and end.attempt == self.state.attempt_of(end.replica)
            if current and (end.replica in self.failed or end.cause.has(Trait.BLAMES_PEER)):
                return end
        return None

    @cached_property
    def ended(self) -> frozenset[Replica]:
        return self.succeeded | self.failed

    @cached_property
    def started(self) -> frozenset[Replica]:
        return self.running | self.ended

    @cached_property
    def launched(self) -> frozenset[Replica]:
        return self._wanted(self.state.launched).union(self.current)

    @cached_property
    def unfinished(self) -> tuple[Replica, ...]:
        """The replicas whose end is worth waiting for."""
        trainers = (r for r in self.job.replicas if not self.job.roles[r.role].is_server)
        return tuple(replica for replica in trainers if replica not in self.ended)

    @cached_property
    def goal_reached_at(self) -> float | None:
        goal = self.job.succeeds_when
        if not goal or not all(quorum.met_by(self.succeeded) for quorum in goal):
            return None
        if self.state.goal_reached_at is not None:
            return self.state.goal_reached_at
        exits = (
            pod.exit.at
            for quorum in goal
            for replica in quorum.members & self.succeeded
            if (pod := self.pods.get(replica)) and pod.exit and pod.exit.at
        )
        return min(max(exits, default=self.now), self.now)

    @cached_property
    def finish_by(self) -> float | None:
        if self.goal_reached_at is None:
            return None
        return self.goal_reached_at + (self.job.finish_grace if self.unfinished else 0)

    @cached_property
    def deadline_at(self) -> float | None:
        if self.job.deadline is None or self.state.started_at is None:
            return None
        return self.state.started_at + self.job.deadline

    @cached_property
    def retries_spent(self) -> int:
        limit = self.job.retry_limit
        if limit is None:
            return self.state.retries
        own_limit = self.job.crash_loop_roles
        pods = [p for p in self.pods.values() if p.alive and p.replica.role not in own_limit]
        if self.adopted and limit.sums_restarts:
            return self.state.retries + sum(map(restarts_made, pods))
        if limit.sums_restarts:
            return self.state.retries + sum(pod.container_restarts for pod in pods)
        crashes = (pod.container_restarts for pod in pods if pod.last_crash)
        return self.state.retries + max(crashes, default=0)

    @property
    def adopted(self) -> bool:
        """Another controller began this attempt."""
        return self.state.adopted_at is not None

    @property
    def retries_left(self) -> bool:
        limit = self.job.retry_limit
        return limit is None or self.retries_spent < limit.allowed

    def is_unreachable(self, pod: Pod) -> bool:
        """Whether the pod may still run, on a node that has gone silent."""
        return pod.alive and self.due(pod.unreachable_at)

    @cached_property
    def unreachable(self) -> list[Pod]:
        """The unreachable pods of any attempt, the longest silent first."""
        silent = filter(self.is_unreachable, self.seen.pods)
        return sorted(silent, key=lambda pod: (pod.unreachable_at, pod.replica))

    @cached_property
    def agents_heard_by(self) -> float:
        """Until when agents may still be looking for a new operator."""
        return max((m.silent_at or 0 for m in self.current.values() if not m.report), default=0)

    @cached_property
    def moved_peer(self) -> Member | None:
        """A member that outlived a reboot, whose peers still have its old address in /etc/hosts."""
        lists = {(p.replica.role, p.pinned) for p in self.pods.values() if p.pinned and p.alive}
        for role, pinned in lists:
            if not (gate := self.job.roles[role].gate):
                continue
            for peer in filter(None, map(self.current.get, gate.peers)):
                moved = peer.address and peer.address not in pinned
                if moved and peer.pod.alive and not self.job.replaces_alone(peer.replica):
                    return peer
        return None

    @cached_property
    def waits(self) -> Waits:
        """Who waits for whom. Until every agent has described its ranks, the picture is empty."""
        reports = {replica: m.report for replica, m in self.current.items() if m.report}
        if not all(reports[replica].ranks for replica in self.running & reports.keys()):
            return Waits(())
        # An agent that has left reports no more, and its ranks stay ended.
        return Waits(
            replace(rank, steady=rank.steady + self.now - report.at)
            if rank.doing == protocol.ENDED
            else rank
            for report in reports.values()
            for rank in report.ranks
        )

    @cached_property
    def stepping(self) -> frozenset[int]:
        """The attempts in which some rank has made a step."""
        members = self.current.values()
        return frozenset(m.attempt for m in members if m.report and m.report.has_stepped)

    @cached_property
    def told_to_stop(self) -> list[Member]:
        """The members whose containers have had SIGTERM, and are still at work."""
        signalled = (m for m in self.current.values() if m.stopped_by == protocol.BY_SIGNAL)
        return [m for m in signalled if m.stage is Stage.RUNNING or m.replica in self.settling]

    def failure_of(self, member: Member, end: Exit | None = None) -> Failure:
        """What the member's log says, if that was read, or else its termination message."""
        end = end or member.exit
        if member.stopped_by == protocol.BY_ORDER:
            return Failure(Symptom.TOLD_TO_STOP)
        beside_trainer = end is not None and bool(end.init_container or end.sidecar)
        in_log = not beside_trainer and (end is None or end is not member.pod.last_crash)
        failure = end.failure if end else Failure()
        single = len(self.job.replicas) == 1
        if in_log and member.log:
            failure = member.log.failure(end.code if end else None)
        elif in_log and self.seen.live and not single and failure.hides_error:
            failure = replace(failure, symptom=Symptom.UNREAD)
        if single and failure.rank is None:
            failure = replace(failure, rank=failure.local_rank)
        alone = single and failure.rank is None
        # Whatever it printed, a process that was killed did not fail for want of a peer.
        killed = end is not None and (end.code == KILLED or end.reason == "OOMKilled")
        if failure.is_victim and (alone or killed or beside_trainer):
            return replace(failure, symptom=Symptom.OWN_ERROR)
        return failure

    @cached_property
    def open_gates(self) -> frozenset[str]:
        """The roles that have nobody left to wait for."""
        roles = self.job.roles.values()
        return frozenset(role.name for role in roles if not role.gate or self._is_open(role.gate))

    @cached_property
    def creatable(self) -> frozenset[str]:
        """The roles that depend on no other, or on others that have started."""
        roles = self.job.roles.values()
        return frozenset(role.name for role in roles if not role.after or self._is_met(role.after))

    @property
    def in_stages(self) -> bool:
        """Some roles still wait for others, so the job is at work before it is Running."""
        return len(self.creatable) < len(self.job.roles)

    @property
    def may_launch(self) -> bool:
        """The last attempt has gone, the back-off is over and the gang is admitted."""
        leaving = any(member.attempt < self.state.attempt for member in self.stale)
        leaving = leaving or bool(self.seen.strays)
        return not leaving and self.seen.admitted and self.due(self.state.not_before or self.now)

    @property
    def queued(self) -> bool:
        """Whether the gang has not been let out of the scheduler's queue."""
        obstacle = self.seen.obstacle
        held = not self.seen.admitted and (obstacle is None or obstacle.cause is Cause.GANG)
        return held and not self.launched

    def due(self, moment: float | None) -> bool:
        return moment is not None and self.now >= moment

    @cached_property
    def counts(self) -> Mapping[str, ReplicaCounts]:
        counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for member in self.members:
            pod = member.pod
            count = counts[member.replica.role]
            if pod.deletion_deadline is not None or self.current.get(pod.replica) is not member:
                count["terminating"] += pod.alive
            elif member.stage is Stage.PENDING and pod.replica not in self.ended:
                count["pending"] += 1
            elif member.stage is Stage.RUNNING and pod.replica not in self.ended:
                count["running"] += 1
                count["unready"] += not pod.ready
        for name, replicas in (("succeeded", self.succeeded), ("failed", self.failed)):
            for replica in replicas:
                counts[replica.role][name] += 1
        return {role: ReplicaCounts(**counts[role]) for role in {**self.job.roles, **counts}}

    @cached_property
    def _ready(self) -> frozenset[Replica]:
        return self.succeeded.union(r for r in self.running if self.pods[r].ready)

    def _is_met(self, dependency: Dependency) -> bool:
        met = sum(quorum.met_by(self._ready) for quorum in dependency.quorums)
        return met >= dependency.count and dependency.succeeded <= self.confirmed

    def _is_open(self, gate: Gate) -> bool:
        if gate.until_ready and not self.running.intersection(gate.peers) <= self._ready:
            return False
        if gate.until_started:
            return self.started.issuperset(gate.peers)
        return all(
            peer in self.ended or ((member := self.current.get(peer)) and member.address)
            for peer in gate.peers
        )

    def _at(self, stage: Stage) -> frozenset[Replica]:
        # Once a job has ended, its pods' exits are our own doing.
        if self.state.phase.final and stage is Stage.SUCCEEDED:
            return frozenset()
        return frozenset(
            replica
            for replica, member in self.current.items()
            if member.stage is stage and member.disruption is None
        )

    def _wanted(self, replicas: frozenset[Replica]) -> frozenset[Replica]:
        if self.state.sizes == self.job.sizes:
            return replicas
        return frozenset(filter(self._wants, replicas))

    def _wants(self, replica: Replica) -> bool:
        # An invalid manifest says nothing of its replicas, so all that exist are kept.
        return self.job.blocked is not None or self.job.has(replica)
