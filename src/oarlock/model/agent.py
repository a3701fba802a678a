"""What agents report. That comes from inside a user's pod, so the annotations bound every field."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Annotated, NamedTuple

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from oarlock.agent import protocol
from .failure import LogSummary
from .replica import Replica
from .state import Loss
from .text import one_line

# An agent that has said nothing for this long is not heard.
SILENCE = 10.0
MAX_RANKS = 256
MAX_GROUPS = 32

_Text = Annotated[str, AfterValidator(lambda text: one_line(text[:400], 200))]
_Name = Annotated[str, AfterValidator(lambda text: one_line(text[:400], protocol.MAX_NAME_LENGTH))]
_Count = Annotated[int, Field(strict=True, ge=0, le=2**53)]
_Number = Annotated[
    float, Field(strict=True), AfterValidator(lambda number: min(max(number, 0.0), 1e9))
]
# Sent as an age, since the two clocks may differ. The context is the time of its arrival.
_Moment = Annotated[_Number, AfterValidator(lambda age, info: info.context - age)]
_Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text)) if text else "")]
_EMPTY_IS_NONE = BeforeValidator(lambda value: value or None)
_INNERMOST = BeforeValidator(lambda frames: frames[-protocol.MAX_FRAMES :])
_PER_GROUP = BeforeValidator(lambda groups: dict([*groups.items()][:MAX_GROUPS]))
_PER_NAME = BeforeValidator(lambda items: items[: protocol.MAX_NUMBERS])
_PER_RANK = BeforeValidator(lambda items: items[:MAX_RANKS])


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception, or a fatal signal."""

    # Its own text, and then those of its causes.
    errors: Annotated[tuple[_Text, ...], Field(min_length=1, max_length=8)]
    # The innermost frame of the user's own code, such as "train.py:12 in load_batch".
    where: _Text = ""
    stack: Annotated[tuple[_Text, ...], _INNERMOST] = ()
    rank: _Count | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Rank:
    """One training process at one moment."""

    replica: Replica
    number: Annotated[_Count | None, Field(alias="rank")] = None
    # The innermost line of the user's own code, such as "train.py:88 in next(loader)".
    where: _Text = ""
    # The main thread's frames, the outermost first.
    stack: Annotated[tuple[_Text, ...], _INNERMOST] = ()
    # The call in which it may be waiting for peers, and the peer that a send or a recv names.
    collective: _Text = ""
    peer: _Count | None = None
    # By process group: how many operations it has launched, and how many ranks there are.
    groups: Annotated[dict[_Text, _Count], _PER_GROUP] = field(default_factory=dict)
    sizes: Annotated[dict[_Text, _Count], _PER_GROUP] = field(default_factory=dict)
    # Each group's oldest operation that is not complete. None without a flight recorder.
    pending: Annotated[dict[_Text, _Text], _PER_GROUP] | None = None
    # Its backend waits in the call itself, as gloo does and NCCL does not.
    synchronous: bool = False
    doing: protocol.Doing = protocol.UNSEEN
    # For how long it has been doing that, with one stack and no traffic.
    steady: _Number = 0.0
    steps: _Count = 0
    # Stopped by a signal or a debugger.
    stopped: bool = False
    # The probe does not answer.
    silent: bool = False
    # What has ended its script, or what it is handling.
    raised: Raised | None = None
    # Its script has ended, and the thread of this name has not. The stack is then that thread's.
    exiting: _Text = ""

    def __str__(self) -> str:
        return str(self.replica) if self.number is None else f"Rank {self.number} ({self.replica})"


@dataclass(frozen=True, slots=True)
class Steps:
    count: _Count
    first_at: Annotated[_Moment, Field(alias="first")]
    last_at: Annotated[_Moment, Field(alias="last")]
    rate: Annotated[_Number | None, _EMPTY_IS_NONE] = None
    total: Annotated[_Count | None, _EMPTY_IS_NONE] = None
    loss: Annotated[Loss | None, _EMPTY_IS_NONE] = None
    # The step that the attempt began from, if `count` goes on from an earlier one's.
    began: _Count | None = None
    numbers: Annotated[tuple[tuple[_Name, Loss], ...], _PER_NAME] = ()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """As `state.Kept` has it."""

    step: _Count | None = None
    where: Annotated[_Text, BeforeValidator(lambda text: text or "")] = ""
    written: _Count | None = None
    note: Annotated[str, AfterValidator(lambda text: one_line(text[:800]))] = ""

    @property
    def in_memory(self) -> bool:
        return self.step is not None and self.where != "folder"


