"""What an agent and its runtime say to each other: JSON objects, one to a line.

Both sides state how things are, never what has changed, so a message may be lost or repeated.
Times are ages in seconds, because the two clocks may differ. Fields can be added freely.

Over TLS, an agent first sends a Hello, and from then on reports. It obeys an Order if that has its
pod's "uid". An empty line only shows that the link is alive.
"""

from __future__ import annotations

import re
from typing import Any, Final, Literal, TypedDict

# Pods outlive an upgrade, so the operator serves every version up to its own.
VERSION = 1

# `machine` says what each means.
Phase = Literal["waiting", "running", "failed", "leaving"]
WAITING: Final = "waiting"
RUNNING: Final = "running"
FAILED: Final = "failed"
LEAVING: Final = "leaving"

MAX_REPORT_BYTES = 1024 * 1024
MAX_FRAMES = 40
# The exit code of a command that could not start, as a container runtime gives it.
START_ERROR = 128
# The audience of a pod's token, and the name in the operator's certificate.
AUDIENCE = "oarlock"

# Holds the agent's settings, as JSON. The command does not inherit it.
CONFIG_VARIABLE = "OARLOCK_AGENT"
# Stands for $(OARLOCK_ATTEMPT) in arguments and variables, which the kubelet expands only once.
ATTEMPT_PLACEHOLDER = "<oarlock-attempt>"

# Lines that the agent adds to a container's log.
ATTEMPT_MARK = "--- oarlock: attempt {} ---"
GAVE_UP = "oarlock: the operator was out of reach in the middle of a restart"

# Matches the path of a stack frame that is not the user's own code.
LIBRARY_FRAME = re.compile(
    r"(site|dist)-packages/|/lib(64)?/python\d|^<frozen |/bin/[\w-]+$|/oarlock_probe\.py$"
)


class Hello(TypedDict):
    version: int
    token: str


class ReportMessage(TypedDict, total=False):
    """`model.agent.Report` reads this, and describes the nested objects."""

    attempt: int
    phase: Phase
    age: float  # Since the agent took up this attempt.
    address: str  # The pod's IP.
    exit: dict[str, Any]  # Once the command has ended.
    log: str  # After a failure or an uncaught exception, unless this connection has had it.
    quiet: float  # Since the last step, collective or output.
    still: float  # Since anything moved, stacks and I/O included.
    gap: float  # The longest quiet time that a step has followed.
    steps: dict[str, Any]
    waits: list[tuple[int, float]]  # Each rank, and the share of its time that it waits for peers.
    ranks: list[dict[str, Any]]  # Each rank's stack: after a long quiet time, or when asked.
    look: str | None  # The request that `ranks` answers.
    note: str  # Why preloading does not work.


class Order(TypedDict, total=False):
    """`do` is one of these, and says which other fields there are:

    restart   End what runs, with SIGKILL after `grace`, and wait for the start of `attempt`.
    start     Start `attempt`, if that is waited for. `peers` are lines for /etc/hosts.
    leave     End what runs, up to `attempt`, and exit with the command's code.
    look      Report every rank's stack, as the answer to the request `look`.
    pace      Report every so many `seconds`.
    """

    do: Literal["restart", "start", "leave", "look", "pace"]
    attempt: int
    grace: float
    peers: str
    look: str
    seconds: float
