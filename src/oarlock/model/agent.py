"""What agents report. That comes from inside a user's pod, so the annotations bound every field."""

import hashlib
import json
from collections.abc import Mapping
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
_Count = Annotated[int, Field(strict=True, ge=0, le=2**53)]
_Number = Annotated[
    float, Field(strict=True), AfterValidator(lambda number: min(max(number, 0.0), 1e9))
]
# Sent as an age, since the two clocks may differ. The context is the time of its arrival.
_Moment = Annotated[_Number, AfterValidator(lambda age, info: info.context - age)]
_Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text)) if text else "")]
_EMPTY_IS_NONE = BeforeValidator(lambda value: value or None)
_INNERMOST = BeforeValidator(lambda frames: frames[-protocol.MAX_FRAMES :])
_PER_RANK = BeforeValidator(lambda items: items[:MAX_RANKS])


@dataclass(frozen=True, slots=True)
class Rank:
    """One training process at one moment. Without Python, only its state is known."""

    replica: Replica
    number: Annotated[_Count | None, Field(alias="rank")] = None
    # The innermost line of the user's own code, such as "train.py:88 in next(loader)".
    where: _Text = ""
    # The main thread's frames, the outermost first.
    stack: Annotated[tuple[_Text, ...], _INNERMOST] = ()
    # The function of torch.distributed that it is in.
    collective: _Text = ""
    # How many collectives it has begun in each of its process groups.
    groups: Annotated[
        dict[_Text, _Count], BeforeValidator(lambda groups: dict([*groups.items()][:MAX_GROUPS]))
    ] = field(default_factory=dict)
    # Stopped by a signal or a debugger.
    stopped: bool = False
    # The probe does not answer.
    silent: bool = False
    # For how long it has used no CPU.
    idle: _Number = 0.0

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


@dataclass(frozen=True, slots=True)
class CommandExit:
    code: Annotated[_Count, Field(le=255)]
    at: Annotated[_Moment, Field(alias="age")]
    reason: _Text = ""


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
    frozen: Annotated[_Number, Field(alias="still")] = 0.0
    longest_gap: Annotated[_Number, Field(alias="gap")] = 0.0
    steps: Steps | None = None
    waits: Annotated[tuple[tuple[_Count, _Number], ...], _PER_RANK] = ()
    ranks: Annotated[tuple[Rank, ...], _PER_RANK] = ()
    request: Annotated[_Text | None, Field(alias="look")] = None
    note: _Text = ""


class Agent(NamedTuple):
    """What has been heard from one pod's agent."""

    report: Report
    # What the log of that attempt says, and its last lines, once the agent has sent it.
    log: LogSummary | None = None
    last_lines: str = ""
    # The latest report that answered a request for stacks.
    answer: Report | None = None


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


def template_digest(template: Mapping[str, object]) -> str:
    return hashlib.blake2b(json.dumps(template, sort_keys=True).encode(), digest_size=8).hexdigest()
