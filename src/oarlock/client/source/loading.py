"""From files and dictionaries to jobs that are known to be valid. Every command loads here."""

import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from oarlock.client.errors import JobArgumentError, JobNotFound, ManifestError
from oarlock.kinds.kind import Kind, ObjectReference, Workload
from oarlock.kinds.metadata import LAST_APPLIED, SERVER_WRITTEN
from oarlock.kinds.registry import KINDS, kind_named, kind_of, versions_of
from oarlock.manifest import Document, LocatedProblem, read
from oarlock.manifest.schema.advice import suggest
from oarlock.model.job import Json
from oarlock.model.problem import InvalidJob, Problem
from oarlock.model.text import one_line
from .other_kinds import advice_on

# A file, a folder of them, or a manifest itself.
Source = str | os.PathLike[str] | Mapping[str, Any]
# Finds an object on a cluster, in the given namespace or else the context's.
LookUp = Callable[[ObjectReference, str | None], Json | None]

# The alphabet that the API server uses for generateName.
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


class LoadedJob(NamedTuple):
    document: Document
    workload: Workload
    # The objects that it names, and that were found on the cluster and not in the files.
    fetched: tuple[Json, ...] = ()


class Need(NamedTuple):
    """An object that a flag names, and that the cluster must have already."""

    flag: str
    kind: str
    name: str


@dataclass(slots=True)
class Bundle:
    jobs: list[LoadedJob]
    # The objects that are not jobs, in the order given.
    companions: list[Document]
    warnings: list[LocatedProblem]
    # The runtimes that were checked for their own sake. Otherwise they are companions.
    runtimes: list[Document]
    # What the flags made for the jobs, which own it: their code and their hidden variables.
    generated: list[Document] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    # How much code is shipped, in words.
    shipped: str = ""
    # Their group, if the jobs are the trials of a sweep.
    sweep: str = ""

    def only_job(self) -> LoadedJob:
        if len(self.jobs) > 1:
            names = ", ".join(title(job.document.body) for job in self.jobs)
            raise ManifestError([f"the source holds several jobs ({names}): give one at a time"])
        return self.jobs[0]


def load(
    sources: Source | Sequence[Source],
    namespace: str | None = None,
    name: str | None = None,
    look_up: LookUp | None = None,
    *,
    runtimes: bool = False,
) -> Bundle:
    """Raises ManifestError, with every problem of every source. `name` renames the one job.

    With `runtimes`, those are checked for their own sake, and need no job beside them.
    """
    reading = read([sources] if isinstance(sources, str | os.PathLike | Mapping) else sources)
    bundle = Bundle([], [], reading.findings, [])
    seen: dict[tuple[str, str, str], Document] = {}
    bodies = [document.body for document in reading.documents]
    if name and (count := sum(kind_of(body) is not None for body in bodies)) > 1:
        raise ManifestError([at_flag("--name", f"there are {count} jobs: give one at a time")])
    for document in reading.documents:
        document = replace(document, body=_as_written(document.body))
        problems = _set_namespace(document.body, namespace)
        if kind := kind_of(document.body):
            document.body["apiVersion"] = kind.api_version  # kubectl may have shown another.
            _set_name(document.body, name)
            fetched = tuple(_fetch(kind, document.body, bodies, look_up)) if look_up else ()
            try:
                workload = kind.load(document.body, others=[*bodies, *fetched])
            except InvalidJob as invalid:
                problems += invalid.problems
            else:
                bundle.jobs.append(LoadedJob(document, workload, fetched))
                problems += [*workload.warnings, *_duplicate_name(document, workload, seen)]
        else:
            problems += _type_problems(document.body) or _unnamed(document.body)
            own = _runtime_problems(document.body) if runtimes else None
            problems += own or ()
            (bundle.companions if own is None else bundle.runtimes).append(document)
        located = (
            at_flag("--name", problem.message, warning=problem.warning)
            if name and kind and problem.path == ("metadata", "name")
            else document.locate(problem)
            for problem in problems
        )
        bundle.warnings += sorted(located, key=lambda finding: finding.line or 0)
    if not all(finding.problem.warning for finding in bundle.warnings):
        raise ManifestError(bundle.warnings)
    if not (bundle.jobs or bundle.runtimes):
        raise ManifestError([*bundle.warnings, _no_job(bundle.companions)])
    return bundle


def _runtime_problems(body: Json) -> list[Problem] | None:
    """None unless the object is one that jobs of some kind may name."""
    answers = (kind.check_referenced(body) for kind in KINDS)
    return next((answer for answer in answers if answer is not None), None)


def _fetch(kind: Kind, manifest: Json, given: list[Json], look_up: LookUp) -> Iterator[Json]:
    for reference in kind.references(manifest):
        namespace = manifest["metadata"].get("namespace")
        if not reference.among(given) and (found := look_up(reference, namespace)):
            yield found


def random_suffix() -> str:
    """Not from the shared generator, which a user's script may have seeded."""
    return "".join(random.SystemRandom().choices(_SUFFIX_ALPHABET, k=5))


def at_flag(flag: str, message: str, *, warning: bool = False) -> LocatedProblem:
    return LocatedProblem("oarlock", None, Problem((), f"{flag}: {message}", warning))


