"""The questions that the rules ask, once blame has been worked out from the facts."""

from functools import cached_property

from oarlock.lifecycle.blame import Incident, answer_at, find_incidents
from oarlock.lifecycle.facts import Facts
from oarlock.model.cause import Cause
from oarlock.model.job import LOSSES, Response
from oarlock.model.replica import Replica
from oarlock.model.state import Phase


class Situation(Facts):
    @cached_property
    def incidents(self) -> list[Incident]:
        return find_incidents(self)

    @cached_property
    def _due(self) -> list[Incident]:
        return [incident for incident in self.incidents if self.due(answer_at(incident, self))]

    @cached_property
    def lost(self) -> set[Replica]:
        """The replicas that failed or vanished, and that no rule has answered yet."""
        return {incident.replica for incident in self.incidents if incident.trigger in LOSSES}

    @property
    def blamed(self) -> Incident:
        return self._due[0]

    def calls_for(self, *responses: Response) -> bool:
        return bool(self._due) and self.blamed.policy.response in responses

    @property
    def needs_live_read(self) -> bool:
        """Whether the next step is destructive and the cache may be stale.

        The job and its pods come from separate watches, and either can be behind. A pod that is
        missing from the cache may just have been created, and one that looks busy may have
        succeeded. That is harmless for creating the first pods or for reporting progress. It is
        not for answering a failure, giving up on a replica, or starting an attempt while the last
        may still run, so those wait for a live read.
        """
        if self.seen.live:
            return False
        if self.state.phase is Phase.SUSPENDED:
            return bool(self.current)
        gives_up = self.due(self.deadline_at) or (self.due(self.finish_by) and self.unfinished)
        starts_again = self.state.attempt and not self.launched and self.may_launch
        return bool(self.lagging or self._due or gives_up or starts_again or self.replica_is_down)

    @property
    def replica_is_down(self) -> bool:
        if self.state.phase is not Phase.RUNNING or self.enough_started or self.incidents:
            return False
        # Replicas that a scale-up has added are awaited, and that is no restart.
        down = (pod for replica, pod in self.current.items() if replica not in self.started)
        return any(pod.exit or pod.container_restarts for pod in down)

    def answered_by(self, *responses: Response) -> list[Incident]:
        """The incidents that call for one of these, and have no delay left to wait out."""
        return [
            incident
            for incident in self.incidents
            if incident.policy.response in responses
            and (not incident.policy.delay or self.due(answer_at(incident, self)))
        ]

    @property
    def done(self) -> bool:
        if self.calls_for(Response.COMPLETE):
            return self.blamed.trigger in LOSSES or not self.lost
        return self.due(self.finish_by) and not self.lost

    @property
    def required_replica_failed(self) -> bool:
        return any(self.job.roles[replica.role].must_succeed for replica in self.failed | self.lost)

    @property
    def cannot_finish(self) -> bool:
        """Whoever has yet to finish depends on replicas that have failed."""
        return bool(self.failed) and not any(
            replica in self.launched or replica.role in self.creatable
            for replica in self.unfinished
        )

    @property
    def resized(self) -> bool:
        if self.job.resizable:
            return False
        # Pods can be older than the first status that names them.
        shapes = {pod.shape for pod in self.current.values()} - {"", self.job.shape}
        return bool(shapes) or self.state.sizes not in ({}, self.job.sizes)

    @property
    def never_started(self) -> bool:
        return not (self.state.attempt or self.state.launched or self.seen.pods)

    @property
    def invalid_manifest(self) -> str:
        blocked = self.job.blocked
        return blocked.detail if blocked and blocked.cause is Cause.INVALID else ""

    @property
    def invalid_object(self) -> str:
        errors = filter(None, (self.seen.obstacle, *self.seen.create_errors.values()))
        return next((error.detail for error in errors if error.cause is Cause.INVALID), "")

    @property
    def expires_at(self) -> float | None:
        if self.job.ttl is None or self.state.ended_at is None or self.state.cause is Cause.ABORTED:
            return None
        return self.state.ended_at + self.job.ttl

    @property
    def enough_started(self) -> bool:
        if self.state.phase is Phase.RUNNING and self.goal_reached_at is not None:
            return True  # Servers may go once the work is done.
        return all(quorum.met_by(self.started) for quorum in self.job.runs_when)

    def over_limit(self, more: int = 0) -> bool:
        limit = self.job.retry_limit
        return limit is not None and self.retries_spent + more > limit.allowed
