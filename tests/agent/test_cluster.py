"""Agents in pods on a real kubelet, under an operator that runs beside the node."""

import json
import signal
import time

import pytest

from oarlock.install.manifests import LEASE_NAME, manifests
from oarlock.kinds.registry import KINDS
from oarlock.manifest.writer import to_yaml
from testbed.environments import environment
from testbed.package import as_in_the_image
from tests.agent.jobs import annotated, containers, training
from tests.release.recorded import last_source
from tests.support.manifests import pytorch_job
from tests.support.node import kill, operating
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubelet, pytest.mark.timeout(900)]

# It runs until a file in its pod says how to end.
OBEDIENT = """
import os, socket, sys, time
master = os.environ["MASTER_ADDR"]
print("attempt", os.environ["OARLOCK_ATTEMPT"], socket.gethostbyname(master), master)
while not os.path.exists("/dev/shm/code"):
    time.sleep(0.1)
code = int(open("/dev/shm/code").read())
os.remove("/dev/shm/code")
sys.exit(code)
"""


def obedient(workers=1, **settings):
    job = pytorch_job(workers=workers, script=OBEDIENT, restart="OnFailure")
    return annotated(job, agent="true", stall_after="10m", **settings)


def end(tenant, pod, code):
    script = f"echo {code} > /dev/shm/new; mv /dev/shm/new /dev/shm/code"
    tenant.kubectl("exec", pod, "--", "sh", "-c", script)


def uids(tenant, job):
    return {name: pod["metadata"]["uid"] for name, pod in tenant.pods(job).items()}


def ranks_with_stacks(tenant):
    asked = tenant.oarlock("stacks", "train", "-o", "json")
    assert asked.returncode == 0, asked.stderr
    return sorted(rank for stack in json.loads(asked.stdout)["stacks"] for rank in stack["ranks"])


def await_attempt(tenant, job, attempt):
    for pod in ("train-master-0", "train-worker-0"):
        eventually(lambda pod=pod: f"\nattempt {attempt} " in f"\n{tenant.log(pod)}", 120)
    return tenant.wait(job, 60, phase="Running", attempt=attempt)


