"""From a Volcano manifest to a job, or to all that is wrong with it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from oarlock.frameworks.framework import Framework
from oarlock.kinds.kind import Kind, Translation
from oarlock.kinds.metadata import DNS_LABEL, Metadata, check_name, check_size
from oarlock.kinds.volcano.flags import Flags, read_plugins
from oarlock.kinds.volcano.plugins import RANK_FLAGS, frameworks_of
from oarlock.kinds.volcano.policies import check_policies, policy_rules
from oarlock.kinds.volcano.spec import Task, VolcanoSpec
from oarlock.kinds.volcano.workload import VolcanoWorkload
from oarlock.manifest.schema.template import check_template, without_nulls
from oarlock.model.job import CleanPodPolicy, Dependency, Job, Quorum, RetryLimit, Role
from oarlock.model.problem import FieldPath, InvalidJob, Problem
from oarlock.model.replica import Replica, replicas_of

_NO_SSH = "spec.plugins.ssh: no keys are made here, since replicas have no hosts of their own"


def run_policy(source: Translation) -> Job:
    spec: VolcanoSpec = source.spec or VolcanoSpec()
    return source.job(
        # maxRetry counts starts, not restarts.
        retry_limit=RetryLimit(max(spec.max_retry - 1, 0), f"maxRetry is {spec.max_retry}", False),
        ttl=spec.ttl_seconds_after_finished,
        cleanup=CleanPodPolicy.RUNNING,
        suspended="The job is suspended." if source.settings.suspend else None,
    )


def translate(kind: Kind, source: Translation) -> VolcanoWorkload:
    spec: VolcanoSpec | None = source.spec
    errors = [p for p in source.problems if p.path[:1] == ("spec",) and not p.warning]
    if spec is None or (errors and not spec.tasks):
        raise InvalidJob(source.problems)
    plugins = read_plugins(spec.plugins, source.problems)
    found = list(_check(spec, source.metadata, plugins))
    if not any(map(_hides_a_task, errors)):
        found += _check_across_tasks(spec, plugins)
    source.report_new(found)
    source.raise_if_invalid()

    tasks = {name: task for name, task in spec.named_tasks.items() if task.replicas}
    frameworks = frameworks_of(plugins, {name: task.replicas for name, task in tasks.items()})
    roles = {name: _role(kind, name, spec, plugins, frameworks) for name in tasks}
    everybody = frozenset(replica for role in roles.values() for replica in role.members)
    framework = frameworks.get("pytorch") or frameworks.get("mpi")
    first = next((role.members[0] for role in roles.values()), None)
    job = replace(
        run_policy(source),
        roles=roles,
        leader=framework.leader if framework else first,
        runs_when=(Quorum(everybody, spec.minimum),),
        succeeds_when=tuple(_goal(spec, everybody)) if everybody else (),
        policy_rules=tuple(
            rule for name, task in tasks.items() for rule in policy_rules(name, task, spec.policies)
        ),
        lost_peer_pattern=framework.lost_peer_pattern if framework else None,
        resizable=True,
        finish_grace=0 if spec.min_success else math.inf,
    )
    image = plugins.get("pytorch", {}).get("wait-master-image") or source.settings.wait_image
    return VolcanoWorkload(
        kind=kind,
        job=job,
        settings=replace(source.settings, wait_image=image),
        warnings=tuple(source.problems),
        scheduler=spec.scheduler_name,
        local_warnings=(_NO_SSH,) if "ssh" in plugins else (),
        metadata=source.metadata,
        spec=spec,
        plugins=plugins,
        frameworks=frameworks,
    )


def _role(
    kind: Kind,
    name: str,
    spec: VolcanoSpec,
    plugins: Mapping[str, Flags],
    frameworks: Mapping[str, Framework],
) -> Role:
    tasks = spec.named_tasks
    task, template = tasks[name], without_nulls(tasks[name].template)
    ranks = {plugins[plugin][flag] for plugin in frameworks for flag in RANK_FLAGS[plugin]}
    gate, after, flags = None, None, plugins.get("pytorch")
    # A master that depends on its workers must not be waited for by them.
    waits = flags and flags["wait-master-enabled"] and not tasks[flags["master"]].depends_on
    if flags and waits and name == flags["worker"]:
        gate = frameworks["pytorch"].gates[name]
        gate = replace(gate, container="wait-for-master", timeout=flags["wait-master-timeout"])
    if task.depends_on and task.depends_on.name:
        quorums = tuple(_task_quorum(other, tasks[other]) for other in task.depends_on.name)
        after = Dependency(quorums, 1 if task.depends_on.iteration == "any" else len(quorums))
    return Role(
        name,
        task.replicas,
        template,
        main_containers=kind.main_containers(template["spec"]),
        pod_restart=template["spec"].get("restartPolicy") or "Always",
        must_succeed=name in ranks,
        gate=gate,
        after=after,
    )


def _task_quorum(name: str, task: Task) -> Quorum:
    return Quorum(frozenset(replicas_of(name, task.replicas)), task.minimum)


def _goal(spec: VolcanoSpec, everybody: frozenset[Replica]) -> Iterator[Quorum]:
    yield Quorum(everybody, spec.min_success or spec.minimum)
    if not spec.min_success and spec.minimum >= sum(task.minimum for task in spec.tasks):
        yield from (_task_quorum(name, task) for name, task in spec.named_tasks.items())


def _check(
    spec: VolcanoSpec, metadata: Metadata, plugins: Mapping[str, Flags]
) -> Iterator[Problem]:
    tasks, total = spec.named_tasks, sum(task.replicas for task in spec.tasks)
    if not tasks:
        yield Problem(("spec", "tasks"), "is required: add at least one task")
    yield from check_size(total, ("spec", "tasks"))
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
    tasks, total = spec.named_tasks, sum(task.replicas for task in spec.tasks)
    for key, count in (("minAvailable", spec.min_available), ("minSuccess", spec.min_success or 0)):
        if count > total:
            yield Problem(("spec", key), f"is above the {total} replicas of all tasks: lower it")
    for index, task in enumerate(spec.tasks):
        path = ("spec", "tasks", index)
        if (task.min_available or 0) > task.replicas:
            message = f"is above replicas: make it {task.replicas} or less"
            yield Problem((*path, "minAvailable"), message)
        for name in task.depends_on.name if task.depends_on else ():
            if name not in tasks:
                message = f'names no task "{name}": use one of {", ".join(tasks)}'
                yield Problem((*path, "dependsOn", "name"), message)
    try:
        graph = {name: task.depends_on.name for name, task in tasks.items() if task.depends_on}
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield Problem(
            ("spec", "tasks"), f"dependsOn has a cycle, {' > '.join(error.args[1])}: break it"
        )
    yield from _check_plugins(tasks, plugins)


def _check_task(
    task: Task, path: FieldPath, spec: VolcanoSpec, provided: list[str]
) -> Iterator[Problem]:
    if task.name and not DNS_LABEL.fullmatch(task.name):
        yield Problem((*path, "name"), "may hold only lower-case letters, digits and -")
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
        yield from _check_host_names(task.template.get("spec"), (*path, "template", "spec"))
    yield from check_policies(task.policies, (*path, "policies"))


def _check_host_names(pod_spec: object, path: FieldPath) -> Iterator[Problem]:
    """They go into host lists and ssh's configuration before any server has seen the pod."""
    for key in ("hostname", "subdomain"):
        name = pod_spec.get(key) if isinstance(pod_spec, dict) else None
        if name and isinstance(name, str) and not DNS_LABEL.fullmatch(name):
            yield Problem((*path, key), "may hold only lower-case letters, digits and -")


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
            message = (
                f'needs a task "{name}" with replicas: add it, or name yours with --{flag}=TASK'
            )
            yield Problem(("spec", "plugins", plugin), message)
    if "pytorch" in plugins and "tensorflow" in plugins:
        yield Problem(("spec", "plugins"), "has both pytorch and tensorflow: keep one")
    ssh = plugins.get("ssh")
    if ssh and bool(ssh["ssh-private-key"]) != bool(ssh["ssh-public-key"]):
        message = "needs both --ssh-private-key and --ssh-public-key, or neither"
        yield Problem(("spec", "plugins", "ssh"), message)
