"""What we add to pods fits air-gapped clusters, CRI-O, OpenShift and the topology manager."""

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.cluster import ClusterConfig
from oarlock.model.podspec import every_container, pod_requests
from oarlock.model.replica import Replica
from oarlock.pods.build import Builder
from tests.lifecycle.bench import Bench
from tests.support.manifests import IMAGE, kubeflow_job, pytorch_job, role, volcano_job
from tests.support.waiting import eventually

JOBS = [
    pytorch_job(),
    kubeflow_job("TFJob", "train", {"PS": 1, "Worker": 2}),
    kubeflow_job("MPIJob", "train", {"Launcher": 1, "Worker": 1}),
    volcano_job(plugins={"pytorch": []}),
]


def annotated(manifest, **settings):
    annotations = {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def made(manifest, kind="Pod", **config):
    builder = Builder(kind_of(manifest).load(manifest), ClusterConfig(**config))
    return [obj for obj in builder.everything() if obj["kind"] == kind]


def images(manifest):
    return {c["image"] for pod in made(manifest) for c in every_container(pod["spec"])}


def restricted():
    worker = role(2, container="tensorflow", securityContext={"runAsNonRoot": True})
    worker["template"]["spec"]["containers"][0] |= {
        "securityContext": {"runAsGroup": 1000},
        "resources": {"limits": {"cpu": 8, "memory": "32Gi", "nvidia.com/gpu": 1}},
    }
    return kubeflow_job("TFJob", "restricted", {"Worker": worker})


@pytest.mark.parametrize("manifest", JOBS)
def test_every_image_that_we_add_names_its_registry(manifest):
    added = images(manifest) - {IMAGE}
    assert added and all("." in image.partition("/")[0] and "/" in image for image in added)


@pytest.mark.parametrize("wait", ["own", "none"])
@pytest.mark.parametrize("manifest", JOBS)
def test_a_job_can_do_with_no_image_but_its_own(manifest, wait):
    assert images(annotated(manifest, wait_image=wait, kubectl_image="own")) == {IMAGE}


def test_a_user_is_named_only_where_the_platform_chooses_none(cluster):
    (gate,) = made(restricted())[0]["spec"]["initContainers"]
    assert "runAsUser" not in gate["securityContext"]
    assert gate["securityContext"]["runAsGroup"] == 1000
    pod = cluster.pods(cluster.create(restricted()), 2)["restricted-worker-0"]
    assert pod["spec"]["initContainers"][0]["securityContext"]["runAsUser"] == 65534


def test_the_gate_pins_no_cores_and_keeps_the_pods_requests_and_class(cluster):
    pod = cluster.pods(cluster.create(restricted()), 2)["restricted-worker-0"]
    assert pod["spec"]["initContainers"][0]["resources"]["limits"]["cpu"] == "7999m"
    assert (pod_requests(pod["spec"])["cpu"], pod["status"]["qosClass"]) == (8, "Guaranteed")


def test_an_unplaced_worker_does_not_hold_a_parameter_server_job():
    job = Bench(kubeflow_job("TFJob", "partial", {"PS": 1, "Worker": 3})).settle()
    job.change("ps-0", "worker-0", "worker-1", node="node-1", address="::1")
    assert not any(pod.held for pod in job.pods.values())


def test_a_server_is_deleted_if_a_quota_refuses_to_stop_it(cluster):
    job = cluster.create(kubeflow_job("TFJob", "scoped", {"PS": 1, "Worker": 1}))
    cluster.start(*cluster.pods(job, 2))
    spec = {"scopes": ["Terminating"], "hard": {"pods": "0"}}
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "bound"}, "spec": spec})
    usage = {"hard": spec["hard"], "used": {"pods": "0"}}
    cluster.patch("resourcequotas", "bound", {"status": usage}, "status")
    stop = '{"spec": {"activeDeadlineSeconds": 1}}'
    trial = "patch", "pod/scoped-ps-0", "--dry-run=server", "-p", stop
    eventually(lambda: "exceeded quota" in cluster.kubectl(*trial, check=False).stderr)
    cluster.finish("scoped-worker-0")
    cluster.wait(job, phase="Succeeded")
    assert list(cluster.pods(job, 1)) == ["scoped-worker-0"]


@pytest.mark.parametrize("manifest", JOBS)
def test_a_network_policy_selects_and_admits_just_the_jobs_own_pods(manifest):
    manifest = annotated(manifest, network_policy="true")
    spec = made(manifest, "NetworkPolicy")[0]["spec"]
    assert spec["ingress"] == [{"from": [{"podSelector": spec["podSelector"]}]}]
    selector = spec["podSelector"]["matchLabels"].items()
    assert all(selector <= pod["metadata"]["labels"].items() for pod in made(manifest))
    namesake = kubeflow_job("JAXJob", "train", {"Worker": 1})
    other = Builder(kind_of(namesake).load(namesake)).pod(Replica("worker", 0), 0)
    assert not selector <= other["metadata"]["labels"].items()


def test_the_operator_makes_the_policy_and_removes_it_with_the_annotation(cluster):
    job = cluster.create(annotated(pytorch_job(), network_policy="true"))
    cluster.pods(job, 3)
    assert list(cluster.list("networkpolicies")) == ["train-pytorchjob"]
    cluster.edit(job, {"metadata": {"annotations": None}})
    eventually(lambda: not cluster.list("networkpolicies"))
