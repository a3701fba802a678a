"""What one step of a pass asks of its runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from oarlock.agent.protocol import Order
from oarlock.model.archive import Entry, Importance
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.observation import Pod
from oarlock.model.plan import Create, Delete, Plan, Stop
from oarlock.model.state import State


class StatusWrite(NamedTuple):
    status: Json
    # None if the job had no status.
    before: State | None
    after: State


@dataclass(slots=True)
class Step:
    """The effects are carried out in the order of these fields."""

    # Read the job and its pods from the source, past any cache.
    read_live: bool = False
    # Give `JobLoop.hear_log` the end of each of these pods' logs, as far as that is quick.
    read_logs: Sequence[Pod] = ()
    # For the pods' agents. An order may be lost, since every pass repeats those that still hold.
    orders: list[tuple[Pod, Order]] = field(default_factory=list)
    # Add the ends of these logs to the archive, since their pods are about to be deleted.
    keep_logs: Mapping[Member, Importance] = field(default_factory=dict)
    ends: Sequence[Stop | Delete] = ()
    open_gates: Sequence[Pod] = ()
    # Tell `JobLoop.created` how it went.
    creates: Sequence[Create] = ()
    # For those two: each role's lines for /etc/hosts.
    peers: Mapping[str, str] = field(default_factory=dict)
    evidence: Sequence[Entry] = ()
    # Write it, unless the job has changed since `JobLoop.begin`. Then tell `JobLoop.stored`.
    write: StatusWrite | None = None
    # Put each member's attempt into the label of its pod, which has restarted in place.
    relabel: Sequence[Member] = ()
    delete_job: bool = False

    # Only the last step of a pass has a plan, and says when the next is due if nothing changes.
    plan: Plan | None = None
    members: Sequence[Member] = ()
    wake_at: float | None = None
    # The next pass will have work that waits for nothing else, so it should not be put off.
    urgent: bool = False
