"""A burst of 100 jobs loses none, duplicates no pod and keeps every retry count, come what may."""

import json
import signal
from collections import defaultdict

import pytest

from oarlock.install.manifests import LEASE_NAME
from tests.support.manifests import pytorch_job
from tests.support.operator import install_rbac, kubeconfig_with
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("strain")

JOBS = [f"job-{number}" for number in range(100)]
# Their worker crashes once.
UNLUCKY = JOBS[::10]


class Burst:
    def __init__(self, tenant):
        self.tenant = tenant
        self.uids = defaultdict(set)

    def submit(self, names):
        for name in names:
            self.tenant.create(pytorch_job(name, workers=1, backoffLimit=1))

    def play_kubelet(self):
        """End each job whose pods both exist."""
        groups = defaultdict(list)
        for name, pod in self.tenant.list("pods").items():
            labels = pod["metadata"]["labels"]
            job, attempt = labels["training.kubeflow.org/job-name"], labels["oarlock/attempt"]
            self.uids[name, attempt].add(pod["metadata"]["uid"])
            if pod["status"]["phase"] == "Pending":
                groups[job, attempt].append(name)
        for (job, attempt), pods in groups.items():
            if len(pods) == 2 and job in UNLUCKY and attempt == "0":
                self.tenant.finish(f"{job}-worker-0", code=137)
            elif len(pods) == 2:
                self.tenant.finish(*pods)

    def states(self):
        jobs = self.tenant.list("pytorchjobs").items()
        return {name: job.get("status", {}).get("oarlock", {}) for name, job in jobs}

    def start(self):
        """Return with jobs at every stage: ended, restarting, being created and not yet seen."""
        self.submit(JOBS[:50])
        eventually(lambda: len(self.tenant.list("pods")) >= 50, 60)
        self.play_kubelet()
        self.submit(JOBS[50:85])

    def finish(self):
        self.submit(JOBS[85:])

        def all_succeeded():
            self.play_kubelet()
            return [each.get("phase") for each in self.states().values()] == ["Succeeded"] * len(
                JOBS
            )

        eventually(all_succeeded, 180, interval=0.5)
        counts = {name: (each["restarts"], each["retries"]) for name, each in self.states().items()}
        assert counts == {name: (1, 1) if name in UNLUCKY else (0, 0) for name in JOBS}
        assert all(len(each) == 1 for each in self.uids.values())
        assert len(self.uids) == 2 * (len(JOBS) + len(UNLUCKY))


@pytest.fixture
def burst(tenant):
    return Burst(tenant)


def test_the_standby_carries_on_when_the_leader_is_killed(tenant, operate, burst):
    election = "--leader-elect", f"--leader-election-namespace={tenant.namespace}"
    with operate(*election) as leader:
        eventually(lambda: leader.metric("oarlock_leader"))
        with operate(*election) as standby:
            burst.start()
            assert standby.metric("oarlock_reconcile_seconds_count") == 0
            leader.kill()
            # A standby waits for as long as the Lease says, from its last change.
            tenant.patch("leases", LEASE_NAME, {"spec": {"leaseDurationSeconds": 1}})
            eventually(lambda: standby.metric("oarlock_leader"), 60, interval=0.2)
            burst.finish()


def test_the_api_server_restarts(tenant, operate, burst):
    with operate():
        burst.start()
        tenant.server.restart()
        burst.finish()


def test_the_watches_expire(tenant, operate, burst):
    with operate() as operator:
        burst.start()
        operator.process.send_signal(signal.SIGSTOP)
        position = tenant.request("GET", "pods").json()["metadata"]["resourceVersion"]
        # A server that starts remembers no history. The second start forgets what happened since.
        tenant.server.restart()
        burst.play_kubelet()
        tenant.server.restart()
        query = {"watch": 1, "resourceVersion": position, "timeoutSeconds": 1}
        eventually(lambda: '"code":410' in tenant.request("GET", "pods", params=query).text)
        operator.process.send_signal(signal.SIGCONT)
        burst.finish()


def test_a_storm_of_429s_does_not_cost_the_lease(tenant, operate, burst, tmp_path):
    token = install_rbac(tenant)
    account = {"name": "oarlock", "namespace": tenant.namespace}
    everything = {"apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    limited = {
        "nominalConcurrencyShares": 1,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [everything | {"verbs": ["create", "update", "patch", "delete"]}],
    }
    level = {"name": tenant.namespace}
    for kind, spec in (
        ("PriorityLevelConfiguration", {"type": "Limited", "limited": limited}),
        (
            "FlowSchema",
            {"priorityLevelConfiguration": level, "matchingPrecedence": 500, "rules": [rule]},
        ),
    ):
        body = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": level}
        tenant.kubectl("create", "-f", "-", input=json.dumps(body | {"spec": spec}))

    kubeconfig = kubeconfig_with(tenant.server, tmp_path, {"token": token})
    election = "--leader-elect", f"--leader-election-namespace={tenant.namespace}"
    with operate(*election, kubeconfig=kubeconfig) as operator:
        burst.start()
        burst.finish()
        assert operator.metric("oarlock_leader") == 1
    rejections = [
        int(line.split()[-1])
        for line in tenant.kubectl("get", "--raw", "/metrics").stdout.splitlines()
        if line.startswith("apiserver_flowcontrol_rejected_requests_total")
        and tenant.namespace in line
    ]
    assert sum(rejections) >= 10
