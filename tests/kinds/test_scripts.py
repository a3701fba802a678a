"""What a manifest says must never become shell code in a script that we generate."""

import subprocess

import pytest

from oarlock.frameworks.mpi import KUBECTL
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from tests.kinds.built import Built, load
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job

HOSTILE = ["a;echo x", "$(echo x)", "`echo x`", "a'b\"c", "a\necho x", "a b", "-x\n"]


def mpi_job(name="j", **spec):
    return kubeflow_job("MPIJob", name, {"Launcher": 1, "Worker": 11}, spec=spec)


def sh(script, *arguments):
    command = ["sh", "-c", script, "sh", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def kubexec(folder, container, *arguments):
    """The arguments that kubectl gets."""
    kubectl = folder / "kubectl"
    kubectl.write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
    kubectl.chmod(0o755)
    script = Built(mpi_job(mainContainer=container)).one("ConfigMap")["data"]["kubexec.sh"]
    return sh(script.replace(KUBECTL, str(kubectl)), *arguments).split("\0")[:-1]


@pytest.mark.parametrize("text", HOSTILE)
def test_kubexec_passes_each_word_on_as_it_is(text, tmp_path):
    passed = kubexec(tmp_path, text, f"p{text}", "orted", text)
    assert passed == [
        "exec",
        "--container",
        text,
        f"p{text}",
        "--",
        "/bin/sh",
        "-c",
        f"orted {text}",
    ]


@pytest.mark.parametrize(
    "call", ["-x pod", "-o BatchMode=yes -qp22 pod", "-n -l root pod -p 22", "-- root@pod"]
)
def test_kubexec_skips_the_options_of_ssh(call, tmp_path):
    passed = kubexec(tmp_path, "c", *call.split(), "orted", "-o", "x")
    assert passed[3:] == ["pod", "--", "/bin/sh", "-c", "orted -o x"]


def test_discover_hosts_lists_the_running_workers():
    running = [Replica("worker", 2), Replica("worker", 10), Replica("launcher", 0)]
    builder = Built(mpi_job(slotsPerWorker=2)).builder
    (config,) = (o.body for o in builder.objects(running=running) if o.body["kind"] == "ConfigMap")
    assert sh(config["data"]["discover_hosts.sh"]) == "j-worker-10:2\nj-worker-2:2\n"


def _with_wait_image(text):
    manifest = pytorch_job()
    manifest["metadata"]["annotations"] = {"oarlock/wait-image": text}
    return manifest


def _with_pod_field(field):
    def build(text):
        (only := task("a"))["template"]["spec"][field] = text
        return volcano_job(tasks=[only], plugins={"ssh": []})

    return build


@pytest.mark.parametrize("text", HOSTILE)
@pytest.mark.parametrize(
    "build",
    [
        pytorch_job,
        mpi_job,
        volcano_job,
        lambda text: pytorch_job(namespace=text),
        lambda text: volcano_job(tasks=[task(text)]),
        lambda text: volcano_job(plugins={"pytorch": [f"--wait-master-timeout={text}"]}),
        _with_wait_image,
        _with_pod_field("hostname"),
        _with_pod_field("subdomain"),
    ],
)
def test_what_reaches_a_script_or_a_host_list_unquoted_must_be_a_plain_name(build, text):
    with pytest.raises(InvalidJob):
        load(build(text))
