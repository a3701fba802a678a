"""A local run's options, and what keeps a job from running here at all, found before it starts."""

import os
import resource
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from oarlock.kinds.kind import Workload
from oarlock.model.job import Job, Json, Role
from oarlock.model.podspec import every_container
from oarlock.model.problem import FieldPath, InvalidJob, Problem
from oarlock.model.replica import Replica
from oarlock.pods.build import Builder
from .addresses import DryRun
from .environment import TooLarge, imported, looked_up
from .folder import RUNS
from .launch import Launch
from .sources import Sources, Unresolved
from .volumes import PROJECTED, Volumes, exists, sub_path, type_of

# Where a dry run's volumes would be. Nothing is ever there.
_NOWHERE = Path(os.devnull, "volumes")
_OWN_FILES = 50


@dataclass(frozen=True, slots=True)
class Options:
    # New or empty. The default is a new one under ./.oarlock/runs.
    folder: Path | None = None
    # From a path in a container to the one that stands for it here. It wins over volumes.
    path_map: Mapping[str, Path] = field(default_factory=dict)
    # Replaces the manifest's own limit.
    max_restarts: int | None = None
    # The replica that gets our standard input and output.
    attach: Replica | None = None
    # The tarball of --code, which the run's folder keeps.
    code: bytes = b""


class DryRunPod(NamedTuple):
    """A role's first pod, built but not run, beside the template that the manifest wrote."""

    role: Role
    path: FieldPath
    volumes: Volumes
    container_path: Callable[[str, int], FieldPath]

    @property
    def written(self) -> Json:
        return dict(self.role.template["spec"])

    def containers(self) -> Iterator[tuple[FieldPath, Json, Launch]]:
        """Each one's path, the container as it was written, and how it would start."""
        built = {spec["name"]: spec for spec in every_container(self.volumes.pod["spec"])}
        for key in ("initContainers", "containers"):
            for index, spec in enumerate(self.written.get(key, ())):
                launch = Launch(built[spec["name"]], self.volumes)
                yield self.container_path(key, index), spec, launch

    def mounted(self) -> Iterator[tuple[FieldPath, Json]]:
        """The volumes that the run must provide."""
        containers = every_container(self.written)
        used = {mount["name"] for spec in containers for mount in self.volumes.mounts(spec)}
        for index, volume in enumerate(self.written.get("volumes", ())):
            if volume["name"] in used:
                yield (*self.path, "volumes", index, type_of(volume)), volume


def dry_run(workload: Workload, sources: Sources, path_map: Mapping[str, Path]) -> list[DryRunPod]:
    builder = Builder(workload, local=DryRun())
    sources.update(owned.body for owned in builder.objects())
    return [
        DryRunPod(
            role,
            (*workload.template_path(name), "spec"),
            Volumes(builder.pod(role.members[0], 0), _NOWHERE, Path(), sources, path_map),
            partial(workload.container_path, name),
        )
        for name, role in workload.job.roles.items()
    ]


def check(job: Job, drafts: Iterable[DryRunPod], options: Options) -> None:
    problems = [*_check_options(options), *_check_size(job)]
    problems += (problem for draft in drafts for problem in _check_draft(draft))
    if problems:
        raise InvalidJob(problems)


def _check_options(options: Options) -> Iterator[Problem]:
    for inside, outside in options.path_map.items():
        if not inside.startswith("/") or not inside.strip("/"):
            message = "the path in the container must be absolute, and not / itself"
            yield Problem((), f"--map {inside}={outside}: {message}")
        elif not exists(Path(outside).expanduser()):
            yield Problem((), f"--map {inside}={outside}: {outside} does not exist: create it")
    folder = Path(options.folder or RUNS)
    try:
        nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            yield unusable_folder(folder, f"{nearest} is not a folder that you can write to")
        elif options.folder and nearest == folder and any(folder.iterdir()):
            yield unusable_folder(folder, "it is not empty")
    except OSError as error:
        yield unusable_folder(folder, error.strerror)


def unusable_folder(folder: Path, why: str | None) -> Problem:
    return Problem((), f"{folder} cannot be the run's folder ({why}): give a new or empty one")


def _check_size(job: Job) -> Iterator[Problem]:
    if not job.replicas:
        yield Problem(("spec",), "has no replicas, so nothing would run: add one")
    # A port for each replica, and a pipe for each of its containers.
    needed = _OWN_FILES + sum(
        role.replicas * (1 + len(every_container(role.template["spec"])))
        for role in job.roles.values()
    )
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if allowed != resource.RLIM_INFINITY and needed > allowed:
        message = f"its {len(job.replicas)} replicas need {needed} open files"
        remedy = "run fewer here, or raise `ulimit -n`"
        yield Problem(("spec",), f"{message}, and {allowed} are allowed: {remedy}")


