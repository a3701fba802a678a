"""A job's accelerator-hours."""

import pytest

from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job


def running(limits):
    job = pytorch_job(workers=1, restart="OnFailure")
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0]["resources"] = {"limits": limits}
    return Bench(job).start()


def hours(bench):
    return bench.state.usage.until(bench.now) / 3600 if bench.state.usage else None


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"nvidia.com/gpu": 8, "rdma/hca": 1}, 16),
        ({"google.com/tpu": 4}, 8),
        ({"habana.ai/gaudi": 8}, 16),
        ({"aws.amazon.com/neuron": 1, "vpc.amazonaws.com/efa": 8}, 2),
        ({"huawei.com/Ascend910": 2}, 4),
        ({"example.com/licence": 1, "cpu": 4}, None),
    ],
)
def test_accelerators_of_any_make_count(limits, expected):
    assert hours(running(limits).wait(3600)) == expected


def test_the_hours_of_earlier_attempts_are_kept():
    bench = running({"nvidia.com/gpu": 1}).wait(3600)

    bench.exit("worker-0", code=137).reap().start().wait(3600)
    assert (bench.state.attempt, hours(bench)) == (1, 4)

    bench.suspend().reap().wait(7200).suspend(False).start().wait(3600)
    bench.exit("master-0", "worker-0").wait(7200)
    assert (bench.state.phase, hours(bench)) == ("Succeeded", 6)
