"""From a kubeflow.org/v1 manifest to a job, or to all that is wrong with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from oarlock.frameworks.framework import Team
from oarlock.kinds.kubeflow.spec import CleanPodPolicyName, JobSpec, RestartPolicy, RunPolicy
from oarlock.kinds.kubeflow.workload import KubeflowWorkload
from oarlock.kinds.metadata import Envelope, Metadata, check_name, check_size
from oarlock.kinds.settings import Settings, read_settings
from oarlock.manifest.schema.fields import load, suggest
from oarlock.manifest.schema.template import check_template, without_nulls
from oarlock.model.job import (
    LOSSES,
    CleanPodPolicy,
    Job,
    Json,
    PolicyRule,
    Quorum,
    Response,
    RetryLimit,
    Role,
    Trigger,
)
from oarlock.model.problem import FieldPath, InvalidJob, Problem, without_echoes

if TYPE_CHECKING:
    from oarlock.kinds.kubeflow.kind import KubeflowKind

_UNUSED_SETTINGS = {"suspend": "write spec.runPolicy.suspend"}
_PERMANENT_EXIT_CODES = range(1, 128)


@dataclass(frozen=True, slots=True)
class _Written:
    """A role as the manifest gives it, with the defaults filled in."""

    path: FieldPath
    replicas: int
    restart: RestartPolicy
    template: Json


def load_job(kind: "KubeflowKind", manifest: Json, defaults: Settings) -> KubeflowWorkload:
    envelope, problems = load(Envelope, manifest, ())
    metadata = envelope.metadata if envelope else Metadata()
    settings, found = read_settings(metadata.annotations, defaults, _UNUSED_SETTINGS)
    spec, faults = load(kind.spec, manifest.get("spec") or {}, ("spec",))
    problems += found + faults
    if spec is None:
        found = list(check_name(metadata, "", in_dns=kind.port is not None))
        raise InvalidJob([*problems, *without_echoes(found, problems)])
    written = _read_roles(kind, spec, problems)
    sizes = {role: each.replicas for role, each in written.items()}
    problems += without_echoes(_check_team(kind, spec, metadata, sizes), problems)
    if not all(problem.warning for problem in problems):
        raise InvalidJob(problems)

    templates = {role: without_nulls(each.template) for role, each in written.items()}
    framework = spec.framework(metadata.likely_name, sizes, templates)
    team = framework.team()
    alone = {"auto": team.rejoins, "replica": True, "group": False}[settings.restart_scope]
    roles = {
        role: Role(
            role,
            each.replicas,
            templates[role],
            main_containers=kind.main_containers(templates[role]["spec"]),
            pod_restart="Always" if each.restart == "Always" else "Never",
            is_server=role in team.servers,
            gate=team.gates.get(role),
        )
        for role, each in written.items()
    }
    job = replace(
        _governed(metadata, spec.run_policy, spec.clean_policy),
        roles=roles,
        leader=team.leader,
        anchor=None if settings.restart_scope == "replica" else team.anchor,
        runs_when=team.minimum or (Quorum.all_of(framework.members(*sizes)),),
        succeeds_when=(Quorum(frozenset(team.goal), 1 if team.any_one else len(team.goal)),),
        policy_rules=tuple(
            policy
            for role, each in written.items()
            for policy in _policy_rules(role, each.restart, team, alone)
        ),
        lost_peer_pattern=team.lost_peer_pattern,
        resizable=team.resizable or settings.restart_scope == "replica",
        finish_grace=settings.finish_grace,
        force_delete_after=settings.force_delete_after,
    )
    workload = KubeflowWorkload(
        kind=kind,
        job=job,
        settings=settings,
        warnings=(),
        metadata=metadata,
        spec=spec,
        framework=framework,
        team=team,
    )
    return replace(workload, warnings=(*problems, *_check_overrides(workload, written)))


def salvage_job(manifest: Json, why: str) -> Job:
    metadata = load(Metadata, manifest["metadata"], ())[0] or Metadata()
    policy = load(RunPolicy, (manifest.get("spec") or {}).get("runPolicy") or {}, ())[0]
    policy = policy or RunPolicy()
    return replace(_governed(metadata, policy, policy.clean_pod_policy), blocked=why)


def _governed(metadata: Metadata, policy: RunPolicy, clean: CleanPodPolicyName | None) -> Job:
    """A job with its run policy and no roles yet."""
    limit, queue = policy.backoff_limit, metadata.labels.get("kueue.x-k8s.io/queue-name")
    held = f"The job is queued: Kueue has not admitted it from {queue}." if queue else None
    return Job(
        metadata.likely_name,
        metadata.namespace or "default",
        metadata.uid,
        retry_limit=None if limit is None else RetryLimit(limit, f"backoffLimit is {limit}"),
        deadline=policy.active_deadline_seconds,
        ttl=policy.ttl_seconds_after_finished,
        cleanup=CleanPodPolicy(clean or CleanPodPolicy.STOP),
        suspended=(held or "The job is suspended.") if policy.suspend else None,
    )


def _policy_rules(
    role: str, policy: RestartPolicy, team: Team, alone: bool
) -> Iterator[PolicyRule]:
    give_up = Response.TOLERATE if role in team.expendable else Response.FAIL
    if policy == "Never":
        yield PolicyRule(role, LOSSES, give_up, "its restartPolicy is Never")
        return
    if policy == "ExitCode":
        source = "its restartPolicy is ExitCode, and codes below 128 are permanent"
        yield PolicyRule(role, frozenset({Trigger.FAILED}), give_up, source, _PERMANENT_EXIT_CODES)
    yield PolicyRule(role, LOSSES, Response.RESTART_REPLICA if alone else Response.RESTART_GROUP)


def _read_roles(
    kind: "KubeflowKind", spec: JobSpec, problems: list[Problem]
) -> dict[str, _Written]:
    """The roles that have replicas, in the kind's order."""
    known = {name.lower(): name for name in spec.roles}
    found: dict[str, _Written] = {}
    for key, each in spec.replica_specs.items():
        path, name = ("spec", kind.replica_field, key), known.get(key.lower())
        if name is None or (name != key and not kind.any_case):
            nearest = name or suggest(key, spec.roles)
            hint = f"did you mean {nearest}?" if nearest else f"use {' or '.join(spec.roles)}"
            problems.append(Problem(path, f"is not a role of a {kind.name}: {hint}"))
        elif name.lower() in found:
            problems.append(Problem(path, f"is a second {name}: merge the two"))
        elif name != key:
            words = f"Kueue counts no pods for it: write {name}"
            problems.append(Problem(path, words, warning=True))
        replicas = spec.default_replicas(name or key) if each.replicas is None else each.replicas
        if replicas == 0:
            continue
        if name in spec.single and replicas > 1:
            problems.append(Problem((*path, "replicas"), f"must be 1: a job has one {name}"))
        role = _Written(path, replicas, each.restart_policy or kind.restart, each.template or {})
        if each.template is not None:
            problems += _check_template(kind, role)
        elif not any(problem.path[:3] == path for problem in problems):
            problems.append(Problem((*path, "template"), "is required: add a pod template"))
        if name:
            found[name.lower()] = role
    return {role: found[role] for role in known if role in found}


