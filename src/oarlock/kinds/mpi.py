"""MPI Operator's MPIJob, kubeflow.org/v2beta1: a Kubeflow job with ssh, and other labels."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from oarlock.frameworks.framework import Framework, Sizes
from oarlock.frameworks.mpi import Implementation, MpiOverSsh
from oarlock.manifest.schema.openapi import ANY_TEXT
from oarlock.model.cause import Cause
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json, RetryLimit
from oarlock.model.plan import Plan
from oarlock.model.podspec import add_env
from oarlock.model.problem import Problem
from oarlock.model.replica import Addresses, Replica
from oarlock.model.state import Phase
from . import ssh
from .kind import ClusterNames, Translation
from .kubeflow.kind import KubeflowKind
from .kubeflow.labels import JOB_NAME, JOB_ROLE, OPERATOR_NAME, REPLICA_INDEX
from .kubeflow.spec import LauncherSpec, RunPolicy, Templates
from .kubeflow.workload import KubeflowWorkload
from .owned import CONFIG_MAP, JOB_SERVICE, VOLCANO_QUEUE, Gang, OwnedObject, headless

_OWNED = (JOB_SERVICE, CONFIG_MAP, ssh.SECRET)
_SSH_VOLUME = "ssh-auth"
_DEFAULT_LIMIT = RetryLimit(6, "backoffLimit is 6 by default")
# Upstream takes these from its launcher's batch Job.
_REASONS = {Cause.RETRIES_USED: "BackoffLimitExceeded", Cause.DEADLINE: "DeadlineExceeded"}

CreationPolicy = Annotated[Literal["AtStartup", "WaitForWorkersReady"], ANY_TEXT]


class MpiRunPolicy(RunPolicy):
    managed_by: str | None = None  # type: ignore[assignment]


class MpiV2Spec(LauncherSpec):
    run_policy: MpiRunPolicy = Field(default_factory=MpiRunPolicy)
    ssh_auth_mount_path: Annotated[str, Field(pattern="^/")] = "/root/.ssh"
    mpi_implementation: Implementation = "OpenMPI"
    launcher_creation_policy: CreationPolicy = "AtStartup"
    run_launcher_as_worker: bool = False

    provided_volumes = ("mpi-job-config", _SSH_VOLUME)
    default_restart_of = {"Launcher": "OnFailure"}
    # Upstream's launcher is a batch Job, which tries again under either policy.
    always_restarts = True

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        for name, role in self.replica_specs.items():
            if role.restart_policy in ("Always", "ExitCode"):
                path = ("spec", self.replica_field(), name, "restartPolicy")
                yield Problem(path, "must be Never or OnFailure in an MPIJob of v2beta1")

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        return MpiOverSsh(
            sizes,
            self.slots_per_worker,
            self.run_launcher_as_worker,
            elastic="discover_hosts" in str(templates["launcher"]),
            implementation=self.mpi_implementation,
            until_ready=self.launcher_creation_policy == "WaitForWorkersReady",
            host_network=bool(templates["launcher"]["spec"].get("hostNetwork")),
        )


@dataclass(frozen=True, kw_only=True)
class MpiWorkload(KubeflowWorkload):
    spec: MpiV2Spec

    def labels(self, replica: Replica) -> dict[str, str]:
        labels = self._job_labels | {JOB_ROLE: replica.role}
        # Kueue places pods by this number, in which a launcher that trains comes first.
        first = self.spec.run_launcher_as_worker
        if replica.role == "worker":
            labels[REPLICA_INDEX] = str(replica.index + 1 if first else replica.index)
        elif first:
            labels[REPLICA_INDEX] = "0"
        return labels

    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        spec = pod["spec"]
        main = spec["containers"][0]
        add_env(main, {"K_MPI_JOB_ROLE": replica.role, **self.framework.env(replica, addresses)})
        idle = self.framework.idle_command(replica.role)
        if idle and not (main.get("command") or main.get("args")):
            main["command"] = idle
        # A local run must leave the user's own keys in view.
        readers = [] if addresses.loopback else [main]
        path = self.spec.ssh_auth_mount_path
        ssh.mount_key_pair(spec, readers, f"{self.job.name}-ssh", _SSH_VOLUME, path)
        if replica == self.job.leader:
            self.mount_folder(spec, main)
        if isinstance(addresses, ClusterNames):
            spec |= {"hostname": self.pod_name(replica), "subdomain": self.job.name}
            searches = spec.setdefault("dnsConfig", {}).setdefault("searches", [])
            search = f"{addresses.zone}.{addresses.domain or 'cluster.local'}"
            if search not in searches:
                searches.append(search)
            if spec.get("hostNetwork"):
                spec["dnsPolicy"] = "ClusterFirstWithHostNet"

    def addresses(self, config: ClusterConfig) -> Addresses:
        zone = f"{self.job.name}.{self.job.namespace}.svc"
        return ClusterNames(self.pod_name, lambda _: 22, zone, config.domain)

    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        name = self.job.name
        folder = self.framework.folder(addresses, running)
        assert folder
        # So that a name resolves by the first lookup, and no miss is cached.
        spec = headless(self._job_labels, before_ready=True)
        yield JOB_SERVICE.new(name, {"app": name}, spec=spec)
        yield CONFIG_MAP.new(f"{name}-config", {"app": name}, data=dict(folder.files))
        yield ssh.key_pair(f"{name}-ssh", {"app": name})

    def gang(self, config: ClusterConfig) -> Gang | None:
        queue = self.metadata.annotations.get(VOLCANO_QUEUE)
        gang = super().gang(config)
        return gang and replace(gang, queue=gang.queue or queue)

    @property
    def _job_labels(self) -> dict[str, str]:
        return {JOB_NAME: self.job.name, OPERATOR_NAME: "mpi-operator"}


class MpiKind(KubeflowKind):
    version = "v2beta1"
    enable_flag = "--add-scheme=mpijob.v2beta1"
    our_manager = "kubeflow.org/mpi-operator"
    workload = MpiWorkload

    def run_policy(self, source: Translation) -> Job:
        job = super().run_policy(source)
        return replace(job, retry_limit=job.retry_limit or _DEFAULT_LIMIT)

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        status = super().status(manifest, job, plan, now)
        if status is not manifest.get("status") and plan.state.phase is Phase.FAILED:
            failed = status["conditions"][-1]
            failed["reason"] = _REASONS.get(plan.state.cause, failed["reason"])
        return status

    def replica_of(self, pod: Json) -> Replica | None:
        """Read from the pod's name: the index label is one ahead if the launcher trains too."""
        role = (pod["metadata"].get("labels") or {}).get(JOB_ROLE)
        index = pod["metadata"]["name"].rpartition("-")[2]
        if role == "worker" and index.isdecimal():
            return Replica(role, int(index))
        return Replica(role, 0) if role == "launcher" else None

    def delegates_to(self, owner: Json, job: str) -> bool:
        found = owner.get("apiVersion"), owner.get("kind"), owner.get("name")
        return found == ("batch/v1", "Job", f"{job}-launcher")


MPIJOB_V2 = MpiKind(
    name="MPIJob", title="MPIJob.v2beta1", framework="mpi", spec=MpiV2Spec, owns=_OWNED
)
