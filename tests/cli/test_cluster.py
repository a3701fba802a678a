"""The cluster commands, against a real API server and the real operator."""

import signal
import socket

import pytest
import yaml

from tests.support.manifests import kubeflow_job, pytorch_job, volcano_job

SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def rows(table):
    header, *lines = (line.split() for line in table.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def read_until(stream, words):
    assert any(words in line for line in stream), f"it ended without saying {words}"


def test_submit_applies_the_other_objects_first(oarlock, cluster, save):
    out = oarlock("submit", save(pytorch_job(), SETTINGS | {"data": {"lr": "1"}})).out
    assert out == "configmap/settings applied\npytorchjob/train created\n"
    oarlock("submit", "-f", save(pytorch_job("next"), SETTINGS | {"data": {"lr": "2"}}))
    assert cluster.get("configmaps", "settings")["data"] == {"lr": "2"}


@pytest.mark.parametrize(
    ("culprit", "fault"),
    [
        (pytorch_job("Bad"), "metadata.name"),
        (SETTINGS | {"metadata": {"name": "Bad"}}, "the cluster refuses it"),
        (SETTINGS | {"metadata": {"name": "typo"}, "date": {}}, "date"),
        (SETTINGS | {"kind": "ConfigMop"}, "has no ConfigMop"),
    ],
)
def test_nothing_is_stored_if_anything_is_invalid(oarlock, cluster, save, culprit, fault):
    said = oarlock("submit", save(SETTINGS, pytorch_job(), culprit), exits=2)
    assert said.err.startswith("job.yaml:")
    assert fault in said.err
    assert not cluster.get("configmaps", "settings")
    assert not cluster.list("pytorchjobs")


def test_a_job_that_exists_is_left_alone_with_its_files(oarlock, cluster, save):
    cluster.create(pytorch_job())
    assert "already exists" in oarlock("submit", save(SETTINGS, pytorch_job()), exits=1).err
    assert not cluster.get("configmaps", "settings")


def test_a_namespace_must_exist_or_come_with_the_job(oarlock, cluster, save):
    name = f"{cluster.namespace}-new"
    job = pytorch_job(namespace=name, suspend=True)
    assert f"kubectl create namespace {name}" in oarlock("submit", save(job), exits=1).err
    oarlock(
        "submit", save(job, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    )
    assert [row["NAME"] for row in rows(oarlock("get", "-n", name).out)] == ["train"]


def test_a_command_can_be_submitted_twice(oarlock, cluster):
    for _ in range(2):
        oarlock("submit", "--image", "mine", "--", "python", "train.py")
    assert [name[:6] for name in cluster.list("pytorchjobs")] == ["train-", "train-"]


def test_what_get_prints_can_be_submitted_again(oarlock, cluster, save):
    job = pytorch_job()
    cluster.create(job)
    cluster.wait(job, phase="Created")
    exported = save(yaml.safe_load(oarlock("get", "train", "-o", "yaml").out))
    assert oarlock("delete", "-f", exported).out == "pytorchjob/train deleted\n"
    assert oarlock("submit", exported).out == "pytorchjob/train created\n"


def test_get_lists_every_kind_in_one_table(oarlock, cluster):
    assert "no jobs in namespace" in oarlock("get").err
    jobs = [pytorch_job("a", 1), kubeflow_job("TFJob", "b", {"Worker": 3}, suspend=True)]
    for job in (*jobs, volcano_job("c")):
        cluster.create(job)
    cluster.start("a-master-0", "a-worker-0")
    cluster.wait(jobs[0], phase="Running")
    cluster.wait(jobs[1], phase="Suspended")
    table = oarlock("get").out
    assert [(r["NAME"], r["KIND"], r["PHASE"], r["RUNNING"]) for r in rows(table)] == [
        ("a", "PyTorchJob", "Running", "2/2"),
        ("b", "TFJob", "Suspended", "0/3"),
        ("c", "VolcanoJob", "Created", "0/3"),
    ]
    assert [row["NAME"] for row in rows(oarlock("get", "tfjobs").out)] == ["b"]
    assert len(oarlock("get", "-o", "json").json()["items"]) == 3
    assert "All 2 replicas are running." in oarlock("get", "pytorchjob", "a", "-o", "wide").out
    everywhere = rows(oarlock("get", "-A", "-n", "default").out)
    assert sum(row["NAMESPACE"] == cluster.namespace for row in everywhere) == 3


def test_get_watch_prints_each_change(cluster, spawn):
    cluster.create(pytorch_job(workers=0))
    watch = spawn("get", "--watch")
    read_until(watch.stdout, "Created")
    cluster.start("train-master-0")
    read_until(watch.stdout, "Running")
    cluster.delete("pytorchjobs", "train")
    read_until(watch.stdout, "Deleted")
    watch.send_signal(signal.SIGINT)
    assert (watch.wait(), watch.stderr.read()) == (130, "")


def test_a_name_that_two_kinds_share_must_be_qualified(oarlock, cluster):
    cluster.create(pytorch_job())
    cluster.create(volcano_job())
    assert "pytorchjob/train or vcjob/train" in oarlock("delete", "train", exits=1).err
    oarlock("delete", "vcjob/train")
    assert (list(cluster.list("pytorchjobs")), cluster.list("jobs")) == (["train"], {})


@pytest.mark.parametrize("job", [pytorch_job(), volcano_job()], ids=["kubeflow", "volcano"])
def test_suspend_frees_the_pods_and_resume_brings_them_back(oarlock, cluster, job):
    cluster.create(job)
    cluster.pods(job, 3)
    oarlock("suspend", "train")
    oarlock("wait", "train", "--for", "suspended", "--timeout", "30s")
    cluster.pods(job, 0)
    assert "oarlock resume train" in oarlock("why", "train").out
    oarlock("resume", "train")
    assert len(cluster.pods(job, 3)) == 3


def test_wait_ends_with_the_job_or_the_time(oarlock, cluster):
    cluster.create(pytorch_job("good", 0))
    cluster.create(pytorch_job("bad", 0, restart="Never"))
    assert "still Created after 0.2 s" in oarlock("wait", "good", "--timeout", "0.2", exits=1).err
    cluster.finish("bad-master-0", code=3)
    assert "exit code 3" in oarlock("wait", "good", "bad", exits=1).err
    cluster.finish("good-master-0")
    assert oarlock("wait", "good", "--for=condition=Succeeded").out == "pytorchjob/good succeeded\n"
    assert "has succeeded, so it cannot be suspended" in oarlock("suspend", "good", exits=1).err


def test_submit_wait_ends_in_the_first_failure(cluster, spawn, save):
    submit = spawn("submit", "--wait", save(pytorch_job(workers=1, restart="Never")))
    cluster.start("train-master-0", "train-worker-0")
    cluster.finish("train-worker-0", code=1, log="step 7\nValueError: bad")
    out = submit.stdout.read()
    assert "worker-0 failed with exit code 1" in out
    assert "  step 7\n" in out
    assert submit.wait() == 1


def test_interrupting_submit_wait_leaves_the_job(cluster, spawn, save):
    submit = spawn("submit", "--wait", save(pytorch_job()))
    read_until(submit.stdout, "created")
    submit.send_signal(signal.SIGINT)
    assert "goes on" in submit.stderr.read()
    assert submit.wait() == 130
    assert cluster.get("pytorchjobs", "train")


def test_submit_wait_notices_that_the_job_was_deleted(cluster, spawn, save):
    submit = spawn("submit", "--wait", save(pytorch_job()))
    read_until(submit.stdout, "created")
    cluster.delete("pytorchjobs", "train")
    assert "has been deleted" in submit.stderr.read()
    assert submit.wait() == 1


@pytest.mark.parametrize("flags", [[], ["-f"]])
def test_logs_falls_back_on_the_status_when_the_pods_are_gone(oarlock, cluster, flags):
    job = pytorch_job(workers=0, restart="Never", cleanPodPolicy="All")
    cluster.create(job)
    cluster.finish("train-master-0", code=1, log="step 7\nValueError: bad")
    cluster.wait(job, phase="Failed")
    cluster.pods(job, 0)
    said = oarlock("logs", "train", *flags)
    assert said.out == "master-0 | step 7\nmaster-0 | ValueError: bad\n"
    assert "is gone" in said.err


def test_an_unknown_job_gets_the_nearest_name(oarlock, cluster):
    cluster.create(pytorch_job(suspend=True))
    (line,) = oarlock("logs", "trian", exits=1).err.splitlines()
    assert line.endswith(f'no job "trian" in namespace {cluster.namespace}: did you mean train?')
    assert "did you mean pytorchjob/train?" in oarlock("why", "tfjob/train", exits=1).err
    assert "the kinds are" in oarlock("why", "torch/train", exits=1).err


def test_a_role_that_covers_one_kind_is_enough_and_a_denial_is_explained(oarlock, cluster, aim):
    cluster.create(pytorch_job(suspend=True))
    for command in (
        "serviceaccount me",
        "role reader --verb=get,list --resource=pytorchjobs",
        f"rolebinding reader --role=reader --serviceaccount={cluster.namespace}:me",
    ):
        cluster.kubectl("create", *command.split())
    aim(cluster.server, cluster.namespace, cluster.kubectl("create", "token", "me").stdout.strip())
    assert "train" in oarlock("get").out
    assert "may not list pods" in oarlock("why", "train").out
    for words in (["delete", "train"], ["get", "-n", "default"]):
        denial, advice = oarlock(*words, exits=1).err.splitlines()
        assert denial.startswith("oarlock: denied: pytorchjobs")
        assert "administrator" in advice


def test_a_missing_crd_gets_the_command_that_installs_it(oarlock, apiserver, aim, save):
    aim(apiserver)
    job = save(pytorch_job(backoffLimit=1))
    for words in (["submit", job], ["why", "pytorchjob/train"], ["get"]):
        fault, advice = oarlock(*words, exits=1).err.splitlines()
        assert "has no PyTorchJob CRD" in fault or "has no CRDs" in fault
        assert "oarlock manifests" in advice


def test_an_unreachable_cluster_is_named(oarlock, cluster, aim):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        aim(cluster.server, url=url)
        fault, _ = oarlock("get", exits=1).err.splitlines()
    assert f"cannot reach the Kubernetes API server at {url}" in fault


def test_no_kubeconfig_takes_one_line(oarlock):
    (line,) = oarlock("get", exits=1).err.splitlines()
    assert "no kubeconfig" in line
