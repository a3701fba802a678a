"""A job whose replicas have their own claims, on disks that only one node can reach."""

import json
from pathlib import Path

import pytest

from tests.support.nodes import PATIENCE
from tests.support.project import write
from tests.support.storage import add_volume, storage_class
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.slow, pytest.mark.timeout(600)]

SCRIPT = """
trap 'exit 143' TERM
echo "$(id -u)" > attempt-$OARLOCK_ATTEMPT-of-$RANK
echo began
[ $OARLOCK_ATTEMPT != 0 ] || { sleep 600 & wait; }
"""


@pytest.fixture
def disks(site, tmp_path):
    """A default StorageClass of two local disks on each further node. They belong to root."""
    name = site.namespace
    body = storage_class(name, volumeBindingMode="WaitForFirstConsumer")
    site.kubectl("create", "-f", "-", input=json.dumps(body))
    for node in site.nodes:
        host = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
        for disk in (f"{name}-{node}-a", f"{name}-{node}-b"):
            (tmp_path / disk).mkdir()
            spec = {"local": {"path": str(tmp_path / disk)}, "nodeAffinity": affinity}
            add_volume(site, disk, "ReadWriteOnce", storageClassName=name, **spec)
    yield
    site.kubectl("delete", "storageclass", name)


def test_a_replica_gets_another_claim_when_its_node_loses_power(site, disks, tmp_path):
    site.kubectl(
        "label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=restricted"
    )
    write(tmp_path / "app", {"go.sh": SCRIPT})
    flags = "--code", tmp_path / "app", "--name", "tune", "--nodes", 2, "--image", "alpine:3.10"
    flags += "--no-agent", "--cpu", "100m", "--annotation", "oarlock/node-timeout=5s"
    site.oarlock("submit", *map(str, flags), "--", "sh", "go.sh")
    job = site.get("pytorchjobs", "tune")
    eventually(lambda: "began" in site.log("tune-worker-0"), PATIENCE, interval=0.5)
    lost = site.nodes[site.get("pods", "tune-worker-0")["spec"]["nodeName"]]
    lost.off()
    assert site.reach(job, phase="Succeeded").get("retries", 0) == 0
    site.repair()
    fetched = site.oarlock("fetch", "tune", "--to", str(tmp_path / "out"))
    files = {path.name: path.read_text() for path in Path(tmp_path, "out").iterdir()}
    assert files == {f"attempt-{a}-of-{r}": "1000\n" for a in "01" for r in "01"}, fetched
