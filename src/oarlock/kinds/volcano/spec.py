"""The fields of a Volcano Job. They validate manifests, and become its CRD."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from oarlock.manifest.schema.fields import Count, Fields, Int32


class LifecyclePolicy(Fields):
    action: str = ""
    event: str | None = None
    events: list[str] = []
    exit_code: Int32 | None = None
    timeout: str | None = None


class TaskDependency(Fields):
    name: list[str] = []
    iteration: Literal["any", "all"] = "all"


class Task(Fields):
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    template: dict[str, Any] | None = None
    policies: list[LifecyclePolicy] = []
    max_retry: Annotated[Int32, Field(ge=-1)] = 3
    depends_on: TaskDependency | None = None
    topology_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] | None = None
    # In the schema so that it is refused by name, not pruned in silence.
    partition_policy: dict[str, Any] | None = None

    @property
    def awaited(self) -> list[str]:
        return self.depends_on.name if self.depends_on else []

    @property
    def minimum(self) -> int:
        return self.replicas if self.min_available is None else self.min_available


class Volume(Fields):
    mount_path: str
    volume_claim_name: str | None = None
    volume_claim: dict[str, Any] | None = None


class VolcanoSpec(Fields):
    tasks: list[Task] = []
    scheduler_name: str = "volcano"
    queue: str = "default"
    min_available: Count = 0
    min_success: Annotated[Int32, Field(ge=1)] | None = None
    max_retry: Count = 3
    ttl_seconds_after_finished: Count | None = None
    priority_class_name: str | None = None
    running_estimate: str | None = None
    plugins: dict[str, list[str] | None] = {}
    policies: list[LifecyclePolicy] = []
    volumes: list[Volume] = []
    network_topology: dict[str, Any] | None = None

    @cached_property
    def named_tasks(self) -> dict[str, Task]:
        return {task.name or f"default{index}": task for index, task in enumerate(self.tasks)}

    @property
    def size(self) -> int:
        return sum(task.replicas for task in self.tasks)

    @property
    def minimum(self) -> int:
        return self.min_available or sum(task.minimum for task in self.tasks)
