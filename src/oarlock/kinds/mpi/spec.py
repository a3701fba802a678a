"""The fields of an MPIJob of kubeflow.org/v2beta1."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.mpi_ssh import Implementation, MpiOverSsh
from oarlock.kinds.kubeflow.spec import (
    ANY_TEXT,
    JobSpec,
    Positive,
    ReplicaSpec,
    RestartPolicy,
    RunPolicy,
    Sizes,
    Templates,
)
from oarlock.model.problem import Problem

SSH_VOLUME = "ssh-auth"


class MpiRunPolicy(RunPolicy):
    managed_by: str | None = None  # type: ignore[assignment]


class MpiV2Spec(JobSpec):
    run_policy: MpiRunPolicy = Field(default_factory=MpiRunPolicy)
    replica_specs: dict[str, ReplicaSpec] = Field(alias="mpiReplicaSpecs")
    slots_per_worker: Positive = 1
    ssh_auth_mount_path: Annotated[str, Field(pattern="^/")] = "/root/.ssh"
    mpi_implementation: Implementation = "OpenMPI"
    launcher_creation_policy: Annotated[Literal["AtStartup", "WaitForWorkersReady"], ANY_TEXT] = (
        "AtStartup"
    )
    run_launcher_as_worker: bool = False

    roles = ("Launcher", "Worker")
    single = needs_one_of = ("Launcher",)
    container = port = None
    provided_volumes = ("mpi-job-config", SSH_VOLUME)
    unindexed = "launcher"
    # Upstream's launcher is a batch Job, which tries again under either policy.
    always_restarts = True

    @classmethod
    def has_host_names(cls) -> bool:
        return True

    @classmethod
    def default_replicas(cls, role: str) -> int:
        return 0 if role == "Worker" else 1

    @classmethod
    def default_restart_of(cls, role: str) -> RestartPolicy:
        return "OnFailure" if role == "Launcher" else "Never"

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
