"""The list of commands, and how every one of them ends."""

import errno
import io
import re
import sys
from typing import Annotated

import typer

from oarlock._version import __version__
from oarlock.cli import agent_commands, cluster_commands, doctor, manifest_commands, work_commands
from oarlock.cli.streams import ExitCode, abandon, note, warn
from oarlock.client.errors import Error, ManifestError
from oarlock.model.problem import Problem

_TAKE_A_COMMAND = ("run", "submit", "render", "exec")
_FLAGS_BY_FIELD = {
    r"metadata\.(name|generateName)$": "--name: ",
    r"metadata\.namespace$": "--namespace: ",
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
      oarlock submit --code . --nodes 3 --image IMAGE -- python train.py
      oarlock why JOB
    """


for _command in (
    manifest_commands.run,
    work_commands.runs,
    manifest_commands.validate,
    manifest_commands.render,
    work_commands.submit,
    cluster_commands.get,
    cluster_commands.logs,
    cluster_commands.why,
    agent_commands.stacks,
    work_commands.dashboard,
    work_commands.exec_,
    cluster_commands.wait,
    cluster_commands.suspend,
    cluster_commands.resume,
    agent_commands.restart,
    cluster_commands.delete,
    manifest_commands.manifests,
    doctor.doctor,
):
    app.command(_command.__name__.rstrip("_"))(_command)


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
    from oarlock.manifest import Finding

    problem = detail.problem if isinstance(detail, Finding) else detail
    if not isinstance(problem, Problem):
        return str(detail)
    for pattern, flag in _FLAGS_BY_FIELD.items():
        if not problem.warning and re.search(pattern, problem.field):
            problem = Problem((), flag + problem.message)
    return str(Finding("oarlock", None, problem))
