"""Each example, unchanged, with its real framework and the cluster's own names."""

import pytest

from testbed.environments import environment
from tests.support.examples import LAUNCHES, assert_one_model_resumed, assert_results, launched_with
from tests.support.node import EXAMPLES, apply, job_in, kill
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet


def optional(*values):
    return pytest.param(*values, marks=pytest.mark.frameworks)


@pytest.mark.parametrize(
    ("example", "framework"),
    [
        ("volcano-pytorch", "pytorch"),
        ("mpi", "openmpi4"),
        optional("pytorch-elastic", "pytorch"),
        optional("mpi", "openmpi5"),
        optional("tensorflow", "tensorflow"),
        optional("tensorflow-ps", "tensorflow"),
        optional("jax", "jax"),
        optional("xgboost", "xgboost"),
        optional("paddle", "paddle"),
        optional("mxnet", "mxnet"),
        optional("byteps", "byteps"),
    ],
)
def test_the_example_succeeds(live, example, framework):
    job = apply(live, EXAMPLES / f"{example}.yaml", environment(framework))
    live.wait(job, 240, phase="Succeeded", restarts=0)
    assert_results(example, "".join(map(live.log, live.pods(job))))


@pytest.mark.frameworks
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("example", "program"), LAUNCHES.values(), ids=LAUNCHES)
def test_a_library_trains_one_model_and_resumes_after_a_kill(live, example, program):
    manifest = EXAMPLES / f"{example}.yaml"
    live.server.load_images_of(manifest, environment("huggingface"))
    live.kubectl("apply", "-f", "-", input=launched_with(manifest, program))
    job = job_in(manifest)

    eventually(lambda: "step 20 done" in live.log(f"{example}-worker-1"), 300)
    kill(live.get("pods", f"{example}-worker-1"))

    ours = live.wait(job, 300, phase="Succeeded", cause="Completed", retries=1)["oarlock"]
    assert [setback["replica"] for setback in ours["setbacks"]] == ["worker-1"]
    assert_one_model_resumed("".join(map(live.log, live.pods(job))))


def test_an_elastic_job_goes_on_without_a_worker_and_grows_when_scaled(live):
    manifest = EXAMPLES / "pytorch-elastic.yaml"
    live.server.load_images_of(manifest)
    endless = manifest.read_text().replace('value: "50"', 'value: "100000"')
    live.kubectl("apply", "-f", "-", input=endless)
    job = job_in(manifest)

    def trains_on(worker, world):
        return eventually(lambda: f"world={world}" in live.log(f"elastic-worker-{worker}"), 150)

    trains_on(2, world=3)
    before = {name: pod["metadata"]["uid"] for name, pod in live.pods(job).items()}
    kill(live.get("pods", "elastic-worker-2"))
    live.wait(job, 60, phase="Running", restarts=1)
    live.kubectl("scale", "pytorchjob/elastic", "--replicas=4")
    trains_on(3, world=4)

    after = {name: pod["metadata"]["uid"] for name, pod in live.pods(job).items()}
    assert [name for name in before if before[name] != after[name]] == ["elastic-worker-2"]
    live.wait(job, phase="Running", restarts=1)
    live.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
