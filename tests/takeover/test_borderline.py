"""What upstream accepts and runs, we run."""

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.replica import Replica
from oarlock.pods.build import Builder
from tests.support.manifests import pytorch_job
from tests.takeover.borderline import borderline


@pytest.mark.parametrize(("manifest", "warning"), borderline())
def test_a_doubtful_value_is_only_a_warning(manifest, warning):
    said = " ".join(map(str, kind_of(manifest).load(manifest).warnings))
    assert warning in said if warning else not said


def test_the_crds_take_them_all_and_the_operator_makes_their_pods(cluster):
    jobs = [cluster.create(manifest) for manifest, _ in borderline()]
    for job in jobs:
        assert cluster.pods(job, sum(kind_of(job).summary(job).sizes.values()))


def test_a_number_of_processes_can_come_from_the_containers_own_variable():
    manifest = pytorch_job(spec={"nprocPerNode": "$(N)"})
    (container,) = manifest["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"][
        "containers"
    ]
    container["env"] = [{"name": "N", "value": "4"}]
    pod = Builder(kind_of(manifest).load(manifest)).pod(Replica("master", 0), 0)
    names = [entry["name"] for entry in pod["spec"]["containers"][0]["env"]]
    assert names.index("N") < names.index("PET_NPROC_PER_NODE")


def test_a_job_that_would_crash_upstream_cannot_be_stored(cluster):
    job = pytorch_job(workers=0, spec={"elasticPolicy": {"maxRestarts": 3}})
    reply = cluster.request("POST", "pytorchjobs", json=job)
    assert (reply.status_code, "needs a Worker" in reply.text) == (422, True)
