"""The list of commands, and how every one of them ends."""

import errno
import io
import re
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from oarlock._version import __version__
from oarlock.client.errors import Error, ManifestError
from oarlock.model.problem import Problem
from .streams import ExitCode, abandon, note, warn

# By name: the module in `commands` that has a function of that name, and the line for `--help`,
# which imports none of them.
COMMANDS = {
    "run": ("run", "Run jobs on this machine, as processes."),
    "runs": ("runs", "List the local runs made in this folder, or delete old ones."),
    "validate": ("render", "Check manifests, and name every problem."),
    "render": ("render", "Print the objects that the operator would create."),
    "submit": ("submit", "Create jobs on a cluster."),
    "get": ("get", "List jobs of every kind in one table."),
    "logs": ("logs", "Print the logs of all replicas, merged and labelled."),
    "why": ("why", "Say why a job is stuck or has failed, and what to do."),
    "stacks": ("why", "Print every rank's stack, with like ones folded together."),
    "dashboard": ("dashboard", "Show cluster jobs and local runs on a live page."),
    "fetch": ("files", "Bring here the files that a job made."),
    "cp": ("files", "Copy files to or from a persistent volume claim."),
    "exec": ("exec", "Open a shell in a replica, or run a command there."),
    "wait": ("wait", "Wait until jobs succeed, or reach another phase."),
    "suspend": ("control", "Stop jobs and free their resources, until resumed."),
    "resume": ("control", "Start suspended jobs again."),
    "restart": ("control", "End the current attempt and start a new one."),
    "cancel": ("control", "Stop jobs for good, and keep their logs and results."),
    "delete": ("control", "Delete jobs and their pods."),
    "manifests": ("manifests", "Print what installs Oarlock on a cluster."),
    "doctor": ("doctor", "Check a cluster and its jobs before a switch, or after."),
}
_TAKE_A_COMMAND = ("run", "submit", "render", "exec")
_FLAGS_BY_FIELD = {
    r"metadata\.(name|generateName)$": "--name: ",
    r"metadata\.namespace$": "--namespace: ",
    r"\.image$": "--image: ",
    r"\.command\[": "",
}


def load_command(name: str) -> Any:
    """The command with its flags, as Click takes it."""
    from .callback import as_callback

    module = import_module(f"oarlock.cli.commands.{COMMANDS[name][0]}")
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command(name)(as_callback(getattr(module, name)))
    return typer.main.get_command(alone)


class _LazyGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load_command(args[0]))
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyGroup,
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
      oarlock submit --code . --nodes 3 --image IMAGE -- python train.py
      oarlock why JOB
    """


for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)  # Replaced when it is called.


@app.command()
def operator() -> None:
    """Run the controller that manages jobs on a cluster."""
    # Listed here for --help. `main` hands it its arguments before this module is imported.


def invoke(args: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # The parser would mix what follows `--` with the files.
    command = None
    if "--" in args and args[0] in _TAKE_A_COMMAND:
        cut = args.index("--")
        args, command = args[:cut], args[cut + 1 :]
    try:
        try:
            app(args, prog_name="oarlock", obj=command)
        finally:
            sys.stdout.flush()
    except SystemExit as leaving:
        return int(leaving.code or ExitCode.OK)
    except ManifestError as invalid:
        warn(dict.fromkeys(map(_in_flags, invalid.details)) if command else invalid.problems)
        return ExitCode.INVALID
    except Error as error:
        note(str(error))
        return ExitCode.FAILED
    except BrokenPipeError:
        abandon(sys.stdout)
        return ExitCode.PIPE_CLOSED
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        abandon(sys.stdout)
        note(f"cannot write {error.filename or 'the output'}: {error.strerror}")
        return ExitCode.FAILED
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    return ExitCode.OK


def _in_flags(detail: object) -> str:
    """A problem of a job made from a command line, with the flag in place of the field."""
    from oarlock.manifest import LocatedProblem

    problem = detail.problem if isinstance(detail, LocatedProblem) else detail
    if not isinstance(problem, Problem):
        return str(detail)
    for pattern, flag in _FLAGS_BY_FIELD.items():
        if not problem.warning and re.search(pattern, problem.field):
            problem = Problem((), flag + problem.message)
    return str(LocatedProblem("oarlock", None, problem))
