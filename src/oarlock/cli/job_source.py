"""Where a command's jobs come from: manifests, or the command after `--`."""

from collections.abc import Iterable
from typing import Any

import typer

from oarlock.cli.streams import note
from oarlock.client.source.command import command_job
from oarlock.client.source.loading import Bundle, load

_COMMAND_FLAGS = ("nodes", "name", "image", "nproc_per_node", "gpus", "env")
_LAUNCHERS = ("torchrun", "torch.distributed.", ".sh")


def load_jobs(context: typer.Context, *, local: bool = False, unique: bool = False) -> Bundle:
    """With `unique`, a command's job that was given no name gets a generated one."""
    given, command = context.params, context.obj
    files = [*(given["files"] or ()), *(given["filename"] or ())]
    if command is None:
        # A local run takes --max-restarts with a manifest too.
        for flag in (*_COMMAND_FLAGS, *(() if local else ("max_restarts",))):
            if given.get(flag) not in (None, (), []):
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
    manifest = _manifest(command, given)
    if unique and not given["name"]:
        manifest["metadata"] = {"generateName": f"{manifest['metadata']['name']}-"}
    return load(manifest, given.get("namespace"))


def pairs(values: Iterable[str] | None, flag: str, form: str) -> dict[str, str]:
    found = {}
    for pair in values or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"write {form}, not {pair!r}", param_hint=flag)
        found[key] = value
    return found


def _manifest(command: list[str], given: dict[str, Any]) -> dict[str, Any]:
    processes = given["nproc_per_node"]
    if (processes or 1) > 1 and not any(launcher in " ".join(command) for launcher in _LAUNCHERS):
        note("warning: only torchrun reads --nproc-per-node: start the command with torchrun")
    return command_job(
        command,
        nodes=given["nodes"] or 1,
        name=given["name"],
        image=given.get("image"),
        nproc_per_node=processes,
        gpus=given["gpus"] or 0,
        env=pairs(given["env"], "--env", "NAME=VALUE"),
        max_restarts=given["max_restarts"] or 0,
    )
