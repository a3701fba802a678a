"""One container's log holds several attempts when the agent restarts its command in place."""

from types import SimpleNamespace

import pytest

from oarlock.agent.protocol import ATTEMPT_MARK, CONFIG_VARIABLE
from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.read.logs import Selection
from oarlock.model.events import Notice
from oarlock.model.replica import Replica
from oarlock.pods.build import Builder
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

LOG = ["a", "b", ATTEMPT_MARK.format(1), "c", "d", ATTEMPT_MARK.format(2), "e"]


async def logs(*_, tail, **__):
    for second, line in list(enumerate(LOG))[-(tail or len(LOG)) :]:
        yield f"2026-01-01T00:00:0{second}.000000000Z {line}\n".encode()


@pytest.fixture
def reader():
    bench = Bench(pytorch_job(workers=0, restart="OnFailure"))
    pod = Builder(bench.kind.load(bench.manifest)).pod(Replica("master", 0), 0, None)
    for _ in range(2):
        bench.start().exit("master-0", code=1).reap().wait(5)
    pod["metadata"] |= {"uid": "1", "namespace": "default"}
    pod["metadata"]["labels"]["oarlock/attempt"] = "2"
    pod["spec"]["containers"][0]["env"].append({"name": CONFIG_VARIABLE, "value": "{}"})
    running = {"name": "pytorch", "containerID": "c", "state": {"running": {}}}
    pod["status"] = {"phase": "Running", "containerStatuses": [running]}

    async def pods(_):
        return [pod]

    return ClusterReader(SimpleNamespace(api=SimpleNamespace(logs=logs), pods=pods), bench.manifest)


@pytest.mark.parametrize(
    ("wanted", "lines"),
    [
        ({"attempt": 0}, [(0, "a"), (0, "b")]),
        ({"previous": True, "tail": 1}, [(1, "d")]),
        ({"attempt": 2, "tail": 5}, [(2, "e")]),
        ({}, list(zip([0, 0, 1, 1, 1, 2, 2], LOG, strict=True))),
    ],
)
async def test_each_line_belongs_to_the_attempt_of_the_mark_before_it(reader, wanted, lines):
    events = [event async for event in reader.events(Selection(**wanted), follow=False)]

    assert not any(isinstance(event, Notice) for event in events)
    assert [(event.attempt, event.text) for event in events] == lines
