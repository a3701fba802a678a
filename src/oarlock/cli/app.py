"""The list of commands, and how every one of them ends."""

import io
import re
import sys
from typing import Annotated

import typer

from oarlock._version import __version__
from oarlock.cli import cluster_commands, exits, manifest_commands
from oarlock.cli.streams import abandon, complain, warn
from oarlock.client.errors import Error, ManifestError

_TAKE_A_COMMAND = ("run", "submit", "render")
_FLAGS_BY_FIELD = {
    r"metadata\.(name|generateName)$": "--name: ",
    r"metadata\.namespace$": "--namespace: ",
    r"\.env\[": "--env: ",
    r"\.image$": "--image: ",
    r"\.command\[": "",
}

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oarlock {__version__}")
        raise typer.Exit


@app.callback()
def _oarlock(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Run distributed training jobs on this machine or on Kubernetes, from one manifest.

    \b
      oarlock run --nodes 3 -- python train.py
      oarlock run job.yaml
      oarlock submit job.yaml --follow
      oarlock why JOB
    """


for _command in (
    manifest_commands.run,
    manifest_commands.validate,
    manifest_commands.render,
    cluster_commands.submit,
    cluster_commands.get,
    cluster_commands.logs,
    cluster_commands.why,
    cluster_commands.wait,
    cluster_commands.suspend,
    cluster_commands.resume,
    cluster_commands.delete,
    manifest_commands.manifests,
):
    app.command()(_command)


@app.command()
def operator() -> None:
    """Run the controller that serves jobs on a cluster."""
    # Listed here for --help. `main` hands it its arguments before this module is imported.


def invoke(words: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # The parser would mix what follows `--` with the files.
    command = None
    if "--" in words and words[0] in _TAKE_A_COMMAND:
        cut = words.index("--")
        words, command = words[:cut], words[cut + 1 :]
    try:
        try:
            app(words, prog_name="oarlock", obj=command)
        finally:
            sys.stdout.flush()
    except SystemExit as leaving:
        return int(leaving.code or exits.OK)
    except ManifestError as refusal:
        warn(dict.fromkeys(map(_in_flags, refusal.problems)) if command else refusal.problems)
        return exits.REFUSED
    except Error as error:
        complain(str(error))
        return exits.FAILED
    except BrokenPipeError:
        abandon(sys.stdout)
        return exits.PIPE_CLOSED
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    return exits.OK


def _in_flags(problem: str) -> str:
    """Whoever wrote no manifest knows its fields as flags."""
    field, _, message = problem.removeprefix("<manifest>: ").partition(": ")
    for pattern, flag in _FLAGS_BY_FIELD.items():
        if re.search(pattern, field):
            return f"oarlock: {flag}{message}"
    return problem.replace("<manifest>", "oarlock", 1)
