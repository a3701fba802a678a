"""What a job asks for, in terms that hold for every kind and both runtimes."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from itertools import takewhile
from typing import Any, NamedTuple

from propcache import cached_property

from .cause import Obstacle
from .replica import Replica, replicas_of
from .settings import Settings

Json = dict[str, Any]

# A label on the jobs that were typed as flags, so that messages can speak in flags too.
FROM_FLAGS = "oarlock/from-flags"


@dataclass(frozen=True, slots=True)
class Quorum:
    """At least `count` of `members`."""

    members: frozenset[Replica]
    count: int

    @classmethod
    def all_of(cls, members: Collection[Replica]) -> "Quorum":
        return cls(frozenset(members), len(members))

    def met_by(self, replicas: Set[Replica]) -> bool:
        return len(self.members & replicas) >= self.count


class Gate(NamedTuple):
    """The peers that a role's pods wait for before their own containers start."""

    peers: tuple[Replica, ...]
    # Peers that all wait for each other can only wait for addresses.
    until_started: bool = True
    # The peers must pass their readiness probes too.
    until_ready: bool = False
    # The init container that waits, and after how many seconds it fails.
    container: str = "wait-for-peers"
    timeout: int | None = None


@dataclass(frozen=True, slots=True)
class Dependency:
    """A role's pods are not created before `count` of these quorums have started."""

    quorums: tuple[Quorum, ...]
    count: int
    # Nor before these replicas have succeeded.
    succeeded: frozenset[Replica] = frozenset()


class Rerun(Enum):
    """When a role runs again although all of its replicas have succeeded."""

    ALWAYS = auto()
    # At a restart of the group, but not when a suspended job is resumed.
    AT_RESTART = auto()
    NEVER = auto()


@dataclass(frozen=True, slots=True)
class Role:
    name: str
    replicas: int
    template: Json
    # The containers whose exit is the replica's result. The others are sidecars.
    main_containers: tuple[str, ...]
    # The pod's own restartPolicy. Anything but Never leaves crashes to the kubelet.
    pod_restart: str = "Never"
    # A server never ends by itself, so nobody waits for it to.
    is_server: bool = False
    # If its template has no command, its pods get one that only waits.
    idles: bool = False
    # The job cannot succeed once one of these replicas has failed, even if that is tolerated.
    must_succeed: bool = False
    # Once the job's success condition is met, its loss changes nothing.
    optional_at_end: bool = False
    # A sidecar that fails restarts the replica. Otherwise the replica fails when it ends.
    restarts_sidecars: bool = False
    gate: Gate | None = None
    after: Dependency | None = None
    rerun: Rerun = Rerun.ALWAYS

    @property
    def members(self) -> tuple[Replica, ...]:
        return replicas_of(self.name, self.replicas)

    @property
    def has_command(self) -> bool:
        """The agent needs one, since it cannot know the image's entrypoint."""
        return self.idles or bool(self.main_container(self.template["spec"]).get("command"))

    def main_container(self, pod_spec: Json) -> Json:
        """The first main container, in the role's template or in one of its pods."""
        containers: list[Json] = pod_spec["containers"]
        return next(c for c in containers if c["name"] in self.main_containers)


class Trigger(Enum):
    FAILED = auto()
    EVICTED = auto()
    DELETED = auto()
    PENDING = auto()
    CRASH_LOOP = auto()
    ROLE_COMPLETED = auto()


DISRUPTIONS = frozenset({Trigger.EVICTED, Trigger.DELETED})
LOSSES = DISRUPTIONS | {Trigger.FAILED}


class Response(Enum):
    RESTART_GROUP = auto()
    RESTART_ROLE = auto()
    RESTART_REPLICA = auto()
    TOLERATE = auto()
    FAIL = auto()
    ABORT = auto()
    TERMINATE = auto()
    COMPLETE = auto()


RESTARTS = (Response.RESTART_GROUP, Response.RESTART_ROLE, Response.RESTART_REPLICA)


@dataclass(frozen=True, slots=True)
class PolicyRule:
    """When one of `triggers` happens to a replica of `role`, give `response` after `delay`."""

    role: str
    triggers: frozenset[Trigger]
    response: Response
    # The manifest's own words for this policy, quoted when it ends the job.
    source: str = ""
    exit_codes: Collection[int] | None = None
    # `exit_codes` are those of the container, even where a launcher reports its trainer's.
    launcher_codes: bool = False
    # A crash that the kubelet restarts in place is a failure too.
    in_place: bool = False
    # CRASH_LOOP: how many container restarts, summed over the role.
    restarts: int = 0
    delay: float = 0.0
    # The rule applies only while the job has spent fewer retries than this.
    until_retries: int | None = None
    # The restart spends no retry.
    free: bool = False
    # The kind's word for a job that this rule ends, as the `reason` of a condition.
    reason: str = ""


