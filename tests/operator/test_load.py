"""What the operator asks of the API server, and what it never waits for."""

import signal
import socket
import time

import pytest

from oarlock.reconcile.loop import CREATES_PER_PASS
from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("strain")


@pytest.fixture
def stalled_events(tenant):
    """The server holds each new event of the tenant until this socket is closed."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        tenant.add_webhook(
            "stall.oarlock.test", "events", clientConfig=client, failurePolicy="Ignore"
        )
        yield silent
        tenant.kubectl("delete", "validatingwebhookconfiguration", tenant.namespace)


def crash(tenant):
    job = tenant.create(pytorch_job(workers=1))
    tenant.wait(job, phase="Created")
    tenant.finish("train-worker-0", code=137)
    tenant.pods(job, 2, attempt=1)
    return job


def test_a_restart_does_not_wait_for_its_event(tenant, operate, stalled_events):
    with operate():
        job = crash(tenant)
        assert tenant.events(job) == []
        stalled_events.close()
        assert eventually(lambda: tenant.events(job)) == ["PyTorchJobRestarting"]


def test_an_event_that_hangs_does_not_keep_the_operator_from_stopping(
    tenant, operate, stalled_events
):
    with operate() as operator:
        job = crash(tenant)
        operator.process.send_signal(signal.SIGTERM)
        assert operator.process.wait(30) == 0
        assert tenant.events(job) == []


def test_the_rate_limit_is_honoured(tenant, operate):
    with operate("--enable-scheme=pytorchjob", "--kube-api-qps=20", "--kube-api-burst=1"):
        began = time.monotonic()
        tenant.pods(tenant.create(pytorch_job(workers=40)), 41)
    assert time.monotonic() - began >= 40 / 20


def test_a_job_too_wide_for_one_pass_gets_every_pod(tenant, operate):
    with operate():
        job = tenant.create(pytorch_job(workers=CREATES_PER_PASS))
        tenant.wait(job, 120, launched=["master-0", f"worker-0..{CREATES_PER_PASS - 1}"])
    assert len(tenant.pods(job)) == CREATES_PER_PASS + 1
