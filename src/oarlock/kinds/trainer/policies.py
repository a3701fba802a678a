"""A runtime's `mlPolicy`: what each framework needs in order to find its peers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from oarlock.frameworks.framework import RemoteShell
from oarlock.kinds.jobset.checks import check_known
from oarlock.kinds.jobset.layout import Layout
from oarlock.kinds.jobset.workload import PORT
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kinds.trainer import torchtune
from oarlock.kinds.trainer.spec import NODE, RuntimeSpec, TorchPolicy, TrainJobSpec
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.manifest.schema.template import without_nulls
from oarlock.model.job import Gate, Job, Json
from oarlock.model.podspec import accelerators, add_env, container_requests, every_container, gpus
from oarlock.model.problem import Problem
from oarlock.model.replica import Addresses, Replica

CONFIG_MAP = OwnedType(CONFIG_MAPS, Lifetime.JOB)


@dataclass(frozen=True)
class Policy:
    """That of a runtime which names no framework. The merged spec is known to be valid."""

    spec: TrainJobSpec
    runtime: RuntimeSpec
    layout: Layout

    # The variables that it sets, and that the job therefore must not.
    variables: ClassVar[tuple[str, ...]] = ()

    def check(self) -> Iterator[Problem]:
        for index, entry in enumerate(self.spec.trainer.env):
            if entry.name in self.variables:
                message = f"{entry.name} is set by the runtime's mlPolicy: remove it"
                yield Problem(("spec", "trainer", "env", index), message)

    def shape(self, job: Job) -> Job:
        """The job, with what the framework adds to its roles."""
        return job

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        pass

    def objects(self, addresses: Addresses) -> Iterator[OwnedObject]:
        return iter(())

    @property
    def remote_shell(self) -> RemoteShell | None:
        return None

    @cached_property
    def nodes(self) -> tuple[Replica, ...]:
        return self.layout.members(self.layout.main)

    @cached_property
    def trainer(self) -> Json:
        """The trainer's container, after all merging."""
        return self.container_of(self.layout.main)

    def container_of(self, job: str) -> Json:
        return node_container(
            without_nulls(self.layout.replicated[job].template.spec.template["spec"])
        )


class Rendezvous(Policy, ABC):
    """Every node connects to the first."""

    @abstractmethod
    def values(self, rank: int, host: str, port: int) -> tuple[object, ...]:
        """Those of its `variables`. None leaves one out."""

    def shape(self, job: Job) -> Job:
        first = self.nodes[0]
        if len(self.nodes) == 1 or not self.layout.can_wait_for(self.layout.main, first):
            return job
        # The first node waits too, as it looks up its own name.
        role = job.roles[first.role]
        peers = tuple(dict.fromkeys([first, *(role.gate.peers if role.gate else ())]))
        gated = replace(role, gate=Gate(peers, until_started=False))
        return replace(job, roles={**job.roles, role.name: gated})

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        if self.layout.jobs[replica.role].replicated.name != self.layout.main:
            return
        container = node_container(pod_spec)
        self.set_variables(container, replica, addresses)
        ports = container.setdefault("ports", [])
        if all(port["containerPort"] != PORT for port in ports):
            ports.append({"containerPort": PORT})
        # The node's resolver knows no Service.
        if pod_spec.get("hostNetwork"):
            pod_spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")

    def set_variables(self, container: Json, replica: Replica, addresses: Addresses) -> None:
        first = self.nodes[0]
        values = self.values(replica.index, addresses.host(first), addresses.port(first))
        pairs = zip(self.variables, values, strict=True)
        env = {name: str(value) for name, value in pairs if value is not None}
        container["env"] = [own for own in container.get("env", ()) if own["name"] not in env]
        add_env(container, env)


class Jax(Rendezvous):
    variables = ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")

    def values(self, rank: int, host: str, port: int) -> tuple[object, ...]:
        return len(self.nodes), rank, f"{host}:{port}"


class XGBoost(Rendezvous):
    variables = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")

    def values(self, rank: int, host: str, port: int) -> tuple[object, ...]:
        return host, port, rank, len(self.nodes) * (gpus(self.trainer) or 1)


class Torch(Rendezvous):
    variables = (
        "PET_NNODES",
        "PET_NPROC_PER_NODE",
        "PET_NODE_RANK",
        "PET_MASTER_ADDR",
        "PET_MASTER_PORT",
    )

    def values(self, rank: int, host: str, port: int) -> tuple[object, ...]:
        master = (None, None) if self._tune else (host, port)
        return len(self.nodes), self._processes, rank, *master

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        if self._tune:
            yield from self._tune.check()
        if not (self._processes.isdecimal() and int(self._processes)) and (
            self._processes not in ("auto", "gpu")
        ):
            message = f'must be a number from 1, or auto, cpu or gpu, not "{self._processes}"'
            yield Problem(("spec", "trainer", "numProcPerNode"), message)
        here = ("spec", "runtimeRef")
        if self._policy.elastic_policy:
            message = "the runtime's elasticPolicy has no effect, as upstream: set numNodes"
            yield Problem(here, message, warning=True)
        for target in self._policy.env_injection.targets:
            what = "a replicated job, and the runtime's envInjection names it"
            yield from check_known(target.job_name, self.layout.replicated, what, here)

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        super().configure(pod_spec, replica, addresses)
        job, first = self.layout.jobs[replica.role].replicated.name, self.nodes[0]
        if self._tune and job == self.layout.main:
            endpoint = f"{addresses.host(first)}:{addresses.port(first)}"
            node_container(pod_spec)["command"] = self._tune.command(endpoint)
        for target in self._policy.env_injection.targets:
            for container in every_container(pod_spec) if target.job_name == job else ():
                if container["name"] in target.container_names:
                    self.set_variables(container, replica, addresses)

    @property
    def _policy(self) -> TorchPolicy:
        return self.runtime.ml_policy.torch or TorchPolicy()

    @cached_property
    def _processes(self) -> str:
        given = (self.spec.trainer.num_proc_per_node, self._policy.num_proc_per_node, "auto")
        asked = next(str(value) for value in given if value is not None)
        if asked == "cpu" or (asked == "auto" and accelerators(self.trainer) == 0):
            # torchrun would count the cores of the node, and not those of the container.
            return str(max(math.ceil(container_requests(self.trainer).get("cpu", 0)), 1))
        return asked

    @cached_property
    def _tune(self) -> torchtune.Torchtune | None:
        if self.spec.trainer.command != torchtune.COMMAND:
            return None
        jobs = self.runtime.template.spec.replicated_jobs
        pod = next(job for job in jobs if job.name == self.layout.main).template.spec.template
        written = node_container(pod["spec"]).get("command")
        return torchtune.Torchtune(
            self.spec.runtime_ref.name,
            [*map(str, written)] if isinstance(written, list) else (),
            self.spec.trainer.args or (),
            len(self.nodes),
            int(self._processes) if self._processes.isdecimal() else accelerators(self.trainer),
        )


def node_container(pod_spec: Json) -> Json:
    containers: list[Json] = pod_spec["containers"]
    return next(container for container in containers if container["name"] == NODE)
