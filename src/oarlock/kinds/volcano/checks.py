"""All that can be wrong with a Volcano manifest, beyond the types of its fields."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from oarlock.kinds.kind import Translation
from oarlock.kinds.metadata import Metadata, check_label, check_name, check_size
from oarlock.manifest.schema.template import check_template
from oarlock.model.problem import FieldPath, InvalidJob, Problem
from .flags import Flags, read_plugins
from .policies import check_policies
from .spec import Task, VolcanoSpec


def check(source: Translation) -> tuple[VolcanoSpec, dict[str, Flags]]:
    """The spec and its active plugins. Raises InvalidJob."""
    spec: VolcanoSpec | None = source.spec
    errors = [p for p in source.problems if p.path[:1] == ("spec",) and not p.warning]
    if spec is None or (errors and not spec.tasks):
        raise InvalidJob(source.problems)
    plugins = read_plugins(spec.plugins, source.problems)
    found = list(_check_job(spec, source.metadata, plugins))
    if not any(map(_hides_a_task, errors)):
        found += _check_across_tasks(spec, plugins)
    source.report_new(found)
    source.raise_if_invalid()
    return spec, plugins


def _check_job(
    spec: VolcanoSpec, metadata: Metadata, plugins: Mapping[str, Flags]
) -> Iterator[Problem]:
    tasks = spec.named_tasks
    if not tasks:
        yield Problem(("spec", "tasks"), "is required: add at least one task")
    yield from check_size(spec.size, ("spec", "tasks"))
    suffixes = [f"-{name}-{max(task.replicas - 1, 0)}" for name, task in tasks.items()]
    yield from check_name(metadata, max(suffixes, key=len, default=""), in_dns="svc" in plugins)
    if spec.network_topology is not None:
        yield Problem(("spec", "networkTopology"), "is not supported: remove it")
    yield from check_policies(spec.policies, ("spec", "policies"))
    provided = [f"{metadata.likely_name}-{plugin}" for plugin in plugins]
    for index, task in enumerate(spec.tasks):
        yield from _check_task(task, ("spec", "tasks", index), spec, provided)
    yield from _check_volumes(spec)


def _hides_a_task(error: Problem) -> bool:
    """Whether a task's name or size may be other than what was read."""
    in_task = len(error.path) == 4 and error.path[1] == "tasks"
    return in_task and not {error.path[3], error.meant}.isdisjoint(("name", "replicas"))


def _check_across_tasks(spec: VolcanoSpec, plugins: Mapping[str, Flags]) -> Iterator[Problem]:
    tasks = spec.named_tasks
    for key, count in (("minAvailable", spec.min_available), ("minSuccess", spec.min_success or 0)):
        if count > spec.size:
            message = f"is above the {spec.size} replicas of all tasks: lower it"
            yield Problem(("spec", key), message)
    for index, task in enumerate(spec.tasks):
        path = ("spec", "tasks", index)
        if (task.min_available or 0) > task.replicas:
            message = f"is above replicas: make it {task.replicas} or less"
            yield Problem((*path, "minAvailable"), message)
        for name in task.awaited:
            if name not in tasks:
                message = f'names no task "{name}": use one of {", ".join(tasks)}'
                yield Problem((*path, "dependsOn", "name"), message)
    try:
        TopologicalSorter({name: task.awaited for name, task in tasks.items()}).prepare()
    except CycleError as error:
        cycle = " > ".join(error.args[1])
        yield Problem(("spec", "tasks"), f"dependsOn has a cycle, {cycle}: break it")
    yield from _check_plugins(tasks, plugins)


def _check_task(
    task: Task, path: FieldPath, spec: VolcanoSpec, provided: list[str]
) -> Iterator[Problem]:
    if task.name:
        yield from check_label(task.name, (*path, "name"))
    if task.name and spec.named_tasks[task.name] is not task:
        yield Problem((*path, "name"), f"is used by two tasks: rename one {task.name}")
    if task.partition_policy is not None:
        yield Problem((*path, "partitionPolicy"), "is not supported: remove it")
    if "replicas" not in task.model_fields_set:
        yield Problem(path, "has no replicas, so it runs no pod: write replicas: 1", warning=True)
    if task.template is None:
        yield Problem((*path, "template"), "is required: add a pod template")
    else:
        yield from check_template(task.template, (*path, "template"), provided)
        # These names go into host lists and ssh's configuration before a server checks them.
        if isinstance(pod := task.template.get("spec"), dict):
            for key in ("hostname", "subdomain"):
                if (name := pod.get(key)) and isinstance(name, str):
                    yield from check_label(name, (*path, "template", "spec", key))
    yield from check_policies(task.policies, (*path, "policies"))


def _check_volumes(spec: VolcanoSpec) -> Iterator[Problem]:
    mounted: set[str] = set()
    for index, volume in enumerate(spec.volumes):
        path = ("spec", "volumes", index)
        if volume.mount_path in mounted or not volume.mount_path:
            yield Problem((*path, "mountPath"), "must be a path that no other volume uses")
        mounted.add(volume.mount_path)
        # Both are present once Volcano's controller has written the claim's name back.
        if volume.volume_claim is None and not volume.volume_claim_name:
            yield Problem(path, "needs a volumeClaimName or a volumeClaim: write one of them")


def _check_plugins(tasks: Mapping[str, Task], plugins: Mapping[str, Flags]) -> Iterator[Problem]:
    for plugin, flag in (("pytorch", "master"), ("mpi", "master"), ("mpi", "worker")):
        if plugin not in plugins:
            continue
        task = tasks.get(name := plugins[plugin][flag])
        if task is None or (flag == "master" and not task.replicas):
            message = f'needs a task "{name}" with replicas: add it, or name yours with --{flag}'
            yield Problem(("spec", "plugins", plugin), f"{message}=TASK")
    if "pytorch" in plugins and "tensorflow" in plugins:
        yield Problem(("spec", "plugins"), "has both pytorch and tensorflow: keep one")
    ssh = plugins.get("ssh")
    if ssh and bool(ssh["ssh-private-key"]) != bool(ssh["ssh-public-key"]):
        message = "needs both --ssh-private-key and --ssh-public-key, or neither"
        yield Problem(("spec", "plugins", "ssh"), message)
