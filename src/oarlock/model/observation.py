"""What a runtime sees of a job. Times are seconds since the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from .agent import Agent
from .cause import Cause, Obstacle
from .failure import Failure, LogSummary
from .replica import Replica

# The reason of an exit with 0 that only answered a signal to stop.
STOPPED = "Stopped"


class Stage(Enum):
    """Where a replica's main containers are, whatever its sidecars do."""

    PENDING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Exit:
    """How a replica ended. A pod that its node turned away has no code."""

    code: int | None
    at: float | None = None
    reason: str = ""
    # The last lines of its log, and what they say.
    log: str = ""
    failure: Failure = field(default_factory=Failure)
    init_container: str | None = None
    sidecar: str | None = None
    memory_limit: str | None = None
    # The pod's own `status.message`, when the kubelet ended it for passing a limit.
    pod_message: str = ""


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod as its kubelet shows it. What its agent says is apart, in `Observation.agents`."""

    name: str
    uid: str
    replica: Replica
    # From its label, which follows a restart in place only some time later.
    attempt: int = 0
    stage: Stage = Stage.PENDING
    created_at: float = 0.0
    node: str | None = None
    address: str | None = None
    priority: int = 0
    # Some container may still run, or start.
    alive: bool = True
    # Passes its readiness probes, if it runs.
    ready: bool = True
    # The `shape` of its job when it was made, if we made it.
    shape: str = ""
    # Another controller made it.
    foreign: bool = False
    # Waits at its gate for a Release.
    held: bool = False
    # Has had its Release, and is still at the gate.
    ignores_release: bool = False
    # A Stop has reached it.
    stopped: bool = False
    # Set once it is being deleted: when its grace period ends.
    deletion_deadline: float | None = None
    force_deleted: bool = False
    # The finalizers that hold up its deletion.
    finalizers: tuple[str, ...] = ()
    # Why the cluster, and not the program, ended it.
    disruption: str | None = None
    disruption_cause: Cause = Cause.EVICTED
    # The end of its current run, or of its last while the kubelet holds it in back-off.
    exit: Exit | None = None
    container_restarts: int = 0
    obstacle: Obstacle | None = None
    # The last failure of a main container that the kubelet has restarted, or will.
    last_crash: Exit | None = None
    # The kubelet has had its last word on it. Until then an exit with 0 may yet turn out to be
    # the answer to an eviction.
    settled: bool = True
    # The sidecars that still run, and the first that failed and that the kubelet leaves dead.
    sidecars: tuple[str, ...] = ()
    failed_sidecar: Exit | None = None
    # The peers' addresses that are written into its /etc/hosts.
    pinned: frozenset[str] = frozenset()
    # When its node went silent. A time that lies ahead: when to conclude that, if nothing changes.
    unreachable_at: float | None = None
    # How long after that Kubernetes evicts it. None is never.
    toleration: float | None = None
    # The health signal that its node shows, such as a GPU error.
    node_problem: str | None = None
    has_agent: bool = False
    # It has secrets, so its log is read only as its agent has masked it.
    masked: bool = False
    # If its agent can restart in place: the `template_digest` that the pod was made from.
    template: str | None = None


class Stray(NamedTuple):
    """A pod that may still run as one of this job's ranks, and that the job does not own.

    It belongs to an earlier job of the same name, or has lost its owner.
    """

    name: str
    # The pod is being deleted, or the garbage collector will see to that.
    leaving: bool


@dataclass(frozen=True, slots=True)
class Observation:
    pods: Sequence[Pod] = ()
    # Read from the source just now, not from a cache that may lag.
    live: bool = False
    # While false, no pod is created.
    admitted: bool = True
    # What holds back the job as a whole.
    obstacle: Obstacle | None = None
    # Why the last pod of a role could not be created.
    create_errors: Mapping[str, Obstacle] = field(default_factory=dict)
    # A sentence about how this runtime runs the job, for the message of a live job.
    note: str | None = None
    # By pod UID: what the logs that were just read say, and what agents have said.
    logs: Mapping[str, LogSummary] = field(default_factory=dict)
    agents: Mapping[str, Agent] = field(default_factory=dict)
    # Since when this runtime has listened for agents, and since when with today's certificate.
    listens_since: float = 0.0
    certified_since: float = 0.0
    # Why this runtime cannot give the job an agent.
    no_agents: str = ""
    # The job runs on this machine, where every exit is seen at once.
    local: bool = False
    # Another job that comes first, and that needs the room that this one's pods hold.
    yields_to: str | None = None
    # The replicas ran PyTorch, and none connected to the master. False where that cannot be seen.
    never_met: bool = False
    strays: Sequence[Stray] = ()
    # A replica with no pod, and no record of one, may have had one that this runtime never saw.
    may_have_missed_pods: bool = False
    # The user has asked for the end of the current attempt.
    restart_asked: bool = False
    # The user has asked for the end of the job.
    cancel_asked: bool = False
    # The user has interrupted a local run.
    interrupted: bool = False
