"""Acting on the pods of the one-node cluster."""

import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from oarlock.kinds.registry import kind_of
from oarlock.manifest import read
from testbed.daemon import Daemon

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = Path(__file__).parents[1] / "cases"
AGENT_ADDRESS = "10.244.0.1:8443"


def job_in(manifest):
    return next(each.body for each in read([manifest]).documents if kind_of(each.body))


def apply(tenant, manifest, environment=None):
    """`kubectl apply` the unchanged file, with stand-ins for its images. Returns its job."""
    if environment or manifest.parent == EXAMPLES:
        tenant.server.load_images_of(manifest, environment)
    tenant.kubectl("apply", "-f", str(manifest))
    return job_in(manifest)


@contextmanager
def operating(tenant, *flags, **variables):
    """An operator in the node's own network, where agents can reach it."""
    node = tenant.server
    argv = [sys.executable, "-m", "oarlock", "operator", f"--namespace={tenant.namespace}"]
    argv += ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    log = node.folder / "log" / f"operator-{tenant.namespace}.log"
    argv += [f"--agent-address={AGENT_ADDRESS}", *flags]
    daemon = Daemon(node.command(*argv), log, env=node.env | variables)
    try:
        yield daemon
    finally:
        daemon.kill()
    assert '"exception"' not in log.read_text(), log.read_text()


def processes(pod):
    """The host's view of the processes in a pod's containers, found by their ids."""
    statuses = pod["status"].get("containerStatuses", ())
    ids = [each["containerID"].partition("://")[2] for each in statuses if "containerID" in each]
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            groups = Path(f"/proc/{process.pid}/cgroup").read_text()
            if any(each in groups for each in ids):
                found.append(process)
    return found


def kill(pod):
    victims = processes(pod)
    assert victims, "the pod has no process"
    for process in victims:
        with suppress(psutil.NoSuchProcess):
            process.kill()
