"""What a job prints reaches its status, and neither an Event nor the operator's log."""

import pytest

from tests.support.manifests import kubeflow_job, role
from tests.support.waiting import eventually

PRINTED = "ValueError: bad token hunter22"
TRACEBACK = f'Traceback (most recent call last):\n  File "hunter22.py", line 3, in f\n{PRINTED}\n'


def public_texts(tenant, operator, last_reason):
    eventually(lambda: last_reason in {e["reason"] for e in tenant.list("events").values()})
    events = [event["message"] for event in tenant.list("events").values()]
    return [*events, operator.log.read_text(), operator.get("/metrics")]


@pytest.mark.parametrize("log", [TRACEBACK, PRINTED])
def test_a_crash_is_told_without_its_words(tenant, operate, log):
    workers = role(1) | {"restartPolicy": "OnFailure"}
    job = kubeflow_job("PyTorchJob", "j", {"Worker": workers})
    job["spec"]["runPolicy"] = {"backoffLimit": 1}
    with operate() as operator:
        tenant.create(job)
        for attempt in range(2):
            tenant.finish(*tenant.pods(job, 1, attempt), code=3, log=log)
        tenant.wait(job, phase="Failed", saying=PRINTED)
        texts = public_texts(tenant, operator, "PyTorchJobFailed")
        why = tenant.oarlock("why", "j").stdout
    assert PRINTED in why and "Event" not in why
    assert "hunter22" not in "".join(texts)
    assert "Crashed: worker-0 with exit code 3. Restarting the whole group (retry 1 of 1)." in texts


def test_so_is_a_container_that_the_kubelet_restarts(tenant, operate):
    job = kubeflow_job("PyTorchJob", "j", {"Worker": role(1) | {"restartPolicy": "Always"}})
    ended = {"terminated": {"exitCode": 1, "message": TRACEBACK}}
    container = {"name": "pytorch", "image": "i", "restartCount": 1, "lastState": ended}
    container["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    with operate() as operator:
        (pod,) = tenant.pods(tenant.create(job), 1)
        status = {"phase": "Running", "containerStatuses": [container]}
        tenant.patch("pods", pod, {"status": status}, "status")
        tenant.wait(job, cause="CrashLoop", saying=PRINTED)
        assert "hunter22" not in "".join(public_texts(tenant, operator, "CrashLoop"))
