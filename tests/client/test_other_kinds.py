import pytest

from oarlock.client.errors import ManifestError
from oarlock.client.source.loading import load
from tests.support.manifests import pytorch_job


def thing(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def wrapped(inner):
    return thing("workload.codeflare.dev/v1beta2", "AppWrapper", components=[{"template": inner}])


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (thing("ray.io/v1", "RayJob"), "only ray.io/v1 RayJob: Ray needs KubeRay"),
        (thing("batch/v1", "Job"), "make it the template of a JobSet"),
        (wrapped(pytorch_job()), "a PyTorchJob at spec.components[0].template. To run that alone"),
        (wrapped(thing("batch/v1", "Job")), "a Job at spec.components[0].template, and Kubernetes"),
        (thing("example.com/v1", "Widget"), "only example.com/v1 Widget: Oarlock runs PyTorchJob"),
    ],
)
def test_a_file_with_no_job_of_ours_is_told_what_it_holds_and_what_to_do(manifest, advice):
    with pytest.raises(ManifestError) as refusal:
        load(manifest)
    assert advice in str(refusal.value)
