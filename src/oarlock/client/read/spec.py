"""What a job of any kind runs, read from its spec without the cost of loading it."""

from collections.abc import Iterator
from typing import Any

from oarlock.kinds.registry import kind_of
from oarlock.model.job import Json
from oarlock.model.results import without_setup


def command_of(job: Json) -> tuple[str, ...]:
    """Empty if the image or a runtime gives it."""
    container = _training_container(job)
    words = [*without_setup(_list(container, "command")), *_list(container, "args")]
    return tuple(str(word).replace("$$", "$") for word in words)


def variables_of(job: Json) -> dict[str, str]:
    """Those that are written in the spec, and so none from a Secret."""
    entries = (each for each in _list(_training_container(job), "env") if isinstance(each, dict))
    return {str(e.get("name")): str(e["value"]).replace("$$", "$") for e in entries if "value" in e}


def _training_container(job: Json) -> Json:
    """That of the first role which has a command."""
    spec, kind = job.get("spec"), kind_of(job)
    if isinstance(spec, dict) and isinstance(trainer := spec.get("trainer"), dict):
        return trainer
    for pod in _pod_specs(spec):
        containers = [c for c in _list(pod, "containers") if isinstance(c, dict) and "name" in c]
        mains = kind.main_containers({"containers": containers}) if kind and containers else ()
        for container in containers:
            if container["name"] in mains and (container.get("command") or container.get("args")):
                return container
    return {}


def _pod_specs(value: object) -> Iterator[Json]:
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pod_specs(item)


def _list(holder: Json, key: str) -> list[Any]:
    """The job may be invalid."""
    return value if isinstance(value := holder.get(key), list) else []
