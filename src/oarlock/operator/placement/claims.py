"""Makes our jobs take turns where they would block each other with part of their pods.

The default scheduler and a quota both take pods one by one. So two jobs can each get half of
what they need, and wait for ever. And a job that restarts frees its devices for a moment, in
which the pending pods of another job take them.

Every job that lacks room, or has just lost its pods, has a claim here; an ordinary job has none.
Claims are in one order: jobs that may not yield, then higher priority, then greater age. A job
yields only to one that is ahead of it, so the first never does, and somebody always gets on.

Having yielded, a job makes no pods while one ahead still lacks what it would take. That hold
expires, since the job ahead may never fit, and doubles if it has to be repeated. It follows from
the stored history, and the claims from the pods, so a new operator comes to the same answers.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from propcache import cached_property

from oarlock.lifecycle.situation import Situation
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.job import Job, Json
from oarlock.model.observation import Observation
from oarlock.model.podspec import pod_requests
from oarlock.model.state import Phase, State
from oarlock.model.text import parse_time
from oarlock.pods.build import Builder

# A scheduler's verdict can be out of date, so a deadlock must stand this long.
PATIENCE = 3.0
# How long after its attempt ended a job has the first right to the room that it left.
RESERVED_FOR = 60.0
FIRST_HOLD, LONGEST_HOLD = 60.0, 600.0
# A new operator has seen the jobs ahead within this time.
WARM_UP = 5.0

K = TypeVar("K", bound=Hashable)


class Precedence(NamedTuple):
    """The least comes first."""

    may_yield: bool
    negated_priority: float
    created_at: float
    name: str


class Claim(NamedTuple):
    """Room is named by resource, such as nvidia.com/gpu, or is a namespace's quota."""

    precedence: Precedence
    node_selector: Mapping[str, str]
    needs: frozenset[str]
    holds: frozenset[str]
    lacks: frozenset[str]
    nodes: frozenset[str]
    # The nodes of its last attempt, while it has the first right to them.
    vacated: frozenset[str]

    def competes_with(self, other: "Claim", room: frozenset[str]) -> bool:
        """Jobs that select different nodes can still share a quota."""
        if not room:
            return False
        theirs = other.node_selector
        apart = any(theirs.get(key, value) != value for key, value in self.node_selector.items())
        return not apart or any(map(_is_quota, room))

    def deadlocks(self, other: "Claim") -> bool:
        """Each holds some of what the other lacks."""
        ours, theirs = self.holds & other.lacks, other.holds & self.lacks
        return self.competes_with(other, ours) and self.competes_with(other, theirs)

    def ahead_among(self, claims: Iterable["Claim"]) -> Iterator["Claim"]:
        return (other for other in claims if other.precedence < self.precedence)


class Claims(Generic[K]):
    """The claims of all jobs.

    A long queue of jobs that have nothing yet must not be searched at every pass. So those that
    hold room on a node, or have just left some, are kept apart as `holders`.
    """

    def __init__(self, wake: Callable[[K], None]) -> None:
        self.all: dict[K, Claim] = {}
        self.holders: dict[K, Claim] = {}
        self._wake = wake
        # The jobs to wake when the claim of the job of this name shrinks.
        self._waiting: dict[str, set[K]] = {}
        self._first_asked: float | None = None

    def in_the_way_of(self, claim: Claim) -> Mapping[K, Claim]:
        """The jobs that may hold what `claim` lacks. A pod holds its quota even without a node."""
        return self.all if claim.holds and any(map(_is_quota, claim.lacks)) else self.holders

    def warm_at(self, now: float) -> float:
        self._first_asked = self._first_asked or now
        return self._first_asked + WARM_UP

    def wait_for(self, rival: Claim, key: K) -> None:
        self._waiting.setdefault(rival.precedence.name, set()).add(key)

    def claim(self, key: K, claim: Claim) -> None:
        old = self.all.get(key)
        if claim == old:
            return
        self.all[key] = claim
        self.holders.pop(key, None)
        if claim.nodes or claim.vacated or (claim.holds and any(map(_is_quota, claim.lacks))):
            self.holders[key] = claim
        if claim.holds or claim.vacated:
            for behind, other in self.in_the_way_of(claim).items():
                conflicts = claim.vacated & other.nodes or claim.deadlocks(other)
                if conflicts and claim.precedence < other.precedence:
                    self._wake(behind)
        if old and (old.lacks != claim.lacks or old.vacated != claim.vacated):
            self._release(old)

    def withdraw(self, key: K) -> None:
        if old := self.all.pop(key, None):
            self.holders.pop(key, None)
            self._release(old)

    def _release(self, claim: Claim) -> None:
        for key in self._waiting.pop(claim.precedence.name, ()):
            self._wake(key)


