"""What cannot run here is refused, and what cannot be honoured is named."""

from pathlib import Path

import pytest

from oarlock.model.problem import InvalidJob
from tests.support.local import (
    Trial,
    pytorch_job,
    role,
    shell,
    source,
    task,
    variables,
    volcano_job,
)

MASTER = "spec.pytorchReplicaSpecs.Master.template.spec"
WORKER = "spec.pytorchReplicaSpecs.Worker.template.spec"
SCRIPTS = source("ConfigMap", "scripts", data={"run.sh": "#!/bin/sh\ncat /data/run.sh"})
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}


def refusal(job, *companions, **options):
    with pytest.raises(InvalidJob) as refused:
        Trial(job, *companions, **options)
    return {problem.field: problem.message for problem in refused.value.problems}


def test_every_problem_is_refused_by_its_field_and_nothing_is_created(tmp_path):
    needy = shell(
        "",
        command=["no-such-trainer"],
        workingDir="/no/such/folder",
        env=variables(A="1", B={"configMapKeyRef": {"name": "scripts", "key": "rate"}}),
        envFrom=[{"secretRef": {"name": "token"}}],
        **MOUNT,
    )
    job = pytorch_job(
        role({"name": "pytorch", "image": "trainer", "args": ["--fast"]}),
        role(needy, replicas=3, volumes=[{"name": "data", "configMap": {"name": "data"}}]),
    )
    remedies = {
        f"{MASTER}.containers[0].command": "entrypoint is unknown",
        f"{WORKER}.volumes[0].configMap": 'ConfigMap "data" is not in the files given',
        f"{WORKER}.containers[0].envFrom[0]": 'Secret "token" is not in the files given',
        f"{WORKER}.containers[0].env[1].valueFrom": 'no key "rate": add it, or use one of run.sh',
        f"{WORKER}.containers[0].workingDir": "--map /no/such/folder=PATH",
        f"{WORKER}.containers[0].command[0]": "is not on PATH",
    }

    problems = refusal(job, SCRIPTS)

    assert problems.keys() == remedies.keys()
    assert [field for field, words in remedies.items() if words not in problems[field]] == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("/opt/image/train", "--map"),
        ("./plain", "chmod +x"),
        ("python train.py", "each word an item"),
        ("/data/run.sh", "defaultMode"),
        ("/data/other.sh", "not among the files of volume data"),
    ],
)
def test_a_command_that_cannot_start_is_refused_with_its_remedy(command, remedy):
    Path("plain").touch()
    job = volcano_job(task("a", shell("true")), task("b", shell("", command=[command], **MOUNT)))
    volumes = [{"name": "data", "configMap": {"name": "scripts"}}]
    job["spec"]["tasks"][1]["template"]["spec"]["volumes"] = volumes

    assert remedy in refusal(job, SCRIPTS)["spec.tasks[1].template.spec.containers[0].command[0]"]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"data": {"key": "not base64!"}}, "is not base64"),
        ({"stringData": {"key": 7}}, "is not a string"),
        ({"stringData": {"../key": "x"}}, "has a bad key"),
        ({"data": ["key"]}, "is not a mapping"),
        ({"metadata": {"name": "token", "namespace": "other"}}, "of namespace team is not in"),
    ],
)
def test_a_secret_that_a_cluster_would_not_serve_is_refused(body, fault):
    job = pytorch_job(role(shell("true", envFrom=[{"secretRef": {"name": "token"}}])))
    job["metadata"]["namespace"] = "team"

    [message] = refusal(job, source("Secret", "token", **body)).values()

    assert fault in message


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"folder": Path()}, "it is not empty"),
        ({"folder": Path("file/run")}, "not a folder that you can write to"),
        ({"path_map": {"/data": Path("absent")}}, "absent does not exist"),
        ({"path_map": {"data": Path()}}, "must be absolute"),
    ],
)
def test_options_that_cannot_work_are_refused(options, fault):
    Path("file").touch()

    assert fault in refusal(pytorch_job(role(shell("true"))), **options)[""]


