"""Each cause is produced for real. `oarlock why` names it, in the words of the job's status."""

import json

import pytest

from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, role
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet

SLEEP = "import time; time.sleep(600)"


def master(script=SLEEP, restart="Never", container=None, **pod_spec):
    spec = role(1, script, restart, terminationGracePeriodSeconds=1, **pod_spec)
    spec["template"]["spec"]["containers"][0] |= container or {}
    return spec


def init(script):
    return [
        {"name": "stage-data", "image": "python:3.11-slim", "command": ["python", "-c", script]}
    ]


def mounting(**source):
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    return master(container=mounts, volumes=[{"name": "data", **source}])


def job(name, roles, **run_policy):
    return kubeflow_job(
        "PyTorchJob", name, roles if "Master" in roles else {"Master": roles}, **run_policy
    )


HUGE = {"resources": {"requests": {"cpu": "5000"}}}
SMALL = {"resources": {"limits": {"memory": "64Mi"}}}
TOKEN = {"env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "t"}}}]}

# Each job, its cause, and words that the sentence must hold.
CAUSES = [
    (job("suspended", master(), suspend=True), "Suspended", ["suspended"]),
    (
        job("big", {"Master": master(), "Worker": master(container=HUGE) | {"replicas": 20}}),
        "Unschedulable",
        ["worker-0..19", "5000 cpu"],
    ),
    (
        job("image", master(container={"image": "absent.invalid/a:1"})),
        "ImagePull",
        ["absent.invalid/a:1"],
    ),
    (
        job("claim", mounting(persistentVolumeClaim={"claimName": "corpus"})),
        "MissingObject",
        ['"corpus"'],
    ),
    (
        job("config", mounting(configMap={"name": "recipe"})),
        "MissingObject",
        ['configmap "recipe"'],
    ),
    (
        job("secret-volume", mounting(secret={"secretName": "keys"})),
        "MissingObject",
        ['secret "keys"'],
    ),
    (job("secret", master(container=TOKEN)), "MissingObject", ['secret "hub"']),
    (
        job("slow-init", {"Master": master(initContainers=init(SLEEP)), "Worker": master()}),
        "InitContainerRunning",
        ["master-0: init container stage-data", "worker-0: held until master-0 has started"],
    ),
    (
        job("bad-init", master(initContainers=init("raise SystemExit('no such bucket')"))),
        "InitContainerFailed",
        ["stage-data", "no such bucket"],
    ),
    (
        job("memory", master("x = b'x' * 2**30", container=SMALL)),
        "OutOfMemory",
        ["master-0", "64Mi"],
    ),
    (job("crash", master("{}['lr']")), "Crashed", ["exit code 1", "KeyError: 'lr'"]),
    (
        job("typo", master(container={"command": ["pyton"]})),
        "Crashed",
        ["could not start", "pyton"],
    ),
    (job("looping", master("raise SystemExit(4)", "Always")), "CrashLoop", ["exit code 4"]),
    (
        job("deadline", master(), activeDeadlineSeconds=5),
        "DeadlineExceeded",
        ["activeDeadlineSeconds is 5"],
    ),
    (
        job("retries", master("raise SystemExit(3)", "OnFailure"), backoffLimit=1),
        "RetriesUsedUp",
        ["exit code 3", "backoffLimit is 1"],
    ),
]


@pytest.fixture(scope="module")
def troubled(_live):
    tenant = Tenant(*_live)
    for manifest, _, _ in CAUSES:
        tenant.create(manifest)
    yield tenant
    tenant.delete("namespaces", tenant.namespace)


def assert_explained(tenant, manifest, cause, words):
    for each in words:
        tenant.wait(manifest, 120, cause=cause, saying=each)

    def why_agrees():
        said = tenant.oarlock("why", manifest["metadata"]["name"], "-o", "json")
        diagnosis = json.loads(said.stdout)
        assert diagnosis["cause"] == cause and diagnosis["advice"]
        assert diagnosis["message"] == tenant.status(manifest)["conditions"][-1]["message"]
        return diagnosis

    return eventually(why_agrees)


@pytest.mark.parametrize(
    ("manifest", "cause", "words"), CAUSES, ids=[each[0]["metadata"]["name"] for each in CAUSES]
)
def test_why_names_the_cause(troubled, manifest, cause, words):
    assert_explained(troubled, manifest, cause, words)


def test_an_eviction_is_named_and_costs_no_retry(live):
    manifest = live.create(job("evicted", master(restart="OnFailure"), backoffLimit=0))
    live.wait(manifest, 60, phase="Running")
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": "evicted-master-0"},
    }
    assert live.request("POST", "pods", "evicted-master-0", "eviction", json=eviction).ok
    live.wait(manifest, 60, phase="Running", restarts=1, retries=0)
    diagnosis = assert_explained(live, manifest, "Training", [])
    assert [each["cause"] for each in diagnosis["attempts"]] == ["Evicted", "Training"]


def test_a_pod_that_will_not_go_is_named(live):
    manifest = job("stuck", master(restart="OnFailure"))
    template = manifest["spec"]["pytorchReplicaSpecs"]["Master"]["template"]
    template["metadata"] = {"finalizers": ["example.com/hold"]}
    live.wait(live.create(manifest), 60, phase="Running")
    live.delete("pods", "stuck-master-0")
    assert_explained(live, manifest, "StuckTerminating", ["stuck-master-0", "node-0"])
    live.edit(manifest, {"spec": {"runPolicy": {"suspend": True}}})
    live.patch("pods", "stuck-master-0", {"metadata": {"finalizers": None}})


def test_a_quota_that_admits_part_of_a_job_shows_on_it_until_it_is_raised(live):
    live.create(
        {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": 2}}}
    )
    eventually(lambda: live.get("resourcequotas", "team")["status"])
    manifest = live.create(job("quota", {"Master": master(), "Worker": master() | {"replicas": 2}}))
    assert_explained(live, manifest, "Quota", ["exceeded quota: team", "pods=2"])
    assert len(live.pods(manifest)) == 2
    live.patch("resourcequotas", "team", {"spec": {"hard": {"pods": 3}}})
    live.wait(manifest, 60, phase="Running", restarts=0)
