"""The operator's flags, RBAC permissions and metrics."""

import argparse
from collections import defaultdict

from prometheus_client.metrics import MetricWrapperBase

from docs.sections.markdown import code, table
from oarlock.install.flags import build_parser
from oarlock.install.permissions import permissions
from oarlock.kinds.registry import KINDS
from oarlock.model.cluster import ClusterConfig
from oarlock.operator import metrics as our_metrics


def flags():
    rows = [
        (code(f"{each.option_strings[0]} {each.metavar}"), each.help)
        for each in build_parser()._actions
        if each.metavar and each.help != argparse.SUPPRESS
    ]
    return table(["Flag", "Meaning"], rows)


def granted():
    """One row for each resource. The jobs' own are the same for every kind, and left out."""
    users = defaultdict(lambda: defaultdict(set))
    for kind in KINDS:
        for permission in permissions([kind], ClusterConfig()):
            if permission.resource != kind.resource:
                for verb in permission.verbs:
                    users[permission.name, permission.resource.group][verb].add(kind)
    rows = [
        (code(name), code(group) if group else "core", _grants(kinds_by_verb))
        for (name, group), kinds_by_verb in users.items()
    ]
    return table(["Resource", "API group", "Verbs, and the kinds that need them"], rows)


def _grants(kinds_by_verb):
    verbs = defaultdict(list)
    for verb, kinds in kinds_by_verb.items():
        titles = [kind.title for kind in KINDS if kind in kinds]
        verbs["all" if len(titles) == len(KINDS) else ", ".join(titles)].append(verb)
    return "<br>".join(f"{', '.join(needed)}: {kinds}" for kinds, needed in verbs.items())


def metrics():
    declared = (each for each in vars(our_metrics).values() if isinstance(each, MetricWrapperBase))
    rows = [
        (
            code(f"{family.name}_total" if family.type == "counter" else family.name),
            family.type,
            code(*each._labelnames),
            family.documentation,
        )
        for each in declared
        for family in each.describe()
    ]
    return table(["Metric", "Type", "Labels", "Meaning"], rows)