def _check_template(kind: "KubeflowKind", role: _Written) -> Iterator[Problem]:
    path = (*role.path, "template")
    yield from check_template(role.template, path, kind.volumes)
    spec = role.template.get("spec")
    if not isinstance(spec, dict) or not isinstance(spec.get("containers"), list):
        return
    names = [each.get("name") for each in spec["containers"] if isinstance(each, dict)]
    if kind.container and any(names) and kind.container not in names:
        found = ", ".join(f'"{name}"' for name in names if name)
        words = (
            f'has no container named "{kind.container}", only {found}: rename the one that trains'
        )
        yield Problem((*path, "spec", "containers"), words)
    if spec.get("restartPolicy") not in (None, role.restart):
        words = f"is ignored, and {role.restart} applies: write it beside replicas"
        yield Problem((*path, "spec", "restartPolicy"), words, warning=True)


def _check_team(
    kind: "KubeflowKind", spec: JobSpec, metadata: Metadata, sizes: Mapping[str, int]
) -> Iterator[Problem]:
    path = ("spec", kind.replica_field)
    if not any(name.lower() in sizes for name in spec.needs_one_of):
        yield Problem(path, f"needs a {' or '.join(spec.needs_one_of)} with at least one replica")
    yield from spec.check(sizes)
    yield from check_size(sum(sizes.values()), path)
    largest = {**sizes, "worker": max(sizes.get("worker", 0), spec.most_workers())}
    suffixes = [f"-{role}-{count - 1}" for role, count in largest.items() if count]
    in_dns = kind.port is not None
    yield from check_name(
        metadata, max(suffixes, key=len, default="") if in_dns else "", in_dns=in_dns
    )


def _check_overrides(
    workload: KubeflowWorkload, written: Mapping[str, _Written]
) -> Iterator[Problem]:
    """A manifest's own value wins, which is rarely meant when it is a rank or an address."""
    for name, role in workload.job.roles.items():
        for position, container in enumerate(role.template["spec"]["containers"]):
            if container["name"] not in role.main_containers or not container.get("env"):
                continue
            ours = workload.variable_names(name) - {"PYTHONUNBUFFERED"}
            for index, entry in enumerate(container["env"]):
                if entry["name"] in ours:
                    path = (*written[name].path, "template", "spec", "containers", position)
                    words = (
                        f"replaces the {entry['name']} that Oarlock sets: remove it unless meant"
                    )
                    yield Problem((*path, "env", index), words, warning=True)
