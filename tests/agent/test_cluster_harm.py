"""On a real kubelet, a job ends with the agent as it does without, and no stop cuts a save short.

The jobs of a test run side by side, since they mostly wait.
"""

import base64
import itertools

import pytest

from testbed.environments import environment
from tests.agent.jobs import PROGRAMS, annotated, containers, hanging, marked_line
from tests.support.manifests import kubeflow_job, pytorch_job, role
from tests.support.node import operating
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubelet, pytest.mark.timeout(900)]

CRASH_ONCE = "[ $OARLOCK_ATTEMPT != 0 ]"
SEGMENT = "_posixshmem.shm_open('/weights', os.O_CREAT | os.O_EXCL | os.O_RDWR)"
READY = {"exec": {"command": ["sh", "-c", "[ -e /dev/shm/ready ]"]}, "periodSeconds": 1}
# A script, more for its container, and whether the pods are kept.
CRASHES = {
    "clone": (f"mkdir ~/repository && {CRASH_ONCE}", {}, False),
    "lock": (f"until mkdir ~/lock; do sleep 1; done 2>&-; {CRASH_ONCE}", {}, False),
    "segment": (f'python -c "import _posixshmem, os; {SEGMENT}" && {CRASH_ONCE}', {}, True),
    "shm": (f"head -c 40000000 /dev/zero > /dev/shm/$OARLOCK_ATTEMPT && {CRASH_ONCE}", {}, True),
    "probes": (
        f"sleep 4; touch /dev/shm/ready; sleep 2; {CRASH_ONCE}",
        {
            "startupProbe": READY | {"failureThreshold": 100},
            "livenessProbe": READY | {"failureThreshold": 2},
        },
        False,
    ),
    "hook": (
        f"if {CRASH_ONCE}; then [ -e saved ]; elif [ $RANK = 0 ]; then sleep 600; else false; fi",
        {
            "lifecycle": {
                "preStop": {"exec": {"command": ["sh", "-c", "touch /data/saved; pkill sleep"]}}
            }
        },
        False,
    ),
    "secret": (
        "touch started; until [ -e corrected ]; do sleep 0.2; done; [ $TOKEN = right ]",
        {"envFrom": [{"secretRef": {"name": "token"}}]},
        False,
    ),
}


def job_of(name, folder, script, nodes=1, limit=1, **fields):
    """Its working directory is `folder`, which outlives its pods."""
    folder.mkdir(exist_ok=True)
    job = pytorch_job(name, nodes - 1, restart="OnFailure", backoffLimit=limit)
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        each["template"]["spec"]["volumes"] = [{"name": "data", "hostPath": {"path": str(folder)}}]
    for container in containers(job):
        container |= {"command": ["bash", "-c", script], "workingDir": "/data", **fields}
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return job


@pytest.mark.parametrize("agent", ["true", pytest.param("false", marks=pytest.mark.slow)])
def test_one_crash_costs_one_retry_whatever_it_leaves_behind(tenant, tmp_path, agent):
    jobs = {
        name: job_of(name, tmp_path / name, script, 1 + (name in ("hook", "probes")), **fields)
        for name, (script, fields, _) in CRASHES.items()
    }
    hopeless = job_of("hopeless", tmp_path / "hopeless", "exit 3")
    token = {"kind": "Secret", "metadata": {"name": "token"}, "stringData": {"TOKEN": "wrong"}}
    tenant.create(token)
    with operating(tenant):
        for job in (*jobs.values(), hopeless):
            tenant.create(annotated(job, agent=agent, stall_after="9s"))
        eventually((tmp_path / "secret/started").exists, 120)
        tenant.patch("secrets", "token", {"data": {"TOKEN": base64.b64encode(b"right").decode()}})
        (tmp_path / "secret/corrected").touch()

        for name, job in jobs.items():
            tenant.wait(job, 180, phase="Succeeded", retries=1)
            is_kept = "--- oarlock: attempt 1 ---" in tenant.log(f"{name}-master-0")
            assert is_kept == (CRASHES[name][2] and agent == "true"), name
        tenant.wait(hopeless, 60, phase="Failed", cause="RetriesUsedUp", retries=1)


SAVER = f"{PROGRAMS / 'saver.py'} 40"
LAUNCHERS = {
    "direct": f"exec python {SAVER}",
    "tee": f"set -o pipefail; python {SAVER} | tee -a log",
    "torchrun": f"exec torchrun --nproc-per-node 1 {SAVER}",
}


