"""What differs from one cluster to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# In place of an image's name: that of the pod's main container, and no container at all.
OWN_IMAGE, NO_CONTAINER = "own", "none"


class AgentDelivery(NamedTuple):
    """How pods get the agent, and where it finds the operator."""

    address: str
    # The ConfigMap with the agent's files, and their paths.
    config_map: str
    paths: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ClusterConfig:
    domain: str = ""
    # For Kubeflow jobs: "volcano", the name of a scheduler-plugins scheduler, or none.
    gang_scheduler: str = ""
    # For Volcano Jobs: whether the cluster has Volcano's PodGroups.
    has_volcano: bool = True
    # For a job that asks for them itself: whether it has those of scheduler-plugins.
    has_coscheduling: bool = True
    # Upstream's template file, which takes the place of the gate of PyTorchJob workers.
    init_template: str | None = None
    init_max_tries: int = 100
    # Who our containers run as in a pod that forbids root and names no user. With None the
    # platform chooses, as OpenShift does.
    unprivileged_user: int | None = None
    # PriorityClass values, by name.
    priorities: Mapping[str, int] = field(default_factory=dict)