class Reference(NamedTuple):
    """A job as a user names it. What is left out is looked for, or taken from the context."""

    name: str
    kind: Kind | None = None
    namespace: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """From NAME or KIND/NAME."""
        prefix, slash, name = text.rpartition("/")
        kind = kind_named(prefix)
        if not name or (slash and kind is None):
            kinds = ", ".join(known.title.lower() for known in KINDS)
            raise JobNotFound(f'"{text}" is not NAME or KIND/NAME; the kinds are {kinds}')
        return cls(name, kind)


def references(
    names: Sequence[str], files: Sequence[str]
) -> tuple[list[Reference], list[Document]]:
    """The jobs named, and the files' other objects. A job need not be valid to be named."""
    if not names and not files:
        raise JobArgumentError("give NAME, KIND/NAME or -f FILE")
    found = list(map(Reference.parse, names))
    others = []
    reading = read(files)
    errors = [finding for finding in reading.findings if not finding.problem.warning]
    for document in reading.documents:
        fields = _metadata(document.body)
        if not (kind := kind_of(document.body)):
            others.append(document)
        elif name := fields.get("name"):
            found.append(Reference(str(name), kind, str(fields.get("namespace") or "")))
        else:
            advice = "is missing, so the file names no one job: give its name, from `oarlock get`"
            errors.append(document.locate(Problem(("metadata", "name"), advice)))
    if errors or not found:
        raise ManifestError(errors or [f"{', '.join(files)}: holds no training job"])
    return found, others


def title(manifest: Json) -> str:
    """Such as `ConfigMap ddp-script`, safe to print."""
    metadata = manifest["metadata"]
    return one_line(f"{manifest['kind']} {metadata.get('name') or metadata['generateName']}")


def _metadata(manifest: Json) -> Json:
    return metadata if isinstance(metadata := manifest.get("metadata"), dict) else {}


def _as_written(manifest: Json) -> Json:
    """A manifest without what a server added, so that `kubectl get -o yaml` can be used again."""
    body = {key: value for key, value in manifest.items() if key != "status"}
    if isinstance(metadata := body.get("metadata"), dict):
        body["metadata"] = {k: v for k, v in metadata.items() if k not in SERVER_WRITTEN}
        if isinstance(annotations := metadata.get("annotations"), dict):
            kept = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
            body["metadata"]["annotations"] = kept
    return body


def _set_name(manifest: Json, name: str | None) -> None:
    if name and isinstance(metadata := manifest.setdefault("metadata", {}), dict):
        metadata.pop("generateName", None)
        metadata["name"] = name


def _set_namespace(manifest: Json, namespace: str | None) -> list[Problem]:
    metadata = manifest.get("metadata")
    if not namespace or not isinstance(metadata, dict):
        return []
    if metadata.get("namespace") not in (None, "", namespace):
        message = f'is "{metadata["namespace"]}", but "{namespace}" was asked for: drop one of them'
        return [Problem(("metadata", "namespace"), message)]
    metadata["namespace"] = namespace
    return []


def _unnamed(manifest: Json) -> list[Problem]:
    fields = _metadata(manifest)
    if not (fields.get("name") or fields.get("generateName")):
        return [Problem(("metadata", "name"), "is required: give the object a name")]
    return [
        Problem(("metadata", key), "must be a string: put it in quotes")
        for key in ("name", "generateName", "namespace")
        if not isinstance(fields.get(key), str | None)
    ]


def _duplicate_name(
    document: Document, workload: Workload, seen: dict[tuple[str, str, str], Document]
) -> list[Problem]:
    if not document.body["metadata"].get("name"):
        return []
    job = workload.job
    first = seen.setdefault((workload.kind.name, job.namespace, job.name), document)
    message = f"is also the name of a {workload.kind.title} in {first.origin}: rename one of them"
    return [] if first is document else [Problem(("metadata", "name"), message)]


def _no_job(companions: list[Document]) -> LocatedProblem:
    origins = ", ".join(dict.fromkeys(document.origin for document in companions)) or "the source"
    found = ", ".join(dict.fromkeys(f"{c.body['apiVersion']} {c.body['kind']}" for c in companions))
    kinds = ", ".join(kind.title for kind in KINDS)
    advice = next(filter(None, (advice_on(other.body) for other in companions)), None)
    advice = advice or f"Oarlock runs {kinds}"
    only = f", only {found}" if found else ""
    return LocatedProblem(origins, None, Problem((), f"holds no training job{only}: {advice}"))


def _type_problems(manifest: Json) -> list[Problem]:
    """Errors in the apiVersion or kind of what was meant to be a job. Empty for other objects."""
    version, name = manifest["apiVersion"], manifest["kind"]
    kind = _intended_kind(manifest)
    if kind is None:
        return []
    problems = []
    known = [other.api_version for other in versions_of(kind)]
    if version not in known:
        message = f'a {kind.title} is not "{one_line(version, 60)}": write {" or ".join(known)}'
        problems.append(Problem(("apiVersion",), message))
    if name != kind.name:
        message = f'"{one_line(name, 60)}" is not a kind of job: did you mean {kind.name}?'
        problems.append(Problem(("kind",), message))
    return problems


def _intended_kind(manifest: Json) -> Kind | None:
    version = manifest["apiVersion"]
    name = manifest["kind"]
    spec = manifest.get("spec")
    fields = set(spec) if isinstance(spec, dict) else set()
    by_name = kind_named(name) or kind_named(suggest(name, (kind.name for kind in KINDS)) or "")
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
