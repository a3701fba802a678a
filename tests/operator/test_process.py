"""Starting, stopping, and what the operator says when it cannot."""

import json
import signal
import subprocess
import sys

import pytest

from oarlock.install.flags import parse_flags
from oarlock.install.manifests import LEASE_NAME
from oarlock.kinds.crd import crd, crds_of
from oarlock.kinds.registry import KINDS, kind_named
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, volcano_job
from tests.support.operator import Operator, install_rbac, kubeconfig_with
from tests.support.waiting import eventually


def test_upstreams_flags_are_taken_in_gos_syntax():
    options = parse_flags(
        [
            *("-leader-elect=true", "--leader-election-id", "mine", "-enable-scheme", "TFJOB"),
            *("--enable-scheme=pytorchjob", "--controller-threads=4", "--kube-api-qps=20"),
            *("--kube-api-burst", "40", "--metrics-bind-address=0", "--zap-devel=false"),
            *("--health-probe-bind-address=127.0.0.1:9", "--webhook-server-port=9443"),
            *("--webhook-service-name=a", "--webhook-secret-name=b", "--zap-encoder=console"),
            *("--zap-log-level=2", "--zap-stacktrace-level=panic", "--zap-time-encoding=epoch"),
            *("--pytorch-init-container-image=busybox", "--pytorch-init-container-max-tries=7"),
            *("--mpi-kubectl-delivery-image=kubectl", "--namespace", "team"),
        ]
    )
    assert [kind.name for kind in options.required_kinds] == ["TFJob", "PyTorchJob"]
    assert (options.leader_elect, options.lease_name, options.namespace) == (True, "mine", "team")
    assert (options.workers, options.qps, options.burst) == (4, 20, 40)
    assert (options.metrics_address, options.probe_address) == (None, ("127.0.0.1", 9))
    assert (options.log_format, options.log_level) == ("text", "debug")
    assert options.defaults.wait_image == "busybox"
    assert (options.config.init_max_tries, options.defaults.kubectl_image) == (7, "kubectl")


