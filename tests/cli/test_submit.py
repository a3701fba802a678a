"""Shipping code and iterating, against a real API server."""

import asyncio
import random
import signal

import pytest

import oarlock as api
from oarlock.kube.api import Api
from tests.support.manifests import pytorch_job
from tests.support.project import write
from tests.support.waiting import eventually

COMMAND = ("--image", "mine", "--", "python", "train.py")


@pytest.fixture(autouse=True)
def _folder(tmp_path):
    write(tmp_path / "app", {"train.py": "", "table.bin": random.Random(0).randbytes(2_500_000)})


def owners(cluster):
    """For each of our Secrets, the UIDs of its owners."""
    secrets = cluster.list("secrets", "oarlock/carried").values()
    return [{o["uid"] for o in s["metadata"].get("ownerReferences", ())} for s in secrets]


def uids(cluster):
    return {job["metadata"]["uid"] for job in cluster.list("pytorchjobs").values()}


def with_settings(rate):
    job = pytorch_job(workers=0, backoffLimit=1)
    pod = job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    pod["containers"][0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    return job, head | {"data": {"lr": rate}}


def test_a_sweep_stores_one_copy_that_nobody_can_change(oarlock, cluster):
    for rate in (1, 2):
        oarlock("submit", "--code", "app", "-e", f"LR={rate}", *COMMAND)
    assert len(uids(cluster)) == 2
    assert owners(cluster) == [uids(cluster)] * 3
    assert all(secret["immutable"] for secret in cluster.list("secrets").values())


def test_a_variable_that_is_passed_on_is_in_a_secret_that_the_job_owns(
    oarlock, cluster, monkeypatch
):
    monkeypatch.setenv("TOKEN", "hunter2")
    oarlock("submit", "-e", "TOKEN", *COMMAND)
    assert "hunter2" not in str(cluster.list("pytorchjobs"))
    assert [s["data"] for s in cluster.list("secrets").values()] == [{"TOKEN": "aHVudGVyMg=="}]
    assert owners(cluster) == [uids(cluster)]


def test_a_missing_secret_and_claim_are_named_and_nothing_is_stored(oarlock, cluster):
    flags = "--code", "app", "--secret", "hub", "--volume", "data:/data"
    *_, secret, claim = oarlock("submit", *flags, *COMMAND, exits=2).err.splitlines()
    assert '--secret: there is no Secret "hub"' in secret
    assert f"kubectl create secret generic hub -n {cluster.namespace}" in secret
    assert '--volume: there is no PersistentVolumeClaim "data"' in claim
    assert "kubectl get pvc" in claim
    assert not uids(cluster)
    assert not owners(cluster)


@pytest.mark.parametrize("at", ["Secret", "PyTorchJob"])
def test_an_interrupted_submission_leaves_a_whole_job_or_nothing(oarlock, cluster, monkeypatch, at):
    create, pressed = Api.create, []

    async def press_ctrl_c(self, resource, *args, dry_run=False):
        stored = await create(self, resource, *args, dry_run=dry_run)
        if resource.kind == at and not dry_run and not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))
            await asyncio.sleep(0)
        return stored

    monkeypatch.setattr(Api, "create", press_ctrl_c)
    said = oarlock("submit", "--code", "app", *COMMAND, exits=130)
    if at == "Secret":
        assert (uids(cluster), owners(cluster)) == (set(), [])
    else:
        assert "goes on" in said.err
        assert owners(cluster) == [uids(cluster)] * 3


def test_a_replacement_takes_over_the_name_and_the_code(oarlock, cluster):
    words = "submit", "--replace", "--code", "app", *COMMAND
    assert oarlock(*words).out == "pytorchjob/train created\n"
    first = uids(cluster)
    assert "--replace" in oarlock("submit", "--name", "train", *COMMAND, exits=1).err
    oarlock("submit", "--replace", "--volume", "none:/data", *COMMAND, exits=2)
    assert uids(cluster) == first
    assert oarlock(*words).out == "pytorchjob/train replaced\n"
    assert uids(cluster).isdisjoint(first)
    assert owners(cluster) == [uids(cluster)] * 3


def test_one_submission_does_not_change_the_configmap_of_another(oarlock, cluster, save):
    oarlock("submit", save(*with_settings("0.001")))
    said = oarlock("submit", save(*with_settings("0.5")), "--name", "copy", exits=1)
    assert "ConfigMap settings would change under pytorchjob/train" in said.err
    assert cluster.get("configmaps", "settings")["data"] == {"lr": "0.001"}
    assert list(cluster.list("pytorchjobs")) == ["train"]
    oarlock("submit", "job.yaml", "--replace")
    oarlock("submit", "job.yaml", "--name", "copy")
    assert cluster.get("configmaps", "settings")["data"] == {"lr": "0.5"}


def test_a_job_that_would_retry_for_ever_gets_a_warning(oarlock, cluster, save):
    assert "retry for ever" in oarlock("submit", save(pytorch_job("a"))).err
    for job in (pytorch_job("b", backoffLimit=2), pytorch_job("c", restart="Never")):
        assert oarlock("submit", save(job)).err == ""


def test_advice_speaks_in_flags(oarlock, cluster):
    oarlock("submit", "--name", "big", "--memory", "1Gi", *COMMAND)
    cluster.finish("big-master-0", code=137, reason="OOMKilled")
    oarlock("wait", "big", "--for", "Failed")
    why = oarlock("why", "big").out
    assert "Raise --memory" in why
    assert "--max-restarts allows none" in why


def test_exec_says_why_there_is_no_shell_to_open(oarlock, cluster):
    cluster.create(pytorch_job())
    assert "master-0 of pytorchjob/train is not running" in oarlock("exec", "train", exits=1).err
    assert "has no ps-0" in oarlock("exec", "train", "--replica", "ps-0", exits=1).err


def test_the_api_takes_the_flags_lists_jobs_and_shows_them_as_html(cluster):
    job = api.command_job(["python", "train.py"], image="mine")
    first = api.submit(job, name="a", code="app", env={"LR": "1"})
    api.submit(job, name="b", memory="1Gi")
    assert [found.name for found in api.jobs()] == ["a", "b"]
    assert len(owners(cluster)) == 3
    cluster.finish("a-master-0", code=1, log="ValueError: <script>")
    eventually(lambda: first.status().finished)
    for shown in (api.jobs(), first, first.status(), first.why()):
        assert "Failed" in shown._repr_html_()
        assert "ValueError: &lt;script&gt;" in shown._repr_html_()
    with pytest.raises(TypeError, match="'volume'"):
        api.submit(job, volume="data:/data")