def test_a_sub_path_may_not_lead_out_of_its_volume():
    mount = {"name": "data", "mountPath": "/data", "subPathExpr": "$(PART)"}
    container = shell("true", env=variables(PART="../other"), volumeMounts=[mount])
    job = pytorch_job(role(container, volumes=[{"name": "data", "emptyDir": {}}]))

    assert "leads out" in refusal(job)[f"{MASTER}.containers[0].volumeMounts[0]"]


def test_more_replicas_than_open_files_are_refused(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (256, 256))

    assert "ulimit -n" in refusal(pytorch_job(worker=role(shell("true"), replicas=200)))["spec"]


async def test_each_field_that_cannot_be_honoured_is_named_once():
    container = shell(
        "true /data",
        args=["--host=job-master-0", "--master_port=23456", "/opt/image/train.py"],
        livenessProbe={"exec": {"command": ["false"]}},
        lifecycle={"preStop": {"exec": {"command": ["true"]}}},
        **MOUNT,
    )
    pod = role(
        container,
        securityContext={"runAsUser": 0},
        nodeSelector={"pool": "gpu"},
        volumes=[{"name": "data", "nfs": {"server": "files", "path": "/"}}],
    )

    trial = (await Trial(pytorch_job(pod, pod))).assert_succeeded()

    named = [each.removeprefix(MASTER).split(" (and 1 more): ") for each in trial.warnings]
    assert [(field, " ".join(words.split()[:2])) for field, words in named] == [
        (".securityContext.runAsUser", "runAsUser is"),
        (".volumes[0].nfs", "this nfs"),
        (".containers[0].livenessProbe", "livenessProbe is"),
        (".containers[0].lifecycle", "lifecycle is"),
        (".containers[0].args", "job-master-0 resolves"),
        (".containers[0].args", "port 23456"),
        (".containers[0]", "/opt/image/train.py is"),
    ]


@pytest.mark.parametrize(
    ("script", "volume"),
    [("true", {"emptyDir": {}}), ("true /data/run.sh", {"configMap": {"name": "scripts"}})],
    ids=["never passed", "spelled out in a script"],
)
async def test_a_mount_path_that_cannot_be_rewritten_is_named(script, volume):
    job = pytorch_job(role(shell(script, **MOUNT), volumes=[{"name": "data", **volume}]))

    [warning] = (await Trial(job, SCRIPTS)).warnings

    assert warning.startswith(f"{MASTER}.containers[0].volumeMounts[0]: /data is replaced only")


async def test_a_claim_that_the_files_do_not_create_is_said_to_be_empty():
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "imagenet"}}
    job = pytorch_job(role(shell("true /data", **MOUNT), volumes=[claim]))

    [warning] = (await Trial(job)).warnings

    assert "claim imagenet starts empty" in warning
    assert (await Trial(job, source("PersistentVolumeClaim", "imagenet"))).warnings == []


async def test_lightgbms_single_port_is_named():
    pod = role(shell("true lightgbm", "xgboost"))
    job = pytorch_job() | {"kind": "XGBoostJob"}
    job["spec"] = {"xgbReplicaSpecs": {"Master": pod, "Worker": pod | {"replicas": 2}}}

    [warning] = (await Trial(job)).warnings

    assert "WORKER_PORT" in warning


async def test_a_kinds_own_caveats_are_named():
    tasks = task("a", shell("true")), task("b", shell("true"), restart="OnFailure")

    (ssh,) = (await Trial(volcano_job(*tasks, plugins={"ssh": [], "svc": []}))).warnings

    assert ssh.startswith("spec.plugins.ssh")


def test_an_init_container_with_only_a_missing_env_from_is_refused():
    fetch = shell("true", envFrom=[{"secretRef": {"name": "token"}}]) | {"name": "fetch"}
    job = pytorch_job(role(shell("true"), initContainers=[fetch]))

    assert list(refusal(job)) == [f"{MASTER}.initContainers[0].envFrom[0]"]
