"""MPI: a launcher starts the ranks inside idle workers."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from oarlock.model.job import Gate
from oarlock.model.replica import Addresses, Env, Replica
from .framework import Folder, Framework, RemoteShell, Traits

Implementation = Literal["OpenMPI", "Intel", "MPICH"]
# Of each host.
Slots = Counter[str]

FOLDER = "/etc/mpi"
HOSTFILE = f"{FOLDER}/hostfile"
KUBECTL = "/opt/kube/kubectl"

_OVER_KUBECTL = {
    # Open MPI 4
    "OMPI_MCA_plm_rsh_agent": f"{FOLDER}/kubexec.sh",
    "OMPI_MCA_orte_default_hostfile": HOSTFILE,
    # Open MPI 5 ignores those.
    "PRTE_MCA_plm_ssh_agent": f"{FOLDER}/kubexec.sh",
    "PRTE_MCA_prte_default_hostfile": HOSTFILE,
    # Only the launcher may exec, so it starts every daemon itself.
    "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
    "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
    # Intel MPI
    "I_MPI_HYDRA_BOOTSTRAP": "rsh",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC": f"{FOLDER}/kubexec.sh",
}
# One machine may have no other interface, and fewer cores than slots.
_ON_LOOPBACK = {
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
_WITHOUT_GPUS = {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}
# A worker counts as started before its sshd listens.
_SSH_OPTIONS = "-o ConnectionAttempts=10"
_OVER_SSH: Mapping[Implementation, Mapping[str, str]] = {
    "OpenMPI": {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": HOSTFILE,
        "OMPI_MCA_plm_rsh_args": _SSH_OPTIONS,
        # Open MPI 5 ignores those, and would run every rank in the launcher.
        "PRTE_MCA_prte_keep_fqdn_hostnames": "true",
        "PRTE_MCA_prte_default_hostfile": HOSTFILE,
        "PRTE_MCA_plm_ssh_args": _SSH_OPTIONS,
        # Only the launcher is given the workers' addresses. After a restart, DNS has the old ones.
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
    },
    "Intel": {
        "I_MPI_HYDRA_HOST_FILE": HOSTFILE,
        "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _SSH_OPTIONS,
    },
    "MPICH": {"HYDRA_HOST_FILE": HOSTFILE, "HYDRA_LAUNCHER_EXTRA_ARGS": _SSH_OPTIONS},
}
_SLOTS_VARIABLE = {"OpenMPI": "OMPI_MCA_orte_set_default_slots", "Intel": "I_MPI_PERHOST"}


@dataclass(frozen=True)
class Mpi(Framework):
    """The launcher reaches its workers through `kubectl exec`, which stands in for ssh."""

    slots: int = 1
    # A launcher with GPUs runs ranks too.
    launcher_trains: bool = False
    worker_container: str | None = None
    launcher: str = "launcher"
    worker: str = "worker"
    # The launcher follows discover_hosts.sh, as elastic Horovod does.
    elastic: bool = False
    # The launcher waits for the workers' readiness probes, and not only for their start.
    until_ready: bool = True

    over_ssh = False

    @cached_property
    def leader(self) -> Replica:
        return Replica(self.launcher, 0)

    @cached_property
    def gates(self) -> Mapping[str, Gate]:
        workers = self.members(self.worker)
        return {self.launcher: Gate(workers, until_ready=self.until_ready)} if workers else {}

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            servers=[self.worker],
            independent=[self.worker] if self.elastic else [],
            named=[],
            # Elastic Horovod follows discover_hosts.sh, and a fixed mpirun ignores newcomers.
            resizable=True,
            remote_shell=RemoteShell(self.launcher, self.worker, self.over_ssh),
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if replica != self.leader:
            return {}
        if addresses.loopback:
            return _OVER_KUBECTL | _ON_LOOPBACK
        return _OVER_KUBECTL if self.launcher_trains else _OVER_KUBECTL | _WITHOUT_GPUS

    def idle_command(self, role: str) -> list[str] | None:
        return ["sleep", "365d"] if role == self.worker else None

    def folder(self, addresses: Addresses, running: Collection[Replica]) -> Folder:
        workers = self.members(self.worker)
        live = sorted((worker for worker in workers if worker in running), key=addresses.host)
        files = self.files(self.hosts(workers, addresses), self.hosts(live, addresses), addresses)
        return Folder("mpi-job-config", FOLDER, files)

    def files(self, hosts: Slots, live: Slots, addresses: Addresses) -> dict[str, str]:
        container = ["--container", self.worker_container] if self.worker_container else []
        return {
            "hostfile": hostfile(hosts),
            "discover_hosts.sh": _echo_script(f"{host}:{n}" for host, n in live.items()),
            "kubexec.sh": _KUBEXEC.format(kubectl=shlex.join([KUBECTL, "exec", *container])),
        }

    def host(self, replica: Replica, addresses: Addresses) -> str:
        return addresses.host(replica)

    def hosts(self, workers: Iterable[Replica], addresses: Addresses) -> Slots:
        """Replicas that share a host pool their slots, and mpirun forks those ranks."""
        trains = self.launcher_trains or self.worker not in self.sizes
        replicas = [self.leader, *workers] if trains else workers
        slots: Slots = Counter()
        for replica in replicas:
            slots[self.host(replica, addresses)] += self.slots
        return slots


@dataclass(frozen=True)
class MpiOverSsh(Mpi):
    """Each worker runs sshd, and the launcher logs in to start the ranks."""

    implementation: Implementation = "OpenMPI"
    # The launcher has its node's interfaces, whose names are not known.
    host_network: bool = False

    over_ssh = True

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if replica != self.leader:
            return {}
        env = dict(_OVER_SSH[self.implementation])
        if name := _SLOTS_VARIABLE.get(self.implementation):
            env[name] = str(self.slots)
        if addresses.loopback:
            return env | _ON_LOOPBACK
        if self.implementation == "MPICH" and not self.host_network:
            # Workers then call back by address. The launcher's name may not resolve yet.
            env["HYDRA_IFACE"] = "eth0"
        return env if self.launcher_trains else env | _WITHOUT_GPUS

    def idle_command(self, role: str) -> list[str] | None:
        return ["/usr/sbin/sshd", "-De"] if role == self.worker else None

    def files(self, hosts: Slots, live: Slots, addresses: Addresses) -> dict[str, str]:
        # Horovod has --slots-per-host for the slots, except where replicas share one host.
        discovered = [f"{host}:{n}" if addresses.loopback else host for host, n in live.items()]
        return {
            "hostfile": hostfile(hosts, " slots=" if self.implementation == "OpenMPI" else ":"),
            "discover_hosts.sh": _echo_script(discovered),
        }

    def host(self, replica: Replica, addresses: Addresses) -> str:
        """The launcher goes by its own host name, so that it knows itself with no lookup."""
        own = replica == self.leader
        return addresses.host(replica) if own else addresses.qualified_host(replica)


def hostfile(hosts: Slots, between: str = " slots=") -> str:
    return "".join(f"{host}{between}{slots}\n" for host, slots in hosts.items())


def _echo_script(lines: Iterable[str]) -> str:
    return "#!/bin/sh\n" + "".join(f"echo {shlex.quote(line)}\n" for line in lines)
