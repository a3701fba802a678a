"""What follows from an observation, worked out once per decision."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from oarlock.model.cause import Cause
from oarlock.model.job import Dependency, Gate, Job
from oarlock.model.observation import Observation, Pod, Stage
from oarlock.model.replica import Replica
from oarlock.model.state import AttemptEnd, ReplicaCounts, State


@dataclass(frozen=True)
class Facts:
    job: Job
    state: State
    seen: Observation
    now: float

    @cached_property
    def current(self) -> Mapping[Replica, Pod]:
        """The pods of the attempts that are under way."""
        return {
            pod.replica: pod
            for pod in self.seen.pods
            if pod.attempt >= self.state.attempt_of(pod.replica) and self._wants(pod.replica)
        }

    @cached_property
    def stale(self) -> tuple[Pod, ...]:
        """The pods of ended attempts and of replicas that were scaled away."""
        return tuple(pod for pod in self.seen.pods if self.current.get(pod.replica) is not pod)

    @cached_property
    def lagging(self) -> bool:
        """A pod is newer than the state, so the state may be an old copy."""
        return any(pod.attempt > self.state.attempt_of(pod.replica) for pod in self.seen.pods)

    @cached_property
    def running(self) -> frozenset[Replica]:
        return self._at(Stage.RUNNING)

    @cached_property
    def succeeded(self) -> frozenset[Replica]:
        return self._wanted(self.state.succeeded) | self._at(Stage.SUCCEEDED)

    @cached_property
    def failed(self) -> frozenset[Replica]:
        """Replicas whose failure was answered without a restart."""
        return self._wanted(self.state.failed)

    @cached_property
    def first_failure(self) -> AttemptEnd | None:
        """The record of the first failure that was tolerated in this attempt."""
        attempt_of = self.state.attempt_of
        kept = (
            ending
            for ending in self.state.history
            if ending.replica and ending.replica in self.failed
            if ending.attempt == attempt_of(ending.replica)
        )
        return next(kept, None)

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
        roles, ended = self.job.roles, self.ended
        return tuple(r for r in self.job.replicas if r not in ended and not roles[r.role].is_server)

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
            if (pod := self.current.get(replica)) and pod.exit and pod.exit.at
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
        if limit is None or not limit.counts_container_restarts:
            return self.state.retries
        alive = (pod for pod in self.current.values() if pod.alive)
        return self.state.retries + sum(pod.container_restarts for pod in alive)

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
    def may_launch(self) -> bool:
        """The last attempt has gone, the back-off is over and the gang is admitted."""
        leaving = any(pod.attempt < self.state.attempt for pod in self.stale)
        return not leaving and self.seen.admitted and self.due(self.state.not_before or self.now)

    @property
    def queued(self) -> bool:
        """Its gang has not been let out of the scheduler's queue."""
        obstacle = self.seen.obstacle
        held = not self.seen.admitted and (obstacle is None or obstacle.cause is Cause.GANG)
        return held and not self.launched

    def due(self, moment: float | None) -> bool:
        return moment is not None and self.now >= moment

    @cached_property
    def counts(self) -> Mapping[str, ReplicaCounts]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self.seen.pods:
            count = counts[pod.replica.role]
            if pod.deletion_deadline is not None or self.current.get(pod.replica) is not pod:
                count["terminating"] += pod.alive
            elif pod.stage in (Stage.PENDING, Stage.RUNNING) and pod.replica not in self.ended:
                count[pod.stage.name.lower()] += 1
        for name, replicas in (("succeeded", self.succeeded), ("failed", self.failed)):
            for replica in replicas:
                counts[replica.role][name] += 1
        return {role: ReplicaCounts(**counts[role]) for role in (*self.job.roles, *counts)}

    def _is_met(self, dependency: Dependency) -> bool:
        started = self.succeeded.union(
            replica for replica in self.running if self.current[replica].ready
        )
        return sum(quorum.met_by(started) for quorum in dependency.quorums) >= dependency.count

    def _is_open(self, gate: Gate) -> bool:
        if gate.until_started:
            return self.started.issuperset(gate.peers)
        return all(
            peer in self.ended or ((pod := self.current.get(peer)) and pod.address)
            for peer in gate.peers
        )

    def _at(self, stage: Stage) -> frozenset[Replica]:
        # Once a job has ended, its pods' exits are our own doing.
        if self.state.phase.final and stage is Stage.SUCCEEDED:
            return frozenset()
        return frozenset(
            replica
            for replica, pod in self.current.items()
            if pod.stage is stage and pod.disruption is None
        )

    def _wanted(self, replicas: frozenset[Replica]) -> frozenset[Replica]:
        if self.state.sizes == self.job.sizes:
            return replicas
        return frozenset(filter(self._wants, replicas))

    def _wants(self, replica: Replica) -> bool:
        # An invalid manifest says nothing of its replicas, so all that exist are kept.
        return self.job.blocked is not None or self.job.has(replica)
