"""PyTorch: plain scripts, static torchrun and elastic torchrun."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from oarlock.frameworks.framework import Framework
from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, OwnAddress, Replica


@dataclass(frozen=True)
class PyTorch(Framework):
    # Processes per replica of each role, as torchrun takes it.
    processes: Mapping[str, str] = field(default_factory=dict)
    # How many of them WORLD_SIZE counts: only a number that the manifest wrote.
    counted_processes: int = 1
    master: str = "master"
    worker: str = "worker"

    @property
    def leader(self) -> Replica:
        return Replica(self.master if self.master in self.sizes else self.worker, 0)

    @property
    def named(self) -> Collection[Replica]:
        return [self.leader]

    def group_env(self, replica: Replica, addresses: Addresses) -> Env:
        """What `init_process_group` reads. A role that does not train has no rank."""
        first_rank = {self.worker: self.sizes.get(self.master, 0), self.master: 0}
        nodes = sum(self.sizes.get(role, 0) for role in first_rank)
        env = {
            "MASTER_PORT": str(addresses.port(self.leader)),
            "MASTER_ADDR": addresses.host(self.leader),
            "WORLD_SIZE": str(nodes * self.counted_processes),
        }
        if replica.role in first_rank:
            env["RANK"] = str(first_rank[replica.role] + replica.index)
        return env

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        group = self.group_env(replica, addresses)
        return {
            "PYTHONUNBUFFERED": "1",
            **group,
            "PET_MASTER_PORT": group["MASTER_PORT"],
            "PET_MASTER_ADDR": group["MASTER_ADDR"],
            "PET_NODE_RANK": group["RANK"],
            "PET_NPROC_PER_NODE": self.processes[replica.role],
            "PET_NNODES": str(self.total),
        }


@dataclass(frozen=True, kw_only=True)
class ElasticPyTorch(PyTorch):
    """`min_nodes` and `max_nodes` count nodes, a master included."""

    min_nodes: int
    max_nodes: int
    backend: str = "c10d"
    # A store outside the job. Without one, worker 0 hosts it.
    external_host: str | None = None
    port: int | None = None
    run_id: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    max_restarts: int | None = None
    standalone: bool = False
    # A pod's hostname is not its Service's name, so torchrun cannot tell that it is the host.
    renamed_hosts: bool = False

    rejoins = resizable = True
    # A torchrun that has used up its restarts closes the rendezvous. One that is killed cannot.
    failure_closes_group = True

    @property
    def anchor(self) -> Replica | None:
        """The host of the rendezvous store."""
        return None if self.external_host else Replica(self.worker, 0)

    @property
    def succeeds_when(self) -> Quorum:
        return Quorum(frozenset(self.members(self.master) or self.members(self.worker)), 1)

    @property
    def runs_when(self) -> tuple[Quorum, ...]:
        return (Quorum(frozenset(self.members(*self.sizes)), min(self.min_nodes, self.total)),)

    @property
    def gates(self) -> Mapping[str, Gate]:
        return dict.fromkeys(self.sizes, Gate((self.anchor,))) if self.anchor else {}

    @property
    def named(self) -> Collection[Replica]:
        return {self.leader, self.anchor or self.leader}

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        static = super().env(replica, addresses)
        kept = static if self.master in self.sizes else ("PYTHONUNBUFFERED", "PET_NPROC_PER_NODE")
        first = Replica(self.worker, 0)
        host = self.external_host or addresses.host(first)
        port = self.port if self.external_host or not addresses.loopback else None
        options = dict(self.options)
        if self.anchor and self.backend == "c10d" and (addresses.loopback or self.renamed_hosts):
            options.setdefault("is_host", str(int(replica == self.anchor)))
        optional = {
            "PET_MAX_RESTARTS": self.max_restarts,
            "PET_RDZV_ID": self.run_id,
            "PET_RDZV_CONF": ",".join(f"{key}={value}" for key, value in options.items()) or None,
            "PET_STANDALONE": 1 if self.standalone else None,
        }
        return {
            **{name: static[name] for name in kept},
            "PET_RDZV_ENDPOINT": f"{host}:{port or addresses.port(first)}",
            "PET_RDZV_BACKEND": self.backend,
            "PET_NNODES": f"{self.min_nodes}:{self.max_nodes}",
            **{name: str(value) for name, value in optional.items() if value is not None},
            # Rank 0 can fall to any node, and only the store's host has a name.
            "PET_LOCAL_ADDR": OwnAddress(),
            # A shared store hands the last round's addresses to the next, which then fails.
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        }
