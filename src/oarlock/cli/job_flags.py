"""The flags that describe a job. `run`, `submit` and `render` all take them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer
from typer import Option


def _flag(metavar: str, text: str, *names: str, least: int | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, min=least)


@dataclass(frozen=True)
class JobFlags:
    # These make a job of a command.
    nodes: Annotated[int | None, _flag("N", "Run COMMAND on N replicas; 1 by default.", least=1)]
    image: Annotated[str | None, _flag("IMAGE", "COMMAND's image, on a cluster.", "--image")]
    gpus: Annotated[int | None, _flag("N", "GPUs per node, for COMMAND.", least=0)]
    nproc_per_node: Annotated[
        int | None, _flag("N", "Processes that torchrun starts per node.", least=1)
    ]
    max_restarts: Annotated[int | None, _flag("N", "Restart after at most N failures.", least=0)]

    # These change any job.
    name: Annotated[
        str | None, _flag("NAME", "The job's name; by default, its script's.", "--name")
    ]
    code: Annotated[str | None, _flag("FOLDER", "Run in a copy of this folder, up to 8 MiB.")]
    requirements: Annotated[str | None, _flag("FILE", "Install these with pip first.")]
    env: Annotated[
        list[str] | None,
        _flag("NAME[=VALUE]", "Set a variable, or pass yours on. Repeatable.", "--env", "-e"),
    ]
    secret: Annotated[list[str] | None, _flag("NAME", "A Secret's keys as variables. Repeatable.")]
    volume: Annotated[list[str] | None, _flag("PVC:PATH", "Mount a claim. Repeatable.")]
    cpu: Annotated[str | None, _flag("CORES", "The request of each replica, such as 8 or 500m.")]
    memory: Annotated[str | None, _flag("SIZE", "Its request and limit, such as 64Gi.")]
    queue: Annotated[str | None, _flag("NAME", "Kueue's local queue.")]
    node_selector: Annotated[
        list[str] | None, _flag("LABEL=VALUE", "Only nodes with this label. Repeatable.")
    ]
    annotation: Annotated[list[str] | None, _flag("KEY=VALUE", "Annotate the job. Repeatable.")]
    hang_timeout: Annotated[
        str | None, _flag("DURATION", "Restart after this long with no progress, or auto.")
    ]
    preload: Annotated[str | None, _flag("MODULES", "Keep these imported, for a faster restart.")]
    no_agent: Annotated[bool | None, Option("--no-agent", help="Start the command directly.")]

    @classmethod
    def of(cls, context: typer.Context) -> "JobFlags":
        return cls(**{field.name: context.params[field.name] for field in fields(cls)})


def with_job_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's flags from its signature. Their values are in `JobFlags.of`."""
    own, shared = inspect.signature(command), inspect.signature(JobFlags).parameters
    added = [flag.replace(default=None) for flag in shared.values()]

    @functools.wraps(command)
    def extended(**given: object) -> None:
        command(**{name: given[name] for name in own.parameters})

    # After the context and the files.
    parameters = list(own.parameters.values())
    parameters[3:3] = added
    extended.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    extended.__annotations__ = {flag.name: flag.annotation for flag in parameters}
    return extended
