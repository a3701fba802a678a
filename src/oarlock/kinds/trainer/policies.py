"""A runtime's `mlPolicy`, as one of the frameworks, and with upstream's variables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.jax import JaxFromEnvironment
from oarlock.frameworks.launchers import ContainerCommand, Launcher
from oarlock.frameworks.pytorch import PyTorch
from oarlock.frameworks.xgboost import XGBoostCollective
from oarlock.kinds.jobset.layout import Layout
from oarlock.kinds.jobset.workload import PORT
from oarlock.kinds.owned import OwnedObject
from oarlock.manifest.schema.advice import check_known
from oarlock.manifest.schema.template import without_nulls
from oarlock.model.job import Gate, Job, Json
from oarlock.model.podspec import accelerators, add_env, container_requests, every_container, gpus
from oarlock.model.problem import Problem
from oarlock.model.replica import Addresses, Replica
from . import torchtune
from .spec import NODE, RuntimeSpec, TorchPolicy, TrainJobSpec

_MASTER = ("PET_MASTER_ADDR", "PET_MASTER_PORT")


@dataclass(frozen=True)
class MlPlugin:
    """What one `mlPolicy` does to a job, whose merged spec is valid. This base does nothing."""

    spec: TrainJobSpec
    runtime: RuntimeSpec
    layout: Layout

    # Upstream's variables, in its order. The job must not set them.
    variables: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def framework(self) -> Framework | None:
        return None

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

    @cached_property
    def nodes(self) -> tuple[Replica, ...]:
        return self.layout.members(self.layout.main)

    @cached_property
    def trainer(self) -> Json:
        """The trainer's container, after all merging."""
        return node_container(self.pod_of(self.layout.main))

    def pod_of(self, job: str) -> Any:
        return without_nulls(self.layout.replicated[job].template.spec.template["spec"])


class Rendezvous(MlPlugin, ABC):
    """A policy under which every node connects to the first."""

    @cached_property
    @abstractmethod
    def framework(self) -> Framework: ...

    @property
    def sizes(self) -> dict[str, int]:
        return {self.nodes[0].role: len(self.nodes)}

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
        """Upstream's variables replace those of the runtime's container."""
        known = self.framework.env(self.nodes[0]._replace(index=replica.index), addresses)
        env = {name: known[name] for name in self.variables if name not in self.left_out}
        container["env"] = [own for own in container.get("env", ()) if own["name"] not in env]
        add_env(container, env)

    @property
    def left_out(self) -> tuple[str, ...]:
        return ()


class JaxPlugin(Rendezvous):
    variables = ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")

    @cached_property
    def framework(self) -> Framework:
        return JaxFromEnvironment(self.sizes)


class XGBoostPlugin(Rendezvous):
    variables = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")

    @cached_property
    def framework(self) -> Framework:
        return XGBoostCollective(self.sizes, gpus(self.trainer) or 1)


class TorchPlugin(Rendezvous):
    variables = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", *_MASTER)

    @cached_property
    def framework(self) -> PyTorch:
        role = self.nodes[0].role
        counted = int(self._asked) if self._asked.isdecimal() else 1
        commands = {role: ContainerCommand.of(self.pod_of(self.layout.main), self.trainer)}
        return PyTorch(self.sizes, {role: self._processes}, counted, worker=role, commands=commands)

    @property
    def left_out(self) -> tuple[str, ...]:
        """`tune run` is given the endpoint as an argument."""
        return _MASTER if self._tune else ()

    def check(self) -> Iterator[Problem]:
        yield from super().check()
        if self._tune:
            yield from self._tune.check()
        is_count = self._processes.isdecimal() and int(self._processes) > 0
        if not is_count and self._processes not in ("auto", "gpu"):
            message = f'must be a number from 1, or auto, cpu or gpu, not "{self._processes}"'
            yield Problem(("spec", "trainer", "numProcPerNode"), message)
        program = next(iter(self.trainer.get("args", ())), "")
        if program.endswith(".py") and not self.trainer.get("command"):
            message = "begins with a script, which only the image's entrypoint could start"
            remedy = "add command: [torchrun], unless that is its entrypoint"
            path = ("spec", "trainer", "args")
            yield Problem(path, f"{message}: {remedy}", warning=True, advisory=True)
        here = ("spec", "runtimeRef")
        if self._policy.elastic_policy:
            message = "the runtime's elasticPolicy has no effect, as upstream: set numNodes"
            yield Problem(here, message, warning=True)
        for target in self._policy.env_injection.targets:
            what = "a replicated job, and the runtime's envInjection names it"
            yield from check_known(target.job_name, self.layout.replicated, what, here)

    def configure(self, pod_spec: Json, replica: Replica, addresses: Addresses) -> None:
        job = self.layout.jobs[replica.role].replicated.name
        if job == self.layout.main:
            self._prepare_launcher(node_container(pod_spec), replica, addresses)
        super().configure(pod_spec, replica, addresses)
        for target in self._policy.env_injection.targets:
            for container in every_container(pod_spec):
                if target.job_name == job and container["name"] in target.container_names:
                    self.set_variables(container, replica, addresses)

    def _prepare_launcher(self, container: Json, replica: Replica, addresses: Addresses) -> None:
        torch = self.framework
        if self._tune:
            endpoint = f"{addresses.host(torch.leader)}:{addresses.port(torch.leader)}"
            container["command"] = self._tune.command(endpoint)
            return
        add_env(container, torch.launcher_env(replica, addresses))
        # Only torchrun reads upstream's variables. Any other launcher needs those of the group.
        if torch.nodes > 1 and torch.commands[replica.role].launcher is not Launcher.TORCHRUN:
            add_env(container, torch.group_env(replica, addresses))

    @property
    def _policy(self) -> TorchPolicy:
        return self.runtime.ml_policy.torch or TorchPolicy()

    @property
    def _asked(self) -> str:
        given = (self.spec.trainer.num_proc_per_node, self._policy.num_proc_per_node, "auto")
        return next(str(value) for value in given if value is not None)

    @cached_property
    def _processes(self) -> str:
        if self._asked == "cpu" or (self._asked == "auto" and accelerators(self.trainer) == 0):
            # torchrun would count the cores of the node, and not those of the container.
            return str(max(math.ceil(container_requests(self.trainer).get("cpu", 0)), 1))
        return self._asked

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
