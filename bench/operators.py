"""Start an operator, wait until it acts, and read what it costs."""

import asyncio
import re
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from bench.jobs import JOB_LABEL, NAMESPACE, PYTORCH
from oarlock.kube.api import Api
from oarlock.kube.resources import PODS, SERVICES, Resource
from testbed.cluster import Cluster
from testbed.daemon import Daemon
from testbed.node import Node
from testbed.package import as_in_the_image

OARLOCK = str(Path(sys.executable).with_name("oarlock"))


@dataclass(frozen=True)
class Operator:
    """`argv(elect)` is its command line; with `elect`, one under which it holds a lease."""

    name: str
    argv: Callable[[bool], Sequence[str]]
    crds: Callable[[], str]


def oarlock(folder: Path, command: Path | None = None) -> Operator:
    """With no `command`, this checkout is installed in `folder` as its image would have it."""
    program = cache(lambda: command or as_in_the_image(folder) / "bin/oarlock")

    def argv(elect: bool) -> list[str]:
        here = f"127.0.0.1:{free_port()}"
        return [
            str(program()),
            "operator",
            f"--metrics-bind-address=127.0.0.1:{free_port()}",
            f"--health-probe-bind-address=127.0.0.1:{free_port()}",
            *(["--leader-elect"] if elect else []),
            f"--agent-address={here}",
            f"--agent-bind-address={here}",
        ]

    return Operator("oarlock", argv, _oarlock_crds)


def peer(argv: Sequence[str], crds: Path | None) -> Operator:
    return Operator("peer", lambda _: argv, crds.read_text if crds else _oarlock_crds)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process:
    """A running operator."""

    def __init__(self, daemon: Daemon, log: Path) -> None:
        self._daemon = daemon
        self._log = log

    def check(self) -> None:
        if (code := self._daemon.process.poll()) is not None:
            raise RuntimeError(f"the operator exited with {code}: see {self._log}")

    def cpu_seconds(self) -> float:
        self.check()
        times = psutil.Process(self._daemon.process.pid).cpu_times()
        return times.user + times.system + times.children_user + times.children_system

    def peak_rss_mib(self) -> float:
        self.check()
        status = Path(f"/proc/{self._daemon.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


@asynccontextmanager
async def operating(
    operator: Operator, cluster: Cluster, api: Api, kubeconfig: Path, *, elect: bool = False
) -> AsyncIterator[Process]:
    _install(cluster, operator.crds())
    argv = operator.argv(elect)
    log = cluster.folder / "log" / f"{operator.name}.log"
    daemon = Daemon(
        cluster.command(*argv) if isinstance(cluster, Node) else argv,
        log,
        env=cluster.env | {"KUBECONFIG": str(kubeconfig)},
    )
    try:
        process = Process(daemon, log)
        await _wait_until_it_acts(process, api)
        yield process
    finally:
        daemon.kill()


async def remove_job(api: Api, resource: Resource | None, name: str) -> None:
    """Delete a job and all that it made. There may be no garbage collector to do so."""
    if resource:
        job = await api.get(resource, NAMESPACE, name)
        await api.delete(resource, NAMESPACE, name, uid=job["metadata"]["uid"])
    async with asyncio.timeout(60):
        while pods := await api.list(PODS, NAMESPACE, labels=f"{JOB_LABEL}={name}"):
            for pod in (each["metadata"] for each in pods):
                if pod.get("deletionGracePeriodSeconds") != 1:
                    await api.delete(PODS, NAMESPACE, pod["name"], uid=pod["uid"], grace=1)
            await asyncio.sleep(0.2)
    for service in (each["metadata"] for each in await api.list(SERVICES, NAMESPACE)):
        if service["name"].startswith(f"{name}-"):
            await api.delete(SERVICES, NAMESPACE, service["name"], uid=service["uid"])


async def _wait_until_it_acts(process: Process, api: Api) -> None:
    """The one sign of readiness that all operators share: a job gets its pod."""
    template = PYTORCH.template("canary")
    template["spec"]["schedulerName"] = "nobody"
    await api.create(PYTORCH.resource, NAMESPACE, PYTORCH.job(template, 1))
    try:
        async with asyncio.timeout(60):
            while not await api.list(PODS, NAMESPACE, labels=f"{JOB_LABEL}=canary"):
                process.check()
                await asyncio.sleep(0.1)
    finally:
        await remove_job(api, PYTORCH.resource, "canary")


def _install(cluster: Cluster, crds: str) -> None:
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=crds)
    cluster.wait_for_crds()


@cache
def _oarlock_crds() -> str:
    return subprocess.check_output([OARLOCK, "manifests", "--crds"], text=True)
