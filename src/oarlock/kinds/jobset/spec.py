"""The fields of a JobSet. They validate manifests and runtimes, and become their CRDs.

What is not supported is here too, so that it is refused by name and not pruned in silence.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from oarlock.manifest.schema.fields import Count, Fields, Int32
from oarlock.manifest.schema.openapi import CRD_DEFAULT

PREFIX = "jobset.sigs.k8s.io/"
JOBSET_NAME = f"{PREFIX}jobset-name"
REPLICATED_JOB = f"{PREFIX}replicatedjob-name"
JOB_INDEX = f"{PREFIX}job-index"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

Seconds = Annotated[int, Field(ge=1, le=2**63 - 1, json_schema_extra={"format": "int64"})]
FailureReason = Literal[
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
]


def stored(default: Any, **more: Any) -> Any:
    """A field whose default the API server writes into the object, since Kueue reads it there."""
    return Field(default, json_schema_extra={CRD_DEFAULT: default, **more})


class TemplateMetadata(Fields):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    # Go clients write it.
    creation_timestamp: str | None = None


class OnExitCodes(Fields):
    container_name: str | None = None
    operator: Literal["In", "NotIn"]
    values: list[Int32]


class OnPodCondition(Fields):
    type: str
    status: str = "True"


class PodFailureRule(Fields):
    action: Literal["FailJob", "FailIndex", "Ignore", "Count"]
    on_exit_codes: OnExitCodes | None = None
    on_pod_conditions: list[OnPodCondition] = []


class PodFailurePolicy(Fields):
    rules: list[PodFailureRule] = Field(default_factory=list, max_length=20)


class JobSpec(Fields):
    template: dict[str, Any]
    parallelism: Count | None = None
    completions: Count | None = None
    completion_mode: Literal["Indexed", "NonIndexed"] = "Indexed"
    backoff_limit: Count = 6
    active_deadline_seconds: Seconds | None = None
    pod_failure_policy: PodFailurePolicy = Field(default_factory=PodFailurePolicy)
    # These change nothing, as there is no Job object.
    pod_replacement_policy: Literal["TerminatingOrFailed", "Failed"] | None = None
    ttl_seconds_after_finished: Count | None = None
    suspend: bool | None = None
    # Refused.
    backoff_limit_per_index: Count | None = None
    max_failed_indexes: Count | None = None
    success_policy: dict[str, Any] | None = None
    selector: dict[str, Any] | None = None
    manual_selector: bool | None = None
    managed_by: str | None = None

    @property
    def size(self) -> int:
        return 1 if self.parallelism is None else self.parallelism


class JobTemplate(Fields):
    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: JobSpec


class DependsOn(Fields):
    name: str
    status: Literal["Ready", "Complete"]


class ReplicatedJob(Fields):
    name: str
    group_name: str = stored("default")
    replicas: Count = stored(1)
    template: JobTemplate
    depends_on: list[DependsOn] = Field(default_factory=list, max_length=5)

    @property
    def pods(self) -> int:
        return self.replicas * self.template.spec.size


class Network(Fields):
    enable_dns_hostnames: bool = Field(True, alias="enableDNSHostnames")
    subdomain: str = ""
    publish_not_ready_addresses: bool = True


class SuccessPolicy(Fields):
    operator: Literal["All", "Any"] = "All"
    target_replicated_jobs: list[str] = []


class FailureRule(Fields):
    name: str = ""
    action: Literal[
        "FailJobSet",
        "RestartJobSet",
        "RestartJobSetAndIgnoreMaxRestarts",
        "RestartJob",
        "RestartJobAndIgnoreMaxRestarts",
    ]
    on_job_failure_reasons: list[FailureReason] = []
    on_job_failure_message_patterns: list[str] = []
    target_replicated_jobs: list[str] = []


class FailurePolicy(Fields):
    max_restarts: Count = 0
    restart_strategy: Literal["Recreate", "BlockingRecreate", "InPlaceRestart"] = "Recreate"
    rules: list[FailureRule] = []


class StartupPolicy(Fields):
    startup_policy_order: Literal["AnyOrder", "InOrder"] = "AnyOrder"


class Coordinator(Fields):
    replicated_job: str
    job_index: Count = 0
    pod_index: Count = 0


class ClaimTemplate(Fields):
    api_version: str | None = None
    kind: str | None = None
    metadata: TemplateMetadata
    spec: dict[str, Any]
    status: dict[str, Any] | None = None


class RetentionPolicy(Fields):
    when_deleted: Literal["Delete", "Retain"] = "Delete"


class VolumeClaimPolicy(Fields):
    templates: list[ClaimTemplate] = []
    retention_policy: RetentionPolicy = Field(default_factory=RetentionPolicy)


class JobSetSpec(Fields):
    replicated_jobs: list[ReplicatedJob] = []
    network: Network = Field(default_factory=Network)
    success_policy: SuccessPolicy = Field(default_factory=SuccessPolicy)
    failure_policy: FailurePolicy | None = None
    startup_policy: StartupPolicy = Field(default_factory=StartupPolicy)
    coordinator: Coordinator | None = None
    volume_claim_policies: list[VolumeClaimPolicy] = []
    suspend: bool = False
    managed_by: str | None = None
    ttl_seconds_after_finished: Count | None = None

    @property
    def in_order(self) -> bool:
        return self.startup_policy.startup_policy_order == "InOrder"

    @property
    def claim_names(self) -> list[str]:
        policies = self.volume_claim_policies
        return [claim.metadata.name for policy in policies for claim in policy.templates]
