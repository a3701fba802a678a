"""Our own settings. They are annotations, so that a manifest stays valid for upstream."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from oarlock.manifest.schema.advice import suggest
from oarlock.model.cluster import WAIT_IMAGE
from oarlock.model.problem import Problem
from oarlock.model.stacks import RESTART_REQUEST, STACKS_REQUEST
from oarlock.model.text import parse_duration

PREFIX = "oarlock/"


@dataclass(frozen=True, slots=True)
class Settings:
    """Each is named after its annotation. The operator's flags change these defaults."""

    restart_scope: str = "auto"
    finish_grace: float = 120.0
    sidecar_grace: float = 20.0
    peer_services: bool = False
    force_delete_after: float | None = None
    node_timeout: float | None = None
    placement_timeout: float | None = None
    agent: bool | None = None
    hang_timeout: float | Literal["auto"] | None = None
    stall_after: float = 60.0
    preload: tuple[str, ...] = ()
    wait_image: str = WAIT_IMAGE
    kubectl_image: str | None = None
    network_policy: bool = False
    suspend: bool = False


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError("must be " + " or ".join(f'"{choice}"' for choice in choices))
        return text

    return parse


def _switch(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _duration_or_never(text: str) -> float | None:
    return None if text == "never" else parse_duration(text)


def _quiet_time(text: str) -> float:
    if (seconds := parse_duration(text)) < 2:
        raise ValueError("must be 2s or more, since agents look once a second")
    return seconds


def _hang_timeout(text: str) -> float | str | None:
    if text[:1].isdecimal():
        return _quiet_time(text)
    if text not in ("auto", "never"):
        raise ValueError('must be a duration such as "10m", or "auto" or "never"')
    return None if text == "never" else text


def _modules(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(",")) if text else ()
    if not all(part.isidentifier() for name in names for part in name.split(".")):
        raise ValueError('must name Python modules, such as "torch,transformers"')
    return names


def _image(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9\[][\w./:@\[\]-]*", text):
        raise ValueError("must name an image that has sh, such as busybox")
    return text


PARSERS: Mapping[str, Callable[[str], Any]] = {
    "restart-scope": _one_of("auto", "group", "replica"),
    "finish-grace": parse_duration,
    "sidecar-grace": parse_duration,
    "peer-services": _switch,
    "force-delete-after": _duration_or_never,
    "node-timeout": _duration_or_never,
    "placement-timeout": _duration_or_never,
    "agent": _switch,
    "hang-timeout": _hang_timeout,
    "stall-after": _quiet_time,
    "preload": _modules,
    "wait-image": _image,
    "kubectl-image": _image,
    "network-policy": _switch,
    "suspend": _switch,
}


def read_settings(
    annotations: Mapping[str, str], defaults: Settings, unused: Mapping[str, str]
) -> tuple[Settings, list[Problem]]:
    """`unused` holds the settings that mean nothing to this kind, and what to do instead."""
    changes, problems = {}, []
    for key, text in annotations.items():
        if not key.startswith(PREFIX) or key in (RESTART_REQUEST, STACKS_REQUEST):
            continue
        name, path = key.removeprefix(PREFIX), ("metadata", "annotations", key)
        if name in unused:
            problems.append(Problem(path, f"does not apply to this kind: {unused[name]}"))
        elif name not in PARSERS:
            # A later release may know it, so it must not stop a job that runs.
            nearest = suggest(name, PARSERS)
            hint = f"did you mean {PREFIX}{nearest}?" if nearest else f"known: {', '.join(PARSERS)}"
            problems.append(Problem(path, f"unknown setting: {hint}", advisory=True))
        else:
            try:
                changes[name.replace("-", "_")] = PARSERS[name](text)
            except ValueError as error:
                problems.append(Problem(path, str(error)))
    return replace(defaults, **changes), problems
