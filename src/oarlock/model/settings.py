"""The table of Oarlock's settings: annotations, so that a manifest stays valid for upstream.

The reader of annotations, the operator's flags and the manual's table are all made from it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from .quantity import parse_quantity
from .text import parse_duration

PREFIX = "oarlock/"


class Syntax(NamedTuple):
    """How a value is written. `parse` raises a ValueError that says so."""

    parse: Callable[[str], Any]
    # The value's name in a flag's help, and its description in the manual.
    metavar: str
    described: str


class Setting(NamedTuple):
    syntax: Syntax
    # As an annotation would write it. None leaves the choice to the runtime.
    default: str | None
    meaning: str
    # Upstream's flag for its default, where ours is not `--NAME`.
    upstream_flag: str | None = None
    has_flag: bool = True


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError("must be " + " or ".join(f'"{choice}"' for choice in choices))
        return text

    return parse


def _switch(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _switch_or_auto(text: str) -> bool | str:
    return text if _one_of("true", "false", "auto")(text) == "auto" else _switch(text)


def _timeout(text: str) -> float | None:
    return None if text == "never" else parse_duration(text)


def _pause(text: str) -> float:
    if (seconds := parse_duration(text)) < 2:
        raise ValueError("must be 2s or more, since agents look once a second")
    return seconds


def _hang_timeout(text: str) -> float | str | None:
    if text[:1].isdecimal():
        return _pause(text)
    if text not in ("auto", "never"):
        raise ValueError('must be a duration such as "10m", or "auto" or "never"')
    return None if text == "never" else text


def _modules(text: str) -> tuple[str, ...]:
    if not text:
        return ()
    names = tuple(name.strip() for name in text.split(","))
    if not all(part.isidentifier() for name in names for part in name.split(".")):
        raise ValueError('must name Python modules, such as "torch,transformers"')
    return names


def _image(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9\[][\w./:@\[\]-]*", text):
        raise ValueError("must name an image that has sh, such as busybox")
    return text


def _object_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", text):
        raise ValueError("must be a name of lower-case letters, digits and -")
    return text


def _object_names(text: str) -> tuple[str, ...]:
    return tuple(_object_name(name.strip()) for name in text.split(",")) if text else ()


def _size(text: str) -> str:
    if parse_quantity(text) < 2**20:
        raise ValueError("must be a size such as 100Gi")
    return text


_SCOPE = Syntax(_one_of("auto", "group", "replica"), "SCOPE", "`auto`, `group`, `replica`")
_SWITCH = Syntax(_switch, "BOOL", '`"true"`, `"false"`')
_SWITCH_OR_AUTO = Syntax(_switch_or_auto, "BOOL", '`"true"`, `"false"`, `auto`')
_DURATION = Syntax(parse_duration, "DURATION", "a duration")
_TIMEOUT = Syntax(_timeout, "DURATION", "a duration, `never`")
_PAUSE = Syntax(_pause, "DURATION", "a duration from `2s`")
_HANG_TIMEOUT = Syntax(_hang_timeout, "DURATION", "a duration from `2s`, `auto`, `never`")
_MODULES = Syntax(_modules, "MODULES", "modules, such as `torch,transformers`")
_RESULTS = Syntax(_object_name, "CLAIM", "a claim's name, `own`, `none`")
_SIZE = Syntax(_size, "SIZE", "a size, such as `100Gi`")
_SECRETS = Syntax(_object_names, "NAMES", "names, such as `hub,tracker`")
_SHELL_IMAGE = Syntax(_image, "IMAGE", "an image with `sh`, `own`, `none`")
_KUBECTL_IMAGE = Syntax(_image, "IMAGE", "an image with `sh` and `kubectl`, `own`")


def _row(syntax: Syntax, default: str | None, meaning: str, **flag: Any) -> Any:
    value = None if default is None else syntax.parse(default)
    return field(default=value, metadata={Setting: Setting(syntax, default, meaning, **flag)})


@dataclass(frozen=True, slots=True)
class Settings:
    """One job's settings. `node_timeout` is the annotation `oarlock/node-timeout`, and so on."""

    restart_scope: str = _row(
        _SCOPE, "auto", "What a failure restarts. A Volcano Job uses its `policies`"
    )
    finish_grace: float = _row(
        _DURATION, "120s", "How long the other trainers may run after the leader has succeeded"
    )
    sidecar_grace: float = _row(
        _DURATION, "20s", "How long a sidecar may run after its training container has succeeded"
    )
    peer_services: bool = _row(_SWITCH, "false", "Give every replica of a PyTorchJob a Service")
    force_delete_after: float | None = _row(
        _TIMEOUT, "never", "When to remove a pod that is stuck terminating"
    )
    node_timeout: float | None = _row(
        _TIMEOUT, "never", "When to force the pods off an unreachable node, and restart elsewhere"
    )
    placement_timeout: float | None = _row(
        _TIMEOUT, "never", "When a job with room for only some pods gives them up, to retry later"
    )
    agent: bool | None = _row(
        _SWITCH, None, "Run the command under the agent. Unset, it is on in a local run"
    )
    hang_timeout: float | Literal["auto"] | None = _row(
        _HANG_TIMEOUT, "never", "When a job that makes no progress is restarted. Implies the agent"
    )
    stall_after: float = _row(
        _PAUSE, "60s", "The shortest pause that the agent reports as `Stalled`"
    )
    preload: tuple[str, ...] = _row(
        _MODULES, "", "What the next attempt imports ahead of time. Implies the agent"
    )
    keep: bool = _row(
        _SWITCH, "false", "Keep the steps of Hugging Face's Trainer. Implies the agent"
    )
    # The two images are upstream's defaults, which a cluster that ran it has already.
    wait_image: str = _row(
        _SHELL_IMAGE,
        "docker.io/library/alpine:3.10",
        "The image in which replicas wait for their peers",
        upstream_flag="--pytorch-init-container-image",
    )
    kubectl_image: str = _row(
        _KUBECTL_IMAGE,
        "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest",
        "The image from which an MPI launcher gets `kubectl`",
        upstream_flag="--mpi-kubectl-delivery-image",
    )
    network_policy: bool | Literal["auto"] = _row(
        _SWITCH_OR_AUTO,
        "false",
        "Let only the job's own pods connect to it. With `auto`, if the cluster allows a policy",
    )
    independent: bool | None = _row(
        _SWITCH,
        None,
        "Whether PyTorch replicas are meant to train apart. Unset, it is reported, and no failure",
        has_flag=False,
    )
    requeue: bool = _row(
        _SWITCH,
        "false",
        "Restart a Kubeflow job at no cost after an eviction or a lost node, under `Never` too",
        has_flag=False,
    )
    results: str | None = _row(
        _RESULTS, None, "The volume of a `--code` job's working directory", has_flag=False
    )
    results_size: str = _row(_SIZE, "20Gi", "The size of each replica's own claim", has_flag=False)
    entrypoint: bool = _row(
        _SWITCH, "false", "Give the command to the image's entry point", has_flag=False
    )
    secrets: tuple[str, ...] = _row(
        _SECRETS, "", "The Secrets whose keys a TrainJob gets as variables", has_flag=False
    )
    suspend: bool = _row(
        _SWITCH, "false", "Suspend a Volcano Job. Other kinds have a field for it", has_flag=False
    )

    @property
    def is_of_command(self) -> bool:
        """`command_job` always sets `independent`, which other manifests have little use for."""
        return self.independent is not None

    @property
    def asks_for_agent(self) -> bool:
        """Whether the job asks for the agent: outright, or by a setting that implies it."""
        if self.agent is None:
            return self.hang_timeout is not None or bool(self.preload) or self.keep
        return self.agent


# By the name of the annotation, without its prefix.
SETTINGS: dict[str, Setting] = {
    each.name.replace("_", "-"): each.metadata[Setting] for each in fields(Settings)
}
