"""Each manifest in cases/ gives the outcome that its header states."""

from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from testbed.further_node import set_capacity
from tests.support.node import processes
from tests.support.nodes import PATIENCE, causes
from tests.support.operator import Operator
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.slow, pytest.mark.timeout(600)]


def create(site, case):
    """The case's objects, in the site's namespace."""
    text = (Path(__file__).with_name("cases") / f"{case}.yaml").read_text()
    objects = [body for body in yaml.safe_load_all(text) if body["kind"] != "Namespace"]
    for body in objects:
        body["metadata"].pop("namespace", None)
    return [site.create(body) for body in objects]


def kill_sandbox(site, pod):
    network = Path(f"/proc/{processes(pod)[0].pid}/ns/net").readlink()
    node = site.nodes.get(pod["spec"]["nodeName"], site.server)
    for process in node.first_process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            is_pause = process.cmdline() == ["sleep", "inf"]
            if is_pause and Path(f"/proc/{process.pid}/ns/net").readlink() == network:
                process.kill()


def test_master_returns_with_a_new_address(site):
    (job,) = create(site, "master-returns-with-a-new-address")
    site.reach(job, phase="Running")
    master = site.get("pods", "pin-master-0")
    kill_sandbox(site, master)

    def reaches_the_new_master():
        address = (site.get("pods", "pin-master-0") or {}).get("status", {}).get("podIP")
        assert address not in (None, master["status"]["podIP"])
        ping = ("exec", "pin-worker-0", "--", "ping", "-c1", "-W1", "pin-master-0")
        return f"bytes from {address}:" in site.kubectl(*ping, check=False).stdout

    eventually(reaches_the_new_master, PATIENCE, interval=1)


def test_node_rejects_the_pod_for_good(site):
    (job,) = create(site, "node-rejects-the-pod-for-good")
    site.reach(job, cause="NodeRejected", saying="cpu")
    record = site.wait(job, 500, phase="Failed", cause="NodeRejected", saying="cpu")["oarlock"]
    assert (set(causes(record)), record["retries"]) == ({("NodeRejected", "node-0")}, 0)


def test_partly_placed_job_gives_up_its_pods(site):
    set_capacity(site.server, "node-1", "example.com/card", 8)
    (job,) = create(site, "partly-placed-job-gives-up-its-pods")
    site.reach(job, phase="Created", attempt=0, saying="no node has room for 8 example.com/card")
    site.edit(job, {"metadata": {"annotations": {"oarlock/placement-timeout": "10s"}}})
    site.reach(job, cause="PartlyPlaced", retries=0, saying="room for 8 example.com/card")
    eventually(lambda: not site.pods(job, attempt=0), PATIENCE)
    assert "Running" not in [
        c["type"] for c in site.status(job)["conditions"] if c["status"] == "True"
    ]


def test_two_jobs_share_a_quota_for_one(bare_site):
    """The operator starts last, so that it creates the pods of both at once."""
    site = bare_site
    _, *jobs = create(site, "two-jobs-share-a-quota-for-one")
    eventually(lambda: site.get("resourcequotas", "three")["status"], PATIENCE)
    with Operator(site.server, f"--namespace={site.namespace}"):
        for job in jobs:
            site.reach(job, phase="Succeeded", retries=0)
