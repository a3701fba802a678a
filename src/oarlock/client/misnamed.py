"""Telling a job whose type is miswritten from an object that is no job at all."""

from difflib import get_close_matches

from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_named
from oarlock.model.job import Json
from oarlock.model.problem import Problem
from oarlock.model.text import one_line

_BY_NAME = {kind.name.lower(): kind for kind in KINDS}


def type_problems(manifest: Json) -> list[Problem]:
    """For an object of no kind that we run. Empty if it was not meant to be one."""
    version, name = manifest["apiVersion"], manifest["kind"]
    if name == "TrainJob":
        words = "TrainJob belongs to Kubeflow Trainer v2, which Oarlock does not run"
        return [Problem(("kind",), f"{words}: write the job as a kubeflow.org/v1 PyTorchJob")]
    kind = _meant(manifest)
    if kind is None:
        return []
    problems = []
    if version != kind.api_version:
        words = f'a {kind.title} is not "{one_line(version, 60)}": write {kind.api_version}'
        if kind.name == "MPIJob" and "v2" in version:
            words += ", and remove MPI Operator's own fields, such as sshAuthMountPath"
        problems.append(Problem(("apiVersion",), words))
    if name != kind.name:
        words = f'"{one_line(name, 60)}" is not a kind of job: did you mean {kind.name}?'
        problems.append(Problem(("kind",), words))
    return problems


def _meant(manifest: Json) -> Kind | None:
    version, name, spec = manifest["apiVersion"], manifest["kind"], manifest.get("spec")
    fields = set(spec) if isinstance(spec, dict) else set()
    near = get_close_matches(name.lower(), _BY_NAME, n=1, cutoff=0.8)
    by_name = kind_named(name) or (_BY_NAME[near[0]] if near else None)
    if by_name and by_name.name == name != "Job":
        return by_name
    for kind in KINDS:
        roles = kind.spec.model_fields.get("replica_specs")
        if roles and roles.alias in fields:
            return kind
    if by_name and by_name.name == "Job":
        # Kubernetes has a Job of its own, and so do others.
        return by_name if "volcano" in version.lower() or "tasks" in fields else None
    if by_name is None and version.startswith("batch.volcano.sh/") and "tasks" in fields:
        return kind_named("vcjob")
    return by_name if "kubeflow" in version.lower() else None
