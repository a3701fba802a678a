"""A TrainJob and a JobSet with real PyTorch and MPI, each rank on a node of its own."""

import re

import pytest
import yaml

from oarlock.kinds.registry import kind_of
from testbed.environments import environment
from tests.support.node import EXAMPLES, kill, processes
from tests.support.replicated import (
    MPIRUN,
    assert_two_ranks_summed,
    endless_at_first,
    jobset,
    replicated,
    runtime,
    trainjob,
)
from tests.support.ssh import sshd, with_ssh
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(600)]


def spread(job, *others):
    """One pod on each of the first two further nodes."""
    host, workload = "kubernetes.io/hostname", kind_of(job).load(job, others=others)
    ours = {"matchLabels": {workload.kind.job_label: workload.job.name}}
    nodes = {"matchExpressions": [{"key": host, "operator": "In", "values": ["node-1", "node-2"]}]}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    for pod, container in workload.pods_to_edit(job):
        container["resources"] = {"requests": {"cpu": "300m"}}
        pod["affinity"] = {
            "nodeAffinity": {required: {"nodeSelectorTerms": [nodes]}},
            "podAntiAffinity": {required: [{"labelSelector": ours, "topologyKey": host}]},
        }
    return job


@pytest.mark.parametrize(("example", "role"), [("trainjob", "node"), ("jobset", "workers")])
def test_the_example_sums_across_nodes_and_recovers_from_a_killed_rank(site, example, role):
    for name in ("node-1", "node-2"):
        site.nodes[name].load_images_of(EXAMPLES / f"{example}.yaml")
    job, script = yaml.safe_load_all(endless_at_first(example))
    site.create(script)
    site.create(spread(job))

    eventually(lambda: "step 2 done" in site.log(f"{example}-{role}-0-1"), 240, interval=1)
    kill(site.get("pods", f"{example}-{role}-0-1"))

    ours = site.wait(job, 240, phase="Succeeded", retries=1)["oarlock"]
    assert [setback["replica"] for setback in ours["setbacks"]] == [f"{role}-0-1"]
    pods = site.pods(job)
    assert {pod["spec"]["nodeName"] for pod in pods.values()} == {"node-1", "node-2"}
    assert_two_ranks_summed("".join(map(site.log, pods)))


def test_exclusive_jobs_each_get_a_domain_of_their_own_also_after_a_restart(site):
    rack = f"example.com/{site.namespace}"
    racks = {"node-0": "left", "node-1": "left", "node-2": "right", "node-3": "right"}
    for node, name in racks.items():
        site.server.kubectl("label", "node", node, f"{rack}={name}")
    slices = replicated(
        "slice", 3, "sleep 600", replicas=2, pod={"terminationGracePeriodSeconds": 1}
    )
    job = jobset(slices)
    job["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": rack}
    site.create(job)

    for attempt in range(2):
        site.wait(job, 120, phase="Running", attempt=attempt)
        pods = site.pods(job, 6, attempt)
        placed = {(name[:-2], racks[pod["spec"]["nodeName"]]) for name, pod in pods.items()}
        assert sorted(name for _, name in placed) == ["left", "right"]
        assert len(dict(placed)) == 2
        site.delete("pods", "train-slice-1-2")


@pytest.mark.frameworks
@pytest.mark.parametrize("version", ["openmpi4", "openmpi5"])
def test_mpi_runs_each_rank_in_its_own_pod_and_recovers_from_a_killed_one(site, version):
    image = f"oarlock.test/trainjob-{version}:1"
    for name in ("node-1", "node-2"):
        site.nodes[name].load_image(image, environment(version))
    probe = {"readinessProbe": {"tcpSocket": {"port": 22}, "periodSeconds": 1}}
    own = runtime(
        replicated("node", main={"command": sshd(), **probe}),
        replicated("launcher", step="trainer", container="node", after={"node": "Ready"}),
        policy={"mpi": {"runLauncherAsNode": True}},
    )
    job = trainjob(2, "own", trainer={"image": image, "command": with_ssh(*MPIRUN)})
    site.create(own)
    site.create(spread(job, own))

    eventually(lambda: "step 2 done" in site.log("train-launcher-0-0"), 200, interval=1)
    (rank,) = (p for p in processes(site.get("pods", "train-node-0-0")) if "python" in p.name())
    rank.kill()

    site.wait(job, 200, phase="Succeeded", cause="Completed", retries=1)
    assert_two_ranks_summed(output := site.log("train-launcher-0-0"))
    assert set(re.findall(r"on=(\S+)", output)) == {"train-launcher-0-0", "train-node-0-0"}
