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

# What a rank is doing. One that WAITS does so for its peers, and one that is BLOCKED for a lock
# that nothing can release. One that WORKS may also be sleeping, or waiting for the outside.
Doing = Literal["waits", "blocked", "works", "ended", "unseen", "no rank"]
WAITS: Final = "waits"
BLOCKED: Final = "blocked"
WORKS: Final = "works"
ENDED: Final = "ended"
UNSEEN: Final = "unseen"
NO_RANK: Final = "no rank"

# Who asked the command to stop: whoever sent the container SIGTERM, or the runtime.
StoppedBy = Literal["signal", "order"]
BY_SIGNAL: Final = "signal"
BY_ORDER: Final = "order"

MAX_REPORT_BYTES = 1024 * 1024
MAX_FRAMES = 40
MAX_CONTACTS = 64
# Of reported numbers. `oarlock.report` has the same limits.
MAX_NUMBERS, MAX_NAME_LENGTH = 32, 64
# The exit code of a command that could not start, as a container runtime gives it.
START_ERROR = 128
# The audience of a pod's token, and the name in the operator's certificate.
AUDIENCE = "oarlock"

# Holds the agent's settings, as JSON. The command does not inherit it.
CONFIG_VARIABLE = "OARLOCK_AGENT"
# Stands for $(OARLOCK_ATTEMPT) in arguments and variables, which the kubelet expands only once.
ATTEMPT_PLACEHOLDER = "<oarlock-attempt>"
# The name of a variable whose value is a secret, wherever that came from.
SECRET_NAME = re.compile(r"(TOKEN|KEY|SECRET|PASSWORD|PASSWD)(?![a-z])", re.IGNORECASE)
# Only the kubelet knows the keys of a Secret in `envFrom`. It gives them again with this prefix.
COPY_PREFIX = "OARLOCK_MASK_"

# Lines that the agent adds to a container's log.
ATTEMPT_MARK = "--- oarlock: attempt {} ---"
GAVE_UP = "oarlock: the operator was out of reach in the middle of a restart"

# Matches the path of a stack frame that is not the user's own code.
LIBRARY_FRAME = re.compile(
    r"(site|dist)-packages/|/lib(64)?/python\d|^<frozen |/bin/[\w-]+$|/oarlock_probe/"
    r"|/agent/(\.\.[\w.]+/)?library/"
)
# Once the store's host has gone, each rank prints these every second, with C++ frames.
STORE_WARNING = (
    r"frame #\d+: |Exception raised from (send|recv)Bytes|\[c10d\] (send|recv)\w+ failed"
    r'|Failed to check the "should dump" flag'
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
    quiet: float  # Since the last step, collective or new output.
    still: float  # Since that or any work: CPU time, I/O or a change in memory.
    gap: float  # The longest quiet time that a step has followed.
    steps: dict[str, Any]
    uncounted: bool  # It makes steps that cannot be counted.
    raised: list[dict[str, Any]]  # What has ended ranks, unless the command has gone on.
    trial: dict[str, Any]  # After a restart in place.
    stopped_by: StoppedBy
    cut: dict[str, Any]  # A file that was being written when the grace period ran out.
    waits: list[tuple[int, float]]  # Each rank, and the share of its time that it waits for peers.
    hosts: list[int]  # The ranks that train in this pod.
    ranks: list[dict[str, Any]]  # What each is doing: after a long quiet time, or when asked.
    look: str | None  # The request that `ranks` answers.
    masked: bool  # The pod has secrets, so `log` is all that the runtime may keep of its output.
    met: bool  # A process has joined a group that reaches beyond this pod.
    apart: dict[str, Any]  # It was told of a rendezvous, and steps without having met anybody.
    note: str  # Why preloading does not work.
    kept: dict[str, Any]  # The latest snapshot, if the job keeps its steps.


class Order(TypedDict, total=False):
    """`do` is one of these, and says which other fields there are:

    restart   End what runs, with SIGKILL after `grace`, and wait for the start of `attempt`.
    stop      Ask what runs to stop, up to `attempt`, and do not take its end for a success.
    start     Start `attempt`, if that is waited for. `peers` are lines for /etc/hosts.
    leave     End what runs, up to `attempt`, and exit with the command's code.
    look      Report every rank's stack, as the answer to the request `look`.
    pace      Report every so many `seconds`.
    free      Give up the memory of snapshots, for good.

    With `patience`, the first two kill what runs once nothing has been saved for so long. With
    that or with `hung`, the ranks cannot agree on a snapshot, and are given no time for one.
    """

    do: Literal["restart", "stop", "start", "leave", "look", "pace", "free"]
    attempt: int
    grace: float
    patience: float
    hung: bool
    peers: str
    look: str
    seconds: float
