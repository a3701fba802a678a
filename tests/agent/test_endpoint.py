"""The operator's endpoint, with real tokens from a real API server, and a socket for an agent."""

import base64
import json
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import AsyncMock

import pytest

from oarlock.agent import protocol
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import Unreachable
from oarlock.operator.agents import endpoint
from oarlock.operator.agents.trust import Trust
from tests.agent.jobs import annotated
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job
from tests.support.operator import Operator, install_rbac, kubeconfig_with
from tests.support.waiting import eventually

RUNNING = {"attempt": 0, "phase": "running"}
FAILED = {"attempt": 0, "phase": "failed", "exit": {"code": 3, "age": 0}}


@pytest.fixture(scope="module")
def served(unserved, tmp_path_factory):
    """An operator with just the permissions of a one-namespace install."""
    tenant = Tenant(unserved)
    tenant.kubectl("create", "serviceaccount", "default", check=False)
    token = install_rbac(tenant, one_namespace=True)
    kubeconfig = kubeconfig_with(unserved, tmp_path_factory.mktemp("agents"), {"token": token})
    with socket.create_server(("127.0.0.1", 0)) as free:
        tenant.port = free.getsockname()[1]
    flags = [f"--agent-{name}=127.0.0.1:{tenant.port}" for name in ("address", "bind-address")]
    flags += [f"--{name}={tenant.namespace}" for name in ("namespace", "leader-election-namespace")]
    with Operator(unserved, *flags, kubeconfig=kubeconfig) as tenant.operator:
        yield tenant


def submit(tenant, name):
    job = annotated(pytorch_job(name, workers=0, restart="OnFailure"), agent="true")
    tenant.create(job)
    return job, tenant.pods(job, count=1)[f"{name}-master-0"]["metadata"]


def token_of(tenant, pod, audience=protocol.AUDIENCE):
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={pod['name']}"]
    return tenant.kubectl(
        "create", "token", "default", f"--audience={audience}", *bound
    ).stdout.strip()


@contextmanager
def connected(tenant, token, *reports):
    certificate = base64.b64decode(tenant.get("secrets", "oarlock-agents")["data"]["tls.crt"])
    context = ssl.create_default_context(cadata=certificate.decode())
    plain = socket.create_connection(("127.0.0.1", tenant.port), 60)
    with context.wrap_socket(plain, server_hostname=protocol.AUDIENCE) as link:
        for message in ({"version": protocol.VERSION, "token": token}, *reports):
            link.sendall(json.dumps(message).encode() + b"\n")
        with link.makefile("rb") as lines:
            yield link, (json.loads(line) for line in lines if line.strip())


def assert_cut_off(tenant, reason, token, *reports):
    before = tenant.operator.metric("oarlock_agents_refused_total", reason=reason)
    with suppress(OSError), connected(tenant, token, *reports) as (_, orders):
        assert list(orders) == []
    assert tenant.operator.metric("oarlock_agents_refused_total", reason=reason) == before + 1


def test_a_report_counts_for_the_pod_of_its_token_whatever_it_says(served):
    (own, pod), (other, others_pod) = submit(served, "own"), submit(served, "other")
    claim = {"uid": others_pod["uid"], "pod": others_pod["name"]}

    with connected(served, token_of(served, pod), FAILED | claim) as (_, orders):
        restart = {"do": "restart", "attempt": 1, "grace": 30, "patience": 2}
        assert next(orders) == restart | {"uid": pod["uid"]}

    served.wait(own, retries=1)
    served.wait(other, phase="Created", retries=0)


def test_only_a_live_pods_token_for_oarlock_is_accepted(served):
    job, pod = submit(served, "tokens")
    token = token_of(served, pod)
    assert_cut_off(served, "BadToken", token_of(served, pod, "another"), FAILED)
    assert_cut_off(served, "BadToken", token[:-8] + "AAAAAAAA", FAILED)
    assert_cut_off(served, "BadToken", 7, FAILED)

    served.delete("pods", pod["name"], grace=0)
    served.pods(job, count=1, attempt=1)
    assert_cut_off(served, "UnknownPod", token, FAILED | {"attempt": 1})
    served.wait(job, retries=0)


def test_a_bad_or_huge_report_ends_the_connection(served):
    token = token_of(served, submit(served, "bad")[1])

    assert_cut_off(served, "BadReport", token, RUNNING | {"attempt": -1})
    assert_cut_off(served, "TooLarge", token, {"log": "x" * 3 * protocol.MAX_REPORT_BYTES})


