"""TrainJobs and JobSets on a real API server."""

import pytest
import yaml

from tests.support.replicated import jobset, patch, replicated, runtime, trainjob
from tests.support.waiting import eventually


def test_a_trainjob_waits_for_its_runtime_and_then_keeps_its_own_copy(cluster):
    job = cluster.create(trainjob(1, "own"))
    cluster.wait(job, phase="Created", cause="MissingObject", saying='TrainingRuntime "own"')
    cluster.create(runtime())
    cluster.start(*cluster.pods(job, count=1))
    cluster.wait(job, phase="Running")

    cluster.delete("trainingruntimes", "own")
    cluster.edit(job, {"spec": {"suspend": True}})
    cluster.pods(job, count=0)
    selector = {"pool": "spot"}
    patches = [patch("kueue.x-k8s.io/manager", nodeSelector=selector)]
    cluster.edit(job, {"spec": {"suspend": False, "runtimePatches": patches}})
    assert cluster.pods(job, count=1)["train-node-0-0"]["spec"]["nodeSelector"] == selector
    cluster.finish("train-node-0-0")
    status = cluster.wait(job, phase="Succeeded")
    assert [condition["type"] for condition in status["conditions"]] == ["Complete"]


def test_the_server_stores_the_defaults_that_kueue_reads(cluster):
    spec = cluster.create(trainjob(suspend=True))["spec"]
    assert spec["managedBy"] == "trainer.kubeflow.org/trainjob-controller"
    defaults = {"apiGroup": "trainer.kubeflow.org", "kind": "ClusterTrainingRuntime"}
    assert spec["runtimeRef"] == {"name": "torch-distributed", **defaults}
    stored = cluster.create(runtime(policy={"mpi": {}}))["spec"]
    assert stored["template"]["spec"]["replicatedJobs"][0]["replicas"] == 1
    assert stored["mlPolicy"]["mpi"]["runLauncherAsNode"] is False
    with pytest.raises(AssertionError, match="cannot be changed"):
        cluster.edit(trainjob(), {"spec": {"runtimeRef": {"name": "other"}}})


def test_the_server_keeps_kueue_from_erasing_a_jobs_overrides(cluster):
    kueue = "kueue.x-k8s.io/manager"
    overrides = [{"targetJobs": [{"name": "node"}], "spec": {"nodeSelector": {"a": "b"}}}]
    job = trainjob(
        suspend=True, podTemplateOverrides=overrides, runtimePatches=[{"manager": kueue}]
    )
    cluster.create(job)
    with pytest.raises(AssertionError, match="Kueue would erase podTemplateOverrides"):
        cluster.edit(
            job, {"spec": {"podTemplateOverrides": None, "runtimePatches": [patch(kueue)]}}
        )
    cluster.edit(job, {"spec": {"podTemplateOverrides": None}})  # Its author may.


def test_the_server_accepts_the_stock_runtimes(cluster):
    printed = cluster.oarlock("manifests", "--runtimes", check=True).stdout
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", "-", input=printed).stdout
    assert "/torch-distributed created" in applied and applied.count("created") == 8


def test_a_patch_for_an_unknown_job_fails_the_trainjob(cluster):
    job = cluster.create(trainjob(runtimePatches=[patch(job="worker")]))
    status = cluster.wait(job, phase="Failed", cause="Invalid", saying='"worker" is not')
    assert status["conditions"][0]["type"] == "Failed"


def test_the_commands_serve_a_trainjob_whose_runtime_is_on_the_cluster(cluster):
    text = yaml.safe_dump(job := trainjob(2, "own"))
    assert 'no TrainingRuntime "own"' in cluster.oarlock("submit", "-", input=text).stderr
    cluster.create(runtime())
    submitted = cluster.oarlock("submit", "-", "-e", "A=1", input=text)
    assert submitted.returncode == 0, submitted.stderr
    cluster.start(*cluster.pods(job, count=2))
    cluster.wait(job, phase="Running")
    assert "2/2" in cluster.oarlock("get", "train").stdout
    assert cluster.oarlock("suspend", "trainjob/train").returncode == 0
    cluster.wait(job, phase="Suspended")


def test_a_jobset_makes_its_claims_reports_a_restart_and_expires(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    templates = [{"metadata": {"name": "kept"}, "spec": spec}]
    claims = [{"templates": templates, "retentionPolicy": {"whenDeleted": "Retain"}}]
    job = jobset(replicated("a", replicas=2), volumeClaimPolicies=claims, ttlSecondsAfterFinished=0)
    cluster.start(*cluster.pods(cluster.create(job), count=2))
    cluster.wait(job, phase="Running")
    cluster.finish("train-a-1-0", code=3)
    status = cluster.wait(job, phase="Restarting", saying="a-1-0")
    assert (status["restarts"], status["conditions"][0]["type"]) == (1, "RestartingJobSet")
    cluster.finish(*cluster.pods(job, count=2, attempt=1))
    eventually(lambda: cluster.get("jobsets", "train") is None)
    assert "ownerReferences" not in cluster.get("persistentvolumeclaims", "kept-train")["metadata"]
