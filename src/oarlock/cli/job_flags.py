"""The jobs of `run`, `submit` and `render`: manifests or the command after `--`, and flags."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import typer
from typer import Option

from oarlock.client.source.command import command_job
from oarlock.client.source.loading import Bundle, LookUp
from oarlock.client.source.options import JobOptions, load_with
from oarlock.client.source.sweep import parse_sweep, swept
from oarlock.model.job import FROM_FLAGS, Json
from . import parameters as p
from .streams import note

# `render --job` exports a job, which is then a manifest like any other.
Purpose = Literal["run", "submit", "replace", "render", "export"]

_COMMAND_FLAGS = (
    *("nodes", "image", "nproc_per_node", "gpus", "max_restarts"),
    *("no_requeue", "grace", "time_limit", "entrypoint", "independent"),
)
_PASSED_ON = (
    *("name", "group", "code", "requirements", "results", "results_size"),
    *("cpu", "memory", "queue", "hang_timeout", "preload", "keep"),
)
_LAUNCHERS = ("torchrun", "torch.distributed.", ".sh")
_EXAMPLE = "as in: --nodes 2 -- python train.py"


def _flag(metavar: str, text: str, *names: str, least: int | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, min=least)


@dataclass
class JobFlags:
    files: p.Files
    filename: p.FileFlags

    # These make a job of a command.
    nodes: Annotated[int | None, _flag("N", "Run COMMAND on N replicas; 1 by default.", least=1)]
    image: Annotated[str | None, _flag("IMAGE", "COMMAND's image, on a cluster.", "--image")]
    gpus: Annotated[int | None, _flag("N", "GPUs per node, for COMMAND.", least=0)]
    nproc_per_node: Annotated[
        int | None, _flag("N", "Processes that torchrun starts per node.", least=1)
    ]
    max_restarts: Annotated[int | None, _flag("N", "Restart after at most N failures.", least=0)]
    no_requeue: Annotated[
        bool | None, Option("--no-requeue", help="Do not restart after an eviction or a lost node.")
    ]
    grace: Annotated[str | None, _flag("DURATION", "The time from SIGTERM to SIGKILL; 30s.")]
    time_limit: Annotated[str | None, _flag("DURATION", "End the job after this long.")]
    entrypoint: Annotated[
        bool | None, Option("--entrypoint", help="Give COMMAND to the image's entry point.")
    ]
    independent: Annotated[
        bool | None, Option("--independent", help="The nodes are meant to train apart.")
    ]

    # These change any job.
    name: Annotated[
        str | None, _flag("NAME", "The job's name; by default, its script's.", "--name")
    ]
    group: Annotated[str | None, _flag("NAME", "A label by which to compare jobs.", "--group")]
    sweep: Annotated[
        list[str] | None,
        _flag("NAME=A,B", "A job for each value, as {NAME} and as a variable. Repeatable."),
    ]
    code: Annotated[str | None, _flag("FOLDER", "Run in a copy of this folder, up to 8 MiB.")]
    requirements: Annotated[str | None, _flag("FILE", "Install these with pip first.")]
    results: Annotated[
        str | None,
        _flag("CLAIM", "Where --code works: a claim, `own` for one each, or `none`.", "--results"),
    ]
    results_size: Annotated[str | None, _flag("SIZE", "Of each replica's own claim; 20Gi.")]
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
    keep: Annotated[
        bool | None, Option("--keep", help="Resume Hugging Face's Trainer where it stopped.")
    ]
    no_agent: Annotated[bool | None, Option("--no-agent", help="Start the command directly.")]


def load_jobs(
    ctx: typer.Context,
    flags: JobFlags,
    purpose: Purpose,
    namespace: str | None = None,
    look_up: LookUp | None = None,
) -> Bundle:
    values = parse_sweep(flags.sweep or ())
    bundle = _load(ctx, flags, purpose, namespace, look_up)
    if values and purpose == "replace" and not flags.name:
        ctx.fail("--replace needs the --name of the sweep that it replaces")
    return swept(bundle, values, flags.name) if values else bundle


def _load(
    ctx: typer.Context,
    flags: JobFlags,
    purpose: Purpose,
    namespace: str | None,
    look_up: LookUp | None,
) -> Bundle:
    files = [*(flags.files or ()), *(flags.filename or ())]
    options = _options(flags)
    local = purpose == "run"
    if ctx.obj is not None:
        if files:
            ctx.fail(f"give a manifest or a command, not both: {files[0]} comes before --")
        return load_with(_command_job(ctx, flags, purpose), options, namespace, local=local)
    for flag in _COMMAND_FLAGS:
        # A local run takes --max-restarts with a manifest too.
        if getattr(flags, flag) is not None and not (local and flag == "max_restarts"):
            message = f"--{flag.replace('_', '-')} goes with a command, which comes after --"
            ctx.fail(f"{message}, {_EXAMPLE}")
    if not files:
        ctx.fail(f"give a manifest, or a command, {_EXAMPLE}")
    return load_with(files, options, namespace, local=local, look_up=look_up)


def _command_job(ctx: typer.Context, flags: JobFlags, purpose: Purpose) -> Json:
    if not (command := ctx.obj):
        ctx.fail("no command follows --")
    if purpose != "run" and not flags.image:
        ctx.fail("a command needs an image to run in on a cluster: add --image IMAGE")
    given = {flag: value for flag in _COMMAND_FLAGS if (value := getattr(flags, flag))}
    manifest = command_job(command, requeue=not given.pop("no_requeue", False), **given)
    launched = any(launcher in " ".join(command) for launcher in _LAUNCHERS)
    if (flags.nproc_per_node or 1) > 1 and not launched:
        note("warning: only torchrun reads --nproc-per-node: start the command with torchrun")
    metadata = manifest["metadata"]
    if purpose == "submit":
        del metadata["name"]
    else:
        del metadata["generateName"]
    if purpose != "export":
        metadata["labels"] = {FROM_FLAGS: "true"}
    return manifest


def _options(flags: JobFlags) -> JobOptions:
    env = {}
    for entry in flags.env or ():
        name, equals, value = entry.partition("=")
        if not name:
            raise typer.BadParameter(f"write NAME=VALUE or NAME, not {entry!r}", param_hint="--env")
        env[name] = value if equals else None
    options = {
        **{key: getattr(flags, key) for key in _PASSED_ON},
        "env": env,
        "secrets": flags.secret,
        "volumes": flags.volume,
        "node_selector": pairs(flags.node_selector, "--node-selector", "LABEL=VALUE"),
        "annotations": pairs(flags.annotation, "--annotation", "KEY=VALUE"),
        "agent": False if flags.no_agent else None,
    }
    return cast(JobOptions, {key: value for key, value in options.items() if value is not None})


def pairs(values: Iterable[str] | None, flag: str, form: str) -> dict[str, str]:
    found = {}
    for pair in values or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"write {form}, not {pair!r}", param_hint=flag)
        found[key] = value
    return found
