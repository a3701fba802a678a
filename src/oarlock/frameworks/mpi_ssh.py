"""MPI over ssh: each worker runs sshd, and the launcher logs in to start the ranks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from oarlock.frameworks.framework import Folder, RemoteShell
from oarlock.frameworks.mpi import FOLDER, ON_LOOPBACK, WITHOUT_GPUS, Mpi
from oarlock.model.job import Gate
from oarlock.model.replica import Addresses, Env, Replica

Implementation = Literal["OpenMPI", "Intel", "MPICH"]

HOSTFILE = f"{FOLDER}/hostfile"
# A worker counts as started before its sshd listens.
_SSH_OPTIONS = "-o ConnectionAttempts=10"
_LAUNCHER_ENV: Mapping[Implementation, Mapping[str, str]] = {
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
class MpiOverSsh(Mpi):
    implementation: Implementation = "OpenMPI"
    # The launcher waits for the workers' readiness probes, and not only for their start.
    until_ready: bool = True
    # The launcher has its node's interfaces, whose names are not known.
    host_network: bool = False

    @property
    def gates(self) -> Mapping[str, Gate]:
        workers = self.members(self.worker)
        return {self.launcher: Gate(workers, until_ready=self.until_ready)} if workers else {}

    @property
    def remote_shell(self) -> RemoteShell:
        return RemoteShell(self.launcher, self.worker, ssh=True)

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if replica != self.leader:
            return {}
        env = dict(_LAUNCHER_ENV[self.implementation])
        if name := _SLOTS_VARIABLE.get(self.implementation):
            env[name] = str(self.slots)
        if addresses.loopback:
            return env | ON_LOOPBACK
        if self.implementation == "MPICH" and not self.host_network:
            # Workers then call back by address. The launcher's name may not resolve yet.
            env["HYDRA_IFACE"] = "eth0"
        return env if self.launcher_trains else env | WITHOUT_GPUS

    def idle_command(self, role: str) -> list[str] | None:
        return ["/usr/sbin/sshd", "-De"] if role == self.worker else None

    def folder(self, addresses: Addresses, running: Collection[Replica]) -> Folder:
        workers = self.members(self.worker)
        between = " slots=" if self.implementation == "OpenMPI" else ":"
        hostfile = (f"{host}{between}{n}\n" for host, n in self.hosts(workers, addresses).items())
        live = sorted((w for w in workers if w in running), key=addresses.host)
        # Horovod has --slots-per-host for that, except where replicas share one host.
        discovered = (
            f"echo {host}:{n}\n" if addresses.loopback else f"echo {host}\n"
            for host, n in self.hosts(live, addresses).items()
        )
        files = {
            "hostfile": "".join(hostfile),
            "discover_hosts.sh": "#!/bin/sh\n" + "".join(discovered),
        }
        return Folder("mpi-job-config", FOLDER, files)

    def host(self, replica: Replica, addresses: Addresses) -> str:
        """The launcher goes by its own host name, so that it knows itself with no lookup."""
        own = replica == self.leader
        return addresses.host(replica) if own else addresses.qualified_host(replica)
