"""The pods and objects of one MPIJob of v2beta1, with MPI Operator's names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from oarlock.kinds import ssh
from oarlock.kinds.kubeflow.spec import JOB_NAME, JOB_ROLE, OPERATOR_NAME, REPLICA_INDEX
from oarlock.kinds.kubeflow.workload import CONFIG_MAP, KubeflowWorkload
from oarlock.kinds.mpi.spec import SSH_VOLUME, MpiV2Spec
from oarlock.kinds.owned import Gang, Lifetime, OwnedObject, OwnedType
from oarlock.kube import resources
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.podspec import add_env
from oarlock.model.replica import Addresses, Replica

SERVICE = OwnedType(resources.SERVICES, Lifetime.JOB)
OWNED = (SERVICE, CONFIG_MAP, ssh.SECRET)
_QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"


@dataclass(frozen=True, kw_only=True)
class MpiWorkload(KubeflowWorkload):
    spec: MpiV2Spec

    def labels(self, replica: Replica) -> dict[str, str]:
        labels = self._of_the_job | {JOB_ROLE: replica.role}
        # Kueue places pods by this number, in which a launcher that trains comes first.
        first = self.spec.run_launcher_as_worker
        if replica.role == "worker":
            labels[REPLICA_INDEX] = str(replica.index + first)
        elif first:
            labels[REPLICA_INDEX] = "0"
        return labels

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        spec, name = pod["spec"], self.job.name
        main = spec["containers"][0]
        add_env(main, {"K_MPI_JOB_ROLE": replica.role, **self.framework.env(replica, addresses)})
        idle = self.framework.idle_command(replica.role)
        if idle and not (main.get("command") or main.get("args")):
            main["command"] = idle
        # A local run must leave the user's own keys in view.
        readers, path = [] if addresses.loopback else [main], self.spec.ssh_auth_mount_path
        ssh.mount_key_pair(spec, readers, secret=f"{name}-ssh", volume=SSH_VOLUME, path=path)
        if replica == self.job.leader:
            self.mount_folder(spec, main)
        if isinstance(addresses, _HostNames):
            spec |= {"hostname": self.pod_name(replica), "subdomain": name}
            searches = spec.setdefault("dnsConfig", {}).setdefault("searches", [])
            if addresses.search not in searches:
                searches.append(addresses.search)
            if spec.get("hostNetwork"):
                spec["dnsPolicy"] = "ClusterFirstWithHostNet"

    def addresses(self, config: ClusterConfig) -> Addresses:
        return _HostNames(self, config.domain)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        name, folder = self.job.name, self.framework.folder(addresses, running)
        assert folder
        # So that a name resolves by the first lookup, and no miss is cached.
        spec = {"clusterIP": "None", "selector": self._of_the_job, "publishNotReadyAddresses": True}
        yield SERVICE.new(name, {"app": name}, spec=spec)
        yield CONFIG_MAP.new(f"{name}-config", {"app": name}, data=dict(folder.files))
        yield ssh.key_pair(f"{name}-ssh", {"app": name})

    def gang(self, config: ClusterConfig) -> Gang | None:
        gang, queue = super().gang(config), self.metadata.annotations.get(_QUEUE_ANNOTATION)
        return gang and replace(gang, queue=gang.queue or queue)

    @property
    def _of_the_job(self) -> dict[str, str]:
        return {JOB_NAME: self.job.name, OPERATOR_NAME: "mpi-operator"}


@dataclass(frozen=True, slots=True)
class _HostNames:
    """Each pod has a name under the job's one Service."""

    workload: MpiWorkload
    domain: str
    loopback = False

    @property
    def search(self) -> str:
        return f"{self._service}.{self.domain or 'cluster.local'}"

    def host(self, replica: Replica) -> str:
        return self.workload.pod_name(replica)

    def qualified_host(self, replica: Replica) -> str:
        return ".".join(filter(None, (self.host(replica), self._service, self.domain)))

    def port(self, replica: Replica) -> int:
        return 22

    @property
    def _service(self) -> str:
        return f"{self.workload.job.name}.{self.workload.job.namespace}.svc"
