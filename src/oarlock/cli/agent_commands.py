"""The commands that look inside a live job or restart it, on a cluster or in a local run."""

import sys
from typing import Annotated

from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_commands import JobOrRun


def stacks(
    job: JobOrRun = None,
    output: Annotated[p.JsonFormat | None, Option("--output", "-o", help="For programs.")] = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Print every rank's stack, with like ones folded together.

    It needs the agent. Of a job that has ended, it prints the last stacks that were kept.
    """
    from dataclasses import asdict

    from oarlock.cli.jobs import ask_job
    from oarlock.cli.screen import Painter
    from oarlock.cli.streams import print_json
    from oarlock.client.cluster.connection import Target
    from oarlock.client.read import requests

    _, found = ask_job(Target(namespace, context, kubeconfig), job, requests.stacks)
    if output:
        print_json(asdict(found))
    else:
        sys.stdout.write(Painter(sys.stdout).page(requests.stack_lines(found)))


def restart(
    job: JobOrRun = None,
    namespace: p.Namespace = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """End the current attempt and start a new one. It costs no retry."""
    from oarlock.cli.jobs import ask_job
    from oarlock.client.cluster.connection import Target, address
    from oarlock.client.read import requests

    restarted, _ = ask_job(Target(namespace, context, kubeconfig), job, requests.restart)
    print(address(restarted), "restarting")