def test_a_flood_of_reports_is_read_slowly_and_none_is_lost(served):
    token = token_of(served, submit(served, "flood")[1])
    allowed_in_2_s = endpoint.BURST_BYTES + 2 * endpoint.BYTES_PER_SECOND
    flood = [RUNNING] * (allowed_in_2_s // endpoint.SMALL_REPORT_BYTES + 1)

    began = time.monotonic()
    with connected(served, token, *flood, FAILED) as (_, orders):
        assert next(orders)["do"] == "restart"
    assert time.monotonic() - began > 1.9


def test_progress_reaches_the_metrics_and_heartbeats_write_nothing(served):
    job, pod = submit(served, "steps")

    def step(count):
        return RUNNING | {
            "steps": {"count": count, "first": 9, "last": 0, "rate": 2, "loss": "0.5"}
        }

    with connected(served, token_of(served, pod), step(7)) as (link, orders):
        eventually(lambda: served.status(job)["oarlock"].get("training"))
        assert served.operator.metric("oarlock_job_step", job_name="steps") == 7
        assert "step 7, 2 steps/s, loss 0.5" in served.oarlock("get", "steps").stdout
        stored = served.status(job)
        link.sendall(b"".join(json.dumps(step(n)).encode() + b"\n" for n in range(8, 20)))
        served.edit(job, {"metadata": {"annotations": {"oarlock/stacks-request": "1"}}})
        assert next(orders)["do"] == "look"  # So a pass has been made since.
        assert served.status(job) == stored


def files_of(tenant, name):
    volumes = tenant.get("pods", f"{name}-master-0")["spec"]["volumes"]
    return next(each["configMap"]["name"] for each in volumes if each["name"] == "oarlock-agent")


def test_jobs_share_the_agents_files_which_are_made_again_once_deleted(served):
    job, pod = submit(served, "first")
    submit(served, "second")
    name = files_of(served, "first")
    assert files_of(served, "second") == name

    served.delete("configmaps", name)
    served.delete("pods", pod["name"], grace=0)
    served.pods(job, count=1, attempt=1)
    assert "supervisor.py" in served.get("configmaps", name)["data"]

    served.delete("configmaps", name)
    served.bind("second-master-0")
    taken_up = {"status": {"startTime": "2026-01-01T00:00:00Z"}}
    waiting = served.patch("pods", "second-master-0", taken_up, "status")["metadata"]
    about = {key: waiting[key] for key in ("name", "namespace", "uid")}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "no-files"}}
    served.create(event | {"reason": "FailedMount", "message": "gone", "involvedObject": about})
    eventually(lambda: name in served.list("configmaps"))


def test_other_files_under_that_name_are_not_given_to_pods(served):
    submit(served, "genuine")
    name = files_of(served, "genuine")
    other = {"metadata": {"name": name}, "data": {"start.py": "print('hello')"}}

    def swap():
        """The operator may make its own again in between."""
        served.delete("configmaps", name)
        return served.create({"apiVersion": "v1", "kind": "ConfigMap", **other})

    eventually(swap)
    try:
        job, pod = submit(served, "wary")
        assert "oarlock/agent-template" not in pod["annotations"]
        served.wait(job, saying=f"without the agent, since the ConfigMap {name} holds other files")
    finally:
        served.delete("configmaps", name)


def test_silent_connections_are_bounded_and_do_not_keep_an_agent_out(served):
    token = token_of(served, submit(served, "crowded")[1])
    before = served.operator.metric("process_open_fds")
    most = before + endpoint.MAX_ANONYMOUS + 20

    with ExitStack() as stack:
        for _ in range(endpoint.MAX_ANONYMOUS + 100):
            stack.enter_context(socket.create_connection(("127.0.0.1", served.port), 60))
        with connected(served, token, FAILED) as (_, orders):
            assert next(orders)["do"] == "restart"
            assert 0 < served.operator.metric("process_open_fds") < most


async def test_a_failed_request_for_the_certificate_is_made_again(served, monkeypatch):
    async with Api(await load_credentials(str(served.server.kubeconfig))) as api:
        agents = endpoint.Endpoint("operator:8443", ("127.0.0.1", 0), Trust(api, served.namespace))
        with monkeypatch.context() as outage, pytest.raises(Unreachable):
            outage.setattr(api, "get", AsyncMock(side_effect=Unreachable("timed out")))
            await agents.deliver(api, served.namespace)

        assert "ca.crt" in (await agents.deliver(api, served.namespace)).paths


def test_an_operator_with_no_agents_does_not_load_cryptography():
    program = "import sys, oarlock.operator.main; sys.exit('cryptography' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_an_agent_whose_job_is_left_alone_is_refused_with_no_word(served):
    job, pod = submit(served, "unreadable")
    token = token_of(served, pod)
    served.wait(job, phase="Created")
    later = json.dumps({"status": {"oarlock": {"version": 99}}})
    served.kubectl(
        "patch", "pytorchjob/unreadable", "--subresource=status", "--type=merge", "-p", later
    )

    def hears_nothing():
        with connected(served, token) as (link, _):
            return link.recv(1) == b""

    eventually(hears_nothing)
