"""The `mpi` policy: the trainer is a launcher, which starts ranks on the job `node` over ssh."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from oarlock.frameworks import mpi
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kinds.trainer.policies import CONFIG_MAP, Policy, node_container
from oarlock.kinds.trainer.spec import NODE, MpiPolicy
from oarlock.kube import resources
from oarlock.model.job import Gate, Job, Json, Quorum
from oarlock.model.podspec import add_env, gpus, mount
from oarlock.model.replica import Addresses, Env, Replica

SECRET = OwnedType(resources.SECRETS, Lifetime.JOB, immutable=True)

_HOSTFILE = f"{mpi.FOLDER}/hostfile"
_PRIVATE_KEY, _PUBLIC_KEY = "ssh-privatekey", "ssh-publickey"
_RETRYING = "-o ConnectionAttempts=10"


class OpenMpi(Policy):
    variables = (
        "OMPI_MCA_orte_default_hostfile",
        "OMPI_MCA_orte_keep_fqdn_hostnames",
        "OMPI_MCA_orte_set_default_slots",
        "OMPI_MCA_plm_rsh_args",
    )

    def shape(self, job: Job) -> Job:
        launcher, workers, roles = self.nodes[0], self.layout.members(NODE), dict(job.roles)
        for name in {worker.role for worker in workers}:
            roles[name] = replace(roles[name], is_server=True)
        if NODE in self.layout.awaited_by(self.layout.main, "Ready"):
            # mpirun looks up its own name too, to tell which host is itself.
            gate = Gate((launcher, *workers), until_started=False)
        elif workers and self.layout.can_wait_for(self.layout.main, workers[0]):
            gate = Gate(workers, until_ready=True)
        else:
            gate = None
        roles[launcher.role] = replace(roles[launcher.role], gate=gate)
        # sshd never ends, so a runtime that waits for it to would never succeed.
        goal = job.succeeds_when[0].members.difference(workers) or {launcher}
        return replace(job, roles=roles, succeeds_when=(Quorum.all_of(goal),))

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        job = self.layout.jobs[replica.role].replicated.name
        if job not in (NODE, self.layout.main):
            return
        container = node_container(pod_spec)
        if not addresses.loopback:
            path = self._policy.ssh_auth_mount_path
            mount(pod_spec, self._keys(pod_spec), [container], path)
        elif job == NODE:
            # On one machine the launcher forks the ranks itself.
            container |= {"command": ["sleep"], "args": ["31536000"]}
        if job != NODE:
            items = [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]
            source = {"name": f"{self.layout.name}-mpi-hostfile", "items": items}
            mount(pod_spec, {"name": "mpi-hostfile", "configMap": source}, [container], mpi.FOLDER)
            add_env(container, self._env(addresses))

    def objects(self, addresses: Addresses) -> Iterator[OwnedObject]:
        name, slots = self.layout.name, Counter[str]()
        trains = (NODE, self.layout.main) if self._policy.run_launcher_as_node else (NODE,)
        for host in self.layout.members(*filter(trains.__contains__, self.layout.replicated)):
            slots[addresses.host(host)] += self._slots
        hostfile = "".join(f"{host} slots={count}\n" for host, count in slots.items())
        yield CONFIG_MAP.new(f"{name}-mpi-hostfile", data={"hostfile": hostfile})
        if not addresses.loopback:
            keys = dict.fromkeys((_PRIVATE_KEY, _PUBLIC_KEY), "")
            yield SECRET.new(
                f"{name}-mpi-ssh-auth",
                type="kubernetes.io/ssh-auth",
                immutable=True,
                stringData=keys,
            )._replace(ssh_keys=tuple(keys))

    def _env(self, addresses: Addresses) -> Env:
        if addresses.loopback:
            local = mpi.Mpi({"launcher": 1})
            return local.env(local.leader, addresses)
        values = _HOSTFILE, "true", str(self._slots), _RETRYING
        return dict(zip(self.variables, values, strict=True)) | {
            # Open MPI 5 ignores those, and would run every rank in the launcher.
            "PRTE_MCA_prte_default_hostfile": _HOSTFILE,
            "PRTE_MCA_prte_keep_fqdn_hostnames": "true",
            "PRTE_MCA_plm_ssh_args": _RETRYING,
            # Only the launcher has its peers' addresses from us, and need not wait for DNS.
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        }

    def _keys(self, pod_spec: Json) -> Json:
        # The files are root's. ssh refuses a key of its own user that others can read.
        as_root = self._policy.ssh_auth_mount_path.startswith("/root/")
        has_group = "fsGroup" in pod_spec.get("securityContext", {})
        private = 0o600 if as_root else 0o640 if has_group else 0o644
        items = [
            {"key": _PRIVATE_KEY, "path": "id_rsa", "mode": private},
            {"key": _PUBLIC_KEY, "path": "id_rsa.pub", "mode": 0o644},
            {"key": _PUBLIC_KEY, "path": "authorized_keys", "mode": 0o644},
        ]
        source = {"secretName": f"{self.layout.name}-mpi-ssh-auth", "items": items}
        return {"name": "mpi-ssh-auth", "secret": source}

    @property
    def _policy(self) -> MpiPolicy:
        return self.runtime.ml_policy.mpi or MpiPolicy()

    @cached_property
    def _slots(self) -> int:
        if isinstance(asked := self.spec.trainer.num_proc_per_node, int):
            return asked
        host = self.container_of(NODE) if NODE in self.layout.replicated else self.trainer
        written = self._policy.num_proc_per_node
        return written if written > 1 else gpus(host) or 1
