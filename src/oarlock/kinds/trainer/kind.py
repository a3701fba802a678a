"""From a TrainJob to a job, and from its state to the status that Trainer's clients read."""

from collections.abc import Iterable, Iterator

from oarlock.kinds.crd import COUNT, TEXT, TIME, column, definition, object_of
from oarlock.kinds.jobset import status
from oarlock.kinds.jobset.checks import check, longest_suffix
from oarlock.kinds.jobset.exclusive import check_annotations
from oarlock.kinds.jobset.layout import Layout
from oarlock.kinds.jobset.replicated import ReplicatedKind, why_suspended
from oarlock.kinds.jobset.status import Condition
from oarlock.kinds.kind import ObjectReference, Translation
from oarlock.kinds.metadata import QUEUE_NAME, check_name
from oarlock.kinds.owned import CLAIM, CONFIG_MAP, JOB_SERVICE, binding
from oarlock.kinds.ssh import SECRET
from oarlock.kube.resources import ROLES
from oarlock.manifest.schema.openapi import structural_schema
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.podspec import new_object
from oarlock.model.problem import InvalidJob, Problem
from oarlock.model.state import Phase, State
from oarlock.model.text import format_time
from . import mpi, policies, runtime
from .merge import RuntimeMerger
from .spec import CONTROLLER, GROUP, NODE, OVERRIDES, RUNTIMES, VERSION, RuntimeSpec, TrainJobSpec
from .stock import RELEASE
from .workload import TrainJobWorkload

_PUBLIC = "kubeflow-trainer-public"
# By their field in `mlPolicy`.
_PLUGINS: dict[str, type[policies.MlPlugin]] = {
    "torch": policies.TorchPlugin,
    "jax": policies.JaxPlugin,
    "xgboost": policies.XGBoostPlugin,
    "mpi": mpi.MpiPlugin,
}


