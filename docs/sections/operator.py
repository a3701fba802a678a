"""The operator's flags, RBAC permissions and metrics."""

import argparse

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
    """The permissions on the jobs themselves are the same for every kind, and left out."""
    users = {}
    for kind in KINDS:
        for permission in permissions([kind], ClusterConfig()):
            if permission.resource != kind.resource:
                users.setdefault((permission.name, permission.verbs), []).append(kind.title)
    rows = [
        (code(name), ", ".join(verbs), "all" if len(kinds) == len(KINDS) else ", ".join(kinds))
        for (name, verbs), kinds in users.items()
    ]
    return table(["Resource", "Verbs", "Kinds that need it"], rows)


def metrics():
    declared = (each for each in vars(our_metrics).values() if isinstance(each, MetricWrapperBase))
    rows = [
        (
            code(family.name + "_total" * (family.type == "counter")),
            family.type,
            code(*each._labelnames),
            family.documentation,
        )
        for each in declared
        for family in each.describe()
    ]
    return table(["Metric", "Type", "Labels", "Meaning"], rows)
