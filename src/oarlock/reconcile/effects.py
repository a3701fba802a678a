"""What a pass asks of its runtime. A step's effects are carried out in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from oarlock.agent.protocol import Order
from oarlock.model.archive import Entry, Importance
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.observation import Pod
from oarlock.model.plan import Create, Delete, DeleteJob, ReadLive, Stop
from oarlock.model.state import State


@dataclass(frozen=True, slots=True)
class ReadLogs:
    """Give `JobLoop.hear_log` the end of each pod's log, as far as that is quick."""

    pods: Sequence[Pod]


@dataclass(frozen=True, slots=True)
class KeepLogs:
    """Add the ends of these logs to the archive, since their pods are about to be deleted."""

    members: Mapping[Member, Importance]


@dataclass(frozen=True, slots=True)
class KeepEvidence:
    entries: Sequence[Entry]


@dataclass(frozen=True, slots=True)
class TellAgent:
    """An order may be lost, since every pass repeats those that still hold."""

    pod: Pod
    order: Order


@dataclass(frozen=True, slots=True)
class EndPods:
    actions: Sequence[Stop | Delete]


@dataclass(frozen=True, slots=True)
class OpenGates:
    pods: Sequence[Pod]
    # The lines for /etc/hosts, by role.
    peers: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class CreatePods:
    """Tell `JobLoop.created` how it went."""

    actions: Sequence[Create]
    # The lines for /etc/hosts, for the roles whose gates are open.
    peers: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Relabel:
    """Put each member's attempt into the label of its pod, which has restarted in place."""

    members: Sequence[Member]


@dataclass(frozen=True, slots=True)
class StoreStatus:
    """Write it, unless the job has changed since `JobLoop.begin`. Then tell `JobLoop.stored`."""

    status: Json
    # None if the job had no status.
    before: State | None
    after: State


Effect = (
    ReadLive
    | ReadLogs
    | KeepLogs
    | KeepEvidence
    | TellAgent
    | EndPods
    | OpenGates
    | CreatePods
    | Relabel
    | StoreStatus
    | DeleteJob
)