@dataclass(frozen=True, slots=True)
class CommandExit:
    code: Annotated[_Count, Field(le=255)]
    at: Annotated[_Moment, Field(alias="age")]
    reason: _Text = ""


@dataclass(frozen=True, slots=True)
class Trial:
    """An attempt that has restarted in place, beside the one before it."""

    # For how long this one's command has run.
    ran: _Number
    # How long the last took to make a step. If none has `stepped`: how long it lived.
    took: _Number
    stepped: bool


@dataclass(frozen=True, slots=True)
class CutWrite:
    attempt: _Count
    path: _Text


@dataclass(frozen=True, slots=True)
class Apart:
    """A replica that makes steps, and is in no process group with others."""

    # From its first step to its last.
    lasted: _Number
    # The addresses with which it has had a connection.
    contacts: Annotated[frozenset[_Address], Field(max_length=protocol.MAX_CONTACTS)]


@dataclass(frozen=True, slots=True)
class Report:
    """A `protocol.ReportMessage`, with times by the runtime's clock."""

    at: float
    attempt: Annotated[_Count, Field(le=10**8)]
    phase: protocol.Phase
    began_at: Annotated[_Moment, Field(alias="age")] = 0.0
    address: _Address = ""
    exit: CommandExit | None = None
    log: str = ""
    quiet: _Number = 0.0
    still: _Number = 0.0
    longest_gap: Annotated[_Number, Field(alias="gap")] = 0.0
    steps: Steps | None = None
    uncounted: bool = False
    raised: Annotated[tuple[Raised, ...], _PER_RANK] = ()
    trial: Trial | None = None
    stopped_by: protocol.StoppedBy | None = None
    cut: CutWrite | None = None
    waits: Annotated[tuple[tuple[_Count, _Number], ...], _PER_RANK] = ()
    hosts: Annotated[tuple[_Count, ...], _PER_RANK] = ()
    ranks: Annotated[tuple[Rank, ...], _PER_RANK] = ()
    request: Annotated[_Text | None, Field(alias="look")] = None
    note: _Text = ""
    kept: Snapshot | None = None
    masked: bool = False
    met: bool = False
    apart: Apart | None = None

    @property
    def has_stepped(self) -> bool:
        return self.steps is not None or self.uncounted


class Agent(NamedTuple):
    """What has been heard from one pod's agent."""

    report: Report
    # What the log of that attempt says, and its last lines, once the agent has sent it.
    log: LogSummary | None = None
    last_lines: str = ""
    # More of that log, where it is masked and so cannot be read again.
    masked_log: str = ""
    # The latest report that answered a request for stacks.
    answer: Report | None = None
    # Since when it has reported with no silence in between.
    heard_since: float = 0.0


_REPORT = TypeAdapter(Report)


class BadReport(Exception):
    pass


def read_report(line: bytes, replica: Replica, now: float) -> Report:
    """Raises BadReport. Unknown fields are ignored, and long texts and lists are cut."""
    if len(line) > protocol.MAX_REPORT_BYTES:
        raise BadReport(f"it is longer than {protocol.MAX_REPORT_BYTES} bytes")
    try:
        said = orjson.loads(line)
        # The time and the replica are not the agent's to say.
        ranks = [rank | {"replica": replica} for rank in said.get("ranks", ())]
        report = _REPORT.validate_python(said | {"at": now, "ranks": ranks}, context=now)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise BadReport(one_line(str(error), 100)) from None
    if report.phase == protocol.FAILED and not report.exit:
        raise BadReport("it has failed, and gives no exit code")
    return report


def template_digest(template: Mapping[str, object], preload: Sequence[str] = ()) -> str:
    """Of all that only a new pod would take up."""
    text = json.dumps(template, sort_keys=True) + ",".join(preload)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