class TrainJobKind(ReplicatedKind):
    group = GROUP
    version = VERSION
    columns = (
        # Not the last condition, as upstream has it: a job that runs has none.
        column("State", "string", ".status.oarlock.phase"),
        column("Age", "date", ".metadata.creationTimestamp"),
    )
    enable_flag = "--add-scheme=trainjob"
    controller = CONTROLLER
    succeeded = "Complete"
    counts_field = "jobsStatus"
    status_fields = {
        "conditions": status.CONDITIONS,
        counts_field: status.JOB_COUNTS,
        "trainerStatus": object_of(
            progressPercentage=COUNT,
            estimatedRemainingSeconds=COUNT,
            metrics={"type": "array", "items": object_of(name=TEXT, value=TEXT)},
            lastUpdatedTime=TIME,
        ),
    }

    def references(self, manifest: Json) -> Iterable[ObjectReference]:
        return runtime.references(manifest)

    def check_referenced(self, other: Json) -> list[Problem] | None:
        is_runtime = other["apiVersion"] == self.api_version and other["kind"] in RUNTIMES
        return runtime.check_runtime(other) if is_runtime else None

    def run_policy(self, source: Translation) -> Job:
        spec: TrainJobSpec | None = source.spec
        deadline = spec.active_deadline_seconds if spec else None
        return source.job(deadline=deadline, suspended=why_suspended(source))

    def translate(self, source: Translation) -> TrainJobWorkload:
        spec: TrainJobSpec | None = source.spec
        if spec is None:
            raise InvalidJob(source.problems)
        found = runtime.find_runtime(source, spec.runtime_ref)
        admitted = spec.kueues_patch and spec.kueues_patch.replicated_jobs
        queued = bool(admitted or source.metadata.labels.get(QUEUE_NAME))
        merger = RuntimeMerger(spec, found.spec, source.settings.secrets, queued=queued)
        source.report(*merger.problems, *(_check_overrides(spec) if queued else ()))
        source.raise_if_invalid()
        jobset = merger.result
        source.report(
            *found.locate(check(jobset), "spec", "template", "spec"),
            *found.locate(check_annotations(merger.annotations, ("annotations",))),
            *check_name(source.metadata, longest_suffix(jobset), in_dns=True),
        )
        source.raise_if_invalid()

        layout = Layout(
            source.metadata.likely_name, jobset, merger.trainer if merger.has_node else None
        )
        named = found.spec.ml_policy.named if merger.has_node else []
        plugin = (_PLUGINS[named[0]] if named else policies.MlPlugin)(spec, found.spec, layout)
        source.report(*plugin.check())
        source.raise_if_invalid()
        job = layout.job(self.run_policy(source), self.main_containers, keeps_stages=True)
        return TrainJobWorkload(
            kind=self,
            job=plugin.shape(job),
            metadata=source.metadata,
            problems=source.problems,
            framework=plugin.framework,
            remote_shell=plugin.framework.traits.remote_shell if plugin.framework else None,
            scheduler="volcano" if found.spec.pod_group_policy.volcano else None,
            layout=layout,
            runtime=found,
            plugin=plugin,
            annotations=merger.annotations,
        )

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        names = super().main_containers(pod_spec)
        return (NODE,) if NODE in names else names

    def conditions(self, manifest: Json, job: Job, state: State) -> Iterator[Condition]:
        # The SDK takes a job with any other condition, even a false one, for not yet running.
        if state.phase is Phase.SUSPENDED:
            yield Condition("Suspended", True, "Suspended", state.message)

    def own_fields(self, state: State) -> Json:
        return {"trainerStatus": _progress(state)}

    def written_sizes(self, spec: Json) -> dict[str, int]:
        return {f"{NODE}-0": (spec.get("trainer") or {}).get("numNodes") or 1}

    def gang_schedulers(self, config: ClusterConfig) -> Iterator[str]:
        if config.has_volcano:
            yield "volcano"
        if config.has_coscheduling:
            yield "scheduler-plugins"

    def other_crds(self) -> Iterator[Json]:
        for resource in RUNTIMES.values():
            yield definition(resource, {"spec": structural_schema(RuntimeSpec)})

    def install_objects(self) -> Iterator[Json]:
        """The SDK reads a version from here, and warns if it cannot."""
        yield new_object("v1", "ConfigMap", _PUBLIC, data={"kubeflow_trainer_version": RELEASE})
        rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [_PUBLIC]}
        yield new_object(ROLES.api_version, "Role", _PUBLIC, rules=[rule | {"verbs": ["get"]}])
        everyone = {"apiGroup": ROLES.group, "kind": "Group", "name": "system:authenticated"}
        yield new_object(ROLES.api_version, "RoleBinding", _PUBLIC, **binding(_PUBLIC, everyone))


def _check_overrides(spec: TrainJobSpec) -> Iterator[Problem]:
    """Only a stored job shows whether its cluster has a Kueue that would erase them."""
    message = "would be erased by Kueue 0.17 and later as it admits the job: use runtimePatches"
    # An earlier Kueue admits a job by adding overrides of its own.
    labels = (override.metadata.labels for override in spec.pod_template_overrides)
    if any("kueue.x-k8s.io/podset" in each for each in labels):
        return
    written = spec.as_written()
    for field in filter(written.get, OVERRIDES):
        yield Problem(("spec", field), message, advisory=not spec.kueues_patch)


def _progress(state: State) -> Json | None:
    """What the agent has seen, in the shape of Trainer's own progress reports."""
    if not (training := state.training) or not training.step:
        return None
    step = training.step
    total = training.total_steps
    values = {"current_step": step, "total_steps": total, "loss": training.loss}
    metrics = [{"name": name, "value": str(n)} for name, n in values.items() if n is not None]
    progress: Json = {"metrics": metrics, "lastUpdatedTime": format_time(training.at)}
    if state.phase is Phase.SUCCEEDED:
        progress["progressPercentage"] = 100
    elif total:
        progress["progressPercentage"] = min(100 * step // total, 100)
    if total and training.rate and state.phase is Phase.RUNNING:
        seconds = max(total - step, 0) / training.rate
        progress["estimatedRemainingSeconds"] = round(min(seconds, 2**31 - 1))
    return progress


TRAINJOB = TrainJobKind(
    name="TrainJob",
    title="TrainJob",
    framework="trainer",
    spec=TrainJobSpec,
    owns=(CONFIG_MAP, SECRET, JOB_SERVICE, CLAIM),
    reads=tuple(RUNTIMES.values()),
)
