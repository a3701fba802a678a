"""Nodes that are up, and bad for a job."""

import pytest

from tests.support.nodes import causes

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(600)]


def test_a_rank_that_always_crashes_on_one_node_succeeds_elsewhere_by_the_third_attempt(site):
    job = site.job("train", ("node-1", "node-2"), env={"STEPS": 2})
    site.tell(job, "sick-node-2")
    record = site.reach(site.create(job), phase="Succeeded", attempt=2)
    assert causes(record) == [("Crashed", "node-2")] * 2
    assert "The last 2 failures were on the node node-2" in site.oarlock("why", "train").stdout


def test_a_vendors_health_signal_moves_the_job_at_no_cost(site):
    job = site.create(site.job("train", ("node-1", "node-3"), backoffLimit=0))
    assert site.training(job) == ("node-1", "node-3")
    patch = '{"status": {"conditions": [{"type": "AcceleratedHardwareReady", %s}]}}'
    set_condition = ("patch", "node/node-3", "--subresource=status", "-p")
    site.kubectl(*set_condition, patch % '"status": "False", "reason": "NvidiaXID79Error"')
    try:
        assert "node-3" not in site.training(job, attempt=1)
    finally:
        site.kubectl(*set_condition, patch % '"$patch": "delete"')
    (record,) = site.finish(job)
    assert causes(record) == [("NodeUnhealthy", "node-3")]
    assert "NvidiaXID79Error" in record["setbacks"][0]["message"]