@pytest.mark.slow
def test_a_long_save_finishes_at_an_eviction_a_suspension_and_a_peers_crash(tenant, tmp_path):
    jobs = {}
    for launcher, event in itertools.product(LAUNCHERS, ("eviction", "suspension", "crash")):
        name = f"{launcher}-{event}"
        job = jobs[name] = job_of(name, tmp_path / name, LAUNCHERS[launcher], nodes=2)
        for each in job["spec"]["pytorchReplicaSpecs"].values():
            each["template"]["spec"]["terminationGracePeriodSeconds"] = 90
    with operating(tenant):
        for job in jobs.values():
            tenant.create(annotated(job, agent="true"))
        for name, job in jobs.items():
            for pod in (f"{name}-master-0", f"{name}-worker-0"):
                eventually(lambda pod=pod: "training" in tenant.log(pod), 300)
            if name.endswith("eviction"):
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
                eviction["metadata"] = {"name": f"{name}-master-0"}
                tenant.request("POST", "pods", f"{name}-master-0", "eviction", json=eviction)
            elif name.endswith("suspension"):
                tenant.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
            else:
                (tmp_path / name / "crash").touch()

        for name in jobs:
            eventually((tmp_path / name / "saved").exists, 120)
            assert eventually((tmp_path / name / "saved").read_text) == "after 1 signals", name


def test_a_probe_that_ends_with_its_container_takes_no_success_away(tenant, tmp_path):
    def probed(name, script, probe, **fields):
        timing = {"periodSeconds": 1, "timeoutSeconds": 600, "failureThreshold": 1}
        liveness = {"exec": {"command": ["sh", "-c", probe]}, **timing}
        return job_of(name, tmp_path / name, script, limit=0, livenessProbe=liveness, **fields)

    script = "trap 'exit 0' TERM; touch started; until [ -e end ]; do sleep 0.1; done"
    fails = "until [ -e started ]; do sleep 0.1; done; false"
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "touch end; sleep 600"]}}}
    # The kubelet acts on a probe before it sees the exit only once it is done with the pod's start.
    healthy = probed("healthy", script, "sleep 4; touch end; sleep 600")
    stopped = [probed("signal", script, fails), probed("hook", script, fails, lifecycle=hook)]
    with operating(tenant):
        for job in (healthy, *stopped):
            tenant.create(annotated(job, agent="true"))
        tenant.wait(healthy, 120, phase="Succeeded")
        for job in stopped:
            tenant.wait(job, 120, phase="Failed", saying="told to stop")


@pytest.mark.slow
def test_a_hang_is_named_and_ended_in_pods_too(tenant):
    job = hanging("gloo", "worker", hang_timeout="auto", stall_after="2s")
    with operating(tenant):
        tenant.create(job)
        said = f"Rank 3 (worker-0) is at {marked_line('worker')}"
        tenant.wait(job, 180, phase="Failed", cause="Stalled", saying=said)


@pytest.mark.slow
def test_a_rank_that_mpirun_has_started_in_a_worker_is_named(tenant):
    tenant.server.load_image("mpi.test/torch:1", environment("openmpi4"))
    roles = {"Launcher": role(1, container="mpi"), "Worker": role(2, container="mpi")}
    job = kubeflow_job("MPIJob", "train", roles, backoffLimit=0)
    launcher, worker = (each["template"]["spec"]["containers"][0] for each in roles.values())
    python = environment("pytorch") / "bin/python"
    script = (
        "mpirun --allow-run-as-root -n 2 -x MASTER_PORT=29500"
        " -x MASTER_ADDR=$$(mpirun --allow-run-as-root -n 1 hostname -i)"
        f" {python} {PROGRAMS / 'hangs.py'} gloo 1 lock"
    )
    launcher |= {"image": "mpi.test/torch:1", "command": ["sh", "-c", script]}
    worker["image"] = "mpi.test/torch:1"
    worker.pop("command", None)
    with operating(tenant):
        tenant.create(annotated(job, hang_timeout="auto", stall_after="2s"))
        said = f"Rank 1 (worker-1) is at {marked_line('lock')}"
        tenant.wait(job, 180, phase="Failed", saying=said)
