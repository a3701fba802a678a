"""The operator's RBAC permissions, health signals and metrics."""

from collections import defaultdict

from prometheus_client.metrics import MetricWrapperBase

from docs.sections.markdown import code, table
from oarlock.install.health_signals import USUAL_SIGNALS
from oarlock.install.permissions import permissions
from oarlock.kinds.registry import KINDS
from oarlock.model.cluster import ClusterConfig
from oarlock.operator import metrics as our_metrics


def health_signals():
    rows = [(source, code(*signals)) for source, signals in USUAL_SIGNALS.items()]
    return table(["`usual` has those of", "Signals"], rows)


def granted():
    """Resources with the same grants share a row. The jobs' own are left out."""
    users = defaultdict(lambda: defaultdict(set))
    for kind in KINDS:
        for permission in permissions([kind], ClusterConfig()):
            if permission.resource != kind.resource:
                for verb in permission.verbs:
                    users[_qualified(permission)][verb].add(kind)
    resources = defaultdict(list)
    for name, kinds_by_verb in users.items():
        resources[_grants(kinds_by_verb)].append(name)
    rows = [(code(*names), grants) for grants, names in resources.items()]
    return table(["Resources", "Verbs, and the kinds that need them"], rows)


def _qualified(permission):
    group = permission.resource.group
    return f"{permission.name}.{group}" if group else permission.name


def _grants(kinds_by_verb):
    verbs = defaultdict(list)
    for verb, kinds in kinds_by_verb.items():
        titles = [kind.title for kind in KINDS if kind in kinds]
        verbs["all" if len(titles) == len(KINDS) else ", ".join(titles)].append(verb)
    return "<br>".join(f"{', '.join(needed)}: {kinds}" for kinds, needed in verbs.items())


def metrics():
    rows = [
        (
            code(f"{family.name}_total" if family.type == "counter" else family.name),
            family.type,
            code(*metric._labelnames),
            family.documentation,
        )
        for metric in _declared(vars(our_metrics).values())
        for family in metric.describe()
    ]
    return table(["Metric", "Type", "Labels", "Meaning"], rows)


def _declared(values):
    for value in values:
        if isinstance(value, MetricWrapperBase):
            yield value
        elif isinstance(value, tuple):
            yield from _declared(value)
