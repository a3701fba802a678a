"""The base of the two kinds that are made of replicated jobs: JobSet and TrainJob."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from oarlock.kinds.kind import Kind, Summary, Translation, true_conditions
from oarlock.model import record
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State
from oarlock.model.text import parse_time
from . import status
from .spec import COMPLETION_INDEX, JOB_INDEX, JOBSET_NAME, REPLICATED_JOB
from .status import Condition


class ReplicatedKind(Kind):
    job_label = JOBSET_NAME
    unused_settings = {
        "suspend": "write spec.suspend",
        "finish-grace": "the successPolicy says which jobs are waited for",
        "peer-services": "one Service gives every pod a name",
        "requeue": "the failurePolicy says what is restarted",
    }
    # The `managedBy` of upstream's controller, whose place we take.
    controller: ClassVar[str]
    # The type of the condition for success, and the status field that counts Jobs.
    succeeded: ClassVar[str]
    counts_field: ClassVar[str]

    @abstractmethod
    def conditions(self, manifest: Json, job: Job, state: State) -> Iterator[Condition]:
        """The job's conditions, but for the one of its end."""

    @abstractmethod
    def own_fields(self, state: State) -> Json:
        """The fields of the status that only this kind has."""

    @abstractmethod
    def written_sizes(self, spec: Json) -> Mapping[str, int]:
        """Replicas per role, as far as the spec tells. The spec may be invalid."""

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        before: Json = manifest.get("status") or {}
        theirs = None if record.KEY in before else self.inherit_state(manifest)
        if theirs and theirs.phase.final:
            return before
        state = plan.state
        wanted = list(self.conditions(manifest, job, state))
        wanted += status.ending(before, state, self.succeeded)
        fields = {"conditions": status.conditions(before, wanted, now), **self.own_fields(state)}
        fields[self.counts_field] = status.job_counts(job, plan)
        kept = {key: value for key, value in fields.items() if value not in (None, [])}
        return kept | {record.KEY: record.encode(state)}

    def inherit_state(self, manifest: Json) -> State | None:
        if not (theirs := manifest.get("status")):
            return None
        true = true_conditions(theirs)
        for name, phase, cause in (
            (self.succeeded, Phase.SUCCEEDED, Cause.COMPLETED),
            ("Failed", Phase.FAILED, Cause.CRASHED),
            ("Suspended", Phase.SUSPENDED, Cause.SUSPENDED),
        ):
            if found := true.get(name):
                return State(
                    phase,
                    Cause.DEADLINE if found.get("reason") == Cause.DEADLINE else cause,
                    found.get("message", ""),
                    started_at=parse_time(manifest["metadata"].get("creationTimestamp")),
                    ended_at=parse_time(found.get("lastTransitionTime")) if phase.final else None,
                    foreign=True,
                )
        return State(foreign=True)

    def summary(self, manifest: Json) -> Summary:
        reported = manifest.get("status") or {}
        sizes = (reported.get(record.KEY) or {}).get("sizes")
        sizes = sizes or self.written_sizes(manifest.get("spec") or {})
        running = status.ready_replicas(reported.get(self.counts_field) or (), sizes)
        return Summary(sizes, running, Phase.RUNNING if running else None)

    def manager(self, manifest: Json) -> str | None:
        spec = manifest.get("spec") or {}
        if (named := spec.get("managedBy")) and named != self.controller:
            return str(named)
        reported = manifest.get("status") or {}
        # Upstream's pods belong to Jobs, so they cannot be adopted, and ours would run too.
        active = any(entry.get("active") for entry in reported.get(self.counts_field) or ())
        theirs = active and record.KEY not in reported and not spec.get("suspend")
        state = self.inherit_state(manifest) if theirs else None
        return self.controller if state and state.phase.live else None

    def suspension(self, suspend: bool) -> Json:
        return {"spec": {"suspend": suspend}}

    def replica_of(self, pod: Json) -> Replica | None:
        labels = pod["metadata"].get("labels") or {}
        name = labels.get(REPLICATED_JOB)
        index = labels.get(COMPLETION_INDEX, "")
        role = f"{name}-{labels.get(JOB_INDEX, 0)}"
        return Replica(role, int(index)) if name and index.isdecimal() else None


def why_suspended(source: Translation) -> str | None:
    spec = source.manifest.get("spec")
    return source.why_suspended if isinstance(spec, dict) and spec.get("suspend") is True else None
