"""What the operator makes of Node objects, on a real API server with the test as their kubelet."""

import asyncio
import time

import pytest

from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.resources import PODS
from oarlock.model.text import format_time
from oarlock.operator.placement import gangs
from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually_async

CARD = "example.com/card"


@pytest.fixture
def node_name(tenant):
    status = {"allocatable": {CARD: "8"}}
    tenant.create({"kind": "Node", "metadata": {"name": tenant.namespace}, "status": status})
    yield tenant.namespace
    tenant.delete("nodes", tenant.namespace)


def test_a_silent_node_wakes_a_job_whose_pod_was_never_ready(tenant, operate, node_name):
    with operate():
        job = tenant.create(pytorch_job(workers=0))
        tenant.bind(*tenant.pods(job, 1), node_name)
        tenant.wait(job, saying="has not reported on it yet")
        silent = {
            "type": "Ready",
            "status": "Unknown",
            "lastTransitionTime": format_time(time.time()),
        }
        tenant.patch("nodes", node_name, {"status": {"conditions": [silent]}}, "status")
        tenant.wait(job, cause="NodeUnreachable", saying=f"Node {node_name}, which has master-0")


async def test_a_waiting_gang_lists_the_clusters_pods_once(tenant, node_name, monkeypatch):
    monkeypatch.setattr(gangs, "SURVEY_SECONDS", 0.05)
    container = {"name": "main", "image": "any", "resources": {"limits": {CARD: 3}}}
    spec = {"nodeName": node_name, "containers": [container]}
    async with Api(await load_credentials(str(tenant.server.kubeconfig))) as api:
        listed, pages = [], api.pages
        monkeypatch.setattr(api, "pages", lambda *a, **k: listed.append(a[0]) or pages(*a, **k))
        capacity = gangs.Capacity(api)
        surveying = asyncio.create_task(capacity.run())

        async def free(count):
            await eventually_async(
                lambda: (capacity.latest() or {}).get(CARD, gangs.Room()).free == count
            )

        await free(8)
        tenant.create({"kind": "Pod", "metadata": {"name": "other"}, "spec": spec})
        await free(5)
        tenant.finish("other")
        await free(8)
        surveying.cancel()
        await asyncio.wait([surveying])
    assert listed.count(PODS) == 1
