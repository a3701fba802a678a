"""Finds a TrainJob's runtime: the job's own copy, else the object, else a stock one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import orjson

from oarlock.kinds.jobset.checks import check
from oarlock.kinds.kind import MissingReference, ObjectReference, Translation
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.manifest import parse
from oarlock.manifest.limits import over_limit
from oarlock.manifest.schema.advice import REQUIRED, suggest
from oarlock.manifest.schema.fields import load
from oarlock.model.job import Json
from oarlock.model.problem import InvalidJob, Problem
from .spec import RUNTIMES, RuntimeRef, RuntimeSpec
from .stock import stock_runtimes

PATH = ("spec", "runtimeRef")
SNAPSHOT_KEY = "runtime"

_NO_FLUX = "Flux is not supported, so use a runtime with the mpi policy"


@dataclass(frozen=True)
class TrainingRuntime:
    title: str
    spec: RuntimeSpec
    # What the job keeps of it, so that a later change to the runtime does not reach the job.
    snapshot: str

    def locate(self, problems: Iterable[Problem], *inside: str) -> Iterator[Problem]:
        """Problems at `inside` the runtime, as those of the job that names it."""
        for problem in problems:
            yield _located(self.title, replace(problem, path=(*inside, *problem.path)))


def snapshot_name(job_name: str) -> str:
    return f"{job_name}-runtime-snapshot"


def references(manifest: Json) -> Iterator[ObjectReference]:
    spec = manifest.get("spec")
    named = load(RuntimeRef, spec.get("runtimeRef") if isinstance(spec, dict) else None, ())[0]
    if not named or not isinstance(metadata := manifest.get("metadata"), dict):
        return
    if metadata.get("uid"):
        snapshot = snapshot_name(metadata.get("name", ""))
        yield ObjectReference(CONFIG_MAPS, snapshot, PATH, optional=True)
    if named.name.strip("."):
        yield ObjectReference(RUNTIMES[named.kind], named.name, PATH, optional=True)


def find_runtime(source: Translation, named: RuntimeRef) -> TrainingRuntime:
    """The job's runtime. Raises MissingReference, or InvalidJob with the problems of both."""
    found = {reference.resource: body for reference, body in source.referenced.items()}
    given = _from_snapshot(found.get(CONFIG_MAPS), source) or found.get(RUNTIMES[named.kind])
    body = given or _from_stock(source, named)
    title = f"{named.kind} {named.name}"
    if too_large := over_limit(body):
        raise InvalidJob([_located(title, too_large)])
    spec, problems = load(RuntimeSpec, body.get("spec") or {}, ("spec",))
    source.report(*(_located(title, p) for p in (*problems, *(_check(spec) if spec else ()))))
    source.raise_if_invalid()
    assert spec
    kept = {"apiVersion": body.get("apiVersion"), "kind": named.kind}
    kept |= {"metadata": {"name": named.name}, "spec": body["spec"]}
    return TrainingRuntime(title, spec, orjson.dumps(kept, option=orjson.OPT_SORT_KEYS).decode())


def check_runtime(body: Json) -> list[Problem]:
    """The problems of a runtime by itself, which may leave its images to the job."""
    if too_large := over_limit(body):
        return [too_large]
    spec, problems = load(RuntimeSpec, body.get("spec") or {}, ("spec",))
    if spec is None or problems:
        return problems
    return list(_check(spec)) + [
        replace(problem, path=("spec", "template", "spec", *problem.path))
        for problem in check(spec.template.spec)
        if (problem.path[-1], problem.message) != ("image", REQUIRED)
    ]


def _from_snapshot(config_map: Json | None, source: Translation) -> Json | None:
    if not config_map:
        return None
    # An earlier job of this name may have left its own, for a moment.
    owners = {owner["uid"] for owner in config_map["metadata"].get("ownerReferences") or ()}
    text = (config_map.get("data") or {}).get(SNAPSHOT_KEY, "")
    documents = parse(text.encode(), "").documents if source.metadata.uid in owners else ()
    return documents[0].body if documents else None


def _from_stock(source: Translation, named: RuntimeRef) -> Json:
    stock = {runtime["metadata"]["name"]: runtime for runtime in stock_runtimes()}
    if named.name in stock and named.kind == "ClusterTrainingRuntime":
        return stock[named.name]
    source.raise_if_invalid()
    remedy = "create it, or give its file with the job"
    if named.name.startswith("flux-"):
        remedy = _NO_FLUX
    elif nearest := suggest(named.name, stock.keys() - {named.name}):
        remedy += f"; or did you mean {nearest}?"
    raise MissingReference([Problem(PATH, f'there is no {named.kind} "{named.name}": {remedy}')])


def _check(spec: RuntimeSpec) -> Iterator[Problem]:
    if spec.ml_policy.flux is not None:
        yield Problem(("spec", "mlPolicy", "flux"), _NO_FLUX)
    if len(named := spec.ml_policy.named) > 1:
        yield Problem(("spec", "mlPolicy"), f"has {' and '.join(named)}: keep one")
    if spec.pod_group_policy.coscheduling and spec.pod_group_policy.volcano:
        yield Problem(("spec", "podGroupPolicy"), "has coscheduling and volcano: keep one")
    if spec.template.spec.ttl_seconds_after_finished is not None:
        path = ("spec", "template", "spec", "ttlSecondsAfterFinished")
        yield Problem(path, "is ignored: pods stay until the TrainJob is deleted", warning=True)


def _located(title: str, problem: Problem) -> Problem:
    message = f"with {title}, {problem}"
    return Problem(PATH, message, warning=problem.warning, advisory=problem.advisory)
