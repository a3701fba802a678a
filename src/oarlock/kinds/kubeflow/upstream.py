"""How Training Operator reads a job and ends it, where that differs from Oarlock."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

from oarlock.frameworks.framework import Sizes
from oarlock.kinds.metadata import MAX_REPLICAS
from oarlock.manifest.schema.fields import field_types
from oarlock.model.job import Json, PolicyRule, Quorum, Response, Terms, Trigger
from oarlock.model.problem import Problem
from oarlock.model.replica import replicas_of
from .spec import CleanPolicy, KubeflowSpec

_CLEAN_POLICIES = get_args(CleanPolicy)
# The roles whose success ends a job, in order. With none of them, the workers' success does.
_DECIDING = ("chief", "master", "launcher", "scheduler", "tuner")


class _Doubt(NamedTuple):
    """A value that upstream never checks, and what it does with it. None is as if unset."""

    path: tuple[str, ...]
    meaning: object
    effect: str


def normalize(spec: type[KubeflowSpec], written: object) -> tuple[object, list[Problem]]:
    """The spec with each doubtful value replaced by its meaning upstream, and a warning of each."""
    problems = []
    for path, meaning, effect in list(_doubts(spec, written)):
        message = f'"{_at(written, *path)}" {effect}'
        problems.append(Problem(("spec", *path), message, warning=True, advisory=True))
        written = _with(written, path, meaning)
    return written, problems


def terms(kind: str, written: object, sizes: Sizes, rules: Sequence[PolicyRule] = ()) -> Terms:
    """When upstream ends a job with the spec `written`, which may be invalid. `rules` are ours."""
    role = next((role for role in _DECIDING if role in sizes), "worker")
    members = replicas_of(role, sizes.get(role, 0))
    goal = Quorum.all_of(members)
    if role == "worker" and kind == "TFJob" and _at(written, "successPolicy") != "AllWorkers":
        goal = Quorum.all_of(members[:1])
    if kind == "PyTorchJob" and _at(written, "elasticPolicy") is not None:
        if role == "worker":
            goal = Quorum(goal.members, 1)
        # Upstream's ranks share the rendezvous's store, and then seldom take a replacement in.
        rules = [_as_a_group(rule) for rule in rules]
    return Terms((goal,) if members else (), tuple(_replacing_deleted_pods(rules)))


def hazards(
    kind: str, spec: type[KubeflowSpec], written: object, *, ended: bool
) -> Iterator[Problem]:
    """What upstream's webhook would have kept from its controller, which reads ended jobs too."""
    field = spec.replica_field()
    names = role_names(spec, written)
    crashes = "crashes Training Operator"
    elastic = _at(written, "elasticPolicy") if kind == "PyTorchJob" else None
    if elastic is not None and "Worker" not in names:
        yield Problem(("spec", "elasticPolicy"), f"with no Worker {crashes}: delete the job")
    for name in names:
        if spec.port and not _at(written, field, name, "template", "spec", "containers"):
            yield Problem(("spec", field, name), f"with no container {crashes}: delete the job")
        elif not ended and name != "Worker" and _at(written, field, name, "replicas") == 0:
            message = "upstream takes a role of no replicas for a finished one: remove the role"
            yield Problem(("spec", field, name), message)
    if ended:
        return
    if _at(elastic, "rdzvConf") == []:
        yield Problem(("spec", "elasticPolicy", "rdzvConf"), f"an empty list {crashes}: remove it")
    sizes = sizes_in(spec, written)
    if kind == "PyTorchJob" and elastic is None and sizes.get("worker", 0) > 1 and len(sizes) == 1:
        message = "upstream gives workers with no Master no rank: make one of them the Master"
        yield Problem(("spec", field), message, warning=True)
    if kind == "MXJob":
        yield Problem((), "Training Operator 1.9 runs no MXJob: let it finish", warning=True)


def role_names(spec: type[KubeflowSpec], written: object) -> list[str]:
    return [key for key in _mapping(_at(written, spec.replica_field())) if isinstance(key, str)]


def sizes_in(spec: type[KubeflowSpec], written: object) -> Sizes:
    """The replica counts that can be made out in a spec that is invalid."""
    sizes = {}
    for key, role in _mapping(_at(written, spec.replica_field())).items():
        count = _mapping(role).get("replicas", spec.default_replicas(key))
        if type(count) is int and 0 < count <= MAX_REPLICAS:
            sizes[str(key).lower()] = count
    return sizes


def _as_a_group(rule: PolicyRule) -> PolicyRule:
    alone = rule.response is Response.RESTART_REPLICA
    return replace(rule, response=Response.RESTART_GROUP) if alone else rule


def _replacing_deleted_pods(rules: Sequence[PolicyRule]) -> Iterator[PolicyRule]:
    """Upstream makes a deleted pod again under any restartPolicy."""
    for rule in rules:
        if rule.response is Response.FAIL and Trigger.DELETED in rule.triggers:
            yield PolicyRule(rule.role, frozenset({Trigger.DELETED}), Response.RESTART_GROUP)
        yield rule


def _doubts(spec: type[KubeflowSpec], written: object) -> Iterator[_Doubt]:
    known = field_types(spec)
    path: tuple[str, ...]
    for path in (("runPolicy", "cleanPodPolicy"), ("cleanPodPolicy",)):
        policy = _at(written, *path)
        if path[0] in known and isinstance(policy, str) and policy not in _CLEAN_POLICIES:
            yield _Doubt(path, "All", "deletes every pod, as upstream: write None, Running or All")
    path = ("runPolicy", "ttlSecondsAfterFinished")
    if type(ttl := _at(written, *path)) is int and ttl < 0:
        yield _Doubt(path, 0, "deletes the job as soon as it ends: remove the field to keep it")
    for path in (("elasticPolicy", "minReplicas"), ("slotsPerWorker",)):
        if path[0] in known and type(count := _at(written, *path)) is int and count == 0:
            yield _Doubt(path, 1, "counts as 1")
    policy = _at(written, "successPolicy")
    if "successPolicy" in known and isinstance(policy, str) and policy not in ("", "AllWorkers"):
        yield _Doubt(("successPolicy",), None, "has no effect: write AllWorkers, or remove it")
    empty = [(spec.replica_field(), key, "restartPolicy") for key in role_names(spec, written)]
    for path in (*empty, ("nprocPerNode",)):
        if path[0] in known and _at(written, *path) == "":
            yield _Doubt(path, None, "is empty, so the default applies")


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _at(value: object, *path: str) -> object:
    for key in path:
        value = _mapping(value).get(key)
    return value


def _with(value: object, path: Sequence[str], new: object) -> object:
    """A copy that shares all that is not on the path."""
    if not path:
        return new
    return {**_mapping(value), path[0]: _with(_at(value, path[0]), path[1:], new)}
