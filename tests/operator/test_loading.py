"""What the operator makes of a manifest that the commands would refuse, or that needs another."""

import asyncio

import pytest

from oarlock.install.flags import parse_flags
from oarlock.kinds.kind import MissingReference, ObjectReference
from oarlock.kinds.kubeflow.kind import KubeflowKind
from oarlock.kinds.registry import kind_of
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.operator.main import _operate
from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually


def warnings(cluster):
    events = cluster.list("events").values()
    return " ".join(event["message"] for event in events if event["reason"] == "ManifestWarning")


def test_a_doubtful_pod_field_is_a_warning_and_the_job_runs(cluster):
    job = pytorch_job(workers=0)
    container = job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["comand"] = ["train"]
    cluster.create(job)
    cluster.start(*cluster.pods(job, count=1))
    cluster.wait(job, phase="Running")
    eventually(lambda: "did you mean command?" in warnings(cluster))


def test_a_doubt_that_the_server_shares_fails_the_job_before_anything_is_made(cluster):
    job = pytorch_job(workers=1)
    container = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    container["resources"] = {"requests": {"nvidia.com/gpu": 1}}
    cluster.create(job)
    cluster.wait(job, phase="Failed", cause="Invalid", saying="resources.limits")
    assert not cluster.pods(job) and not cluster.list("services")


def test_an_unknown_annotation_does_not_hold_a_running_job(cluster):
    cluster.create(job := pytorch_job(workers=1))
    cluster.start(*cluster.pods(job, count=2))
    cluster.wait(job, phase="Running")
    cluster.edit(job, {"metadata": {"annotations": {"oarlock/from-a-later-release": "yes"}}})
    eventually(lambda: "oarlock/from-a-later-release" in warnings(cluster))
    cluster.finish("train-worker-0", code=1)
    cluster.wait(job, phase="Restarting", attempt=1)


@pytest.fixture
def needs_a_config_map(monkeypatch):
    reference = ObjectReference(CONFIG_MAPS, "runtime", ("spec", "runtimeRef"))
    monkeypatch.setattr(KubeflowKind, "references", lambda kind, manifest: [reference])


def test_a_kind_finds_the_object_that_it_names_among_the_others(needs_a_config_map):
    job, runtime = pytorch_job(), {"kind": "ConfigMap", "metadata": {"name": "runtime"}}
    assert kind_of(job).load(job, others=[runtime]).job.name == "train"
    with pytest.raises(
        MissingReference, match=r'spec\.runtimeRef: there is no ConfigMap "runtime"'
    ):
        kind_of(job).load(job, others=[runtime | {"kind": "Secret"}])


async def test_a_job_waits_for_the_object_that_it_names(tenant, needs_a_config_map):
    def scenario():
        tenant.create(job := pytorch_job())
        tenant.wait(job, phase="Created", cause="MissingObject", saying='ConfigMap "runtime"')
        assert not tenant.pods(job)
        tenant.create({"kind": "ConfigMap", "metadata": {"name": "runtime"}})
        assert tenant.pods(job, count=3)

    where = [f"--kubeconfig={tenant.server.kubeconfig}", f"--namespace={tenant.namespace}"]
    silent = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
    operator = asyncio.create_task(_operate(parse_flags([*where, *silent])))
    try:
        await asyncio.to_thread(scenario)
    finally:
        operator.cancel()
        await asyncio.wait([operator])
