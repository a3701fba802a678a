"""The `mpi` policy: the trainer is a launcher, which starts ranks on the job `node` over ssh."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from oarlock.frameworks.mpi import FOLDER, MpiOverSsh, hostfile
from oarlock.kinds import ssh
from oarlock.kinds.owned import CONFIG_MAP, OwnedObject
from oarlock.model.job import Job, Json, Quorum
from oarlock.model.podspec import add_env, gpus, mount
from oarlock.model.replica import Addresses, Replica
from .policies import MlPlugin, node_container
from .spec import NODE, MpiPolicy

_WORKER = f"{NODE}-0"


class MpiPlugin(MlPlugin):
    variables = (
        "OMPI_MCA_orte_default_hostfile",
        "OMPI_MCA_orte_keep_fqdn_hostnames",
        "OMPI_MCA_orte_set_default_slots",
        "OMPI_MCA_plm_rsh_args",
    )

    def shape(self, job: Job) -> Job:
        layout = self.layout
        launcher = self.framework.leader
        roles = dict(job.roles)
        if workers := layout.members(NODE):
            roles[_WORKER] = replace(roles[_WORKER], is_server=True)
            come_first = NODE in layout.awaited_by(layout.main, "Ready")
            if come_first or layout.can_wait_for(layout.main, workers[0]):
                gate = self.framework.gates[launcher.role]
                roles[launcher.role] = replace(roles[launcher.role], gate=gate)
        # sshd never ends, so a runtime that waits for it to would never succeed.
        goal = job.succeeds_when[0].members.difference(workers) or {launcher}
        return replace(job, roles=roles, succeeds_when=(Quorum.all_of(goal),))

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        if replica.role not in self.framework.sizes:
            return
        name = self.layout.name
        container = node_container(pod_spec)
        if not addresses.loopback:
            path = self._policy.ssh_auth_mount_path
            ssh.mount_key_pair(pod_spec, [container], f"{name}-mpi-ssh-auth", "mpi-ssh-auth", path)
        if replica == self.framework.leader:
            items = [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]
            source = {"name": f"{name}-mpi-hostfile", "items": items}
            mount(pod_spec, {"name": "mpi-hostfile", "configMap": source}, [container], FOLDER)
            add_env(container, self.framework.env(replica, addresses))

    def objects(self, addresses: Addresses) -> Iterator[OwnedObject]:
        layout = self.layout
        mpi = self.framework
        trains = (NODE, layout.main) if mpi.launcher_trains else (NODE,)
        slots = Counter[str]()
        # In the runtime's order, as upstream has it, which decides where rank 0 runs.
        for host in layout.members(*(name for name in layout.replicated if name in trains)):
            # Open MPI 5 knows itself only by its bare host name, and would ssh to any other.
            bare = host == mpi.leader and not addresses.loopback
            slots[f"{layout.name}-{host}" if bare else addresses.host(host)] += mpi.slots
        yield CONFIG_MAP.new(f"{layout.name}-mpi-hostfile", data={"hostfile": hostfile(slots)})
        if not addresses.loopback:
            yield ssh.key_pair(f"{layout.name}-mpi-ssh-auth")

    @property
    def _policy(self) -> MpiPolicy:
        return self.runtime.ml_policy.mpi or MpiPolicy()

    @cached_property
    def framework(self) -> MpiOverSsh:
        launcher = self.nodes[0].role
        workers = len(self.layout.members(NODE))
        slots = self.spec.trainer.num_proc_per_node
        if not isinstance(slots, int):
            written = self._policy.num_proc_per_node
            host = node_container(self.pod_of(NODE)) if workers else self.trainer
            slots = written if written > 1 else gpus(host) or 1
        return MpiOverSsh(
            {launcher: 1, _WORKER: workers},
            slots,
            launcher_trains=self._policy.run_launcher_as_node,
            launcher=launcher,
            worker=_WORKER,
        )
