"""Jobs that an earlier release's operator stored, with the pods that it made."""

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.archive import entries_in
from oarlock.model.stacks import curve_in
from tests.release import probe
from tests.release.recorded import (
    LAST_RELEASE,
    NAMESPACE,
    RELEASES,
    assert_survives_a_rewrite,
    job_names,
    losses,
    read,
    substitute,
)
from tests.release.scenarios import run_pods
from tests.support.cluster import Tenant
from tests.support.operator import Operator
from tests.support.waiting import eventually

JOBS = [(release, name) for release in RELEASES for name in job_names(release)]


def restore(tenant, release, name):
    """Put the job and all that it owned on the server. Only the namespace and UIDs are new."""
    recording = substitute(read(release, f"jobs/{name}.json"), {NAMESPACE: tenant.namespace})
    old_uid = recording["job"]["metadata"]["uid"]
    uid = put(tenant, recording["job"])["metadata"]["uid"]
    # The names of a job's ConfigMaps end with the start of its UID.
    recording = substitute(recording, {old_uid: uid, old_uid[:8]: uid[:8]})
    for body in recording["owned"]:
        put(tenant, body)
    return recording


def put(tenant, body):
    stored = tenant.create(body | {"metadata": body["metadata"] | {"uid": None}})
    if body["kind"] == "Pod" or kind_of(body):
        plural = "pods" if body["kind"] == "Pod" else kind_of(body).title
        tenant.patch(plural, body["metadata"]["name"], {"status": body["status"]}, "status")
    return stored


def live_pods(tenant):
    pods = tenant.list("pods")
    return {
        name: pod["metadata"]["uid"]
        for name, pod in pods.items()
        if "deletionTimestamp" not in pod["metadata"]
    }


def lasting(status):
    """A status, less what a new operator may write anew: words, the format and counted time."""
    if isinstance(status, list):
        return [lasting(item) for item in status]
    if not isinstance(status, dict):
        return status
    anew = ("message", "lastUpdateTime", "version", "countedTo", "secondsLost")
    return {key: lasting(value) for key, value in status.items() if key not in anew}


def operator_for(tenant):
    return Operator(tenant.server, f"--namespace={tenant.namespace}")


def await_passes(operator, count):
    eventually(
        lambda: (
            operator.metric("oarlock_reconcile_seconds_count") >= count
            and not operator.metric("oarlock_queue_depth")
        )
    )


@pytest.mark.parametrize(("release", "name"), JOBS)
def test_a_stored_record_is_written_back_whole(release, name):
    record = read(release, f"jobs/{name}.json")["job"]["status"]["oarlock"]
    assert_survives_a_rewrite(record)


@pytest.mark.parametrize(("release", "name"), JOBS)
def test_get_why_and_the_api_show_a_stored_job_as_its_release_did(unserved, release, name):
    tenant = Tenant(unserved)
    recording = restore(tenant, release, name)
    shown = probe.cluster_job(unserved.kubeconfig, tenant.namespace, name)
    assert losses(recording["shown"], shown) == []


def test_the_logs_stacks_and_curve_of_a_job_whose_pods_are_gone_are_read(unserved):
    tenant = Tenant(unserved)
    (stored,) = [
        body["data"]
        for body in restore(tenant, LAST_RELEASE, "hung")["owned"]
        if "-evidence-" in body["metadata"]["name"]
    ]
    shown = probe.evidence("hung", "--kubeconfig", unserved.kubeconfig, "-n", tenant.namespace)
    assert losses(read(LAST_RELEASE, "hung-evidence.json"), shown) == []
    last = curve_in(entries_in(stored))[-1]
    assert (last.step, last.loss) == (3, pytest.approx(1 / 3))


def test_an_upgrade_changes_no_pod_or_record_and_running_jobs_go_on_to_succeed(unserved, release):
    tenant = Tenant(unserved)
    jobs = [restore(tenant, release, name)["job"] for name in job_names(release)]
    pods = live_pods(tenant)
    with operator_for(tenant) as operator:
        await_passes(operator, len(jobs))
        assert live_pods(tenant) == pods
        for job in jobs:
            assert losses(lasting(job["status"]), lasting(tenant.status(job))) == []

        for job in jobs:
            record = job["status"]["oarlock"]
            if record["phase"] == "Running":
                tenant.finish(*sorted(tenant.pods(job), reverse=True))
                counts = {key: record[key] for key in ("attempt", "restarts", "retries")}
                tenant.wait(job, phase="Succeeded", **counts)
        assert live_pods(tenant).items() <= pods.items()


def test_a_crash_after_an_upgrade_is_counted_with_the_one_before_it(unserved, release):
    tenant = Tenant(unserved)
    job = restore(tenant, release, "restarted")["job"]
    with operator_for(tenant):
        tenant.finish("restarted-master-0", code=1)
        run_pods(tenant, job, 2, attempt=2)
        record = tenant.wait(job, retries=2, restarts=2)["oarlock"]
    assert losses(job["status"]["oarlock"]["setbacks"], record["setbacks"][:1]) == []


def test_a_job_suspended_before_an_upgrade_resumes_after_it(unserved):
    tenant = Tenant(unserved)
    job = restore(tenant, LAST_RELEASE, "suspended")["job"]
    with operator_for(tenant):
        probe.command(
            "resume", "suspended", "--kubeconfig", unserved.kubeconfig, "-n", tenant.namespace
        )
        tenant.start(*tenant.pods(job, 2))
        tenant.wait(job, phase="Running", retries=0)
