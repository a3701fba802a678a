"""The commands for jobs on a cluster. `logs` and `why` take a local run's folder too."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from oarlock.cli import parameters as p
from oarlock.model.text import parse_duration

_AWAITABLE = ("Running", "Suspended", "Succeeded", "Failed")


class ListFormat(StrEnum):
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


Jobs = Annotated[list[str] | None, Argument(metavar="JOB", help="NAME or KIND/NAME.")]
JobOrRun = Annotated[
    str | None,
    Argument(
        metavar="JOB",
        help="NAME, KIND/NAME or a local run's folder. By default, the last run made here.",
    ),
]


def get(
    jobs: Annotated[
        list[str] | None, Argument(metavar="JOB", help="NAME, KIND/NAME or a KIND.")
    ] = None,
    filename: p.FileFlags = None,
    all_namespaces: Annotated[
        bool, Option("--all-namespaces", "-A", help="List the jobs of every namespace.")
    ] = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Go on to print each change.")] = False,
    output: Annotated[
        ListFormat | None, Option("--output", "-o", help="wide adds each job's message.")
    ] = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """List jobs of every kind in one table."""
    from oarlock.cli.jobs import show_jobs
    from oarlock.client.cluster.connection import Target
    from oarlock.client.cluster.watching import JobQuery

    query = JobQuery.parse(jobs or [], filename or [], all_namespaces)
    show_jobs(Target(namespace, context, kubeconfig), query, output, watch=watch)


def logs(
    job: JobOrRun = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on, across restarts, until the job has ended.")
    ] = False,
    role: Annotated[
        list[str] | None, Option("--role", metavar="ROLE", help="Such as worker. Repeatable.")
    ] = None,
    replica: Annotated[
        list[str] | None,
        Option("--replica", metavar="REPLICA", help="Such as worker-1, or an index. Repeatable."),
    ] = None,
    container: Annotated[
        str | None, Option("--container", "-c", metavar="NAME", help="Only this container.")
    ] = None,
    tail: Annotated[
        int | None, Option(min=0, metavar="N", help="Only the last N lines of each log.")
    ] = None,
    attempt: Annotated[
        int | None, Option(min=0, metavar="N", help="Only this attempt. The first is 0.")
    ] = None,
    previous: Annotated[
        bool, Option("--previous", "-p", help="Only the attempt before the latest.")
    ] = False,
    since: Annotated[
        str | None,
        Option(metavar="WHEN", help="Only lines after a time, or of the last 90s, 10m or 2h."),
    ] = None,
    timestamps: Annotated[
        bool, Option("--timestamps", help="Begin each line with its time, in UTC.")
    ] = False,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Print the logs of all replicas, merged and labelled."""
    from oarlock.cli.jobs import show_logs
    from oarlock.client.cluster.connection import Target
    from oarlock.client.errors import Error
    from oarlock.client.read.logs import Selection, parse_since

    if previous and attempt is not None:
        raise typer.BadParameter("it cannot go with --attempt", param_hint="--previous")
    try:
        start = None if since is None else parse_since(since)
    except Error as error:
        raise typer.BadParameter(str(error), param_hint="--since") from None
    selection = Selection(
        role or (), replica or (), container, tail, attempt, previous, start, timestamps
    )
    show_logs(Target(namespace, context, kubeconfig), job, selection, follow)


def why(
    job: JobOrRun = None,
    filename: p.FileFlags = None,
    output: Annotated[p.JsonFormat | None, Option("--output", "-o", help="For programs.")] = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Say why a job is stuck or has failed, and what to do."""
    from oarlock.cli.jobs import show_why
    from oarlock.client.cluster.connection import Target

    show_why(Target(namespace, context, kubeconfig), job, filename or [], as_json=bool(output))


def wait(
    jobs: Jobs = None,
    filename: p.FileFlags = None,
    phase: Annotated[
        str, Option("--for", metavar="PHASE", help=f"One of {', '.join(_AWAITABLE)}.")
    ] = "Succeeded",
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Such as 90s or 2h. By default, none.")
    ] = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Wait until jobs succeed, or reach another phase.

    Exits 1 as soon as a job ends otherwise, or when the time is up.
    """
    from oarlock.cli.jobs import await_jobs
    from oarlock.client.cluster.connection import Target

    wanted = phase.removeprefix("condition=").title()
    if wanted not in _AWAITABLE:
        raise typer.BadParameter(f"write one of {', '.join(_AWAITABLE)}", param_hint="--for")
    try:
        seconds = parse_duration(timeout + "s" * timeout[-1].isdigit()) if timeout else None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None
    await_jobs(Target(namespace, context, kubeconfig), jobs or [], filename or [], wanted, seconds)


def _change_command(verb: str, summary: str) -> Callable[..., None]:
    def command(
        jobs: Jobs = None,
        filename: p.FileFlags = None,
        namespace: p.Namespace = None,
        context: p.KubeContext = None,
        kubeconfig: p.Kubeconfig = None,
    ) -> None:
        from oarlock.cli.jobs import change_jobs
        from oarlock.client.cluster.connection import Target

        change_jobs(Target(namespace, context, kubeconfig), jobs or [], filename or [], verb)

    command.__name__, command.__doc__ = verb, summary
    return command


suspend = _change_command("suspend", "Stop jobs and free their resources, until resumed.")
resume = _change_command("resume", "Start suspended jobs again.")
delete = _change_command(
    "delete",
    "Delete jobs and their pods.\n\n"
    "Other objects in a file stay, since a PVC may hold your checkpoints.",
)
