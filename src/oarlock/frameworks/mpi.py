"""MPI: a launcher starts the ranks inside idle workers, through a stand-in for ssh."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from oarlock.frameworks.framework import Folder, Framework, RemoteShell
from oarlock.model.job import Gate
from oarlock.model.replica import Addresses, Env, Replica

FOLDER = "/etc/mpi"
KUBECTL = "/opt/kube/kubectl"

_TRANSPORT = {
    # Open MPI 4
    "OMPI_MCA_plm_rsh_agent": f"{FOLDER}/kubexec.sh",
    "OMPI_MCA_orte_default_hostfile": f"{FOLDER}/hostfile",
    # Open MPI 5 ignores those.
    "PRTE_MCA_plm_ssh_agent": f"{FOLDER}/kubexec.sh",
    "PRTE_MCA_prte_default_hostfile": f"{FOLDER}/hostfile",
    # Only the launcher may exec, so it starts every daemon itself.
    "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
    "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
    # Intel MPI
    "I_MPI_HYDRA_BOOTSTRAP": "rsh",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC": f"{FOLDER}/kubexec.sh",
}
# One machine may have no other interface, and fewer cores than slots.
ON_LOOPBACK = {
    "OMPI_MCA_btl_tcp_if_include": "127.0.0.0/8",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
# Callers take it for ssh, whose options may stand before and after the host.
_KUBEXEC = """\
#!/bin/sh
with_values=B:b:c:D:E:e:F:I:i:J:L:l:m:O:o:p:Q:R:S:W:w:
while getopts ":$with_values" option; do :; done
shift $((OPTIND - 1))
pod=${{1#*@}}
shift
OPTIND=1
while getopts ":$with_values" option; do :; done
shift $((OPTIND - 1))
exec {kubectl} "$pod" -- /bin/sh -c "$*"
"""
WITHOUT_GPUS = {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}


@dataclass(frozen=True)
class Mpi(Framework):
    slots: int = 1
    # A launcher with GPUs runs ranks too.
    launcher_trains: bool = False
    worker_container: str | None = None
    launcher: str = "launcher"
    worker: str = "worker"
    # The launcher follows discover_hosts.sh, as elastic Horovod does.
    elastic: bool = False

    named = ()
    # Elastic Horovod follows discover_hosts.sh, and a fixed mpirun ignores newcomers.
    resizable = True

    @property
    def leader(self) -> Replica:
        return Replica(self.launcher, 0)

    @property
    def gates(self) -> Mapping[str, Gate]:
        workers = self.members(self.worker)
        return {self.launcher: Gate(workers, until_ready=True)} if workers else {}

    @property
    def servers(self) -> Collection[str]:
        return (self.worker,)

    @property
    def independent(self) -> Collection[str]:
        return (self.worker,) if self.elastic else ()

    @property
    def remote_shell(self) -> RemoteShell:
        return RemoteShell(self.launcher, self.worker)

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if replica != self.leader:
            return {}
        if addresses.loopback:
            return _TRANSPORT | ON_LOOPBACK
        return _TRANSPORT if self.launcher_trains else _TRANSPORT | WITHOUT_GPUS

    def idle_command(self, role: str) -> list[str] | None:
        return ["sleep", "365d"] if role == self.worker else None

    def folder(self, addresses: Addresses, running: Collection[Replica]) -> Folder:
        workers = self.members(self.worker)
        live = sorted((worker for worker in workers if worker in running), key=addresses.host)
        hostfile = (f"{host} slots={n}\n" for host, n in self.hosts(workers, addresses).items())
        discovered = (
            f"echo {shlex.quote(f'{host}:{n}')}\n"
            for host, n in self.hosts(live, addresses).items()
        )
        container = ["--container", self.worker_container] if self.worker_container else []
        files = {
            "hostfile": "".join(hostfile),
            "discover_hosts.sh": "#!/bin/sh\n" + "".join(discovered),
            "kubexec.sh": _KUBEXEC.format(kubectl=shlex.join([KUBECTL, "exec", *container])),
        }
        return Folder("mpi-job-config", FOLDER, files)

    def host(self, replica: Replica, addresses: Addresses) -> str:
        return addresses.host(replica)

    def hosts(self, workers: Iterable[Replica], addresses: Addresses) -> Counter[str]:
        """With their slots. Replicas that share one pool theirs, and mpirun forks those ranks."""
        trains = self.launcher_trains or self.worker not in self.sizes
        slots: Counter[str] = Counter()
        for replica in (*([self.leader] if trains else []), *workers):
            slots[self.host(replica, addresses)] += self.slots
        return slots
