"""What a job asks of its agents, and what they report."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from oarlock.model.replica import Replica

# An agent that has said nothing for this long is not heard.
SILENCE = 10.0


@dataclass(frozen=True, slots=True)
class Rank:
    """One training process at one moment. Without Python, only its state is known."""

    replica: Replica
    number: int | None = None
    # The innermost line of the user's own code, such as "train.py:88 in next(loader)".
    where: str = ""
    # Of its main thread, the outermost frame first.
    stack: tuple[str, ...] = ()
    # The function of torch.distributed that it is in.
    collective: str = ""
    # How many collectives it has begun in each of its process groups.
    groups: Mapping[str, int] = field(default_factory=dict)
    # By a signal or a debugger.
    stopped: bool = False
    # Its probe does not answer.
    silent: bool = False
    # For how long it has used no CPU.
    idle: float = 0.0

    def __str__(self) -> str:
        return str(self.replica) if self.number is None else f"Rank {self.number} ({self.replica})"


@dataclass(frozen=True, slots=True)
class Steps:
    count: int
    first_at: float
    last_at: float
    rate: float | None = None
    total: int | None = None
    loss: float | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """An agent's last word, with times by the runtime's clock. `agent.protocol` has the fields."""

    at: float
    attempt: int
    phase: str
    since: float = 0.0
    address: str | None = None
    exit_code: int | None = None
    exit_at: float | None = None
    exit_reason: str = ""
    log: str = ""
    quiet: float = 0.0
    still: float = 0.0
    longest_gap: float = 0.0
    steps: Steps | None = None
    waits: tuple[tuple[int, float], ...] = ()
    ranks: tuple[Rank, ...] = ()
    look: str = ""
    note: str = ""


@dataclass(frozen=True, slots=True)
class Agent:
    """A pod's agent. The pod itself shows the first two fields, and the hub adds the rest."""

    # The attempt in the pod's label, which follows a restart in place only later.
    labelled: int = 0
    # The `template_digest` that the pod was made from. Empty if it cannot restart in place.
    template: str = ""
    report: Report | None = None
    # When it counts as not heard, unless it reports before.
    silent_at: float = 0.0
    # Its container has ended, or is about to.
    gone: bool = False


def template_digest(template: Mapping[str, object]) -> str:
    return hashlib.blake2b(json.dumps(template, sort_keys=True).encode(), digest_size=8).hexdigest()