class Claimant(Generic[K]):
    """One job's standing among the others. `check_at` is when that may change by itself."""

    def __init__(self, claims: Claims[K], key: K, builder: Builder, manifest: Json) -> None:
        self.check_at: float | None = None
        self._claims, self._key, self._builder, self._job = claims, key, builder, builder.job
        self._created: str | None = manifest["metadata"].get("creationTimestamp")
        self._queued = bool(builder.workload.kind.queue(manifest))
        # What the job last lacked, and when it stopped lacking that.
        self._lacked: frozenset[str] = frozenset()
        self._found_room_at: float | None = None
        self._deadlocked_at: float | None = None

    def consider(self, state: State, seen: Observation, now: float) -> Observation:
        """Update the job's claim, and add to `seen` whether it must yield or wait."""
        self.check_at = None
        old = self._claims.all.get(self._key)
        warm_at = self._claims.warm_at(now)
        if state.phase not in (Phase.CREATED, Phase.RESTARTING):
            self._claims.withdraw(self._key)
            self._lacked = frozenset()
            return seen
        lacks = _lacks(self._job, seen)
        if not (lacks or old or state.history):
            return seen
        if lacks:
            self._lacked, self._found_room_at = lacks, None
        else:
            self._found_room_at = self._found_room_at or now
        situation = Situation(self._job, state, seen, now)
        claim = self._claim(situation, lacks, old)
        self._claims.claim(self._key, claim)
        if not claim.precedence.may_yield or not seen.admitted:
            return seen
        if rival := self._deadlocked_with(claim, now) or self._displaced(claim, now):
            seen = replace(seen, yields_to=rival.precedence.name)
        wait = self._wait_after_yielding(claim, situation, warm_at) or self._wait_for_restart(claim)
        return replace(seen, admitted=False, obstacle=wait) if wait else seen

    def _claim(self, situation: Situation, lacks: frozenset[str], old: Claim | None) -> Claim:
        current = situation.pods.values()
        # Pods carry the priority, so between attempts it is remembered, or taken as the lowest.
        known = old.precedence.negated_priority if old else float("inf")
        priority = min((-pod.priority for pod in situation.seen.pods), default=known)
        may_yield = not (situation.has_run or self._is_scheduled_as_one)
        placed = {pod.replica.role for pod in current if pod.node and pod.alive}
        holds = {name for role in placed for name in self._requests[role]}
        quota = {_quota(self._job)}
        return Claim(
            precedence=Precedence(
                may_yield, priority, parse_time(self._created) or 0.0, str(self._key)
            ),
            node_selector=self._node_selector,
            needs=frozenset(quota.union(*self._requests.values())),
            holds=frozenset(holds | quota if current else ()),
            lacks=lacks,
            nodes=frozenset(pod.node for pod in current if pod.node),
            vacated=self._vacated(situation, old),
        )

    def _vacated(self, situation: Situation, old: Claim | None) -> frozenset[str]:
        state = situation.state
        if state.phase is not Phase.RESTARTING or not state.history:
            return frozenset()
        last = state.history[-1]
        placed = sum(pod.node is not None for pod in situation.pods.values())
        over = situation.due(last.at + RESERVED_FOR) or placed == len(self._job.replicas)
        if over or last.cause is Cause.PARTLY_PLACED:
            return frozenset()
        self._check_by(last.at + RESERVED_FOR)
        nodes = frozenset(filter(None, [last.node, *(m.pod.node for m in situation.stale)]))
        return nodes | old.vacated if old else nodes

    def _deadlocked_with(self, claim: Claim, now: float) -> Claim | None:
        others = self._claims.in_the_way_of(claim).values() if claim.lacks and claim.holds else ()
        rivals = list(filter(claim.deadlocks, claim.ahead_among(others)))
        self._deadlocked_at = (self._deadlocked_at or now) if rivals else None
        if self._deadlocked_at is None:
            return None
        if now < self._deadlocked_at + PATIENCE:
            self._check_by(self._deadlocked_at + PATIENCE)
            return None
        return _first(rivals)

    def _displaced(self, claim: Claim, now: float) -> Claim | None:
        """The restarting job, if any, whose room this one has just got after waiting for it."""
        if not claim.nodes or now > (self._found_room_at or now) + 2 * PATIENCE:
            return None
        ahead = claim.ahead_among(self._claims.holders.values())
        taken = frozenset(name for name in self._lacked & claim.holds if not _is_quota(name))
        return _first([o for o in ahead if o.vacated & claim.nodes and o.needs & taken])

    def _wait_after_yielding(
        self, claim: Claim, situation: Situation, warm_at: float
    ) -> Obstacle | None:
        history, now = situation.state.history, situation.now
        yields = list(takewhile(lambda end: end.cause is Cause.PARTLY_PLACED, reversed(history)))
        if not yields or situation.launched:
            return None
        until = yields[0].at + min(FIRST_HOLD * 2 ** (len(yields) - 1), LONGEST_HOLD)
        if now >= until:
            return None
        rivals = [
            other
            for other in claim.ahead_among(self._claims.all.values())
            if claim.competes_with(
                other, claim.needs & (other.needs if other.vacated else other.lacks)
            )
        ]
        # Wait for the job just ahead. That finds room last, so a long queue causes few wake-ups.
        if rival := max(rivals, key=lambda other: other.precedence, default=None):
            self._claims.wait_for(rival, self._key)
            self._check_by(until)
            return Obstacle(
                Cause.PARTLY_PLACED, f"held back until {rival.precedence.name} has found room"
            )
        if now < warm_at:
            self._check_by(warm_at)
            return Obstacle(Cause.PARTLY_PLACED, "held back until the jobs ahead have found room")
        return None

    def _wait_for_restart(self, claim: Claim) -> Obstacle | None:
        """A quota is taken by creating a pod, so here the room can be kept instead of won back."""
        quota = _quota(self._job)
        if quota not in self._lacked:
            return None
        ahead = claim.ahead_among(self._claims.holders.values())
        rival = _first([o for o in ahead if o.vacated and quota in o.needs and not o.lacks])
        if rival is None:
            return None
        self._claims.wait_for(rival, self._key)
        return Obstacle(
            Cause.QUOTA,
            f"the namespace's quota is kept for {rival.precedence.name}, which restarts",
        )

    def _check_by(self, moment: float) -> None:
        self.check_at = min(self.check_at or moment, moment)

    @cached_property
    def _specs(self) -> Mapping[str, Json]:
        return {name: role.template["spec"] for name, role in self._job.roles.items()}

    @cached_property
    def _requests(self) -> Mapping[str, frozenset[str]]:
        return {role: frozenset(pod_requests(spec)) for role, spec in self._specs.items()}

    @cached_property
    def _node_selector(self) -> Mapping[str, str]:
        """What all of its roles select."""
        selectors = [set((spec.get("nodeSelector") or {}).items()) for spec in self._specs.values()]
        return dict(set.intersection(*selectors)) if selectors else {}

    @cached_property
    def _is_scheduled_as_one(self) -> bool:
        """Kueue or a gang scheduler decides when it runs. Any other scheduler may be one."""
        usual = {None, "default-scheduler"}
        if self._builder.workload.scheduler and not self._builder.config.has_volcano:
            usual.add("volcano")
        named = {spec.get("schedulerName") or None for spec in self._specs.values()}
        return self._queued or self._builder.gang is not None or not named <= usual


def _lacks(job: Job, seen: Observation) -> frozenset[str]:
    unplaced = (pod for pod in seen.pods if pod.obstacle and pod.deletion_deadline is None)
    lacks = {name for pod in unplaced if pod.obstacle for name in pod.obstacle.lacks}
    # A node without the device is often short of CPU as well, which is beside the point.
    lacks = {name for name in lacks if "/" in name} or lacks
    if any(error.cause is Cause.QUOTA for error in seen.create_errors.values()):
        lacks.add(_quota(job))
    return frozenset(lacks)


def _first(claims: list[Claim]) -> Claim | None:
    return min(claims, key=lambda claim: claim.precedence, default=None)


def _quota(job: Job) -> str:
    return f"quota of {job.namespace}"


def _is_quota(room: str) -> bool:
    return room.startswith("quota of ")
