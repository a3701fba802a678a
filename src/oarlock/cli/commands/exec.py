"""`oarlock exec`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.terminal import relay
from oarlock.client.cluster.connection import ClusterClient, address
from oarlock.client.cluster.pod_logs import started_containers
from oarlock.client.errors import Error
from oarlock.client.read.logs import Selection
from oarlock.client.read.status import job_kind, job_sizes, job_state
from oarlock.client.source.loading import Reference
from oarlock.model.job import Json
from oarlock.model.podspec import every_container
from oarlock.model.replica import Replica
from oarlock.model.results import ARCHIVE, LOG_VARIABLE, SETUP

_SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"]


async def exec(
    ctx: typer.Context,
    job: Annotated[str, Argument(metavar="JOB", help="NAME or KIND/NAME.")],
    replica: Annotated[
        str | None,
        Option("--replica", metavar="REPLICA", help="Such as worker-1. By default, the leader."),
    ] = None,
    container: Annotated[
        str | None,
        Option("--container", "-c", metavar="NAME", help="By default, the training container."),
    ] = None,
    *,
    target: ClusterFlags,
) -> None:
    """Open a shell in a replica, or run a command there.

    \b
      oarlock exec JOB
      oarlock exec JOB --replica worker-1 -- nvidia-smi

    It exits as the command does.
    """
    if (Path(job) / "run.json").is_file():
        raise Error(f"{job} is a local run: to debug one, use `oarlock run --attach REPLICA`")
    is_terminal = bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()
    async with target.connect() as cluster:
        pod, spec = await _running_container(cluster, job, replica, container)
        # So that the shell finds the packages of --requirements, as the job does.
        shipped = any(mount["mountPath"] == ARCHIVE for mount in spec.get("volumeMounts", ()))
        setup = ["env", f"{LOG_VARIABLE}=", *SETUP] if shipped else []
        where = pod["metadata"]["namespace"], pod["metadata"]["name"], spec["name"]
        argv = [*setup, *(ctx.obj or _SHELL)]
        async with cluster.api.exec(*where, argv, stdin=True, tty=is_terminal) as execution:
            exit_code = await relay(execution, is_terminal=is_terminal)
    raise typer.Exit(exit_code)


async def _running_container(
    cluster: ClusterClient, name: str, replica: str | None, container: str | None
) -> tuple[Json, Json]:
    job = await cluster.find(Reference.parse(name))
    pods = await cluster.pods(job)
    model = None if replica else await cluster.model(job)
    kind = job_kind(job)
    wanted = model.leader if model and model.leader else _replica(job, replica)
    for pod in (pod for pod in pods if kind.replica_of(pod) == wanted):
        specs = {spec["name"]: spec for spec in every_container(pod["spec"])}
        chosen = container or kind.main_containers(pod["spec"])[0]
        if chosen not in specs:
            raise Error(f"{wanted} has no container {chosen}: it has {', '.join(specs)}")
        if any(c["name"] == chosen and "running" in c["state"] for c in started_containers(pod)):
            return pod, specs[chosen]
    raise Error(f"{wanted} of {address(job)} is not running. {job_state(job).message}")


def _replica(job: Json, name: str | None) -> Replica:
    if found := Selection.of(None, name).among(job_sizes(job)):
        return found[0]
    raise Error(f"{address(job)} has no replicas")
