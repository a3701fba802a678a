"""PyTorch: plain scripts, static torchrun and elastic torchrun."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oarlock.frameworks.framework import Framework, Team
from oarlock.model.job import Quorum
from oarlock.model.replica import Addresses, Env, OwnAddress, Replica

# What gloo, NCCL and the store say when a peer has gone. The last is torchrun's summary of a
# trainer that raised, which is all that fits in a termination message.
LOST_PEER = (
    r"Connection (closed|reset) by peer|ncclRemoteError|remote process exited"
    r"|DistNetworkError|RendezvousConnectionError|exitcode +: 1 \(pid"
)


def process_group_env(leader: Replica, rank: int | None, size: int, at: Addresses) -> Env:
    """What `init_process_group` reads."""
    env = {
        "MASTER_PORT": str(at.port(leader)),
        "MASTER_ADDR": at.host(leader),
        "WORLD_SIZE": str(size),
    }
    return env if rank is None else env | {"RANK": str(rank)}


@dataclass(frozen=True)
class PyTorch(Framework):
    # Processes per replica of each role, as torchrun takes it.
    processes: Mapping[str, str] = field(default_factory=dict)
    # How many of them WORLD_SIZE counts: only a number that the manifest wrote.
    counted_processes: int = 1

    @property
    def leader(self) -> Replica:
        return Replica("master" if "master" in self.sizes else "worker", 0)

    def team(self) -> Team:
        leader = self.leader
        return Team(
            leader,
            goal=[leader],
            gates=self.behind(leader),
            named=[leader],
            lost_peer_pattern=LOST_PEER,
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        rank = replica.index + (self.sizes.get("master", 0) if replica.role == "worker" else 0)
        size = self.total * self.counted_processes
        group = process_group_env(self.leader, rank, size, addresses)
        return {
            "PYTHONUNBUFFERED": "1",
            **group,
            "PET_MASTER_PORT": group["MASTER_PORT"],
            "PET_MASTER_ADDR": group["MASTER_ADDR"],
            "PET_NODE_RANK": str(rank),
            "PET_NPROC_PER_NODE": self.processes[replica.role],
            "PET_NNODES": str(self.total),
        }


@dataclass(frozen=True, kw_only=True)
class ElasticPyTorch(PyTorch):
    """`fewest` and `most` count nodes, a master included."""

    fewest: int
    most: int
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

    @property
    def store(self) -> Replica | None:
        return None if self.external_host else Replica("worker", 0)

    def team(self) -> Team:
        everybody = frozenset(self.members(*self.sizes))
        return Team(
            self.leader,
            goal=self.members("master") or everybody,
            any_one=True,
            gates=self.behind(self.store) if self.store else {},
            minimum=(Quorum(everybody, min(self.fewest, self.total)),),
            named={self.leader, self.store or self.leader},
            rejoins=True,
            anchor=self.store,
            resizable=True,
            lost_peer_pattern=LOST_PEER,
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        static = super().env(replica, addresses)
        kept = static if "master" in self.sizes else ("PYTHONUNBUFFERED", "PET_NPROC_PER_NODE")
        first = Replica("worker", 0)
        host = self.external_host or addresses.host(first)
        port = self.port if self.external_host or not addresses.loopback else None
        options = dict(self.options)
        if self.store and self.backend == "c10d" and (addresses.loopback or self.renamed_hosts):
            options.setdefault("is_host", str(int(replica == self.store)))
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
            "PET_NNODES": f"{self.fewest}:{self.most}",
            **{name: str(value) for name, value in optional.items() if value is not None},
            # Rank 0 can fall to any node, and only the store's host has a name.
            "PET_LOCAL_ADDR": OwnAddress(),
            # A shared store hands the last round's addresses to the next, which then fails.
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        }
