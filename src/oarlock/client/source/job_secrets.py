"""The Secrets that the client makes for a job, and the other objects that a job names."""

from collections.abc import Iterator

from oarlock.model.job import Json
from oarlock.model.podspec import new_object

CODE_PREFIX = "oarlock-code-"
ENV_PREFIX = "oarlock-env-"
LABEL = "oarlock/carried"
# The init container that unpacks the code.
INIT_CONTAINER = "oarlock-setup"

_REFERENCES = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "Secret"),
}


def new_secret(name: str, data: dict[str, str]) -> Json:
    secret = new_object("v1", "Secret", name, immutable=True, data=data)
    secret["metadata"]["labels"] = {LABEL: "true"}
    return secret


def job_secrets_of(job: Json) -> set[str]:
    """The names of the client's own Secrets that a job uses."""
    named = (name for kind, name in named_in(job.get("spec")) if kind == "Secret")
    return {name for name in named if name.startswith((CODE_PREFIX, ENV_PREFIX))}


def named_in(value: object) -> Iterator[tuple[str, str]]:
    """The kind and name of each ConfigMap and Secret that a spec of any kind refers to."""
    if isinstance(value, list):
        for item in value:
            yield from named_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _REFERENCES and isinstance(item, dict):
                yield _REFERENCES[key], str(item.get("name") or item.get("secretName"))
            else:
                yield from named_in(item)
