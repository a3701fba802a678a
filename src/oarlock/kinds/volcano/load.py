"""From a Volcano manifest to a job, or to all that is wrong with it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from oarlock.frameworks.pytorch import LOST_PEER
from oarlock.kinds.kind import Kind
from oarlock.kinds.metadata import DNS_LABEL, Envelope, Metadata, check_name, check_size
from oarlock.kinds.settings import Settings, read_settings
from oarlock.kinds.volcano.flags import Flags, read_plugins
from oarlock.kinds.volcano.plugins import RANK_FLAGS
from oarlock.kinds.volcano.policies import check_policies, policy_rules
from oarlock.kinds.volcano.spec import Task, VolcanoSpec
from oarlock.kinds.volcano.workload import VolcanoWorkload
from oarlock.manifest.schema.fields import load
from oarlock.manifest.schema.template import check_template, without_nulls
from oarlock.model.job import CleanPodPolicy, Dependency, Gate, Job, Json, Quorum, RetryLimit, Role
from oarlock.model.problem import FieldPath, InvalidJob, Problem, without_echoes
from oarlock.model.replica import Replica, replicas_of

_UNUSED_SETTINGS = {
    "restart-scope": "write spec.policies",
    "finish-grace": "write a policy for TaskCompleted",
    "peer-services": "the svc plugin gives every pod a name",
}


def load_job(kind: Kind, manifest: Json, defaults: Settings) -> VolcanoWorkload:
    envelope, problems = load(Envelope, manifest, ())
    metadata = envelope.metadata if envelope else Metadata()
    settings, found = read_settings(metadata.annotations, defaults, _UNUSED_SETTINGS)
    spec, faults = load(VolcanoSpec, manifest.get("spec") or {}, ("spec",))
    problems += found + faults
    if spec is None or (faults and not spec.tasks):
        raise InvalidJob(problems)
    plugins = read_plugins(spec.plugins, problems)
    found = list(_check(spec, metadata, plugins))
    if not any(map(_hides_a_task, faults)):
        found += _check_across_tasks(spec, plugins)
    problems += without_echoes(found, problems)
    if not all(problem.warning for problem in problems):
        raise InvalidJob(problems)

    tasks = {name: task for name, task in spec.named_tasks.items() if task.replicas}
    roles = {name: _role(kind, name, spec, plugins) for name in tasks}
    everybody = frozenset(replica for role in roles.values() for replica in role.members)
    job = replace(
        _governed(metadata, spec, settings),
        roles=roles,
        leader=_master(plugins) or next((role.members[0] for role in roles.values()), None),
        runs_when=(Quorum(everybody, spec.minimum),),
        succeeds_when=tuple(_goal(spec, everybody)) if everybody else (),
        policy_rules=tuple(
            policy
            for name, task in tasks.items()
            for policy in policy_rules(name, task, spec.policies)
        ),
        lost_peer_pattern=LOST_PEER if "pytorch" in plugins else None,
        resizable=True,
        finish_grace=0 if spec.min_success else math.inf,
    )
    return VolcanoWorkload(
        kind=kind,
        job=job,
        settings=settings,
        warnings=tuple(problems),
        metadata=metadata,
        spec=spec,
        plugins=plugins,
    )


def salvage_job(manifest: Json, why: str) -> Job:
    metadata = load(Metadata, manifest["metadata"], ())[0] or Metadata()
    spec = load(VolcanoSpec, manifest.get("spec") or {}, ())[0] or VolcanoSpec()
    settings = read_settings(metadata.annotations, Settings(), _UNUSED_SETTINGS)[0]
    return replace(_governed(metadata, spec, settings), blocked=why)


def _governed(metadata: Metadata, spec: VolcanoSpec, settings: Settings) -> Job:
    # maxRetry counts starts, not restarts.
    limit = RetryLimit(max(spec.max_retry - 1, 0), f"maxRetry is {spec.max_retry}", False)
    return Job(
        metadata.likely_name,
        metadata.namespace or "default",
        metadata.uid,
        retry_limit=limit,
        ttl=spec.ttl_seconds_after_finished,
        cleanup=CleanPodPolicy.RUNNING,
        force_delete_after=settings.force_delete_after,
        suspended="The job is suspended." if settings.suspend else None,
    )


def _role(kind: Kind, name: str, spec: VolcanoSpec, plugins: Mapping[str, Flags]) -> Role:
    tasks = spec.named_tasks
    task, template = tasks[name], without_nulls(tasks[name].template)
    ranks = {
        plugins[each][flag] for each in plugins.keys() & RANK_FLAGS for flag in RANK_FLAGS[each]
    }
    gate, after, pytorch = None, None, plugins.get("pytorch")
    if pytorch and pytorch["wait-master-enabled"] and name == pytorch["worker"]:
        # A master that depends on its workers must not be waited for by them.
        gate = (
            None if tasks[pytorch["master"]].depends_on else Gate((Replica(pytorch["master"], 0),))
        )
    if task.depends_on and task.depends_on.name:
        quorums = tuple(_task_quorum(each, tasks[each]) for each in task.depends_on.name)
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


def _master(plugins: Mapping[str, Flags]) -> Replica | None:
    flags = plugins.get("pytorch") or plugins.get("mpi")
    return Replica(flags["master"], 0) if flags else None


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
        yield Problem(("spec", "networkTopology"), "is not served: remove it")
    yield from check_policies(spec.policies, ("spec", "policies"))
    provided = [f"{metadata.likely_name}-{plugin}" for plugin in plugins]
    for index, task in enumerate(spec.tasks):
        yield from _check_task(task, ("spec", "tasks", index), spec, provided)
    yield from _check_volumes(spec)


def _hides_a_task(fault: Problem) -> bool:
    """Whether a task's name or size may be other than what was read."""
    words = ("name", "replicas", "name?", "replicas?")
    in_task = len(fault.path) == 4 and fault.path[1] == "tasks"
    return in_task and (fault.path[3] in words or fault.message.split()[-1] in words)


def _check_across_tasks(spec: VolcanoSpec, plugins: Mapping[str, Flags]) -> Iterator[Problem]:
    tasks, total = spec.named_tasks, sum(task.replicas for task in spec.tasks)
    for key, count in (("minAvailable", spec.min_available), ("minSuccess", spec.min_success or 0)):
        if count > total:
            yield Problem(("spec", key), f"is above the {total} replicas of all tasks: lower it")
    for index, task in enumerate(spec.tasks):
        path = ("spec", "tasks", index)
        if (task.min_available or 0) > task.replicas:
            words = f"is above replicas: make it {task.replicas} or less"
            yield Problem((*path, "minAvailable"), words)
        for name in task.depends_on.name if task.depends_on else ():
            if name not in tasks:
                words = f'names no task "{name}": use one of {", ".join(tasks)}'
                yield Problem((*path, "dependsOn", "name"), words)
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
        yield Problem((*path, "partitionPolicy"), "is not served: remove it")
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
            words = f'needs a task "{name}" with replicas: add it, or name yours with --{flag}=TASK'
            yield Problem(("spec", "plugins", plugin), words)
    if "pytorch" in plugins and "tensorflow" in plugins:
        yield Problem(("spec", "plugins"), "has both pytorch and tensorflow: keep one")
    ssh = plugins.get("ssh")
    if ssh and bool(ssh["ssh-private-key"]) != bool(ssh["ssh-public-key"]):
        words = "needs both --ssh-private-key and --ssh-public-key, or neither"
        yield Problem(("spec", "plugins", "ssh"), words)
