"""From a kubeflow.org/v1 manifest to a job. Each kind is an instance of one class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from oarlock.frameworks.framework import Sizes
from oarlock.kinds.crd import column
from oarlock.kinds.kind import Kind, Summary, Translation, true_conditions
from oarlock.kinds.metadata import DNS_LABEL, QUEUE_NAME, Metadata, check_name, check_size
from oarlock.manifest.schema.advice import suggest
from oarlock.manifest.schema.fields import load
from oarlock.manifest.schema.template import check_template, without_nulls
from oarlock.model.cause import Obstacle
from oarlock.model.job import FROM_FLAGS, CleanPodPolicy, Job, Json, PolicyRule, RetryLimit, Role
from oarlock.model.plan import Plan
from oarlock.model.problem import FieldPath, InvalidJob, Problem
from oarlock.model.replica import Replica
from oarlock.model.state import Phase, State
from . import status, upstream
from .labels import JOB_NAME, REPLICA_INDEX, REPLICA_TYPE
from .policies import policy_rules
from .spec import KubeflowSpec, RestartPolicy, RunPolicy
from .workload import KubeflowWorkload


class _WrittenRole(NamedTuple):
    """A role as the manifest gives it, with the defaults filled in."""

    path: FieldPath
    replicas: int
    restart: RestartPolicy
    template: Json


@dataclass(frozen=True, kw_only=True, eq=False)
class KubeflowKind(Kind):
    group = "kubeflow.org"
    version = "v1"
    job_label = JOB_NAME
    columns = (
        column("State", "string", ".status.conditions[-1:].type"),
        column("Age", "date", ".metadata.creationTimestamp"),
    )
    unused_settings = {"suspend": "write spec.runPolicy.suspend", "secrets": "write envFrom"}
    status_fields = status.FIELDS
    # The `managedBy` of the controller whose place we take.
    our_manager: ClassVar[str] = "kubeflow.org/training-operator"
    workload: ClassVar[type[KubeflowWorkload]] = KubeflowWorkload

    spec: type[KubeflowSpec]

    def normalize(self, spec: object) -> tuple[object, list[Problem]]:
        return upstream.normalize(self.spec, spec)

    def load_blocked(self, manifest: Json, why: Obstacle) -> Job:
        written = manifest.get("spec")
        terms = upstream.terms(self.name, written, upstream.sizes_in(self.spec, written))
        return replace(super().load_blocked(manifest, why), upstream_terms=terms)

    def run_policy(self, source: Translation) -> Job:
        spec: KubeflowSpec | None = source.spec
        written = (source.manifest.get("spec") or {}).get("runPolicy") or {}
        policy = spec.run_policy if spec else load(RunPolicy, written, ())[0] or RunPolicy()
        clean = spec.clean_policy if spec else policy.clean_pod_policy
        limit = policy.backoff_limit
        field = "--max-restarts" if FROM_FLAGS in source.metadata.labels else "backoffLimit"
        return source.job(
            retry_limit=None if limit is None else RetryLimit(limit, f"{field} is {limit}"),
            deadline=policy.active_deadline_seconds,
            ttl=policy.ttl_seconds_after_finished,
            cleanup=CleanPodPolicy(clean or CleanPodPolicy.STOP),
            suspended=source.why_suspended if policy.suspend else None,
        )

    def translate(self, source: Translation) -> KubeflowWorkload:
        spec: KubeflowSpec | None = source.spec
        if spec is None:
            source.report_new(check_name(source.metadata, "", in_dns=self.spec.has_host_names))
            raise InvalidJob(source.problems)
        written = _read_roles(self.name, spec, source)
        sizes = {name: role.replicas for name, role in written.items()}
        source.report_new(_check_sizes(spec, source.metadata, sizes))
        source.raise_if_invalid()

        templates = {name: without_nulls(role.template) for name, role in written.items()}
        # The framework knows nothing of a role such as Tensorboard, which only runs beside it.
        known = {name: sizes[name] for name in map(str.lower, spec.roles) if name in sizes}
        framework = spec.framework(source.metadata.likely_name, known, templates)
        traits = framework.traits
        scope = source.settings.restart_scope
        restarts: dict[str, RestartPolicy] = {
            name: "OnFailure" if spec.always_restarts else role.restart
            for name, role in written.items()
        }
        roles = {}
        rules: list[PolicyRule] = []
        for name, role in written.items():
            first = templates[name]["spec"]["containers"][0]
            roles[name] = Role(
                name,
                role.replicas,
                templates[name],
                main_containers=self.main_containers(templates[name]["spec"]),
                pod_restart="Always" if role.restart == "Always" else "Never",
                is_server=name in traits.servers or name not in known,
                idles=bool(framework.idle_command(name)) and not first.get("args"),
                optional_at_end=name in traits.expendable or traits.failure_closes_group,
                restarts_sidecars=role.restart == "OnFailure",
                gate=framework.gates.get(name),
            )
            rules += policy_rules(name, restarts, framework, scope, source.settings.requeue)
        if FROM_FLAGS in source.metadata.labels and set(restarts.values()) == {"Never"}:
            rules = [replace(rule, source="--max-restarts allows none") for rule in rules]
        job = replace(
            self.run_policy(source),
            roles=roles,
            leader=framework.leader,
            anchor=None if scope == "replica" else traits.anchor,
            runs_when=framework.runs_when,
            succeeds_when=(framework.succeeds_when,),
            policy_rules=tuple(rules),
            resizable=traits.resizable or scope == "replica",
            finish_grace=math.inf if source.settings.independent else source.settings.finish_grace,
            upstream_terms=upstream.terms(self.name, source.manifest["spec"], sizes, rules),
        )
        polls = spec.uses_init_template and "master" in sizes
        return self.workload(
            kind=self,
            job=job,
            problems=source.problems,
            follows_pods=traits.remote_shell is not None,
            remote_shell=traits.remote_shell,
            polled_master=Replica("master", 0) if polls else None,
            metadata=source.metadata,
            spec=spec,
            framework=framework,
        )

    def upstream_hazards(self, manifest: Json) -> Iterator[Problem]:
        ended = (state := self.inherit_state(manifest)) is not None and state.phase.final
        return upstream.hazards(self.name, self.spec, manifest.get("spec"), ended=ended)

    def manager(self, manifest: Json) -> str | None:
        manager = ((manifest.get("spec") or {}).get("runPolicy") or {}).get("managedBy")
        return None if manager == self.our_manager else manager

    def suspension(self, suspend: bool) -> Json:
        return {"spec": {"runPolicy": {"suspend": suspend}}}

    def replica_of(self, pod: Json) -> Replica | None:
        labels = pod["metadata"].get("labels") or {}
        role = labels.get(REPLICA_TYPE)
        index = labels.get(REPLICA_INDEX, "0")
        return Replica(role, int(index)) if role and index.isdecimal() else None

    def main_containers(self, pod_spec: Json) -> tuple[str, ...]:
        return (self.spec.container or pod_spec["containers"][0]["name"],)

    def inherit_state(self, manifest: Json) -> State | None:
        return status.inherit_state(manifest.get("status") or {})

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        return status.project(self, self.spec, manifest, job, plan, now)

    def summary(self, manifest: Json) -> Summary:
        sizes = upstream.sizes_in(self.spec, manifest.get("spec"))
        reported = manifest.get("status") or {}
        true = true_conditions(reported)
        order = (*map(str.lower, self.spec.roles), *sizes)
        return Summary(
            {role: sizes[role] for role in order if role in sizes},
            status.running(reported),
            next((phase for phase in (Phase.RESTARTING, Phase.RUNNING) if phase in true), None),
        )

    def subresources(self) -> Json:
        scale = {
            "specReplicasPath": f".spec.{self.spec.replica_field()}.Worker.replicas",
            "statusReplicasPath": ".status.replicaStatuses.Worker.active",
            "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
        }
        return {"status": {}, "scale": scale} if self.spec.has_scale_subresource else {"status": {}}


def _read_roles(kind: str, spec: KubeflowSpec, source: Translation) -> dict[str, _WrittenRole]:
    """The roles that have replicas, in the kind's order."""
    known = {name.lower(): name for name in spec.roles}
    found: dict[str, _WrittenRole] = {}
    for key, given in spec.replica_specs.items():
        path = ("spec", spec.replica_field(), key)
        name = known.get(key.lower())
        if name is None and spec.takes_any_role and DNS_LABEL.fullmatch(key.lower()):
            name = key
            nearest = suggest(key, spec.roles)
            hint = f"did you mean {nearest}?" if nearest else "it runs until the job ends"
            message = f"is not a role of a {kind}: {hint}"
            source.report(Problem(path, message, not nearest, advisory=True, meant=nearest))
        elif name is None or (name != key and not spec.roles_ignore_case):
            nearest = name or suggest(key, spec.roles)
            hint = f"did you mean {nearest}?" if nearest else f"use {' or '.join(spec.roles)}"
            source.report(Problem(path, f"is not a role of a {kind}: {hint}", meant=nearest))
        elif name.lower() in found:
            source.report(Problem(path, f"is a second {name}: merge the two"))
        elif name != key:
            harmless = QUEUE_NAME not in source.metadata.labels
            source.report(Problem(path, f"Kueue counts no pods for it: write {name}", harmless))
        replicas = spec.default_replicas(name or key) if given.replicas is None else given.replicas
        if replicas == 0:
            continue
        if name in spec.single and replicas > 1:
            source.report(Problem((*path, "replicas"), f"must be 1: a job has one {name}"))
        restart = given.restart_policy or spec.default_restart_of.get(key, spec.default_restart)
        role = _WrittenRole(path, replicas, restart, given.template or {})
        if given.template is not None:
            source.report(*_check_template(spec, role))
        elif all(problem.warning for problem in source.problems if problem.path[:3] == path):
            source.report(Problem((*path, "template"), "is required: add a pod template"))
        if name:
            found[name.lower()] = role
    return {role: found[role] for role in (*known, *found) if role in found}


