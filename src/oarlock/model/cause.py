"""Why a job is where it is. The values are stored in job status, so they never change."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Cause(StrEnum):
    # What a job waits for. A job that waits for several things reports the first of this list.
    INVALID = "Invalid"
    NODE_UNREACHABLE = "NodeUnreachable"
    STUCK_TERMINATING = "StuckTerminating"
    QUOTA = "Quota"
    REFUSED = "Refused"
    MISSING_OBJECT = "MissingObject"
    IMAGE_PULL = "ImagePull"
    GANG = "GangNotAdmitted"
    UNSCHEDULABLE = "Unschedulable"
    CRASH_LOOP = "CrashLoop"
    INIT_RUNNING = "InitContainerRunning"
    STARTING = "Starting"
    WAITING_FOR_PEER = "WaitingForPeer"
    NO_REPLICAS = "NoReplicas"

    # What ends an attempt.
    CRASHED = "Crashed"
    INIT_FAILED = "InitContainerFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    GPU_OUT_OF_MEMORY = "GpuOutOfMemory"
    OUT_OF_STORAGE = "OutOfStorage"
    SIDECAR_FAILED = "SidecarFailed"
    LEFT_EARLY = "LeftEarly"
    PEER_LOST = "PeerLost"
    PEER_TIMEOUT = "PeerTimeout"
    STALLED = "Stalled"
    RESTART_REQUESTED = "RestartRequested"
    NO_PYTHON = "NoPython"
    NODE_RESTARTED = "NodeRestarted"
    NODE_REJECTED = "NodeRejected"
    NODE_UNHEALTHY = "NodeUnhealthy"
    PARTLY_PLACED = "PartlyPlaced"
    EVICTED = "Evicted"
    DELETED = "Deleted"
    RESIZED = "Resized"
    SUSPENDED = "Suspended"
    POLICY = "Policy"

    # What ends a job.
    DEADLINE = "DeadlineExceeded"
    RETRIES_USED = "RetriesUsedUp"
    ABORTED = "Aborted"
    TERMINATED = "Terminated"
    INTERRUPTED = "Interrupted"

    # No failure.
    TRAINING = "Training"
    FINISHING = "Finishing"
    COMPLETED = "Completed"
    CUT_SHORT = "CutShort"
    NEVER_MET = "NeverMet"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """A later release may have stored a cause that this one lacks. It is kept as it is."""
        if not (isinstance(value, str) and value.isalnum()):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_ = unknown._value_ = value
        return unknown


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why a pod cannot start yet. `detail` names no replica, so all that share it make one line."""

    cause: Cause
    detail: str
    # The resources that the scheduler found too little of.
    lacks: frozenset[str] = frozenset()
