"""Where a command's jobs come from: manifests, or the command after `--`, and then the flags."""

from collections.abc import Iterable
from typing import Literal, cast

import typer

from oarlock.cli.job_flags import JobFlags
from oarlock.cli.streams import note, warn
from oarlock.client.source.command import command_job
from oarlock.client.source.loading import Bundle, LookUp, title
from oarlock.client.source.options import JobOptions, load_with
from oarlock.model.job import FROM_FLAGS, Json

# `render --job` exports a job, which is then a manifest like any other.
Purpose = Literal["run", "submit", "replace", "render", "export"]

_COMMAND_FLAGS = ("nodes", "image", "nproc_per_node", "gpus", "max_restarts")
_LAUNCHERS = ("torchrun", "torch.distributed.", ".sh")
_EXAMPLE = "as in: --nodes 2 -- python train.py"


def load_jobs(context: typer.Context, purpose: Purpose, look_up: LookUp | None = None) -> Bundle:
    given, flags, local = context.params, JobFlags.of(context), purpose == "run"
    files = [*(given["files"] or ()), *(given["filename"] or ())]
    options, namespace = _options(flags), given.get("namespace")
    if given.get("attach"):
        # A replica that waits at a prompt is not hung, nor are the peers that wait for it.
        options["agent"] = False
    if context.obj is not None:
        if files:
            context.fail(f"give a manifest or a command, not both: {files[0]} comes before --")
        return load_with(_command_job(context, flags, purpose), options, namespace, local=local)
    for flag in _COMMAND_FLAGS:
        # A local run takes --max-restarts with a manifest too.
        if getattr(flags, flag) is not None and not (local and flag == "max_restarts"):
            message = f"--{flag.replace('_', '-')} goes with a command, which comes after --"
            context.fail(f"{message}, {_EXAMPLE}")
    if not files:
        context.fail(f"give a manifest, or a command, {_EXAMPLE}")
    return load_with(files, options, namespace, local=local, look_up=look_up)


def _command_job(context: typer.Context, flags: JobFlags, purpose: Purpose) -> Json:
    if not (command := context.obj):
        context.fail("no command follows --")
    if purpose != "run" and not flags.image:
        context.fail("a command needs an image to run in on a cluster: add --image IMAGE")
    launched = any(launcher in " ".join(command) for launcher in _LAUNCHERS)
    if (flags.nproc_per_node or 1) > 1 and not launched:
        note("warning: only torchrun reads --nproc-per-node: start the command with torchrun")
    given = {flag: value for flag in _COMMAND_FLAGS if (value := getattr(flags, flag))}
    manifest = command_job(command, **given)
    metadata = manifest["metadata"]
    if purpose == "submit":
        metadata["generateName"] = f"{metadata.pop('name')}-"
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
        "name": flags.name,
        "code": flags.code,
        "requirements": flags.requirements,
        "env": env,
        "secrets": flags.secret,
        "volumes": flags.volume,
        "cpu": flags.cpu,
        "memory": flags.memory,
        "queue": flags.queue,
        "node_selector": pairs(flags.node_selector, "--node-selector", "LABEL=VALUE"),
        "annotations": pairs(flags.annotation, "--annotation", "KEY=VALUE"),
        "hang_timeout": flags.hang_timeout,
        "preload": flags.preload,
        "agent": False if flags.no_agent else None,
    }
    return cast(JobOptions, {key: value for key, value in options.items() if value is not None})


def warn_about(bundle: Bundle, verb: str) -> None:
    warn(bundle.warnings)
    if titles := ", ".join(title(document.body) for document in bundle.companions):
        note(f"not jobs, so not {verb}: {titles}")


def pairs(values: Iterable[str] | None, flag: str, form: str) -> dict[str, str]:
    found = {}
    for pair in values or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"write {form}, not {pair!r}", param_hint=flag)
        found[key] = value
    return found
