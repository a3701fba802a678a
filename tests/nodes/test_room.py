"""Jobs that compete for devices, with no gang scheduler."""

import random

import pytest

from testbed.further_node import set_capacity
from tests.support.nodes import PATIENCE, causes
from tests.support.operator import Operator
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(600)]


def placed(site, job):
    return [pod for pod in site.pods(job).values() if pod["spec"].get("nodeName")]


def test_a_lone_job_keeps_its_pods_and_a_deadlock_ends_even_under_a_new_operator(site):
    site.offer(node_1=1)
    older = site.job("first", devices=1, env={"STEPS": 2})
    # The scheduler is kept from its worker for a while, so that the other job gets a device.
    worker = older["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
    worker["schedulingGates"] = [{"name": "example.com/later"}]
    older = site.create(older)
    (kept,) = eventually(lambda: placed(site, older), PATIENCE)
    site.offer(node_2=1)
    younger = site.create(site.job("second", devices=1, env={"STEPS": 2}))
    eventually(lambda: placed(site, younger), PATIENCE)
    site.reach(younger, cause="Unschedulable", saying=f"no node has room for 1 {site.device}")

    site.operator.kill()
    site.patch("pods", "first-worker-0", {"spec": {"schedulingGates": None}})
    with Operator(site.server, f"--namespace={site.namespace}"):
        first, second = site.finish(older, younger)
    assert site.get("pods", "first-master-0")["metadata"]["uid"] == kept["metadata"]["uid"]
    assert (causes(first), causes(second), second["retries"]) == ([], [("PartlyPlaced", None)], 0)
    assert f"pytorchjob/{site.namespace}/first needs the room" in second["setbacks"][0]["message"]


@pytest.mark.slow
def test_a_restarting_job_keeps_its_devices_from_one_that_waits(site):
    site.offer(node_1=1, node_2=1)
    running = site.create(site.job("running", devices=1))
    site.training(running)
    waiting = site.create(site.job("waiting", devices=1))
    site.reach(waiting, cause="Unschedulable")
    for attempt in (1, 2, 3):
        site.tell(running, f"crash-{attempt % 2}")
        site.training(running, attempt=attempt)
        site.reach(waiting, cause="Unschedulable")
    assert site.finish(running, waiting)[1]["retries"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(5))
def test_three_jobs_on_room_for_one_all_finish_with_crashes_among_them(site, batch):
    """Twenty rounds, four at a time. Each has a device of its own."""
    chance, jobs = random.Random(batch), []
    for round_ in range(4):
        site.device = f"example.com/{site.namespace}-{round_}"
        for node in chance.sample(sorted(site.nodes), 2):
            set_capacity(site.server, node, site.device, 1)
        trio = [site.job(f"job-{round_}{name}", devices=1, env={"STEPS": 3}) for name in "abc"]
        for job in chance.sample(trio, 2):
            site.tell(job, f"crash-{chance.randrange(2)}")
        jobs += map(site.create, trio)
    records = [site.wait(job, 500, phase="Succeeded")["oarlock"] for job in jobs]
    assert sum(record["retries"] for record in records) == 8
    assert not [job for job in jobs if site.overlaps(job)]