def test_restricted_pods_restart_in_place_and_show_their_stacks(tenant):
    level = "pod-security.kubernetes.io/enforce=restricted"
    tenant.kubectl("label", f"namespace/{tenant.namespace}", level)
    job = obedient()
    for container in containers(job):
        container["securityContext"] = {
            "runAsNonRoot": True,
            "runAsUser": 1000,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container["command"][0] = "/usr/bin/python3"  # This user may not read ours.
    with operating(tenant):
        tenant.create(job)
        await_attempt(tenant, job, 0)
        before, master = uids(tenant, job), tenant.get("pods", "train-master-0")["status"]["podIP"]
        assert f"attempt 0 {master} {master}" in tenant.log("train-worker-0")

        end(tenant, "train-worker-0", 3)
        (crash,) = await_attempt(tenant, job, 1)["oarlock"]["setbacks"]
        assert (crash["replica"], crash["exitCode"]) == ("worker-0", 3)
        tenant.pods(job, count=2, attempt=1)

        assert ranks_with_stacks(tenant) == [0, 1]
        assert uids(tenant, job) == before
        assert tenant.oarlock("restart", "train").stdout == "pytorchjob/train restarting\n"
        await_attempt(tenant, job, 2)
        assert not set(uids(tenant, job).values()) & set(before.values())
        for pod in before:
            end(tenant, pod, 0)
        tenant.wait(job, 60, phase="Succeeded", restarts=2, retries=1)


def test_a_job_of_the_last_release_keeps_its_pods_and_agents_and_restarts_in_place(
    tenant, tmp_path
):
    with operating(tenant, PYTHONPATH=str(last_source(tmp_path))):
        tenant.create(job := obedient())
        await_attempt(tenant, job, 0)
        assert ranks_with_stacks(tenant) == [0, 1]
    before = uids(tenant, job)

    with operating(tenant):
        # The agents find the new operator by themselves, and answer it.
        eventually(lambda: ranks_with_stacks(tenant) == [0, 1], 120)
        tenant.wait(job, phase="Running", restarts=0)
        end(tenant, "train-worker-0", 3)
        (crash,) = await_attempt(tenant, job, 1)["oarlock"]["setbacks"]
        assert (crash["replica"], crash["exitCode"]) == ("worker-0", 3)
        assert uids(tenant, job) == before
        for pod in before:
            end(tenant, pod, 0)
        tenant.wait(job, 60, phase="Succeeded", restarts=1, retries=1)


@pytest.mark.slow
def test_a_crash_while_the_operator_is_away_costs_one_retry(tenant):
    job = obedient()
    with operating(tenant):
        tenant.create(job)
        await_attempt(tenant, job, 0)
        tenant.oarlock("stacks", "train", check=True)  # So both agents are heard.
        before = uids(tenant, job)
    end(tenant, "train-worker-0", 3)
    with operating(tenant):
        assert await_attempt(tenant, job, 1)["oarlock"]["retries"] == 1
        assert uids(tenant, job) == before


@pytest.mark.slow
def test_a_killed_agent_costs_one_retry_and_its_own_pod(tenant):
    job = obedient()
    with operating(tenant):
        tenant.create(job)
        await_attempt(tenant, job, 0)
        tenant.oarlock("stacks", "train", check=True)  # So both agents are heard.
        before = uids(tenant, job)
        kill(tenant.get("pods", "train-master-0"))
        assert await_attempt(tenant, job, 1)["oarlock"]["retries"] == 1
        assert {pod for pod, uid in uids(tenant, job).items() if uid == before[pod]} == {
            "train-worker-0"
        }
        master = tenant.get("pods", "train-master-0")["status"]["podIP"]
        assert f"attempt 1 {master} train-master-0" in tenant.log("train-worker-0")


@pytest.mark.slow
def test_auto_restarts_no_healthy_job_whose_operator_was_away(tenant):
    job = training("/dev/shm", nodes=2, steps=100_000, hang_timeout="auto", stall_after="3s")

    def step():
        return tenant.status(job).get("oarlock", {}).get("training", {}).get("step", 0)

    with operating(tenant) as operator:
        tenant.create(job)
        eventually(step, 180)
        operator.process.send_signal(signal.SIGSTOP)
        time.sleep(15)  # The pause itself is what is tested.
        operator.process.send_signal(signal.SIGCONT)
        tenant.oarlock("stacks", "train", check=True)
    time.sleep(15)
    with operating(tenant):
        before = step()
        eventually(lambda: step() > before, 180)
        tenant.wait(job, cause="Training", restarts=0)
    assert "Stalled" not in tenant.events(job)


@pytest.mark.slow
def test_agents_that_cannot_reach_the_operator_fall_back_on_new_pods(tenant):
    job = obedient()
    with operating(tenant, "--agent-bind-address=127.0.0.1:8444"):
        tenant.create(job)
        await_attempt(tenant, job, 0)
        tenant.wait(job, 60, saying="The agent of master-0, worker-0 is not heard")
        before = uids(tenant, job)
        end(tenant, "train-worker-0", 3)
        assert await_attempt(tenant, job, 1)["oarlock"]["retries"] == 1
        assert not set(uids(tenant, job).values()) & set(before.values())


@pytest.mark.slow
def test_an_image_with_no_python_runs_as_before(tenant):
    job = annotated(pytorch_job(workers=1), agent="true")
    for container in containers(job):
        container |= {"image": "alpine:3.10", "command": ["sh", "-c", "echo fine"]}
    with operating(tenant):
        tenant.create(job)
        tenant.wait(job, 120, phase="Succeeded", retries=0, withoutAgent=True)
    assert tenant.log("train-worker-0") == "fine\n"


@pytest.mark.slow
def test_agents_follow_a_change_of_leader_in_a_shipped_one_namespace_install(tenant, tmp_path):
    image, venv = "oarlock.test/oarlock:1", as_in_the_image(tmp_path)
    tenant.server.load_self_contained_image(image, venv, environment("python"), user="65532")
    install = manifests(image=image, namespace=tenant.namespace, one_namespace=True, kinds=KINDS)
    tenant.server.kubectl("apply", "-f", "-", input=to_yaml(install))
    tenant.kubectl("rollout", "status", "deployment/oarlock", "--timeout=200s")
    tenant.create(job := obedient())
    await_attempt(tenant, job, 0)
    tenant.oarlock("stacks", "train", check=True)
    before = uids(tenant, job)

    holder = tenant.kubectl("get", "lease", LEASE_NAME, "-o=jsonpath={.spec.holderIdentity}").stdout
    kill(tenant.get("pods", holder.partition("_")[0]))
    end(tenant, "train-worker-0", 3)

    assert await_attempt(tenant, job, 1)["oarlock"]["retries"] == 1
    assert uids(tenant, job) == before