def _check_draft(draft: DryRunPod) -> list[Problem]:
    problems: list[Problem] = []
    pod, sources = draft.volumes.pod, draft.volumes.sources

    @contextmanager
    def resolving(*path: str | int) -> Iterator[None]:
        try:
            yield
        except Unresolved as error:
            problems.append(Problem(path, str(error)))

    for path, volume in draft.mounted():
        with resolving(*path):
            _check_volume(draft.volumes, volume)
    # An init container, or a task that this one depends on, may install what is missing now.
    preceded = draft.role.after is not None
    for path, written, launch in draft.containers():
        for index, entry in enumerate(written.get("envFrom", ())):
            with resolving(*path, "envFrom", index):
                imported(entry, sources)
        for index, entry in enumerate(written.get("env", ())):
            with resolving(*path, "env", index, "valueFrom"):
                looked_up(entry.get("valueFrom", {}), written, pod, sources)
        usable = _without_references(launch)
        try:
            _ = usable.command_line, usable.declared
        except TooLarge as error:
            problems.append(Problem(path, str(error)))
            continue
        for index, mount in enumerate(written.get("volumeMounts", ())):
            with resolving(*path, "volumeMounts", index):
                sub_path(mount, usable.declared)
        if not launch.container.get("command"):
            message = "is required here, where the image's entrypoint is unknown: write it out"
            problems.append(Problem((*path, "command"), message))
        elif not preceded:
            problems += _check_start(path, usable)
        preceded = preceded or "initContainers" in path[-2:]
    return problems


def _without_references(launch: Launch) -> Launch:
    """A missing ConfigMap is reported elsewhere, and must not hide a missing command."""
    try:
        _ = launch.declared
    except Unresolved:
        plain = [entry for entry in launch.container.get("env", ()) if "valueFrom" not in entry]
        return Launch({**launch.container, "env": plain, "envFrom": []}, launch.volumes)
    return launch


def _check_volume(volumes: Volumes, volume: Json) -> None:
    folder, kind = volumes.folder(volume), type_of(volume)
    volumes.files(volume)
    wanted = volume[kind].get("type", "") if kind == "hostPath" else ""
    if wanted and not wanted.endswith("OrCreate") and not exists(folder):
        raise Unresolved(f"{folder} is not on this machine: use --map MOUNT_PATH=HOST_PATH")


def _check_start(path: FieldPath, launch: Launch) -> Iterator[Problem]:
    with suppress(Unresolved):
        folder = launch.container.get("workingDir")
        name = launch.command_line[0]
        in_volume = launch.cwd.is_relative_to(_NOWHERE)
        if not in_volume and not exists(launch.cwd):
            message = f"{folder} is not on this machine: say where it is, with --map {folder}=PATH"
            yield Problem((*path, "workingDir"), message)
            if "/" in name and not name.startswith("/"):
                return
        if "$(" not in name and (error := _why_not_executable(launch)):
            yield Problem((*path, "command", 0), f'"{name}" {error}')


def _why_not_executable(launch: Launch) -> str | None:
    name = launch.argv[0]
    if launch.program():
        return None
    if "/" not in name:
        if str(_NOWHERE) in launch.env["PATH"]:
            return None
        if " " in name:
            return "is taken as one program's name: make each word an item of the list"
        return "is not on PATH: install it, or activate the environment that has it"
    file = launch.cwd / name
    if file.is_relative_to(_NOWHERE):
        return _why_not_in_volume(launch.volumes, file)
    if exists(file):
        return "is not executable: run chmod +x on it, or put its interpreter before it"
    return "is not on this machine: say where it is, with --map CONTAINER_PATH=HOST_PATH"


def _why_not_in_volume(volumes: Volumes, file: Path) -> str | None:
    """Only files that we project are known. Another container may write to any other volume."""
    for volume in volumes.by_name.values():
        if type_of(volume) in PROJECTED and file.is_relative_to(volumes.folder(volume)):
            name = PurePosixPath(file.relative_to(volumes.folder(volume)))
            found = volumes.files(volume).get(name)
            if found is None:
                return f"is not among the files of volume {volume['name']}: correct its name"
            if not found.mode & 0o100:
                return f"is not executable: give volume {volume['name']} defaultMode: 0755"
    return None
