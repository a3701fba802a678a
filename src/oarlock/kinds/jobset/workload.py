"""The pods and objects of replicated jobs, with JobSet's labels and host names."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from oarlock.kinds.kind import ClusterNames, Workload
from oarlock.kinds.owned import CLAIM, JOB_SERVICE, OwnedObject, headless
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, container_requests, every_container
from oarlock.model.problem import FieldPath
from oarlock.model.replica import Addresses, Replica
from .exclusive import exclusive_placement, priority_label
from .layout import Layout
from .spec import COMPLETION_INDEX, JOBSET_NAME, PREFIX

# Where a TrainJob's first node listens.
PORT = 29500

_OWN_INDEX = {"fieldRef": {"fieldPath": f"metadata.labels['{COMPLETION_INDEX}']"}}


@dataclass(frozen=True, kw_only=True)
class JobSetWorkload(Workload):
    layout: Layout
    # The JobSet's own, or those that upstream would give a TrainJob's JobSet.
    annotations: Mapping[str, str]

    def template_path(self, role: str) -> FieldPath:
        position = self.layout.spec.replicated_jobs.index(self.layout.jobs[role].replicated)
        return "spec", "replicatedJobs", position, "template", "spec", "template"

    def pods_to_edit(self, manifest: Json) -> Iterator[tuple[Json, Json]]:
        # The Jobs of a replicated job share one template.
        return iter({id(pod[0]): pod for pod in super().pods_to_edit(manifest)}.values())

    def labels(self, replica: Replica) -> dict[str, str]:
        job_name = f"{self.job.name}-{replica.role}"
        return self._identity(replica) | {
            "job-name": job_name,
            "batch.kubernetes.io/job-name": job_name,
        }

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        layout = self.layout
        changing = {f"{PREFIX}restart-attempt": str(attempt)}
        if layout.spec.coordinator:
            changing[f"{PREFIX}coordinator"] = addresses.host(layout.leader)
        pod["metadata"]["labels"] |= changing
        pod["metadata"]["annotations"] |= self._identity(replica) | changing
        spec = pod["spec"]
        spec["hostname"] = self.pod_name(replica)
        if layout.spec.network.enable_dns_hostnames:
            spec["subdomain"] = layout.subdomain
        for container in every_container(spec):
            add_env(container, {"JOB_COMPLETION_INDEX": _OWN_INDEX})
            if addresses.loopback:
                self._point_at(addresses.host(replica), container)
        if not addresses.loopback:
            self._place(pod, replica)
            self._join_tpus(spec, replica, addresses)
        mounted = {m["name"] for c in every_container(spec) for m in c.get("volumeMounts", ())}
        mounted -= {volume["name"] for volume in spec.get("volumes", ())}
        for name in filter(mounted.__contains__, layout.spec.claim_names):
            claim = {"claimName": f"{name}-{self.job.name}"}
            spec.setdefault("volumes", []).append({"name": name, "persistentVolumeClaim": claim})

    def addresses(self, config: ClusterConfig) -> Addresses:
        def host(replica: Replica) -> str:
            return f"{self.pod_name(replica)}.{self.layout.subdomain}"

        zone = f"{self.job.namespace}.svc"
        return ClusterNames(host, lambda _: PORT, zone, config.domain or "cluster.local")

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        network = self.layout.spec.network
        if network.enable_dns_hostnames:
            selector = {JOBSET_NAME: self.job.name}
            spec = headless(selector, before_ready=network.publish_not_ready_addresses)
            yield JOB_SERVICE.new(self.layout.subdomain, spec=spec)
        for policy in self.layout.spec.volume_claim_policies:
            for template in policy.templates:
                written = template.metadata
                name = f"{written.name}-{self.job.name}"
                claim = CLAIM.new(name, written.labels, spec=template.spec)
                if written.annotations:
                    claim.body["metadata"]["annotations"] = dict(written.annotations)
                yield claim._replace(retained=policy.retention_policy.when_deleted == "Retain")

    def _place(self, pod: Json, replica: Replica) -> None:
        metadata = pod["metadata"]
        metadata["labels"] |= priority_label(pod["spec"])
        of_job = self.layout.jobs[replica.role].replicated.template.metadata.annotations
        # The pod does not get the annotation, on which JobSet's webhook would act too.
        if exclusive := exclusive_placement(of_job, self.annotations, metadata["annotations"]):
            exclusive.place(pod)

    def _join_tpus(self, spec: Json, replica: Replica, addresses: Addresses) -> None:
        """The variables of a TPU slice of several hosts, which GKE adds only to Jobs."""
        replicated, index, *_ = self.layout.jobs[replica.role]
        hosts = self.job.roles[replica.role].members
        with_tpus = [c for c in spec["containers"] if container_requests(c).get("google.com/tpu")]
        if not (with_tpus and len(hosts) > 1 and self.layout.spec.network.enable_dns_hostnames):
            return
        env = {
            "TPU_WORKER_ID": str(replica.index),
            "TPU_WORKER_HOSTNAMES": ",".join(map(addresses.host, hosts)),
        }
        if replicated.replicas > 1:
            env |= {
                "MEGASCALE_NUM_SLICES": str(replicated.replicas),
                "MEGASCALE_SLICE_ID": str(index),
                "MEGASCALE_COORDINATOR_ADDRESS": addresses.host(Replica(f"{replicated.name}-0", 0)),
            }
        for container in with_tpus:
            add_env(container, env)

    def _identity(self, replica: Replica) -> dict[str, str]:
        """JobSet writes these as labels and again as annotations."""
        job = self.job
        replicated, index, global_index, group_index = self.layout.jobs[replica.role]
        key = f"{job.namespace}/{job.name}-{replica.role}".encode()
        values = {
            "jobset-name": job.name,
            "jobset-uid": job.uid,
            "replicatedjob-name": replicated.name,
            "replicatedjob-replicas": replicated.replicas,
            "job-index": index,
            "job-global-index": global_index,
            "global-replicas": self._group_sizes.total(),
            "group-name": replicated.group_name,
            "group-replicas": self._group_sizes[replicated.group_name],
            "job-group-index": group_index,
            "job-key": hashlib.sha1(key, usedforsecurity=False).hexdigest(),
        }
        identity = {PREFIX + name: str(value) for name, value in values.items()}
        return identity | {COMPLETION_INDEX: str(replica.index)}

    @cached_property
    def _group_sizes(self) -> Counter[str]:
        sizes = Counter[str]()
        for job in self.layout.spec.replicated_jobs:
            sizes[job.group_name] += job.replicas
        return sizes

    def _point_at(self, host: str, container: Json) -> None:
        """Replace the host names that the manifest spells out, which only a cluster resolves."""
        names = self.layout.host_names
        for field in ("command", "args"):
            if field in container:
                container[field] = [names.sub(host, argument) for argument in container[field]]
        for entry in container["env"]:
            if "value" in entry:
                entry["value"] = names.sub(host, entry["value"])
