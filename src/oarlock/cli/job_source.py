"""Where a command's jobs come from: manifests, or the command after `--`."""

from collections.abc import Iterable

import typer

from oarlock.cli.streams import note, warn
from oarlock.client.source.command import command_job
from oarlock.client.source.loading import Bundle, load, title

_COMMAND_FLAGS = ("nodes", "name", "image", "nproc_per_node", "gpus", "env", "max_restarts")
_LAUNCHERS = ("torchrun", "torch.distributed.", ".sh")


def load_jobs(context: typer.Context, *, local: bool = False, unique: bool = False) -> Bundle:
    """With `unique`, a command's job that was given no name gets a generated one."""
    given, command = context.params, context.obj
    files = [*(given["files"] or ()), *(given["filename"] or ())]
    if command is None:
        for flag in _COMMAND_FLAGS:
            # A local run takes --max-restarts with a manifest too.
            if given.get(flag) not in (None, (), []) and not (local and flag == "max_restarts"):
                message = f"--{flag.replace('_', '-')} goes with a command, which comes after --"
                context.fail(f"{message}, as in: --nodes 2 -- python train.py")
        if not files:
            context.fail("give a manifest, or a command, as in: --nodes 2 -- python train.py")
        return load(files, given.get("namespace"))
    if files:
        context.fail(f"give a manifest or a command, not both: {files[0]} comes before --")
    if not command:
        context.fail("no command follows --")
    if not local and not given["image"]:
        context.fail("a command needs an image to run in on a cluster: add --image IMAGE")
    processes = given["nproc_per_node"]
    if (processes or 1) > 1 and not any(launcher in " ".join(command) for launcher in _LAUNCHERS):
        note("warning: only torchrun reads --nproc-per-node: start the command with torchrun")
    flags = {flag: given[flag] for flag in _COMMAND_FLAGS if given.get(flag)}
    flags["env"] = pairs(given["env"], "--env", "NAME=VALUE")
    manifest = command_job(command, **flags)
    if unique and not given["name"]:
        manifest["metadata"] = {"generateName": f"{manifest['metadata']['name']}-"}
    return load(manifest, given.get("namespace"))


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
