"""JAX: worker 0 coordinates, and the script passes these to `jax.distributed.initialize`."""

from dataclasses import dataclass

from oarlock.frameworks.framework import Framework, Team
from oarlock.model.replica import Addresses, Env, Replica

COORDINATOR = Replica("worker", 0)


@dataclass(frozen=True)
class Jax(Framework):
    def team(self) -> Team:
        return Team(
            COORDINATOR,
            goal=self.members("worker"),
            gates=self.behind(COORDINATOR),
            lost_peer_pattern=r"Connection (closed|reset) by peer|distributed service detected fatal",
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        return {
            "PYTHONUNBUFFERED": "1",
            "COORDINATOR_PORT": str(addresses.port(COORDINATOR)),
            "COORDINATOR_ADDRESS": addresses.host(COORDINATOR),
            "NUM_PROCESSES": str(self.total),
            "PROCESS_ID": str(replica.index),
        }
