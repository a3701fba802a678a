"""Everything that the operator creates for one job, which `oarlock render` prints."""

from collections.abc import Collection, Iterator, Mapping

from oarlock.kinds.kind import Workload
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.observation import Pod, Stage
from oarlock.model.podspec import new_object
from oarlock.model.replica import Replica
from oarlock.pods import gang
from oarlock.pods.gate import GATE_ANNOTATION, peer_list


class Builder:
    def __init__(self, workload: Workload, config: ClusterConfig) -> None:
        self.workload, self.config, self.job = workload, config, workload.job
        self.addresses = workload.addresses(config)
        self.gang = workload.gang(config)

    def pod(self, replica: Replica, attempt: int, peers: str | None = None) -> Json:
        """With `peers`, its gate is open from the start."""
        pod = self.workload.pod(replica, attempt, self.addresses)
        self.workload.fit_to_cluster(pod, replica, self.config)
        if peers and GATE_ANNOTATION in pod["metadata"]["annotations"]:
            pod["metadata"]["annotations"][GATE_ANNOTATION] = peers
        if self.gang:
            gang.enlist(pod, replica.role, self.gang)
        return self._owned(pod)

    def peers(self, role: str, pods: Mapping[Replica, Pod]) -> str:
        return peer_list(self.job, role, pods, self.addresses)

    def fixed_objects(self) -> Iterator[Json]:
        """What must exist before the pods, and follows from the manifest alone."""
        if self.gang:
            yield self._owned(gang.pod_group(self.gang, self.job, self.config.priorities))
        for name, spec in self.workload.claims.items():
            if spec is not None:
                yield self._owned(new_object("v1", "PersistentVolumeClaim", name, spec=spec))
        yield from map(self._owned, self.workload.cluster_objects(self.config))

    def changing_objects(self, pods: Collection[Pod]) -> Iterator[Json]:
        """What follows from the job's pods as well."""
        running = {
            pod.replica for pod in pods if pod.stage is Stage.RUNNING and not pod.deletion_deadline
        }
        return self._following({pod.replica for pod in pods}, running)

    def everything(self) -> Iterator[Json]:
        """A first attempt, in the order of its creation."""
        yield from self.fixed_objects()
        yield from self._following(present=set(self.job.replicas), running=set())
        yield from (self.pod(replica, attempt=0) for replica in self.job.replicas)

    def _following(self, present: set[Replica], running: set[Replica]) -> Iterator[Json]:
        yield from map(self._owned, self.workload.config_maps(self.addresses, running))
        yield from map(self._owned, self.workload.rights(present))

    def _owned(self, obj: Json) -> Json:
        kind, job, metadata = self.workload.kind, self.job, obj["metadata"]
        metadata["namespace"] = job.namespace
        metadata.setdefault("labels", {})[kind.job_label] = job.name
        if job.uid:
            owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": job.name}
            flags = {"controller": True, "blockOwnerDeletion": True}
            metadata["ownerReferences"] = [{**owner, "uid": job.uid, **flags}]
        return obj
