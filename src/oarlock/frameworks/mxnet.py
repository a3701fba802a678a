"""MXNet and BytePS, which both meet through ps-lite's DMLC_* variables; and MXTune."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica
from .framework import Framework, Traits


@dataclass(frozen=True)
class MXNet(Framework):
    # Each role's `tuner-server-key` annotation.
    tuner_keys: Mapping[str, str] = field(default_factory=dict)

    traits = Traits(servers=("scheduler", "server", "tunertracker", "tunerserver"))

    @cached_property
    def leader(self) -> Replica:
        return min(self.succeeds_when.members)

    @property
    def succeeds_when(self) -> Quorum:
        return Quorum.all_of(self.members("tuner") or self.members("worker"))

    @cached_property
    def gates(self) -> Mapping[str, Gate]:
        hosts = self.members("scheduler", "tunertracker")
        return dict.fromkeys(self.sizes, Gate(hosts[:1])) if hosts else {}

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        roles = sorted(self.sizes)
        config = {
            "cluster": {
                role: [
                    {"url": addresses.host(peer), "port": addresses.port(peer)}
                    for peer in self.members(role)
                ]
                for role in roles
            },
            "labels": {role: self.tuner_keys.get(role, "") for role in roles},
            "task": {"type": replica.role, "index": replica.index},
        }
        scheduler = next(iter(self.members("scheduler")), None)
        env = {
            "MX_CONFIG": json.dumps(config, separators=(",", ":")),
            "DMLC_PS_ROOT_PORT": str(addresses.port(scheduler) if scheduler else 0),
            "DMLC_PS_ROOT_URI": addresses.host(scheduler) if scheduler else "",
            "DMLC_NUM_SERVER": str(self.sizes.get("server", 0)),
            "DMLC_NUM_WORKER": str(self.sizes.get("worker", 0)),
            "DMLC_ROLE": replica.role,
            "DMLC_USE_KUBERNETES": "1",
        }
        if replica.role == "worker":
            # Without it, BytePS's launcher exits 0 having trained nothing.
            env["DMLC_WORKER_ID"] = str(replica.index)
        if addresses.loopback:
            # Left to itself, ps-lite looks for an interface other than loopback.
            env["DMLC_NODE_HOST"] = addresses.host(replica)
        return env
