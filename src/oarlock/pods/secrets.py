"""Tells a pod's agent which values come from Secrets, so that it can mask them."""

from oarlock.agent.protocol import COPY_PREFIX, SECRET_NAME
from oarlock.model.job import Json, Role
from oarlock.model.podspec import every_container
from oarlock.model.results import ARCHIVE
from .draft import MASKED_ANNOTATION


def mask_secrets(pod: Json, role: Role) -> Json | None:
    """Returns the settings of the agent's masking. None if no container has a secret."""
    written = role.template["spec"]
    holders = {each["name"] for each in every_container(written) if _has_secrets(written, each)}
    main = role.main_container(pod["spec"])
    for container in every_container(pod["spec"]):
        # The kubelet would copy its last lines into the pod's status, and it has no agent.
        if container["name"] in holders and container is not main:
            container["terminationMessagePolicy"] = "File"
    if not holders:
        return None
    pod["metadata"]["annotations"][MASKED_ANNOTATION] = "true"
    for number, source in enumerate(_sources(main)):
        main["envFrom"].append({"prefix": f"{COPY_PREFIX}{number}_", "secretRef": source})
    return {
        "variables": _variables(main),
        "paths": _paths(written, main),
        "message": main.get("terminationMessagePath", "/dev/termination-log"),
    }


def _has_secrets(spec: Json, container: Json) -> bool:
    is_named = any(SECRET_NAME.search(entry["name"]) for entry in container.get("env", ()))
    return is_named or bool(_variables(container) or _sources(container) or _paths(spec, container))


def _variables(container: Json) -> list[str]:
    entries = container.get("env", ())
    return [entry["name"] for entry in entries if "secretKeyRef" in entry.get("valueFrom", ())]


def _sources(container: Json) -> list[Json]:
    return [each["secretRef"] for each in container.get("envFrom", ()) if "secretRef" in each]


def _paths(spec: Json, container: Json) -> list[str]:
    """The shipped code travels in Secrets too, and is none."""
    names = {
        volume["name"]
        for volume in spec.get("volumes", ())
        if any(
            "secret" in part for part in (volume, *volume.get("projected", {}).get("sources", ()))
        )
    }
    mounts = (mount for mount in container.get("volumeMounts", ()) if mount["name"] in names)
    return [mount["mountPath"] for mount in mounts if mount["mountPath"] != ARCHIVE]
