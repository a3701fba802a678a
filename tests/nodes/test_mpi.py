"""An MPIJob of v2beta1: real mpirun over a real sshd, with each pod on a node of its own."""

import re

import pytest

from testbed.environments import environment
from tests.support.manifests import mpi_v2_job
from tests.support.node import processes
from tests.support.ssh import sshd, with_ssh
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.frameworks, pytest.mark.timeout(600)]

# The launcher says on its command line whether this is the first attempt, which never ends.
RANK = """
import socket, sys, time
from mpi4py import MPI
world = MPI.COMM_WORLD
while True:
    total = world.allreduce(world.rank + 1)
    print(f"rank={world.rank} sum={total} on={socket.gethostname()};", flush=True)
    if sys.argv[1] != "0":
        break
    time.sleep(0.5)
"""
HOST, REQUIRED = "kubernetes.io/hostname", "requiredDuringSchedulingIgnoredDuringExecution"
FURTHER = {"key": HOST, "operator": "In", "values": ["node-1", "node-2", "node-3"]}
APART = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [FURTHER]}]}},
    "podAntiAffinity": {REQUIRED: [{"labelSelector": {}, "topologyKey": HOST}]},
}
AS_ROOT = [{"name": f"OMPI_ALLOW_RUN_AS_ROOT{end}", "value": "1"} for end in ("", "_CONFIRM")]


@pytest.mark.parametrize("launcher_trains", [False, True])
@pytest.mark.parametrize("version", ["openmpi4", "openmpi5", "mpich"])
def test_each_rank_has_its_own_pod_and_a_killed_one_restarts_the_job(
    site, version, launcher_trains
):
    image = f"oarlock.test/mpijob-{version}:1"
    for node in site.nodes.values():
        node.load_image(image, environment(version))
    spec = {
        "mpiImplementation": "MPICH" if version == "mpich" else "OpenMPI",
        "runLauncherAsWorker": launcher_trains,
    }
    job = mpi_v2_job("mpi", workers=2 - launcher_trains, spec=spec)
    launcher, worker = (
        role["template"]["spec"]["containers"][0]
        for role in job["spec"]["mpiReplicaSpecs"].values()
    )
    mpirun = with_ssh("mpirun", "-n", "2", "python", "-c", RANK, "$(OARLOCK_ATTEMPT)")
    launcher |= {"image": image, "command": mpirun, "env": AS_ROOT}
    worker |= {"image": image, "command": sshd()}
    for role in job["spec"]["mpiReplicaSpecs"].values():
        role["template"]["spec"]["affinity"] = APART
    launcher["resources"] = worker["resources"] = {"requests": {"cpu": "300m"}}
    site.create(job)

    eventually(lambda: "rank=1 sum=3" in site.log("mpi-launcher"), 200, interval=1)
    pod = site.get("pods", "mpi-worker-0")
    (rank,) = (p for p in processes(pod) if p.cmdline()[:2] == ["python", "-c"])
    rank.kill()

    site.wait(job, 200, phase="Succeeded", cause="Completed", retries=1)
    hosts = ["mpi-launcher"] * launcher_trains + ["mpi-worker-0", "mpi-worker-1"]
    results = sorted(re.findall(r"rank=(\d) sum=(\d+) on=(.+?);", site.log("mpi-launcher")))
    assert results == [("0", "3", hosts[0]), ("1", "3", hosts[1])]
