"""What a log says about a failure, as data. `diagnosis` reads logs into these."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from .replica import Replica

# Exit codes: those of an uncaught exception in Python and in C++, and that of SIGKILL.
EXCEPTION_CODES = (1, 134)
KILLED = 137


class Symptom(Enum):
    # The log names no error.
    UNKNOWN = auto()
    OWN_ERROR = auto()
    GPU_MEMORY = auto()
    GPU_FAULT = auto()
    SHARED_MEMORY = auto()
    LOST_PEER = auto()
    TIMED_OUT = auto()
    # What the rank that holds its peers up says, and they say too.
    AMBIGUOUS = auto()
    # The launcher got a signal, and passed it on.
    TOLD_TO_STOP = auto()
    # The log could not be read, and the launcher's report fills the termination message.
    UNREAD = auto()

    @property
    def waits(self) -> bool:
        return self in (Symptom.LOST_PEER, Symptom.TIMED_OUT)

    @property
    def may_be_a_victims(self) -> bool:
        return self.waits or self is Symptom.AMBIGUOUS


class Ended(NamedTuple):
    """One process, as its launcher reports it. 128 is added to a signal."""

    code: int
    rank: int | None = None
    local_rank: int | None = None
    host: str = ""

    @property
    def by_exception(self) -> bool:
        return self.code in EXCEPTION_CODES


class Waiter(NamedTuple):
    """A process that lost a peer or timed out."""

    rank: int | None
    where: str


@dataclass(frozen=True, slots=True)
class Failure:
    symptom: Symptom = Symptom.UNKNOWN
    # The exception, or with no exception the last line.
    error: str = ""
    # The lines that show it.
    excerpt: str = ""
    rank: int | None = None
    # The innermost frame of the user's own code, such as "train.py:12 in load_batch".
    where: str = ""
    # The trainer's exit code as its launcher reports it, with 128 added to a signal.
    exit_code: int | None = None
    # The process's number within its replica, which is all that some launchers give.
    local_rank: int | None = None
    # The log shows that the process has ended, even if its container still runs.
    fatal: bool = False
    # Where the process ran, if its launcher started it on another host.
    host: str = ""
    # The error is of a kind that a bad machine causes.
    of_machine: bool = False

    # About all of the replica's processes, for finding a culprit by elimination.
    waiters: tuple[Waiter, ...] = ()
    # The processes that the launcher names as failed, and as stopped by itself.
    failed: tuple[Ended, ...] = ()
    stopped: tuple[Ended, ...] = ()
    # How many the launcher has asked to stop, named or not.
    closing: int = 0

    @property
    def is_victim(self) -> bool:
        """Nothing shows that it failed for a reason of its own."""
        unexplained = self.symptom in (Symptom.TOLD_TO_STOP, Symptom.UNREAD)
        return unexplained or self.symptom.may_be_a_victims

    @property
    def hides_error(self) -> bool:
        """A launcher reports what looks like an exception, and the exception is not to be seen."""
        return self.symptom is Symptom.UNKNOWN and self.exit_code in EXCEPTION_CODES

    def subject(self, replica: Replica) -> str:
        """Who failed, to begin a sentence."""
        if self.rank is not None:
            return f"Rank {self.rank} ({replica})"
        if self.local_rank is not None:
            return f"Process {self.local_rank} of {replica}"
        return str(replica)


class LogSummary(NamedTuple):
    """What a log says for each way in which its container may end, since that can come later.

    A process that a signal ended did not die of an exception that it printed before.
    """

    exited: Failure
    signalled: Failure
    killed: Failure

    def failure(self, code: int | None) -> Failure:
        if code == KILLED:
            return self.killed
        return self.signalled if is_signal(code) else self.exited


def is_signal(code: int | None) -> bool:
    """Whether the exit code stands for a signal, other than the abort of an uncaught exception."""
    return code is not None and 128 < code <= 128 + 64 and code not in EXCEPTION_CODES
