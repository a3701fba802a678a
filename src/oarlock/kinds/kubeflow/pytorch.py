"""PyTorchJob's own fields, and how they become a static or an elastic PyTorch."""

import math
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import ConfigDict, Field

from oarlock.frameworks.framework import Framework, Sizes
from oarlock.frameworks.launchers import ContainerCommand
from oarlock.frameworks.pytorch import ElasticPyTorch, PyTorch
from oarlock.manifest.schema.fields import Fields, Int32
from oarlock.model.job import Json
from oarlock.model.podspec import accelerators
from oarlock.model.problem import Problem
from oarlock.model.quantity import parse_quantity
from .spec import KubeflowSpec, Positive, Replicas, Scaling, Templates

_PROCESSES = re.compile(r"auto|cpu|gpu|xpu|npu|hpu|tpu|mlu|musa|neuron|[1-9][0-9]{0,5}")
_VARIABLE = re.compile(r"\$\([\w.-]+\)")
_BACKENDS = ("c10d", "etcd", "etcd-v2")
# Training Operator crashes at start on such a job, so none may be stored.
_HAS_WORKER: Json = {
    "rule": "!has(self.elasticPolicy) || 'Worker' in self.pytorchReplicaSpecs",
    "message": "a job with an elasticPolicy needs a Worker",
}
_CLUSTER_DNS = "ClusterFirstWithHostNet"


class RdzvOption(Fields):
    key: str
    value: str = ""


class ElasticPolicy(Scaling):
    rdzv_backend: str = "c10d"
    rdzv_host: str | None = None
    rdzv_port: Annotated[Int32, Field(ge=1, le=65535)] | None = None
    rdzv_id: str | None = None
    rdzv_conf: list[RdzvOption] = []
    standalone: bool = False
    n_proc_per_node: Positive | None = None

    def bounds(self, default: int) -> tuple[int, int]:
        fewest = self.min_replicas or self.max_replicas or default
        return fewest, self.max_replicas or fewest


class PyTorchSpec(KubeflowSpec):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": [_HAS_WORKER]})

    replica_specs: Replicas = Field(alias="pytorchReplicaSpecs")
    nproc_per_node: str | None = None
    elastic_policy: ElasticPolicy | None = None

    roles = needs_one_of = ("Master", "Worker")
    single = ("Master",)
    container = "pytorch"
    port = ("pytorchjob-port", 23456)
    default_restart = "OnFailure"
    has_scale_subresource = uses_init_template = True

    def framework(self, name: str, sizes: Sizes, templates: Templates) -> Framework:
        elastic = self.elastic_policy
        written = self.nproc_per_node or ""
        asked = written or str((elastic and elastic.n_proc_per_node) or "auto")
        pods = {role: template["spec"] for role, template in templates.items()}
        processes = {role: _processes(asked, _trainer(pod)) for role, pod in pods.items()}
        commands = {role: ContainerCommand.of(pod, _trainer(pod)) for role, pod in pods.items()}
        counted = int(written) if written.isdecimal() else 1
        if elastic is None:
            leader = pods.get("master") or pods["worker"]
            # A pod on the host's network cannot look up a Service, unless it asks for cluster DNS.
            nameless = leader.get("hostNetwork") and leader.get("dnsPolicy") != _CLUSTER_DNS
            return PyTorch(
                sizes, processes, counted, commands=commands, nameless_leader=bool(nameless)
            )
        fewest, most = elastic.bounds(sum(sizes.values()))
        worker = pods["worker"]
        return ElasticPyTorch(
            sizes,
            processes,
            counted,
            commands=commands,
            min_nodes=fewest,
            max_nodes=most,
            backend=elastic.rdzv_backend,
            external_host=None if elastic.rdzv_host == f"{name}-worker-0" else elastic.rdzv_host,
            port=elastic.rdzv_port,
            run_id=elastic.rdzv_id,
            options={option.key: option.value for option in elastic.rdzv_conf},
            max_restarts=elastic.max_restarts,
            standalone=elastic.standalone,
            renamed_hosts=bool(worker.get("hostNetwork") or worker.get("hostname")),
        )

    def check(self, sizes: Sizes) -> Iterator[Problem]:
        processes = self.nproc_per_node
        if processes and _VARIABLE.fullmatch(processes):
            message = "is known only in the pod, so WORLD_SIZE counts one process for each replica"
            yield Problem(("spec", "nprocPerNode"), message, warning=True)
        elif processes is not None and not _PROCESSES.fullmatch(processes):
            message = 'must be "auto", "cpu", "gpu" or a number from 1, in quotes'
            yield Problem(("spec", "nprocPerNode"), message)
        if not (elastic := self.elastic_policy):
            return
        path = ("spec", "elasticPolicy")
        if elastic.rdzv_backend not in _BACKENDS:
            message = f"is none of {', '.join(_BACKENDS)}, and goes to torchrun as it is"
            yield Problem((*path, "rdzvBackend"), message, warning=True, advisory=True)
        if "worker" not in sizes:
            message = "needs a Worker with at least one replica, since the job is elastic"
            yield Problem(("spec", "pytorchReplicaSpecs"), message)
        fewest, most = elastic.bounds(sum(sizes.values()))
        if fewest > most:
            yield Problem((*path, "minReplicas"), f"is above maxReplicas: make it {most} or less")
        if elastic.n_proc_per_node:
            message = "is deprecated: write spec.nprocPerNode alone"
            yield Problem((*path, "nProcPerNode"), message, warning=processes is None)
        if sum(sizes.values()) < fewest:
            effect = "training waits until the job is scaled up"
            message = f"is above the number of replicas, so {effect}"
            yield Problem((*path, "minReplicas"), message, warning=True)

    def max_workers(self) -> int:
        return self.elastic_policy.bounds(0)[1] if self.elastic_policy else 0

    def autoscaling(self, sizes: Sizes) -> Json | None:
        if not (self.elastic_policy and self.elastic_policy.metrics):
            return None
        fewest, most = self.elastic_policy.bounds(sizes["worker"])
        return {"minReplicas": fewest, "maxReplicas": most, "metrics": self.elastic_policy.metrics}


def _trainer(pod_spec: Json) -> Json:
    containers: list[Json] = pod_spec["containers"]
    return next(c for c in containers if c["name"] == PyTorchSpec.container)


def _processes(asked: str, container: Json) -> str:
    """torchrun counts the host's cores, not the pod's, so a CPU pod is given a number."""
    resources = container.get("resources", {})
    if asked not in ("auto", "cpu") or (asked == "auto" and accelerators(container) != 0):
        return asked
    cores = resources.get("limits", {}).get("cpu") or resources.get("requests", {}).get("cpu", 1)
    return str(max(1, math.floor(parse_quantity(cores))))
