"""kubectl's flags, for the commands that reach a cluster."""

from dataclasses import dataclass

from oarlock.cli import parameters as p
from oarlock.client.cluster.connection import Target


@dataclass(frozen=True)
class ClusterFlags(Target):
    namespace: p.Namespace = None
    context: p.KubeContext = None
    kubeconfig: p.Kubeconfig = None
