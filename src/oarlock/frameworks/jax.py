"""JAX: worker 0 coordinates, and the script passes these to `jax.distributed.initialize`."""

from oarlock.model.job import Quorum
from oarlock.model.replica import Addresses, Env, Replica
from .framework import Framework


class Jax(Framework):
    @property
    def succeeds_when(self) -> Quorum:
        return Quorum.all_of(self.members(*self.sizes))

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        return {
            "PYTHONUNBUFFERED": "1",
            "COORDINATOR_PORT": str(addresses.port(self.leader)),
            "COORDINATOR_ADDRESS": addresses.host(self.leader),
            "NUM_PROCESSES": str(self.total),
            "PROCESS_ID": str(replica.index),
        }


class JaxFromEnvironment(Jax):
    """With the variables that `jax.distributed.initialize` reads by itself."""

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        coordinator = f"{addresses.host(self.leader)}:{addresses.port(self.leader)}"
        return {
            "JAX_NUM_PROCESSES": str(self.total),
            "JAX_PROCESS_ID": str(replica.index),
            "JAX_COORDINATOR_ADDRESS": coordinator,
        }