def _check_template(spec: KubeflowSpec, role: _WrittenRole) -> Iterator[Problem]:
    path = (*role.path, "template")
    yield from check_template(role.template, path, spec.provided_volumes)
    pod = role.template.get("spec")
    if not isinstance(pod, dict) or not isinstance(pod.get("containers"), list):
        return
    names = [entry.get("name") for entry in pod["containers"] if isinstance(entry, dict)]
    if spec.container and any(names) and spec.container not in names:
        found = ", ".join(f'"{name}"' for name in names if name)
        message = f'has no container named "{spec.container}", only {found}'
        yield Problem((*path, "spec", "containers"), f"{message}: rename the one that trains")
    if pod.get("restartPolicy") not in (None, role.restart):
        message = f"is ignored, and {role.restart} applies: write it beside replicas"
        yield Problem((*path, "spec", "restartPolicy"), message, warning=True)


def _check_sizes(spec: KubeflowSpec, metadata: Metadata, sizes: Sizes) -> Iterator[Problem]:
    path = ("spec", spec.replica_field())
    if not any(name.lower() in sizes for name in spec.needs_one_of):
        yield Problem(path, f"needs a {' or '.join(spec.needs_one_of)} with at least one replica")
    yield from spec.check(sizes)
    yield from check_size(sum(sizes.values()), path)
    in_dns = spec.has_host_names
    suffixes = [f"-{role}-{count - 1}" for role, count in sizes.items() if in_dns]
    problems = list(check_name(metadata, max(suffixes, key=len, default=""), in_dns=in_dns))
    yield from problems
    if not problems and (most := spec.max_workers()):
        for late in check_name(metadata, f"-worker-{most - 1}", in_dns=in_dns):
            yield Problem(late.path, f"{late.message}, or it cannot scale up", True, advisory=True)
