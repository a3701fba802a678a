"""The jobs that are submitted, and the bare pods that are their floor."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oarlock.kube.resources import Json, Resource

NAMESPACE = "default"
# Put on every template, so that any operator's pods can be told apart by job.
JOB_LABEL = "bench/job"
RANKS = 3
RANK_PROGRAMS = Path(__file__).resolve().with_name("ranks")


@dataclass(frozen=True)
class Kind:
    resource: Resource
    specs_field: str
    framework: str
    has_master: bool = True

    def template(self, job: str, command: Sequence[str] = ("true",)) -> Json:
        container = {"name": self.framework, "image": self.image, "command": list(command)}
        return {"metadata": {"labels": {JOB_LABEL: job}}, "spec": {"containers": [container]}}

    @property
    def image(self) -> str:
        return f"bench.local/{self.framework}:1"

    def job(self, template: Json, size: int) -> Json:
        roles = {"Master": 1, "Worker": size - 1} if self.has_master else {"Worker": size}
        specs = {
            role: {"replicas": count, "restartPolicy": "OnFailure", "template": template}
            for role, count in roles.items()
            if count
        }
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"name": template["metadata"]["labels"][JOB_LABEL]},
            "spec": {self.specs_field: specs},
        }

    def rendezvous(self, rank: int, host: str, port: int) -> dict[str, str]:
        """What a person would set by hand, with all ranks on `host`."""
        if self.has_master:
            env = {"MASTER_ADDR": host, "MASTER_PORT": port, "RANK": rank, "WORLD_SIZE": RANKS}
            return {name: str(value) for name, value in env.items()}
        workers = [f"{host}:{port + index}" for index in range(RANKS)]
        config = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": rank}}
        return {"TF_CONFIG": json.dumps(config)}


def _kubeflow(kind: str) -> Resource:
    return Resource("kubeflow.org", "v1", f"{kind.lower()}s", kind)


PYTORCH = Kind(_kubeflow("PyTorchJob"), "pytorchReplicaSpecs", "pytorch")
TENSORFLOW = Kind(_kubeflow("TFJob"), "tfReplicaSpecs", "tensorflow", has_master=False)
XGBOOST = Kind(_kubeflow("XGBoostJob"), "xgbReplicaSpecs", "xgboost")


def with_env(template: Json, env: Mapping[str, str]) -> Json:
    (container,) = template["spec"]["containers"]
    added = [{"name": name, "value": value} for name, value in env.items()]
    container = container | {"env": container.get("env", []) + added}
    return template | {"spec": template["spec"] | {"containers": [container]}}


def bare_pod(template: Json, index: int) -> Json:
    name = f"{template['metadata']['labels'][JOB_LABEL]}-{index}"
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": name},
        "spec": template["spec"] | {"restartPolicy": "Never"},
    }
