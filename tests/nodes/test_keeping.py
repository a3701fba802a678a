"""Real PyTorch that keeps its steps, on real kubelets."""

import re

import pytest

from tests.keep.group import PROGRAMS, Forks, Group
from tests.support.node import operating
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.slow, pytest.mark.timeout(1500)]

# Importing torch can take minutes on a busy machine.
PATIENCE = 400
STEPS = 400


def undisturbed(folder, ranks, **options):
    forks = Forks()
    with Group(forks, folder / "undisturbed", ranks=ranks, agent=False, **options) as group:
        weights = group.run().weights
    forks.close()
    return weights


def kept_job(site, on, **env):
    """Two ranks, which share nothing unless `env` names a folder in /shared."""
    settings = {"agent": "true", "node-timeout": "5s"}
    # As many threads as the undisturbed run has, since their number changes how sums round.
    env = {"STEPS": STEPS, "PAUSE": 0.1, "OMP_NUM_THREADS": 1, **env}
    job = site.job("kept", on, settings=settings, env=env)
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        container = role["template"]["spec"]["containers"][0]
        container["command"] = ["python", "-u", str(PROGRAMS / "loop.py")]
        container["resources"]["requests"]["cpu"] = "500m"
    return job


def training(site, job, attempt):
    """Wait until that attempt has a mirrored snapshot of its own. Returns how it began."""

    def logged():
        log = site.log("kept-master-0").rpartition("--- oarlock: attempt")[2]
        return log if len(re.findall(r"^step ", log, re.M)) >= 40 else None

    site.wait(job, PATIENCE, attempt=attempt, cause="Training")
    return eventually(logged, PATIENCE, interval=0.5)


def final_weights(site):
    logs = (site.log(f"kept-{role}-0") for role in ("master", "worker"))
    return [re.search(r"rank \d+ weights \w+", log)[0] for log in logs]


def node_of(site, pod):
    return site.get("pods", pod)["spec"]["nodeName"]


def test_with_no_storage_an_eviction_a_drain_and_a_power_cut_resume_from_a_peer(
    bare_site, tmp_path
):
    site = bare_site
    with operating(site):
        job = site.create(kept_job(site, ("node-1", "node-2"), KIND="fsdp"))
        training(site, job, 0)
        assert "no folder outlives the pods" in site.status(job)["oarlock"]["message"]

        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
        eviction["metadata"] = {"name": "kept-worker-0"}
        site.request("POST", "pods", "kept-worker-0", "eviction", json=eviction)
        assert "from a peer's memory" in training(site, job, 1)
        site.kubectl("drain", "node-1", "--force", "--ignore-daemonsets", "--delete-emptydir-data")
        assert "from a peer's memory" in training(site, job, 2)
        assert node_of(site, "kept-worker-0") == "node-2" != node_of(site, "kept-master-0")
        site.nodes["node-2"].off()
        assert "from a peer's memory" in training(site, job, 3)

        record = site.wait(job, PATIENCE, phase="Succeeded", retries=0)["oarlock"]
    lost = [(end["cause"], end["stepsLost"]) for end in record["setbacks"]]
    assert [count for _, count in lost[:2]] == [0, 0] and lost[2][0] == "NodeUnreachable"
    assert record["training"]["step"] == record["training"]["totalSteps"] == STEPS
    assert final_weights(site) == undisturbed(tmp_path, 2, KIND="fsdp", STEPS=STEPS)


def test_with_a_results_folder_a_suspension_does_no_step_twice(bare_site, tmp_path):
    site = bare_site
    with operating(site):
        body = kept_job(site, ("node-1", "node-3"), OARLOCK_RESULTS="/shared", STEPS=150)
        job = site.create(body)
        training(site, job, 0)

        assert site.oarlock("suspend", "kept").returncode == 0
        eventually(lambda: not site.pods(job), PATIENCE, interval=0.5)
        kept = site.status(job)["oarlock"]["training"]["kept"]
        assert site.oarlock("resume", "kept").returncode == 0

        assert f"resuming at step {kept['step']}, from the folder" in training(site, job, 1)
        record = site.wait(job, PATIENCE, phase="Succeeded")["oarlock"]
    assert [(end["cause"], end["stepsLost"]) for end in record["setbacks"]] == [("Suspended", 0)]
    assert final_weights(site) == undisturbed(tmp_path, 2, STEPS=150)


# 80 MB of weights, in a container with room for the script and not for its snapshots.
LARGE = """
import os, sys, time, torch, oarlock
model = torch.nn.ParameterList([torch.ones(20_000_000)])
grown = []
for step in oarlock.keep(model, folder="/shared/kept").steps(30):
    print("step", step, flush=True)
    time.sleep(0.1)
    if step == 10:
        room = sys.modules[oarlock.keep.__module__.replace("loop", "keeping.room")]
        spare = min(limit - used for limit, used in room.memory())
        for _ in range(int(os.environ["GROWS"]) * (spare + 50_000_000) // 10_000_000):
            grown.append(torch.ones(2_500_000))
            time.sleep(0.01)
"""


@pytest.mark.parametrize(("limit", "grows"), [("380Mi", 0), ("900Mi", 1)], ids=["tight", "growing"])
def test_a_job_near_its_memory_limit_is_not_killed(bare_site, limit, grows):
    site = bare_site
    body = kept_job(site, (None, None), GROWS=grows, OARLOCK_KEEP_EVERY=0.3)
    del body["spec"]["pytorchReplicaSpecs"]["Worker"]
    container = body["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["command"] = ["python", "-c", LARGE]
    container["resources"]["limits"]["memory"] = limit

    with operating(site):
        record = site.wait(site.create(body), PATIENCE, phase="Succeeded", restarts=0)["oarlock"]

    kept = record["training"]["kept"]
    assert kept["note"] == "too little memory is free for snapshots, so only the folder is used"
    assert (kept["step"], kept["where"]) == (30, "folder")
