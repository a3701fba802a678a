"""What the flags change in a job, whether it came from a manifest or from a command."""

import base64
import copy
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from oarlock.agent.protocol import SECRET_NAME
from oarlock.client.errors import ManifestError
from oarlock.kinds.metadata import QUEUE_NAME
from oarlock.manifest import Document, LocatedProblem
from oarlock.model import results
from oarlock.model.experiment import COMMIT, GROUP
from oarlock.model.job import FROM_FLAGS, Json
from oarlock.model.podspec import add_env, mount
from oarlock.model.problem import InvalidJob, Problem
from oarlock.model.text import listed
from . import mistakes, shipping, tarball
from .command import literal
from .commit import commit_of
from .job_secrets import ENV_PREFIX, new_secret
from .loading import Bundle, LoadedJob, LookUp, Need, Source, at_flag, load

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


class JobOptions(TypedDict, total=False):
    """The keywords that `run` and `submit` share. Each does what the flag of that name does.

    A value of None in `env` passes the caller's own variable on, without writing it into the job.
    Nor is a value written there whose name says token, key, secret or password.
    `volumes` holds strings such as "checkpoints:/ckpt". Changes to a container go to the training
    container of every role.
    """

    name: str
    group: str
    code: str | os.PathLike[str]
    requirements: str | os.PathLike[str]
    results: str
    results_size: str
    env: Mapping[str, str | None]
    secrets: Sequence[str]
    volumes: Sequence[str]
    cpu: str | float
    memory: str
    queue: str
    node_selector: Mapping[str, str]
    annotations: Mapping[str, str]
    hang_timeout: str
    preload: str
    keep: bool
    agent: bool


def load_with(
    sources: Source | Sequence[Source],
    options: JobOptions,
    namespace: str | None = None,
    *,
    local: bool = False,
    look_up: LookUp | None = None,
) -> Bundle:
    """Raises ManifestError, which names the flag where one is at fault."""
    if unknown := options.keys() - JobOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if not options.get("code") and options.keys() & {"results", "results_size"}:
        raise _refusal("--results", "goes with --code, whose working directory it keeps: add that")
    editor = _Editor(load(sources, namespace, options.get("name"), look_up), local)
    _speak_of_command(editor.bundle)
    editor.set_env({**_secrets_of_command(editor.bundle), **(options.get("env") or {})})
    for name in _several(options.get("secrets")):
        editor.add_secret(name)
    for volume in _several(options.get("volumes")):
        editor.add_volume(volume)
    editor.set_metadata("--annotation", "annotations", options.get("annotations") or {})
    for flag, setting, value in (
        ("--hang-timeout", "hang-timeout", options.get("hang_timeout")),
        ("--preload", "preload", options.get("preload")),
        ("--keep", "keep", str(options["keep"]).lower() if "keep" in options else None),
        ("--results", "results", options.get("results")),
        ("--results-size", "results-size", options.get("results_size")),
        ("--no-agent", "agent", str(options["agent"]).lower() if "agent" in options else None),
    ):
        if value is not None:
            editor.set_metadata(flag, "annotations", {f"oarlock/{setting}": value})
    if (group := options.get("group")) is not None:
        if not _LABEL_VALUE.fullmatch(group):
            raise _refusal(
                "--group", "must be up to 63 letters and digits, with - _ . between them"
            )
        editor.set_metadata("--group", "labels", {GROUP: group})
    if queue := options.get("queue"):
        editor.set_metadata("--queue", "labels", {QUEUE_NAME: queue})
    # A local run checks these, so that `submit` will take the same flags, but does not use them.
    placer = _Editor(replace(editor.bundle, warnings=[]), local) if local else editor
    placer.set_resource("cpu", options.get("cpu"), is_limit=False)
    placer.set_resource("memory", options.get("memory"), is_limit=True)
    placer.select_nodes(options.get("node_selector") or {})
    # Last, as its init container takes after the training container.
    code = _path("--code", options.get("code"))
    editor.ship(code, _path("--requirements", options.get("requirements")))
    # Otherwise the code is the image's.
    if (code or local) and (commit := commit_of(code or Path())):
        editor.set_metadata("--code", "annotations", {COMMIT: commit})
    return editor.bundle


