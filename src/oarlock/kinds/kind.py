"""The base of the kinds.

A kind only translates. `Kind.load` turns a manifest into a `Workload`: the job in the lifecycle's
terms, and the pods and objects that upstream's controller would make. `Kind.status` turns the
lifecycle's state into upstream's status. What Oarlock adds to pods is in `oarlock.pods`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from oarlock.frameworks.framework import Framework, RemoteShell
from oarlock.kube.resources import Resource
from oarlock.manifest.limits import over_limit
from oarlock.manifest.schema.fields import Fields, load
from oarlock.manifest.schema.template import one_manifest
from oarlock.model.cause import Obstacle
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.problem import FieldPath, InvalidJob, Problem, without_echoes
from oarlock.model.replica import Addresses, Replica
from oarlock.model.settings import Settings
from oarlock.model.state import Phase, State
from .metadata import QUEUE_NAME, Envelope, Metadata, read_settings
from .owned import Gang, OwnedObject, OwnedType

# In the spec of kinds that share a CRD: the version in which the job was written. The API server
# shows every such job in each version.
DIALECT = "dialect"
_NO_COMMAND = "has no `command`, which the agent needs: write the image's entrypoint there"


class ObjectReference(NamedTuple):
    """Another object that a manifest names at `path`, and is loaded with."""

    resource: Resource
    name: str
    path: FieldPath
    # If it is missing, the kind has something to go by instead.
    optional: bool = False

    def among(self, others: Iterable[Json]) -> Json | None:
        for other in others:
            metadata = other.get("metadata")
            is_named = isinstance(metadata, dict) and metadata.get("name") == self.name
            if is_named and other["kind"] == self.resource.kind:
                return other
        return None


class MissingReference(InvalidJob):
    """An object that the manifest names is missing. On a cluster the job waits for it."""


class Summary(NamedTuple):
    """What a job object says of itself, whichever controller wrote its status."""

    # Replicas per role, as its spec asks.
    sizes: Mapping[str, int]
    running: int
    # Running or Restarting, if the status says so in upstream's own fields.
    phase: Phase | None


@dataclass(frozen=True, slots=True)
class ClusterNames:
    """The replicas' addresses in a cluster's DNS. A qualified name adds `zone` and `domain`."""

    host: Callable[[Replica], str]
    port: Callable[[Replica], int]
    zone: str = ""
    domain: str = ""
    loopback = False

    def qualified_host(self, replica: Replica) -> str:
        return ".".join(filter(None, (self.host(replica), self.zone, self.domain)))


@dataclass
class Translation:
    """A manifest on its way to a job: the parts that are read so far, and their problems."""

    metadata: Metadata
    settings: Settings
    manifest: Json
    # An instance of `Kind.spec`, with any invalid field at its default. None if it has no default.
    spec: Any
    referenced: dict[ObjectReference, Json] = field(default_factory=dict)
    strict: bool = True
    problems: list[Problem] = field(default_factory=list)

    def report(self, *problems: Problem) -> None:
        for problem in problems:
            waived = problem.advisory and not self.strict
            self.problems.append(replace(problem, warning=True) if waived else problem)

    def report_new(self, problems: Iterable[Problem]) -> None:
        """Report those that do not merely follow from an error that is known already."""
        self.report(*without_echoes(problems, self.problems))

    def raise_if_invalid(self) -> None:
        if not all(problem.warning for problem in self.problems):
            raise InvalidJob(self.problems)

    @property
    def why_suspended(self) -> str:
        if queue := self.metadata.labels.get(QUEUE_NAME):
            return f"The job is queued: Kueue has not admitted it from {queue}."
        return "The job is suspended."

    def job(self, **fields: Any) -> Job:
        """A job with these fields, and with all that its metadata and settings decide."""
        namespace = self.metadata.namespace or "default"
        return Job(self.metadata.likely_name, namespace, self.metadata.uid, self.settings, **fields)


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind(ABC):
    group: ClassVar[str]
    version: ClassVar[str]
    # The label that holds the job's name, on its pods and on all else that it owns.
    job_label: ClassVar[str]
    # What `kubectl get` prints: its CRD's additionalPrinterColumns.
    columns: ClassVar[tuple[Json, ...]]
    # The schema of each field of upstream's status, for its CRD.
    status_fields: ClassVar[Json]
    # The flag that makes the operator serve it, if it may have a controller of its own.
    enable_flag: ClassVar[str | None] = None
    # The `oarlock/` settings that mean nothing to it, each with what to do instead.
    unused_settings: ClassVar[Mapping[str, str]] = {}

    # As a manifest writes it, and as people say it.
    name: str
    title: str
    # The `framework` label of its metrics.
    framework: str
    spec: type[Fields]
    # What its jobs may own besides pods and PodGroups, and what they may name in `references`.
    owns: tuple[OwnedType, ...] = ()
    reads: tuple[Resource, ...] = ()
    short_names: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    @cached_property
    def resource(self) -> Resource:
        return Resource(self.group, self.version, self.plural, self.name)

    @property
    def opt_in(self) -> bool:
        return self.enable_flag is not None

    # From a manifest to a job.

    def load(
        self,
        manifest: Json,
        defaults: Settings | None = None,
        others: Collection[Json] = (),
        *,
        strict: bool = True,
    ) -> "Workload":
        """The manifest's workload. Raises InvalidJob, with every problem.

        The objects that the manifest names are looked for among `others`. Unless `strict`, what
        the API server can judge better than we can is only a warning.
        """
        if problem := over_limit(manifest):
            raise InvalidJob([problem])
        source = self._read(manifest, defaults or Settings(), strict)
        for wanted in self.references(manifest):
            if found := wanted.among(others):
                source.referenced[wanted] = found
            elif not wanted.optional:
                missing = f'there is no {wanted.resource.kind} "{wanted.name}"'
                problem = Problem(wanted.path, f"{missing}: create it, or correct the name")
                raise MissingReference([problem])
        with one_manifest():
            return self.translate(source)

    def load_blocked(self, manifest: Json, why: Obstacle) -> Job:
        """What still holds of a stored job that cannot be loaded, such as its TTL."""
        return replace(self.run_policy(self._read(manifest, Settings(), False)), blocked=why)

    def normalize(self, spec: object) -> tuple[object, list[Problem]]:
        """Replace the doubtful values that upstream accepts with their meaning, and warn."""
        return spec, []

    def references(self, manifest: Json) -> Iterable[ObjectReference]:
        return ()

    def check_referenced(self, other: Json) -> list[Problem] | None:
        """The problems of an object that its jobs may name. None if it is no such object."""
        return None

    @abstractmethod
    def run_policy(self, source: Translation) -> Job:
        """The job without its roles. The manifest may be invalid."""

    @abstractmethod
    def translate(self, source: Translation) -> "Workload":
        """Report every problem to `source`, call its `raise_if_invalid`, and then translate."""

    # From the lifecycle's state to a status, and back.

    @abstractmethod
    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        """The status that follows the manifest's. It is equal to that when nothing changed."""

    @abstractmethod
    def inherit_state(self, manifest: Json) -> State | None:
        """The state in a status that upstream's controller wrote."""

    @abstractmethod
    def summary(self, manifest: Json) -> Summary:
        """A cheap reading of the job object, which may be invalid."""

    def subresources(self) -> Json:
        return {"status": {}}

    def other_crds(self) -> Iterable[Json]:
        """The CRDs that must be installed beside the kind's own."""
        return ()

    def install_objects(self) -> Iterable[Json]:
        """What its clients expect to find in the operator's namespace."""
        return ()

    # Where upstream keeps things.

    @abstractmethod
    def replica_of(self, pod: Json) -> Replica | None: ...

    def delegates_to(self, owner: Json, job: str) -> bool:
        """Whether upstream's controller makes pods of this job through the object `owner`."""
        return False

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        """The containers whose exit is the replica's result. The others are sidecars."""
        return tuple(container["name"] for container in pod_spec["containers"])

    @abstractmethod
    def suspension(self, suspend: bool) -> Json:
        """The merge patch that suspends or resumes a job."""

    def upstream_hazards(self, manifest: Json) -> Iterable[Problem]:
        """What in a stored job would break upstream's controller, or be run wrongly by it."""
        return ()

    def manager(self, manifest: Json) -> str | None:
        """The other controller that this job is left to, if any."""
        return None

    def queue(self, manifest: Json) -> str | None:
        """The Kueue queue that decides when the job is suspended, if any."""
        return (manifest["metadata"].get("labels") or {}).get(QUEUE_NAME)

    def gang_schedulers(self, config: ClusterConfig) -> Iterable[str]:
        """The schedulers whose PodGroups its jobs may get."""
        return [config.gang_scheduler] if config.gang_scheduler else []

    def _read(self, manifest: Json, defaults: Settings, strict: bool) -> Translation:
        envelope, in_envelope = load(Envelope, manifest, ())
        metadata = envelope.metadata if envelope else Metadata()
        settings, in_settings = read_settings(metadata.annotations, defaults, self.unused_settings)
        written = manifest.get("spec") or {}
        if isinstance(written, dict) and DIALECT in written:
            written = {key: value for key, value in written.items() if key != DIALECT}
        written, doubts = self.normalize(written)
        spec, in_spec = load(self.spec, written, ("spec",))
        source = Translation(metadata, settings, manifest, spec, strict=strict)
        source.report(*in_envelope, *in_settings, *in_spec, *doubts)
        return source


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    """One valid job, and what upstream's controller would make for it."""

    # Whether `pods_to_edit` takes a change to any field of a pod.
    edits_whole_pods: ClassVar[bool] = True

    kind: Kind
    job: Job
    metadata: Metadata
    # The warnings that loading found. `warnings` adds more, none of them advisory.
    problems: Collection[Problem]
    # The framework that judges the containers' commands.
    framework: Framework | None = None
    # Whether `objects` depends on which replicas have pods.
    follows_pods: bool = False
    remote_shell: RemoteShell | None = None
    # The replica whose name the workers poll in upstream's init container template.
    polled_master: Replica | None = None
    # The scheduler of the pods whose template names none.
    scheduler: str | None = None
    # What a local run cannot honour, beyond fields of the pod.
    local_warnings: tuple[str, ...] = ()

    @cached_property
    def warnings(self) -> tuple[Problem, ...]:
        return (*self.problems, *self.check_containers())

    def pod_name(self, replica: Replica) -> str:
        return f"{self.job.name}-{replica}"

    @abstractmethod
    def template_path(self, role: str) -> FieldPath:
        """Where the manifest wrote this role's pod template."""

    def container_path(self, role: str, field: str, index: int) -> FieldPath:
        """Where the manifest sets what that container runs."""
        return *self.template_path(role), "spec", field, index

    def pods_to_edit(self, manifest: Json) -> Iterator[tuple[Json, Json]]:
        """Each pod spec in a copy of the manifest, with its main container, for flags to change.

        Raises InvalidJob after a change that this kind has no field for.
        """
        for name, role in self.job.roles.items():
            spec: Any = manifest
            for step in (*self.template_path(name), "spec"):
                spec = spec[step]
            yield spec, role.main_container(spec)

    @abstractmethod
    def labels(self, replica: Replica) -> Mapping[str, str]: ...

    @abstractmethod
    def configure(self, pod: Json, replica: Replica, attempt: int, addresses: Addresses) -> None:
        """Add upstream's variables, ports and volumes to a copy of the role's template."""

    @abstractmethod
    def addresses(self, config: ClusterConfig) -> Addresses:
        """The replicas' names on a cluster."""

    @abstractmethod
    def objects(
        self, addresses: Addresses, present: Collection[Replica], running: Collection[Replica]
    ) -> Iterator[OwnedObject]:
        """What must exist before its pods, in order. The `present` replicas have a pod."""

    def match_upstream(self, pod: Json, replica: Replica) -> None:
        """Take from a built pod what would keep it from meeting pods that upstream made."""
        return

    def gang(self, config: ClusterConfig) -> Gang | None:
        return None

    def check_containers(self) -> Iterator[Problem]:
        """Warn of commands that will not find their peers, or that the agent cannot run."""
        advised = set()
        for name, role in self.job.roles.items():
            message = (
                not self.job.settings.independent and self.framework and self.framework.advice(name)
            )
            if message and message not in advised:
                advised.add(message)
                yield Problem((*self.main_container_path(name), "command"), message, warning=True)
            if self.job.settings.asks_for_agent and not role.has_command:
                path = (*self.template_path(name), "spec", "containers")
                yield Problem(path, _NO_COMMAND, warning=True)

    def main_container_path(self, role: str) -> FieldPath:
        pod = self.job.roles[role].template["spec"]
        position = pod["containers"].index(self.job.roles[role].main_container(pod))
        return self.container_path(role, "containers", position)


def true_conditions(status: Json) -> dict[str, Json]:
    """The conditions that hold, by type."""
    return {c["type"]: c for c in status.get("conditions") or () if c["status"] == "True"}