def test_by_default_it_is_concurrent_unthrottled_and_leaves_volcano_jobs_alone():
    options = parse_flags([])
    assert options.workers > 8 and options.qps is None
    assert kind_named("vcjob") not in (*options.required_kinds, *options.optional_kinds)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--enable-scheme=torchjob", "none of PyTorchJob"),
        ("--finish-grace=5", '"90s"'),
        ("--controller-threads=0", "from 1"),
        ("--metrics-bind-address=8080", "HOST:PORT"),
    ],
)
def test_a_bad_flag_gets_its_remedy(flag, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_flags([flag])
    assert words in capsys.readouterr().err


def test_upstreams_template_file_replaces_the_wait_container(tenant, operate, tmp_path):
    template = tmp_path / "initContainer.yaml"
    template.write_text(
        "- name: init-pytorch\n  image: {{.InitContainerImage}}\n"
        "  args: ['{{ .MasterAddr }}', '{{.MaxTries}}']\n"
    )
    with operate(f"--pytorch-init-container-template-file={template}"):
        pods = tenant.pods(tenant.create(pytorch_job(workers=1)), 2)
    (init,) = pods["train-worker-0"]["spec"]["initContainers"]
    assert (init["image"], init["args"]) == (
        "docker.io/library/alpine:3.10",
        ["train-master-0", "100"],
    )
    assert "initContainers" not in pods["train-master-0"]["spec"]


def test_a_template_that_cannot_be_rendered_stops_the_start(tmp_path, capsys):
    template = tmp_path / "initContainer.yaml"
    template.write_text("- image: {{.Image}}")
    with pytest.raises(SystemExit):
        parse_flags([f"--pytorch-init-container-template-file={template}"])
    assert f"{template}: {{{{.Image}}}} is not supported" in capsys.readouterr().err


def test_sigterm_ends_it_cleanly_and_frees_the_lease(tenant, operate):
    with operate("--leader-elect", f"--leader-election-namespace={tenant.namespace}") as operator:
        eventually(lambda: operator.metric("oarlock_leader"))
        assert operator.get("/healthz") == "ok"
        operator.process.send_signal(signal.SIGTERM)
        assert operator.process.wait(30) == 0
    assert not tenant.get("leases", LEASE_NAME)["spec"].get("holderIdentity")
    assert {each["level"] for each in operator.lines()} == {"info"}


def test_a_leader_whose_lease_is_taken_exits(tenant, operate):
    with operate("--leader-elect", f"--leader-election-namespace={tenant.namespace}") as operator:
        eventually(lambda: operator.metric("oarlock_leader"))
        tenant.patch("leases", LEASE_NAME, {"spec": {"holderIdentity": "rival"}})
        assert "rival holds it" in operator.last_words()


def test_the_rbac_for_one_namespace_is_enough_and_a_rotated_token_is_picked_up(
    tenant, operate, tmp_path
):
    install_rbac(tenant, one_namespace=True)
    token_file = tmp_path / "token"

    def rotate(name):
        """A token that is bound to a Secret dies with it."""
        tenant.create({"kind": "Secret", "metadata": {"name": name}})
        bound = "--bound-object-kind=Secret", f"--bound-object-name={name}"
        token_file.write_text(tenant.kubectl("create", "token", "oarlock", *bound).stdout.strip())
        return token_file.read_text()

    first = rotate("first")
    kubeconfig = kubeconfig_with(tenant.server, tmp_path, {"tokenFile": str(token_file)})
    with operate(kubeconfig=kubeconfig):
        tenant.pods(tenant.create(pytorch_job("before")), 3)
        rotate("second")
        tenant.delete("secrets", "first")
        eventually(
            lambda: tenant.kubectl(f"--token={first}", "get", "pods", check=False).returncode,
            interval=1,
        )
        tenant.pods(tenant.create(pytorch_job("after")), 3)
        job = tenant.create(volcano_job("plugins", plugins={"mpi": []}))
        tenant.wait(job, cause="GangNotAdmitted")
        assert "plugins-ssh" in tenant.list("secrets")


def test_a_missing_right_is_named_at_start(tenant, operate, tmp_path):
    token = install_rbac(tenant, one_namespace=True, kinds=[kind_named("tfjob")])
    kubeconfig = kubeconfig_with(tenant.server, tmp_path, {"token": token})
    words = operate("--enable-scheme=mpijob", kubeconfig=kubeconfig).last_words()
    assert "create, get pods/exec" in words and "oarlock manifests" in words


def test_a_missing_or_pruning_crd_is_named_at_start(apiserver):
    assert "oarlock manifests --crds" in Operator(apiserver).last_words()

    older = crd(kind_named("jaxjob"))
    schema = older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["status"]["properties"]["oarlock"]
    asked_for = crds_of([kind for kind in KINDS if kind.opt_in])
    crds = {"apiVersion": "v1", "kind": "List", "items": [older, *asked_for]}
    apiserver.kubectl("apply", "-f", "-", input=json.dumps(crds))
    apiserver.wait_for_crds()
    try:
        assert "jaxjobs.kubeflow.org would prune" in Operator(apiserver).last_words()
        words = Operator(apiserver, "--gang-scheduler-name=volcano").last_words()
        assert "podgroups.scheduling.volcano.sh is missing" in words
    finally:
        apiserver.kubectl("delete", "-f", "-", input=json.dumps(crds))


def test_a_crd_that_is_replaced_holds_only_its_own_kind_until_it_is_mended(unserved):
    def install(definition):
        unserved.kubectl("apply", "-f", "-", input=json.dumps(definition))

    def prunes():
        probe = {"status": {"oarlock": {"version": 2}}}
        return "oarlock" not in other.patch("jaxjobs", "probe", probe, "status").get("status", {})

    ours, upstreams = crd(kind_named("jaxjob")), crd(kind_named("jaxjob"))
    schema = upstreams["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["status"]["properties"]["oarlock"]
    tenant, other = Tenant(unserved), Tenant(unserved)
    other.create(kubeflow_job("JAXJob", "probe", {"Worker": 1}))
    with Operator(unserved, f"--namespace={tenant.namespace}"):
        try:
            install(upstreams)
            eventually(prunes)
            held = tenant.create(kubeflow_job("JAXJob", "held", {"Worker": 1}))
            eventually(lambda: "StatusPruned" in tenant.events(held))
            tenant.wait(tenant.create(pytorch_job()), phase="Created")
        finally:
            install(ours)
        tenant.wait(held, phase="Created")
    other.delete("jaxjobs", "probe")


def test_text_logs_take_in_libraries_and_warnings_and_carry_no_escapes():
    program = """
import logging, structlog, warnings
from oarlock.operator.main import configure_logs
configure_logs("text", "info")
structlog.contextvars.bind_contextvars(job="a/b")
structlog.get_logger().info("two\\nlines \\x1b[31mred")
logging.getLogger("aiohttp").error("from a library")
warnings.warn("old")
"""
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "\x1b" not in lines
    assert [each.split()[1:3] for each in lines.splitlines()] == [
        [f"level={level}", "job=a/b"] for level in ("info", "error", "warning")
    ]
