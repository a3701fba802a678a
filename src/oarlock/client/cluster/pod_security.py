"""Meeting the restricted Pod Security level, in the pods that Oarlock itself describes."""

from contextlib import suppress

from oarlock.kube.api import Api
from oarlock.kube.errors import ApiError, Forbidden
from oarlock.kube.resources import NAMESPACES, PODS
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, every_container, new_object

USER = 1000


async def is_restricted(api: Api, namespace: str) -> bool:
    """A trial pod shows a cluster-wide default too, and that OpenShift mends a pod by itself."""
    pod = new_object(
        "v1", "Pod", "oarlock-trial", spec={"containers": [{"name": "a", "image": "a"}]}
    )
    try:
        await api.create(PODS, namespace, pod, dry_run=True)
    except Forbidden as refusal:
        if 'PodSecurity "restricted' in refusal.message:
            return True
        with suppress(ApiError):
            labels = (await api.get(NAMESPACES, None, namespace))["metadata"].get("labels", {})
            return bool(labels.get("pod-security.kubernetes.io/enforce") == "restricted")
    except ApiError:
        pass
    return False


def restrict(pod_spec: Json) -> None:
    pod_spec["securityContext"] = {
        "runAsNonRoot": True,
        "runAsUser": USER,
        "fsGroup": USER,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    for container in every_container(pod_spec):
        dropped = {"capabilities": {"drop": ["ALL"]}}
        container["securityContext"] = {"allowPrivilegeEscalation": False, **dropped}
        # The image may not know the user, and PyTorch and pip ask for its name and home.
        add_env(container, {"HOME": "/tmp", "USER": "user"})
