import pytest

from oarlock.local.addresses import DryRun
from oarlock.pods import build
from oarlock.pods.build import Builder, Runtime
from tests.kinds.built import load
from tests.support.manifests import kubeflow_job, pytorch_job, volcano_job

JOBS = [pytorch_job(), kubeflow_job("MPIJob", "j", {"Launcher": 1, "Worker": 1}), volcano_job()]


@pytest.mark.parametrize("manifest", JOBS, ids=lambda job: job["kind"])
@pytest.mark.parametrize(
    ("where", "on_a_cluster", "locally"),
    [(Runtime.BOTH, True, True), (Runtime.CLUSTER, True, False), (Runtime.LOCAL, False, True)],
)
def test_one_more_step_reaches_every_pod(monkeypatch, manifest, where, on_a_cluster, locally):
    step = (where, lambda draft: draft.labels.update(added="yes"))
    monkeypatch.setattr(build, "STEPS", (*build.STEPS, step))
    workload = load(manifest)
    for builder, expected in (
        (Builder(workload), on_a_cluster),
        (Builder(workload, local=DryRun()), locally),
    ):
        pods = [builder.pod(replica, attempt=0) for replica in workload.job.replicas]
        assert {"added" in pod["metadata"]["labels"] for pod in pods} == {expected}
