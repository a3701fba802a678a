"""PyTorch: plain scripts, static torchrun and elastic torchrun."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, OwnAddress, Replica
from .framework import Framework, Traits
from .launchers import ContainerCommand, Launcher, advice, device_env


@dataclass(frozen=True)
class PyTorch(Framework):
    # Processes per replica of each role, as torchrun takes it.
    processes: Mapping[str, str] = field(default_factory=dict)
    # How many of them WORLD_SIZE counts: only a number that the manifest wrote.
    counted_processes: int = 1
    master: str = "master"
    worker: str = "worker"
    commands: Mapping[str, ContainerCommand] = field(default_factory=dict)
    # The leader's pod cannot look up its own name, or not at once.
    nameless_leader: bool = False

    @cached_property
    def leader(self) -> Replica:
        return Replica(self.master if self.master in self.sizes else self.worker, 0)

    @cached_property
    def traits(self) -> Traits:
        return Traits(named=[self.leader])

    @cached_property
    def nodes(self) -> int:
        return sum(self.sizes.get(role, 0) for role in {self.master, self.worker})

    def advice(self, role: str) -> str | None:
        if self.nodes == 1 or role not in (self.master, self.worker):
            return None
        return advice(self._command(role), self.nodes, self.counted_processes)

    def group_env(self, replica: Replica, addresses: Addresses) -> Env:
        """What `init_process_group` reads. A role that does not train has no rank."""
        first_rank = {self.worker: self.sizes.get(self.master, 0), self.master: 0}
        by_address = self.nameless_leader and replica == self.leader and not addresses.loopback
        env: dict[str, str | OwnAddress] = {
            "MASTER_PORT": str(addresses.port(self.leader)),
            "MASTER_ADDR": OwnAddress() if by_address else addresses.host(self.leader),
            "WORLD_SIZE": str(self.nodes * self.counted_processes),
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
            **self.launcher_env(replica, addresses),
        }

    def launcher_env(self, replica: Replica, addresses: Addresses) -> Env:
        """What launchers read beyond the variables of upstream's controllers."""
        group = self.group_env(replica, addresses)
        if "RANK" not in group:
            return {}
        command = self._command(replica.role)
        env = {"NODE_RANK": group["RANK"]}
        if command.launcher is Launcher.TORCHRUN and not command.stands_alone:
            env |= {f"PET_{name}": group[name] for name in ("MASTER_PORT", "MASTER_ADDR")}
            env |= {"PET_NODE_RANK": group["RANK"], "PET_NNODES": str(self.nodes)}
        if command.has_store_on_master:
            # torchrun looks the name up once to see whether it is its own, and DNS may lag.
            env["PET_RDZV_CONF"] = f"is_host={int(replica == self.leader)}"
        return env | self._device_env(replica, addresses)

    def _device_env(self, replica: Replica, addresses: Addresses) -> dict[str, str]:
        # A local run knows better than the manifest which devices there are.
        if addresses.loopback:
            return {}
        return device_env(self._command(replica.role), self.nodes, self.counted_processes)

    def _command(self, role: str) -> ContainerCommand:
        return self.commands.get(role) or ContainerCommand()


@dataclass(frozen=True, kw_only=True)
class ElasticPyTorch(PyTorch):
    """Elastic torchrun. `min_nodes` and `max_nodes` count a master too."""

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

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            # Rank 0 falls to another node when the leader misses a round.
            named=self.members(*self.sizes),
            rejoins=True,
            anchor=self.anchor,
            # A torchrun that has used up its restarts closes the rendezvous. A killed one cannot.
            failure_closes_group=True,
            resizable=True,
        )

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

    @cached_property
    def gates(self) -> Mapping[str, Gate]:
        return dict.fromkeys(self.sizes, Gate((self.anchor,))) if self.anchor else {}

    def advice(self, role: str) -> str | None:
        # With a master it has the variables of a static job too.
        if self._command(role).launcher is Launcher.PYTHON and self.master not in self.sizes:
            return "is plain Python, and only torchrun reads elasticPolicy: start it with torchrun"
        return super().advice(role)

    def launcher_env(self, replica: Replica, addresses: Addresses) -> Env:
        """Nothing, since no node has a rank before the rendezvous."""
        return {}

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
            "PET_LOCAL_ADDR": self._rendezvous_name(replica, addresses),
            # A shared store hands the last round's addresses to the next, which then fails.
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            **self._device_env(replica, addresses),
        }

    def _rendezvous_name(self, replica: Replica, addresses: Addresses) -> str:
        """torchrun gives out ranks in the order of these, so the leader's must sort first."""
        if addresses.loopback and replica != self.leader:
            return "localhost"
        return addresses.host(replica)
