import pytest

from oarlock import ManifestError
from oarlock.client.source.loading import load
from tests.support.manifests import kubeflow_job, pytorch_job, volcano_job

BATCH_JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "prepare"}, "spec": {}}


def problems(*sources, **options):
    with pytest.raises(ManifestError) as refusal:
        load(sources, **options)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("job", "change", "fix"),
    [
        (pytorch_job(), {"kind": "PytorchJob"}, "did you mean PyTorchJob?"),
        (pytorch_job(), {"kind": "Torch"}, "did you mean PyTorchJob?"),
        (pytorch_job(), {"kind": "Job"}, "did you mean PyTorchJob?"),
        (pytorch_job(), {"kind": "TFjob", "spec": {}}, "did you mean TFJob?"),
        (pytorch_job(), {"apiVersion": "kubeflow.org/v1beta1"}, "write kubeflow.org/v1"),
        (pytorch_job(), {"apiVersion": "v1"}, "write kubeflow.org/v1"),
        (
            kubeflow_job("MPIJob", "a", {}),
            {"apiVersion": "kubeflow.org/v2"},
            "v2beta1",
        ),
        (volcano_job(), {"apiVersion": "batch/v1"}, "write batch.volcano.sh/v1alpha1"),
        (volcano_job(), {"kind": "VolcanoJob"}, "did you mean Job?"),
        (volcano_job(), {"kind": "Jbo"}, "did you mean Job?"),
    ],
)
def test_a_miswritten_type_gets_the_fix_even_beside_a_good_job(job, change, fix):
    assert fix in problems(pytorch_job("good"), job | change)


@pytest.mark.parametrize(
    "other",
    [
        BATCH_JOB,
        BATCH_JOB | {"kind": "CronJob"},
        BATCH_JOB | {"apiVersion": "ray.io/v1", "kind": "RayJob"},
        BATCH_JOB | {"apiVersion": "kubeflow.org/v1", "kind": "Notebook"},
        BATCH_JOB | {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"},
    ],
)
def test_an_unrelated_object_comes_along(other):
    assert [each.body for each in load([other, pytorch_job()]).companions] == [other]


def test_a_source_with_no_job_is_an_error():
    assert "holds no training job, only batch/v1 Job" in problems(BATCH_JOB)


def test_what_a_server_wrote_is_dropped_from_a_copy():
    job = pytorch_job() | {"status": {"conditions": []}}
    job["metadata"] |= {"uid": "1", "resourceVersion": "2", "managedFields": []}
    assert load(job).only_job().document.body == pytorch_job()
    assert job["metadata"]["uid"] == "1"


def test_a_namespace_is_filled_in_but_never_overridden():
    assert load(pytorch_job(), "team").only_job().workload.job.namespace == "team"
    assert 'is "other", but "team"' in problems(pytorch_job(namespace="other"), namespace="team")


def test_two_jobs_may_not_share_a_name():
    assert "is also the name of a PyTorchJob" in problems(pytorch_job(), pytorch_job())


@pytest.mark.parametrize("metadata", [None, [], {}, {"name": 5}])
def test_any_object_needs_a_name(metadata):
    assert "metadata.name" in problems(pytorch_job(), BATCH_JOB | {"metadata": metadata})


def test_a_dictionary_must_be_plain_data():
    assert "use only dictionaries" in problems(pytorch_job() | {"spec": {1, 2}})
