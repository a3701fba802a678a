"""What the end of a replica's log says about its failure."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from oarlock.model.text import one_line

EXCERPT_LINES = 20

_EXCEPTION = re.compile(r"\b\w+(Error|Exception): \S")
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by peer|ncclRemoteError|remote process exited|DistNetworkError"
    r"|RendezvousConnectionError|distributed service detected fatal"
)
_TIMED_OUT = re.compile(r"Timed out waiting \d+ms for|collective operation timeout")
_GPU_MEMORY = re.compile(r"(CUDA|HIP|XPU) out of memory")


class Symptom(Enum):
    # The log names no error.
    UNKNOWN = auto()
    OWN_ERROR = auto()
    GPU_MEMORY = auto()
    LOST_PEER = auto()
    TIMED_OUT = auto()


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

    @property
    def is_victim(self) -> bool:
        """It failed only because a peer did."""
        return self.symptom in (Symptom.LOST_PEER, Symptom.TIMED_OUT)


@lru_cache(maxsize=128)
def read_failure(log: str) -> Failure:
    lines = [line for line in log.splitlines() if re.search(r"\w", line)][-EXCERPT_LINES:]
    exception = next(filter(_EXCEPTION.search, reversed(lines[-8:])), None)
    excerpt = "\n".join(lines)
    symptom = Symptom.OWN_ERROR if exception else Symptom.UNKNOWN
    for pattern, sign in (
        (_LOST_PEER, Symptom.LOST_PEER),
        (_TIMED_OUT, Symptom.TIMED_OUT),
        (_GPU_MEMORY, Symptom.GPU_MEMORY),
    ):
        if pattern.search(excerpt):
            symptom = sign
    return Failure(symptom, one_line(exception or "".join(lines[-1:]), 240), excerpt)
