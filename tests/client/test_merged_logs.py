"""The logs of a cluster job, from a stand-in for the kubelets."""

import asyncio
import tracemalloc
from types import SimpleNamespace

from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.read.logs import Selection
from oarlock.kinds.registry import kind_of
from oarlock.pods.build import Builder
from tests.support.manifests import pytorch_job

WIDTH = 1000


def events(replicas, lines_each):
    """The replicas take turns to print the numbers from 0, in lines of WIDTH characters."""
    job = pytorch_job(workers=replicas, master=False)
    job["metadata"] |= {"uid": "1", "namespace": "default"}
    workload = kind_of(job).load(job)
    made = [Builder(workload).pod(replica, 0) for replica in workload.job.replicas]
    running = {"name": "pytorch", "containerID": "c", "state": {"running": {}}}
    for pod in made:
        pod["metadata"] |= {"uid": pod["metadata"]["name"], "namespace": "default"}
        pod["status"] = {"phase": "Running", "containerStatuses": [running]}

    async def pods(_):
        return made

    async def logs(_, pod, *__, **___):
        yield b"the kubelet's own words have no stamp\n"
        for number in range(int(pod.rpartition("-")[2]), replicas * lines_each, replicas):
            yield f"2026-01-01T00:00:00.{number:09}Z {number:{WIDTH}}\n".encode()
            await asyncio.sleep(0)

    cluster = SimpleNamespace(api=SimpleNamespace(logs=logs), pods=pods)
    return ClusterReader(cluster, job).events(Selection(), follow=False)


async def test_more_logs_than_are_read_at_once_are_merged_by_time():
    assert [int(event.text) async for event in events(40, 120)] == list(range(40 * 120))


async def test_a_long_log_is_not_held_in_memory():
    stream = events(4, 5000)
    tracemalloc.start()
    try:
        shown = sum([len(event.text) async for event in stream])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert shown == 4 * 5000 * WIDTH
    assert peak < shown / 4
