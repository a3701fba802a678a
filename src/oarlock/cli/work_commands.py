"""`submit`, `exec`, `runs` and `dashboard`."""

from typing import Annotated

import typer
from typer import Argument, Option

from oarlock.cli import parameters as p
from oarlock.cli.job_flags import with_job_flags
from oarlock.model.text import parse_duration


@with_job_flags
def submit(
    invocation: typer.Context,
    files: p.Files = None,
    filename: p.FileFlags = None,
    replace: Annotated[
        bool, Option("--replace", help="First delete the job of that name, if there is one.")
    ] = False,
    wait: Annotated[bool, Option("--wait", help="Stay until the jobs have ended.")] = False,
    follow: Annotated[bool, Option("--follow", help="Stay, and show their logs.")] = False,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Create jobs on a cluster.

    \b
      oarlock submit job.yaml --follow
      oarlock submit --code . --nodes 3 --image IMAGE -- python train.py

    Other objects in the files are applied first. With --wait or --follow, exits 1 if a job
    fails; Ctrl-C leaves the jobs running.
    """
    from oarlock.cli.job_source import load_jobs
    from oarlock.cli.submitting import submit_jobs
    from oarlock.client.cluster.connection import Target
    from oarlock.client.cluster.references import look_up_on

    target = Target(namespace, context, kubeconfig)
    bundle = load_jobs(invocation, "replace" if replace else "submit", look_up_on(target))
    raise typer.Exit(submit_jobs(target, bundle, replace=replace, wait=wait, follow=follow))


def exec_(
    invocation: typer.Context,
    job: Annotated[str, Argument(metavar="JOB", help="NAME or KIND/NAME.")],
    replica: Annotated[
        str | None,
        Option("--replica", metavar="REPLICA", help="Such as worker-1. By default, the leader."),
    ] = None,
    container: Annotated[
        str | None,
        Option("--container", "-c", metavar="NAME", help="By default, the training container."),
    ] = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Open a shell in a replica, or run a command there.

    \b
      oarlock exec JOB
      oarlock exec JOB --replica worker-1 -- nvidia-smi

    It needs kubectl, and exits as the command does.
    """
    from oarlock.cli.shell import open_shell
    from oarlock.client.cluster.connection import Target

    open_shell(Target(namespace, context, kubeconfig), job, replica, container, invocation.obj)


def runs(
    prune: Annotated[
        str | None,
        Option(metavar="AGE", help="Delete those that ended this long ago, such as 7d, 12h or 0."),
    ] = None,
    output: Annotated[p.JsonFormat | None, Option("--output", "-o", help="For programs.")] = None,
) -> None:
    """List the local runs made in this folder, or delete old ones.

    A run's volumes are deleted with it, checkpoints included. One that is running is kept.
    """
    from oarlock.cli.past_runs import prune_runs, show_runs

    if prune is None:
        return show_runs(as_json=bool(output))
    try:
        in_days = prune.endswith("d")
        seconds = parse_duration(prune[:-1] + "h") * 24 if in_days else parse_duration(prune)
    except ValueError:
        advice = f"write an age such as 7d, 12h or 0, not {prune!r}"
        raise typer.BadParameter(advice, param_hint="--prune") from None
    return prune_runs(seconds, as_json=bool(output))


def dashboard(
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="On loopback. By default 8710, if it is free."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    all_namespaces: Annotated[
        bool, Option("--all-namespaces", "-A", help="The jobs of every namespace.")
    ] = False,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Show cluster jobs and local runs on a live page.

    The page is read-only, and only for you. From another machine, forward its port with ssh -L.
    """
    from oarlock.cli.dashboard import serve
    from oarlock.client.cluster.connection import Target

    target = Target(namespace, context, kubeconfig)
    serve(target, port, all_namespaces=all_namespaces, browser=not no_browser)
