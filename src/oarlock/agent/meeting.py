"""Whether this pod has met the job's other nodes: in a process group, or by any TCP connection."""

from __future__ import annotations

import ipaddress
import struct
import time
from typing import Iterable, Iterator, NamedTuple

from . import processes, protocol
from .probes import ProbeLink

# A connection that has closed stays listed for a minute, so this can be long.
_SAMPLE_INTERVAL = 3.0
# In /proc/net/tcp: SYN_SENT and LISTEN.
_NOT_CONNECTED = ("02", "0A")
_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")


class _Connection(NamedTuple):
    # Each end as the kernel writes it: ADDRESS:PORT, in hexadecimal.
    ours: str
    theirs: str
    inode: str


class Meeting:
    def __init__(self, env: dict[str, str], on_one_machine: bool) -> None:
        """`on_one_machine`, as in a local run, all replicas have one address."""
        ports = (
            env.get(name, "") for name in ("MASTER_PORT", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT")
        )
        numbers = (port.rpartition(":")[2] for port in ports)
        self._ports = {f"{int(number):04X}" for number in numbers if number.isdecimal()}
        has_peers = env.get("PET_NNODES", env.get("WORLD_SIZE", "1")) != "1"
        self._is_expected = has_peers and bool(self._ports)
        self._on_one_machine = on_one_machine
        # The ranks here that have joined a group, and the size of the largest group.
        self._ranks: set[int] = set()
        self._largest = 0
        self._connected = False
        self._contacts: set[str] = set()
        self._steppers: dict[int, ProbeLink] = {}
        self._sample_at = 0.0

    def hear(self, probe: ProbeLink) -> None:
        if joined := probe.said.get("joined"):
            rank, size = joined
            self._ranks.add(rank)
            self._largest = max(self._largest, size)
        if self._is_expected and probe.trains and len(self._steppers) < protocol.MAX_CONTACTS:
            self._steppers[probe.pid] = probe

    def sample(self, members: Iterable[int], *, is_last: bool = False) -> None:
        is_due = is_last or time.monotonic() >= self._sample_at
        if not (self._is_expected and is_due) or self._has_met or self._is_unknown:
            return
        self._sample_at = time.monotonic() + _SAMPLE_INTERVAL
        connections = list(_connections())
        if self._on_one_machine:
            self._connected = self._has_local_peer(connections, members)
            return
        for connection in connections:
            address = _address(connection.theirs)
            # Two pods on the host's network may have one address.
            is_own = address == _address(connection.ours) and not self._is_on_port(connection)
            if not (address.is_loopback or is_own):
                self._contacts.add(str(address))

    def report(self) -> protocol.ReportMessage:
        if not self._is_expected or self._is_unknown:
            return {}
        if self._has_met:
            return {"met": True}
        steps = (probe.steps for probe in self._steppers.values())
        times = [at for count, *ends in steps if count for at in ends]
        if not times:
            return {}
        return {"apart": {"lasted": max(times) - min(times), "contacts": sorted(self._contacts)}}

    @property
    def _has_met(self) -> bool:
        return self._connected or self._largest > len(self._ranks)

    @property
    def _is_unknown(self) -> bool:
        return len(self._contacts) > protocol.MAX_CONTACTS

    def _is_on_port(self, connection: _Connection) -> bool:
        return not self._ports.isdisjoint((connection.ours[-4:], connection.theirs[-4:]))

    def _has_local_peer(self, connections: list[_Connection], members: Iterable[int]) -> bool:
        """Somebody has used the job's port, or a process here talks to another of this machine."""
        if any(self._is_on_port(each) for each in connections):
            return True
        sockets = {
            processes.link(f"/proc/{pid}/fd/{number}")
            for pid in members
            for number in processes.entries(f"/proc/{pid}/fd")
        }
        own = [each for each in connections if f"socket:[{each.inode}]" in sockets]
        ends = {(_address(each.ours), each.ours[-4:]) for each in own}
        return any(
            _address(ours) == _address(theirs) and (_address(theirs), theirs[-4:]) not in ends
            for ours, theirs, _ in own
        )


def _connections() -> Iterator[_Connection]:
    for table in _TABLES:
        for fields in map(str.split, processes.read(table).splitlines()[1:]):
            if fields[3] not in _NOT_CONNECTED:
                yield _Connection(fields[1], fields[2], fields[9])


def _address(end: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    words = [int(end[at : at + 8], 16) for at in range(0, len(end) - 5, 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    return getattr(address, "ipv4_mapped", None) or address
