"""The `mpi` policy: the trainer is a launcher, which starts ranks on the job `node` over ssh."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from oarlock.frameworks.framework import RemoteShell
from oarlock.frameworks.mpi import FOLDER
from oarlock.frameworks.mpi_ssh import MpiOverSsh
from oarlock.kinds import ssh
from oarlock.kinds.owned import OwnedObject
from oarlock.kinds.trainer.policies import CONFIG_MAP, Policy, node_container
from oarlock.kinds.trainer.spec import NODE, MpiPolicy
from oarlock.model.job import Job, Json, Quorum
from oarlock.model.podspec import add_env, gpus, mount
from oarlock.model.replica import Addresses, Replica

_WORKER = f"{NODE}-0"


class OpenMpi(Policy):
    variables = (
        "OMPI_MCA_orte_default_hostfile",
        "OMPI_MCA_orte_keep_fqdn_hostnames",
        "OMPI_MCA_orte_set_default_slots",
        "OMPI_MCA_plm_rsh_args",
    )

    @property
    def remote_shell(self) -> RemoteShell:
        return self._mpi.remote_shell

    def shape(self, job: Job) -> Job:
        layout, launcher, roles = self.layout, self._mpi.leader, dict(job.roles)
        if workers := layout.members(NODE):
            roles[_WORKER] = replace(roles[_WORKER], is_server=True)
            come_first = NODE in layout.awaited_by(layout.main, "Ready")
            if come_first or layout.can_wait_for(layout.main, workers[0]):
                gate = self._mpi.gates[launcher.role]
                roles[launcher.role] = replace(roles[launcher.role], gate=gate)
        # sshd never ends, so a runtime that waits for it to would never succeed.
        goal = job.succeeds_when[0].members.difference(workers) or {launcher}
        return replace(job, roles=roles, succeeds_when=(Quorum.all_of(goal),))

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        if replica.role not in self._mpi.sizes:
            return
        name, container = self.layout.name, node_container(pod_spec)
        if not addresses.loopback:
            secret, path = f"{name}-mpi-ssh-auth", self._policy.ssh_auth_mount_path
            ssh.mount_key_pair(
                pod_spec, [container], secret=secret, volume="mpi-ssh-auth", path=path
            )
        if replica == self._mpi.leader:
            items = [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]
            source = {"name": f"{name}-mpi-hostfile", "items": items}
            mount(pod_spec, {"name": "mpi-hostfile", "configMap": source}, [container], FOLDER)
            add_env(container, self._mpi.env(replica, addresses))

    def objects(self, addresses: Addresses) -> Iterator[OwnedObject]:
        layout, slots = self.layout, Counter[str]()
        # In the runtime's order, as upstream has it, which decides where rank 0 runs.
        trains = (NODE, layout.main) if self._mpi.launcher_trains else (NODE,)
        for host in layout.members(*filter(trains.__contains__, layout.replicated)):
            # Open MPI 5 knows itself only by its bare host name, and would ssh to any other.
            bare = host == self._mpi.leader and not addresses.loopback
            slots[f"{layout.name}-{host}" if bare else addresses.host(host)] += self._mpi.slots
        hostfile = "".join(f"{host} slots={count}\n" for host, count in slots.items())
        yield CONFIG_MAP.new(f"{layout.name}-mpi-hostfile", data={"hostfile": hostfile})
        if not addresses.loopback:
            yield ssh.key_pair(f"{layout.name}-mpi-ssh-auth")

    @property
    def _policy(self) -> MpiPolicy:
        return self.runtime.ml_policy.mpi or MpiPolicy()

    @cached_property
    def _mpi(self) -> MpiOverSsh:
        launcher, workers = self.nodes[0].role, len(self.layout.members(NODE))
        slots = self.spec.trainer.num_proc_per_node
        if not isinstance(slots, int):
            written = self._policy.num_proc_per_node
            host = self.container_of(NODE) if workers else self.trainer
            slots = written if written > 1 else gpus(host) or 1
        return MpiOverSsh(
            {launcher: 1, _WORKER: workers},
            slots,
            launcher_trains=self._policy.run_launcher_as_node,
            launcher=launcher,
            worker=_WORKER,
        )
