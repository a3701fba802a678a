"""A runtime's replicated jobs, with all that a TrainJob changes in them.

The pod templates have not been checked yet, since the TrainJob may supply what they lack, such
as an image. So nothing here relies on their types.
"""

from collections.abc import Sequence
from typing import Any

from oarlock.kinds.jobset.spec import JobSetSpec, ReplicatedJob
from oarlock.manifest.schema.advice import check_known
from oarlock.model.job import Json
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.results import SETUP
from .spec import KUEUE, NODE, STEP_LABEL, Download, RuntimeSpec, TrainJobSpec

# The lists that are merged, and the field that identifies an entry. Any other list is replaced.
_KEYS = {"volumeMounts": "mountPath"} | dict.fromkeys(
    ("containers", "initContainers", "volumes", "env", "schedulingGates", "imagePullSecrets"),
    "name",
)


class RuntimeMerger:
    """Applies a TrainJob to its runtime. `result` holds only if `problems` has no error.

    Kueue counts a `queued` job's pods with Trainer's own code, so they may not ask for more.
    """

    def __init__(
        self, job: TrainJobSpec, runtime: RuntimeSpec, secrets: Sequence[str], *, queued: bool
    ) -> None:
        self.problems: list[Problem] = []
        self._job = job
        self._runtime = runtime
        self._queued = queued
        self._written = {job.name: job for job in runtime.template.spec.replicated_jobs}
        self._pods = {name: job.template.spec.template for name, job in self._written.items()}
        self._sizes: dict[str, int] = {}
        # The JobSet's own, of which Volcano's queue is read.
        self.annotations = runtime.template.metadata.annotations | job.annotations
        self.trainer = self._step("trainer")
        self.has_node = bool(self.trainer and self._container(self.trainer, NODE))
        self._apply_patches()
        if self.has_node:
            self._apply_trainer()
            self._apply_flags(secrets)
        else:
            self._apply_without_node(secrets)
        for name in self._sizes:
            if self._written[name].replicas != 1:
                message = f'the runtime\'s job "{name}" must have replicas: 1, as numNodes sizes it'
                self.problems.append(Problem(("spec", "runtimeRef"), message))
        self._apply_download("dataset", job.initializer.dataset)
        self._apply_download("model", job.initializer.model)

    @property
    def result(self) -> JobSetSpec:
        def merged(job: ReplicatedJob) -> ReplicatedJob:
            changes: Json = {"template": self._pods[job.name]}
            if job.name in self._sizes:
                changes |= dict.fromkeys(("parallelism", "completions"), self._sizes[job.name])
            spec = job.template.spec.model_copy(update=changes)
            template = job.template.model_copy(update={"spec": spec})
            return job.model_copy(update={"template": template})

        spec = self._runtime.template.spec
        return spec.model_copy(update={"replicated_jobs": [*map(merged, spec.replicated_jobs)]})

    def _step(self, step: str) -> str | None:
        for name, job in self._written.items():
            if job.template.metadata.labels.get(STEP_LABEL) == step:
                return name
        return None

    def _apply_patches(self) -> None:
        job = self._job
        for index, old in enumerate(job.pod_spec_overrides):
            spec = {key: value for key, value in old.as_written().items() if key != "targetJobs"}
            for target in old.target_jobs:
                self._patch(target.name, {"spec": spec}, ("spec", "podSpecOverrides", index))
        for index, override in enumerate(job.pod_template_overrides):
            path: FieldPath = ("spec", "podTemplateOverrides", index)
            for target in override.target_jobs:
                self._patch(target.name, override.as_template(), path)
        for index, patch in enumerate(job.runtime_patches):
            jobset = patch.training_runtime_spec.template
            self.annotations |= jobset.metadata.annotations
            path = ("spec", "runtimePatches", index, "trainingRuntimeSpec", "template", "spec")
            for position, entry in enumerate(jobset.spec.replicated_jobs):
                here = (*path, "replicatedJobs", position)
                template = entry.template.spec.template.as_template()
                self._patch(entry.name, template, here, adds=patch.manager == KUEUE)

    def _patch(self, name: str, patch: Json, path: FieldPath, *, adds: bool = True) -> None:
        """With `adds`, its tolerations join those that are there, as a queue's must."""
        self.problems += check_known(name, self._pods, "a replicated job of the runtime", path)
        if name not in self._pods:
            return
        for field in ("containers", "initContainers"):
            known = [str(container.get("name")) for container in self._listed(name, field)]
            for container in patch["spec"].get(field, ()):
                what = f"among the {field} of {name}"
                self.problems += check_known(container["name"], known, what, path)
        if adds and "tolerations" in patch["spec"]:
            own = self._listed(name, "tolerations")
            added = (entry for entry in patch["spec"]["tolerations"] if entry not in own)
            patch = patch | {"spec": patch["spec"] | {"tolerations": [*own, *added]}}
        self._pods[name] = _merge(self._pods[name], patch, new_first=True)

    def _apply_trainer(self) -> None:
        trainer = self._job.trainer
        policy = self._runtime.ml_policy
        assert self.trainer
        given = trainer.as_written() | {"resources": trainer.as_written().get("resourcesPerNode")}
        nodes = trainer.num_nodes or policy.num_nodes
        own_image = self._container(self.trainer, NODE).get("image")
        fields = ["image", "command", "args", "env", "resources"]
        if not policy.mpi:
            self._sizes[self.trainer] = nodes
        elif self.trainer == NODE or not (host := self._container(NODE, NODE)):
            message = f'an MPI runtime needs a job "{NODE}" with a container "{NODE}"'
            remedy = "add one beside the launcher"
            self.problems.append(Problem(("spec", "runtimeRef"), f"{message}: {remedy}"))
        else:
            trains = policy.mpi.run_launcher_as_node
            self._sizes = {self.trainer: 1, NODE: nodes - 1 if trains else nodes}
            # Ranks run the launcher's program, so hosts that shared its image go on sharing it.
            shared = ("image",) if host.get("image") in (own_image, None) else ()
            self._set(NODE, NODE, {key: given.get(key) for key in (*shared, "env")})
            if trains or not self._queued:
                self._set(NODE, NODE, {"resources": given["resources"]})
            if self._queued:
                self._check_mpi_in_queue(trains)
            elif not trains:
                fields.remove("resources")
        self._set(self.trainer, NODE, {key: given.get(key) for key in fields})

    def _apply_flags(self, secrets: Sequence[str]) -> None:
        """What --secret and --code need of a container, and a TrainJob has no field for."""
        is_shipped = (self._job.trainer.command or [])[: len(SETUP)] == SETUP
        sources = [{"secretRef": {"name": name}} for name in secrets]
        for job in self._sizes:
            container = self._container(job, NODE)
            if sources:
                self._set(job, NODE, {"envFrom": [*_objects(container.get("envFrom")), *sources]})
            # MPI's hosts run the launcher's program, so they need the code too.
            if is_shipped and job != self.trainer and isinstance(container.get("command"), list):
                self._set(job, NODE, {"command": [*SETUP, *container["command"]]})

    def _apply_without_node(self, secrets: Sequence[str]) -> None:
        """Trainer runs such a runtime as it is written, but for the size of its labelled job."""
        trainer = self._job.trainer
        policy = self._runtime.ml_policy
        ignored = [f"trainer.{field}" for field in trainer.as_written()]
        if self.trainer and not policy.mpi and (trainer.num_nodes or policy.model_fields_set):
            self._sizes[self.trainer] = trainer.num_nodes or policy.num_nodes
            ignored = [field for field in ignored if field != "trainer.numNodes"]
        ignored += [f"mlPolicy.{name}" for name in policy.named]
        ignored += ["oarlock/secrets"] if secrets else []
        if ignored:
            message = (
                f'the runtime has no container "{NODE}" in a job with the label {STEP_LABEL}:'
                f" trainer, so nothing takes {', '.join(ignored)}: add one"
            )
            # With no command at all, an image's shell would exit 0 as if the job's had run.
            containers = (c for name in self._pods for c in self._listed(name, "containers"))
            has_own = any(c.get("command") or c.get("args") for c in containers)
            harmless = has_own or not (trainer.command or trainer.args)
            path = ("spec", "runtimeRef")
            self.problems.append(Problem(path, message, warning=harmless, advisory=harmless))

    def _check_mpi_in_queue(self, launcher_trains: bool) -> None:
        trainer = self._job.trainer
        counted = self._written[NODE].template.spec.size
        if not trainer.num_nodes and self._sizes[NODE] > counted:
            message = f'Kueue would count {counted} of the {self._sizes[NODE]} pods of "{NODE}"'
            remedy = f"write numNodes: {self._runtime.ml_policy.num_nodes} here"
            self.problems.append(Problem(("spec", "trainer"), f"{message}: {remedy}"))
        if trainer.resources_per_node and not launcher_trains:
            message = "goes to the launcher alone, since that is what Kueue counts"
            remedy = f'set runLauncherAsNode in the runtime, or give its job "{NODE}" the resources'
            path = ("spec", "trainer", "resourcesPerNode")
            self.problems.append(Problem(path, f"{message}: {remedy}", warning=True, advisory=True))

    def _apply_download(self, what: str, download: Download | None) -> None:
        if not download:
            return
        step = f"{what}-initializer"
        path = ("spec", "initializer", what)
        name = self._step(step)
        if not name or not (container := self._container(name, step)):
            message = f'the runtime has no container "{step}" in a job with the label'
            self.problems.append(Problem(path, f"{message} {STEP_LABEL}: {step}: add one"))
            return
        if not container.get("volumeMounts"):
            message = f'"{step}" mounts no volume, so the trainer may not see what it downloads'
            self.problems.append(Problem(path, f"{message}: mount one in both", warning=True))
        if download.storage_uri:
            self._set(name, step, {"env": [{"name": "STORAGE_URI", "value": download.storage_uri}]})
        self._set(name, step, {"env": download.as_written().get("env")})
        if download.secret_ref:
            secret = {"secretRef": download.secret_ref.as_written()}
            self._set(name, step, {"envFrom": [*_objects(container.get("envFrom")), secret]})

    def _set(self, job: str, container: str, fields: Json) -> None:
        given = {key: value for key, value in fields.items() if value}
        patch = {"spec": {"containers": [{"name": container, **given}]}}
        self._pods[job] = _merge(self._pods[job], patch, new_first=False)

    def _listed(self, job: str, field: str) -> list[Json]:
        spec = self._pods.get(job, {}).get("spec")
        return _objects(spec.get(field)) if isinstance(spec, dict) else []

    def _container(self, job: str, name: str) -> Json:
        return next((c for c in self._listed(job, "containers") if c.get("name") == name), {})


def _objects(value: object) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _merge(base: Any, patch: Any, *, new_first: bool, field: str = "") -> Any:
    """Kubernetes' strategic merge, for the fields that a TrainJob can reach. It changes neither."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {
            key: _merge(base.get(key), value, new_first=new_first, field=key)
            for key, value in patch.items()
        }
    if not (field in _KEYS and isinstance(base, list) and isinstance(patch, list)):
        return patch
    unused = {str(entry.get(_KEYS[field])): entry for entry in _objects(patch)}
    merged = []
    for old in base:
        new = unused.pop(str(old.get(_KEYS[field])), None) if isinstance(old, dict) else None
        # A variable or a volume has one source, so two of them cannot be merged.
        if new and field not in ("env", "volumes"):
            new = _merge(old, new, new_first=new_first)
        merged.append(new or old)
    return [*unused.values(), *merged] if new_first else [*merged, *unused.values()]
