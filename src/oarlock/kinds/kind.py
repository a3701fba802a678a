"""What each API answers: a Kind reads manifests and status, a Workload describes one job."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from oarlock.kinds.settings import Settings
from oarlock.manifest.schema.fields import Fields
from oarlock.model.cluster import ClusterConfig, Gang
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.replica import Addresses, Replica
from oarlock.model.state import Phase, State


@dataclass(frozen=True, slots=True)
class Summary:
    """What a job object says of itself, whichever controller wrote its status."""

    # Replicas per role, as its spec asks.
    sizes: Mapping[str, int]
    running: int
    # Running or Restarting, if the status says so in upstream's own fields.
    phase: Phase | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind(ABC):
    group: ClassVar[str]
    version: ClassVar[str]
    # The label that holds the job's name, on its pods and on all else that it owns.
    job_label: ClassVar[str]
    # Another controller may serve it, so the operator does only when asked.
    opt_in: ClassVar[bool] = False

    # As a manifest writes it, and as people say it.
    name: str
    title: str
    # The `framework` label of its metrics.
    framework: str
    spec: type[Fields]
    # The kinds of object that its jobs may own, besides pods and PodGroups.
    owns: tuple[str, ...] = ("Service",)
    short_names: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    @abstractmethod
    def load(self, manifest: Json, defaults: Settings | None = None) -> "Workload":
        """Raises InvalidJob, with every problem."""

    @abstractmethod
    def without_roles(self, manifest: Json, why: str) -> Job:
        """What still holds of a stored job that cannot be loaded, such as its time to live."""

    def manager(self, manifest: Json) -> str | None:
        """The other controller that this job is left to, if any."""
        return None

    def queue(self, manifest: Json) -> str | None:
        """The Kueue queue that decides when the job is suspended, if any."""
        return None

    @abstractmethod
    def suspension(self, suspend: bool) -> Json:
        """The merge patch that suspends or resumes a job."""

    @abstractmethod
    def replica_of(self, pod: Json) -> Replica | None: ...

    @abstractmethod
    def main_containers(self, pod_spec: Json) -> tuple[str, ...]: ...

    @abstractmethod
    def inherit_state(self, manifest: Json) -> State | None:
        """The state in a status that upstream's controller wrote."""

    @abstractmethod
    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        """The status that follows the manifest's. It is equal to that when nothing changed."""

    @abstractmethod
    def summary(self, manifest: Json) -> Summary:
        """Cheap, and has an answer for an invalid job too."""

    @abstractmethod
    def event_reason(self, word: str) -> str: ...

    @abstractmethod
    def crd_version(self) -> Json:
        """The `subresources` and `additionalPrinterColumns` of its CRD, and its `status` schema."""

    def outlives(self, object_kind: str, state: State) -> bool:
        """Whether an owned object of that kind stays while the job is suspended or over."""
        return object_kind not in ("PodGroup", "Role", "RoleBinding")

    @abstractmethod
    def gang_scheduler(self, config: ClusterConfig) -> str:
        """The scheduler whose PodGroups its jobs get there, if any."""


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    kind: Kind
    job: Job
    settings: Settings
    warnings: tuple[Problem, ...]

    def pod_name(self, replica: Replica) -> str:
        return f"{self.job.name}-{replica}"

    @abstractmethod
    def template_path(self, role: str) -> FieldPath:
        """Where the manifest wrote this role's pod template."""

    @abstractmethod
    def pod(self, replica: Replica, attempt: int, addresses: Addresses) -> Json:
        """The pod as both runtimes need it. It shares nothing that may be changed later."""

    @abstractmethod
    def config_maps(self, addresses: Addresses, running: Collection[Replica]) -> Iterator[Json]:
        """The ConfigMaps that its pods mount."""

    @property
    def local_caveats(self) -> tuple[str, ...]:
        """What cannot be honoured without a cluster, beyond fields of the pod."""
        return ()

    @property
    def claims(self) -> Mapping[str, Json | None]:
        """The claims that must exist before its pods, with the spec of those that it makes."""
        return {}

    @abstractmethod
    def addresses(self, config: ClusterConfig) -> Addresses: ...

    @abstractmethod
    def cluster_objects(self, config: ClusterConfig) -> Iterator[Json]:
        """Services and the like. Owners and the job label are added later."""

    def rights(self, present: Collection[Replica]) -> Iterator[Json]:
        """The Roles that let its pods act on those of its replicas which have a pod."""
        return iter(())

    @abstractmethod
    def fit_to_cluster(self, pod: Json, replica: Replica, config: ClusterConfig) -> None:
        """Add what only a cluster needs, its gate included."""

    @abstractmethod
    def gang(self, config: ClusterConfig) -> Gang | None: ...

    def remark(self, config: ClusterConfig) -> str | None:
        """What the user should know about how this cluster runs the job."""
        return None