class _Editor:
    """The jobs are loaded again after each flag, so a new problem is known to be that flag's."""

    def __init__(self, bundle: Bundle, local: bool) -> None:
        self.bundle = bundle
        self._local = local

    def set_env(self, env: Mapping[str, str | None]) -> None:
        secret = ENV_PREFIX + secrets.token_hex(6)
        hidden = {}
        entries: list[Json] = []
        for name, value in env.items():
            if value is not None and not SECRET_NAME.search(name):
                entries.append({"name": name, "value": literal(value)})
                continue
            if value is None and name not in os.environ:
                raise _refusal("--env", f"{name} is not set here: export it, or write NAME=VALUE")
            text = os.environ[name] if value is None else str(value)
            hidden[name] = base64.b64encode(os.fsencode(text)).decode()
            source = {"secretKeyRef": {"name": secret, "key": name}}
            entries.append({"name": name, "valueFrom": source})

        def edit(_: Json, container: Json) -> None:
            # In place, since a later variable may be built from this one.
            unused = {entry["name"]: entry for entry in entries}
            own = [unused.pop(entry["name"], entry) for entry in container.get("env", ())]
            container["env"] = [*unused.values(), *own]

        if entries:
            self._edit_pods("--env", edit)
        if hidden:
            self.bundle.generated.append(Document(new_secret(secret, hidden), "oarlock"))

    def add_secret(self, name: str) -> None:
        entry = {"secretRef": {"name": name}}
        given = [(d.body["kind"], d.body["metadata"].get("name")) for d in self.bundle.companions]
        # Here its keys are the caller's own variables, unless the files hold the Secret.
        is_unused = self._local and ("Secret", name) not in given
        editor = _Editor(replace(self.bundle, warnings=[]), True) if is_unused else self
        editor._edit_pods("--secret", lambda _, main: main.setdefault("envFrom", []).append(entry))
        self.bundle.needs.append(Need("--secret", "Secret", name))

    def add_volume(self, text: str) -> None:
        claim, _, path = text.partition(":")
        if not claim or not path.startswith("/") or ":" in path:
            raise _refusal("--volume", f"write PVC:PATH, such as data:/data, not {text!r}")
        if "/" in claim or claim.startswith((".", "~")):
            remedy = f"name a PVC, and under `run` add --map {path}={claim}"
            raise _refusal("--volume", f"{claim} is a path: {remedy}")

        def edit(spec: Json, container: Json) -> None:
            source = {"claimName": claim}
            if any(entry["mountPath"] == path for entry in container.get("volumeMounts", ())):
                raise _refusal("--volume", f"{path} has a volume already: choose another path")
            volumes = spec.get("volumes", ())
            # A pod that lists one claim twice never starts.
            same = (volume for volume in volumes if volume.get("persistentVolumeClaim") == source)
            number = len(volumes) + len(self.bundle.needs)
            new = {"name": f"oarlock-claim-{number}", "persistentVolumeClaim": source}
            mount(spec, next(same, new), [container], path)

        self._edit_pods("--volume", edit)
        self.bundle.needs.append(Need("--volume", "PersistentVolumeClaim", claim))

    def set_metadata(self, flag: str, field: str, values: Mapping[str, str]) -> None:
        def edit(body: Json, _: LoadedJob) -> None:
            body["metadata"][field] = {**(body["metadata"].get(field) or {}), **values}

        if values:
            self._edit(flag, edit)

    def set_resource(self, name: str, amount: str | float | None, *, is_limit: bool) -> None:
        def edit(_: Json, container: Json) -> None:
            resources = container.setdefault("resources", {})
            resources.setdefault("requests", {})[name] = str(amount)
            if is_limit or name in resources.get("limits", ()):
                resources.setdefault("limits", {})[name] = str(amount)

        if name == "memory" and str(amount).isdecimal() and int(str(amount)) < 2**20:
            raise _refusal("--memory", f"{amount} means {amount} bytes: write {amount}Gi")
        if amount is not None:
            self._edit_pods(f"--{name}", edit)

    def select_nodes(self, labels: Mapping[str, str]) -> None:
        if labels:
            self._edit_pods(
                "--node-selector", lambda pod, _: pod.setdefault("nodeSelector", {}).update(labels)
            )

    def ship(self, code: Path | None, requirements: Path | None) -> None:
        if not code:
            self._check_without_code()
        if not (code or requirements):
            return
        flag = "--code" if code else "--requirements"
        if requirements and not requirements.is_file():
            raise _refusal("--requirements", f"{requirements} is not a file: correct its name")
        pods = [pod for job in self.bundle.jobs for pod in _pods_of(job)]
        hidden = [path for _, main in pods for path in results.mounted_in_code(main)]

        def edit(body: Json, job: LoadedJob) -> None:
            whole = job.workload.edits_whole_pods
            for spec, container in job.workload.pods_to_edit(body):
                shipping.deliver(shipment, spec, container, local=self._local, whole=whole)
                if not code or job.workload.job.settings.results == results.NO_RESULTS:
                    add_env(container, {results.LOG_VARIABLE: ""})

        try:
            shipment = shipping.prepare(code, requirements, hidden)
            for pod in pods if code else ():
                assert code
                self._report(flag, mistakes.in_shipped(code.resolve(), shipment.files, *pod))
            self._edit(flag, edit)
        except tarball.Unshippable as error:
            raise _refusal(flag, str(error)) from None
        made = [*shipment.secrets, *(shipping.local_claims() if self._local else ())]
        self.bundle.generated += (Document(body, "oarlock") for body in made)
        self.bundle.shipped = shipment.summary
        if names := shipment.left_out:
            remedy = "use -e NAME or --secret, or ship one with a line !NAME in .gitignore"
            self._warn(flag, f"left out as likely secrets: {listed(names, 8)}; {remedy}")

    def _check_without_code(self) -> None:
        for job in self.bundle.jobs:
            unshipped = [pod for pod in _pods_of(job) if not results.code_volume(pod[0])]
            if unshipped and job.workload.job.settings.results not in (None, results.NO_RESULTS):
                self._warn("--code", "is not given, so oarlock/results has no effect: add it")
            for pod in () if self._local else unshipped:
                self._report("--code", mistakes.without_code(*pod))

    def _report(self, flag: str, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if not problem.warning:
                raise _refusal(flag, problem.message)
            self._warn(flag, problem.message)

    def _edit_pods(self, flag: str, edit: Callable[[Json, Json], object]) -> None:
        """`edit` is given each role's pod spec and training container."""
        self._edit(flag, lambda body, job: [edit(*pod) for pod in job.workload.pods_to_edit(body)])

    def _edit(self, flag: str, edit: Callable[[Json, LoadedJob], object]) -> None:
        jobs = []
        given = [document.body for document in self.bundle.companions]
        for job in self.bundle.jobs:
            body = copy.deepcopy(job.document.body)
            try:
                edit(body, job)
                workload = job.workload.kind.load(body, others=[*given, *job.fetched])
            except InvalidJob as invalid:
                errors = (problem for problem in invalid.problems if not problem.warning)
                raise _refusal(flag, *(_about(flag, error) for error in errors)) from None
            for warning in workload.warnings:
                if all(warning.message != known.message for known in job.workload.warnings):
                    self._warn(flag, _about(flag, warning))
            jobs.append(LoadedJob(replace(job.document, body=body), workload, job.fetched))
        self.bundle.jobs = jobs

    def _warn(self, flag: str, message: str) -> None:
        warning = at_flag(flag, message, warning=True)
        if warning not in self.bundle.warnings:
            self.bundle.warnings.append(warning)


def _speak_of_command(bundle: Bundle) -> None:
    """Whoever typed a command has no manifest in which to look a field up."""
    if all(FROM_FLAGS in job.workload.metadata.labels for job in bundle.jobs):
        said = dict.fromkeys(
            f"the command {warning.problem.message}"
            if warning.problem.message.startswith(("starts ", "gives "))
            else warning.problem.message
            for warning in bundle.warnings
        )
        problems = (Problem((), message, warning=True) for message in said)
        bundle.warnings = [LocatedProblem("oarlock", None, problem) for problem in problems]


def _secrets_of_command(bundle: Bundle) -> dict[str, str]:
    """`command_job` makes no Secret, so it has left these values in the job."""
    job, *others = bundle.jobs
    if others or not job.workload.job.settings.is_of_command:
        return {}
    entries = next((main.get("env", ()) for _, main in _pods_of(job)), ())
    typed = {
        e["name"]: e["value"] for e in entries if e.get("value") and SECRET_NAME.search(e["name"])
    }
    plain = {name: value.replace("$$", "$") for name, value in typed.items()}
    return {name: value for name, value in plain.items() if literal(value) == typed[name]}


def _pods_of(job: LoadedJob) -> Iterator[tuple[Json, Json]]:
    """Each role's pod spec and training container, to read."""
    for role in job.workload.job.roles.values():
        yield role.template["spec"], role.main_container(role.template["spec"])


def _about(flag: str, problem: Problem) -> str:
    """The problem's message, with the key at fault if the flag gives several."""
    is_keyed = flag in ("--annotation", "--node-selector") and problem.path
    return f"{problem.path[-1]}: {problem.message}" if is_keyed else problem.message


def _refusal(flag: str, *messages: str) -> ManifestError:
    return ManifestError(at_flag(flag, message) for message in dict.fromkeys(messages))


def _several(values: Sequence[str] | None) -> Sequence[str]:
    return [values] if isinstance(values, str) else values or ()


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Unlike Path.expanduser, this leaves an unknown ~user as it is, as a shell does."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _path(flag: str, given: str | os.PathLike[str] | None) -> Path | None:
    if given == "":  # An unset shell variable must not ship the current directory.
        raise _refusal(flag, "is empty: give a path")
    return None if given is None else expand_home(given)