class RetryLimit(NamedTuple):
    allowed: int
    source: str
    # The kubelet's restarts count too: summed over the pods, or only those of the worst.
    sums_restarts: bool = True
    # As a policy rule's.
    reason: str = ""


class CleanPodPolicy(StrEnum):
    """What happens to a job's pods after its end."""

    STOP = "Stop"
    NONE = "None"
    RUNNING = "Running"
    ALL = "All"


class Terms(NamedTuple):
    """The rules of upstream's controller that take the place of a job's own."""

    succeeds_when: tuple[Quorum, ...]
    policy_rules: tuple[PolicyRule, ...]


@dataclass(frozen=True)
class Job:
    name: str
    namespace: str
    uid: str = ""
    settings: Settings = field(default_factory=Settings)
    roles: Mapping[str, Role] = field(default_factory=dict)
    leader: Replica | None = None
    # The replica that holds the group together: losing it restarts everyone.
    anchor: Replica | None = None
    runs_when: tuple[Quorum, ...] = ()
    succeeds_when: tuple[Quorum, ...] = ()
    # The first that matches wins.
    policy_rules: tuple[PolicyRule, ...] = ()
    # Whether replicas can be added and removed without a new attempt.
    resizable: bool = False
    # The setting of that name, or what the kind puts in its place.
    finish_grace: float = 0.0
    retry_limit: RetryLimit | None = None
    deadline: float | None = None
    ttl: float | None = None
    cleanup: CleanPodPolicy = CleanPodPolicy.STOP
    # Why the job is held back, when it is.
    suspended: str | None = None
    # Why its manifest cannot be loaded: it is invalid, or an object that it names is missing.
    # Such a job has no roles.
    blocked: Obstacle | None = None
    # How upstream would end it, if that differs.
    upstream_terms: Terms | None = None

    @cached_property
    def as_adopted(self) -> "Job":
        """The job during an attempt that upstream began. Upstream stops no pod unasked."""
        if not (terms := self.upstream_terms):
            return self
        return replace(
            self,
            succeeds_when=terms.succeeds_when or self.succeeds_when,
            policy_rules=terms.policy_rules,
            finish_grace=0.0,
            cleanup=CleanPodPolicy.NONE if self.cleanup is CleanPodPolicy.STOP else self.cleanup,
        )

    @cached_property
    def crash_loop_roles(self) -> frozenset[str]:
        """The roles whose own policy says how often the kubelet may restart them."""
        rules = self.policy_rules
        return frozenset(rule.role for rule in rules if Trigger.CRASH_LOOP in rule.triggers)

    @cached_property
    def roles_restarted_whole(self) -> frozenset[str]:
        rules = self.policy_rules
        return frozenset(rule.role for rule in rules if rule.response is Response.RESTART_ROLE)

    @cached_property
    def replicas(self) -> tuple[Replica, ...]:
        return tuple(replica for role in self.roles.values() for replica in role.members)

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return {name: role.replicas for name, role in self.roles.items()}

    @cached_property
    def shape(self) -> str:
        return ",".join(f"{name}={count}" for name, count in self.sizes.items())

    def has(self, replica: Replica) -> bool:
        return replica.index < self.sizes.get(replica.role, 0)

    def rank(self, replica: Replica) -> int:
        """The replica's number in the whole job: the leader's role first, and servers last."""
        first = self.leader and self.leader.role
        roles = sorted(self.roles.values(), key=lambda role: (role.name != first, role.is_server))
        earlier = takewhile(lambda role: role.name != replica.role, roles)
        return sum(role.replicas for role in earlier) + replica.index

    def gate_of(self, replica: Replica) -> Gate | None:
        gate = self.roles[replica.role].gate
        return None if gate and gate.until_started and replica in gate.peers else gate

    def replaces_alone(self, replica: Replica) -> bool:
        """Whether this replica can get a new pod, and so a new address, while its peers run on.

        That is so if any policy rule that can be reached restarts just the replica or its role.
        The first matching rule wins, so a rule for every exit code hides its triggers from the
        rules after it; `undecided` holds the losses that no rule has hidden yet.
        """
        if replica == self.anchor:
            return False
        undecided = set(LOSSES)
        for policy in self.policy_rules:
            if policy.role != replica.role:
                continue
            reachable = policy.triggers - (LOSSES - undecided)
            if reachable and policy.response in {Response.RESTART_REPLICA, Response.RESTART_ROLE}:
                return True
            if policy.exit_codes is None and policy.until_retries is None:
                undecided -= policy.triggers
        return False
