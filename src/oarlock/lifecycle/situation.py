"""The questions that the rules ask, once blame has been worked out from the facts."""

from propcache import cached_property

from oarlock.agent import protocol
from oarlock.model.cause import Cause, Trait
from oarlock.model.failure import Symptom
from oarlock.model.job import LOSSES, Response, RetryLimit
from oarlock.model.member import Member
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica
from oarlock.model.state import Phase
from .blame import Incident, answer_at, find_incidents
from .facts import Facts
from .nodes import NOTICE_TIME
from .trial import failed_on_trial, stalled_on_trial

# For a job with no limit, whose restart rests on an exit code that only its log gives.
LOG_CODE_LIMIT = RetryLimit(3, "an exit code that is read from a log allows 3 without backoffLimit")
# With the back-off between them, this many rejections take eight minutes.
MAX_REJECTIONS = 10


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
        cuts_short = self.due(self.finish_by) and (self.unfinished or self.job.blocked)
        gives_up = cuts_short or self.due(self.deadline_at)
        restarted = (self.state.attempt and not self.launched) or any(
            replica.role in self.job.roles_restarted_whole and self.job.has(replica)
            for replica in self.state.replaced.keys() - self.launched
        )
        # Agents that wait count as launched, while the old pod of another replica may still run.
        waiting = (member.held and member.reuses_pod for member in self.current.values())
        in_part = len(self.launched) < len(self.job.replicas) and any(waiting)
        starts_again = (restarted or in_part) and self.may_launch
        # What an agent reports comes through no cache. But victims alone call for others' logs.
        from_agent = (i.member and i.member.phase == protocol.FAILED for i in self.incidents)
        skip = all(from_agent) and not self.awaits_culprit
        answers = not skip and any(
            self.due(answer_at(i, self, patient=False)) for i in self.incidents
        )
        if self.ahead or answers or gives_up or starts_again:
            return True
        return bool(self.must_give_way or self.unaccounted or self.replica_is_down)

    @property
    def replica_is_down(self) -> bool:
        if self.state.phase is not Phase.RUNNING or self.enough_started or self.incidents:
            return False
        # Replicas that a scale-up has added are awaited, and that is no restart.
        down = (pod for replica, pod in self.pods.items() if replica not in self.started)
        return any(pod.exit or pod.container_restarts for pod in down)

    def answered_by(self, *responses: Response) -> list[Incident]:
        """The incidents that call for one of these, and have no delay left to wait out."""
        called = (i for i in self.incidents if i.policy.response in responses)
        return [i for i in called if not i.policy.delay or self.due(answer_at(i, self))]

    @property
    def done(self) -> bool:
        if self.job.blocked and any(pod.stage is Stage.FAILED for pod in self.pods.values()):
            return False
        if self.calls_for(Response.COMPLETE):
            return self.blamed.trigger in LOSSES or not self.lost
        if self.unaccounted and self.goal_reached_at is not None:
            return not self.lost
        return self.due(self.finish_by) and not self.lost and not self.settling

    @property
    def required_replica_failed(self) -> bool:
        return any(self.job.roles[replica.role].must_succeed for replica in self.failed | self.lost)

    @property
    def cannot_finish(self) -> bool:
        """Whoever has yet to finish depends on replicas that have failed."""
        if not self.failed or self.settling:
            return False
        return not any(r in self.launched or r.role in self.creatable for r in self.unfinished)

    @property
    def resized(self) -> bool:
        if self.job.resizable:
            return False
        # Pods can be older than the first status that names them.
        shapes = {pod.shape for pod in self.pods.values()} - {"", self.job.shape}
        return bool(shapes) or self.state.sizes not in ({}, self.job.sizes)

    @cached_property
    def unaccounted(self) -> list[Replica]:
        """Replicas that may have had a pod in this attempt, although the state records none.

        Pods that the state does not name mean that it was wiped, or that the last operator died
        before it stored them. If they have got under way, a new pod would join them as a lone rank.
        """
        state, job = self.state, self.job
        if not self.seen.may_have_missed_pods or state.phase is Phase.RUNNING or state.replaced:
            return []
        unrecorded = (m for r, m in self.current.items() if m.pod.shape and r not in state.launched)
        if not any(
            m.stage is not Stage.PENDING or m.pod.deletion_deadline or m.attempt > state.attempt
            for m in unrecorded
        ):
            return []
        absent = (r for r in job.replicas if r not in self.launched and r.role in self.creatable)
        return [replica for replica in absent if not job.replaces_alone(replica)]

    @property
    def half_restarted(self) -> bool:
        """The state was wiped in a restart in place, which only some of the agents have made."""
        restarted = (m for m in self.ahead if m.reuses_pod)
        with_peers = any(not self.job.replaces_alone(member.replica) for member in restarted)
        return with_peers and len({member.attempt for member in self.current.values()}) > 1

    @cached_property
    def beyond_repair(self) -> Pod | None:
        """A failed pod of an adopted job that we cannot serve, and so cannot start again."""
        if not (self.adopted and self.job.blocked):
            return None
        pods = [pod for _, pod in sorted(self.pods.items())]
        failed = [p for p in pods if p.stage is Stage.FAILED and p.exit and not p.deletion_deadline]
        # While others run, one that was killed is worth a restart once the manifest is mended.
        if any(pod.alive for pod in pods):
            failed = [pod for pod in failed if pod.exit and 0 < (pod.exit.code or 0) < 128]
        return next(iter(failed), None)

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

    @property
    def retry_limit(self) -> RetryLimit | None:
        from_log = self._due and self.blamed.code_from_log
        return self.job.retry_limit or (LOG_CODE_LIMIT if from_log else None)

    def over_limit(self, more: int = 0) -> bool:
        limit = self.retry_limit
        return limit is not None and self.retries_spent + more > limit.allowed

    @property
    def awaits_culprit(self) -> bool:
        return bool(self.incidents and self.incidents[0].wait)

    @property
    def always_rejected(self) -> bool:
        pod = self.pods.get(self.blamed.replica)
        if not (pod and pod.disruption and pod.disruption_cause is Cause.NODE_REJECTED):
            return False
        earlier = [(end.cause, end.node) for end in self.state.history[1 - MAX_REJECTIONS :]]
        return earlier.count((Cause.NODE_REJECTED, pod.node)) == MAX_REJECTIONS - 1

    @property
    def always_gpu_faults(self) -> bool:
        earlier = [end.cause for end in self.state.history[1 - MAX_REJECTIONS :]]
        is_fault = self.blamed.failure.symptom is Symptom.GPU_FAULT
        return is_fault and earlier.count(Cause.GPU_FAULT) == MAX_REJECTIONS - 1

    @cached_property
    def failed_in_place(self) -> list[Member]:
        """The members whose restart in place has turned out badly."""
        if self.incidents:
            return failed_on_trial(self, self.blamed) if self._due else []
        return stalled_on_trial(self)

    @cached_property
    def refundable(self) -> Member | None:
        """The member that shows that the last retry was spent on a victim of the cluster."""
        last = self.state.last_end
        charged = last and last.cause.has(Trait.UNEXPLAINED)
        if not (last and charged and self.state.retries and last.replica not in self.failed):
            return None
        for member in self.members:
            silent_at = self.is_unreachable(member.pod) and member.pod.unreachable_at
            at = silent_at or (member.disruption and self.now)
            if at and member.began_at <= last.at and at <= last.at + 2 * NOTICE_TIME:
                return member
        return None

    @cached_property
    def has_run(self) -> bool:
        """This attempt may have done work, which giving up its pods would lose."""
        if self.state.phase is Phase.RUNNING or self.state.replaced or self.ended:
            return True
        return self.in_stages or any(pod.container_restarts for pod in self.pods.values())

    @cached_property
    def partly_placed(self) -> bool:
        """Some pods hold room on nodes, and the others find none."""
        pods = self.pods.values()
        obstacles = (*self.seen.create_errors.values(), *(pod.obstacle for pod in pods))
        causes = {obstacle.cause for obstacle in obstacles if obstacle}
        # Under a quota, a pod holds its share from its creation.
        holds = any(pod.node or Cause.QUOTA in causes for pod in pods)
        return holds and not causes.isdisjoint((Cause.UNSCHEDULABLE, Cause.QUOTA))

    @property
    def placement_ends_at(self) -> float | None:
        timeout = self.job.settings.placement_timeout
        launched_at = self.state.launched_at
        return None if timeout is None or launched_at is None else launched_at + timeout

    @property
    def must_give_way(self) -> bool:
        timed_out = self.due(self.placement_ends_at) and self.partly_placed
        asked = self.seen.yields_to and self.current
        return bool(timed_out or asked) and not (self.has_run or self.stale or self.adopted)
