"""kubectl's flags, for the commands that reach a cluster."""

from dataclasses import dataclass

from oarlock.client.cluster.connection import Target
from . import parameters as p


@dataclass(frozen=True)
class ClusterFlags(Target):
    namespace: p.Namespace = None
    context: p.KubeContext = None
    kubeconfig: p.Kubeconfig = None
