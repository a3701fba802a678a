"""JobSet's exclusive placement, and the variables of TPU workers."""

import pytest

from tests.kinds.built import Built
from tests.support.replicated import jobset, replicated, trainjob

TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def exclusive(*jobs, name="train", **annotations):
    manifest = jobset(*jobs, name=name)
    manifest["metadata"]["annotations"] = {TOPOLOGY: "rack", **annotations}
    return manifest


def selected(pod, relation, pods):
    """The names of the `pods` that the pod's last term of this relation matches."""

    def matches(expression, labels):
        value, values = labels.get(expression["key"]), expression.get("values", ())
        return {
            "In": value in values,
            "NotIn": value not in values,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }[expression["operator"]]

    expressions = pod["spec"]["affinity"][relation][REQUIRED][-1]["labelSelector"][
        "matchExpressions"
    ]
    return {
        name
        for name, other in pods.items()
        if all(matches(each, other["metadata"]["labels"]) for each in expressions)
    }


def test_a_pod_seeks_its_own_job_and_shuns_the_others_of_its_priority():
    pods = Built(exclusive(replicated("a", 2, replicas=2))).all("Pod")
    pods |= Built(jobset(replicated("a"), name="plain")).all("Pod")
    urgent = replicated("a", replicas=2, pod={"priorityClassName": "urgent"})
    pods |= Built(exclusive(urgent, name="urgent")).all("Pod")
    pod = pods["train-a-0-1"]
    assert selected(pod, "podAffinity", pods) == {"train-a-0-0", "train-a-0-1"}
    assert selected(pod, "podAntiAffinity", pods) == {"train-a-1-0", "train-a-1-1", "plain-a-0-0"}
    assert selected(pods["urgent-a-0-0"], "podAntiAffinity", pods) == {"urgent-a-1-0"}


def test_a_replicated_jobs_topology_wins_and_its_own_affinity_stays():
    own = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "zone"}
    first = replicated("a", pod={"affinity": {"podAffinity": {REQUIRED: [own]}}})
    first["template"]["metadata"]["annotations"] = {TOPOLOGY: "pool"}
    built = Built(exclusive(first, replicated("b")))
    for pod, keys in (("train-a-0-0", ["zone", "pool"]), ("train-b-0-0", ["rack"])):
        terms = built.spec(pod)["affinity"]["podAffinity"][REQUIRED]
        assert [term["topologyKey"] for term in terms] == keys


def test_a_trainjob_takes_it_from_the_annotations_of_its_jobset():
    spec = Built(trainjob(annotations={TOPOLOGY: "rack"})).spec("train-node-0-1")
    assert spec["affinity"]["podAntiAffinity"][REQUIRED][0]["topologyKey"] == "rack"


def test_nodes_that_were_labelled_beforehand_are_selected_with_no_affinity():
    manifest = exclusive(replicated("a"), **{"alpha.jobset.sigs.k8s.io/node-selector": "true"})
    manifest["metadata"]["namespace"] = "team"
    spec = Built(manifest).spec("train-a-0-0")
    assert spec["nodeSelector"] == {"alpha.jobset.sigs.k8s.io/namespaced-job": "team_train-a-0"}
    assert [each["key"] for each in spec["tolerations"]] == ["alpha.jobset.sigs.k8s.io/no-schedule"]
    assert "affinity" not in spec


SLICE = {"TPU_WORKER_ID": "1", "TPU_WORKER_HOSTNAMES": "train-a-0-0.train,train-a-0-1.train"}
SLICES = {
    "TPU_WORKER_ID": "1",
    "TPU_WORKER_HOSTNAMES": "train-a-2-0.train,train-a-2-1.train",
    "MEGASCALE_NUM_SLICES": "3",
    "MEGASCALE_SLICE_ID": "2",
    "MEGASCALE_COORDINATOR_ADDRESS": "train-a-0-0.train",
}


@pytest.mark.parametrize(
    ("slices", "hosts", "device", "expected"),
    [
        (1, 2, "google.com/tpu", SLICE),
        (3, 2, "google.com/tpu", SLICES),
        (3, 1, "google.com/tpu", {}),
        (3, 2, "nvidia.com/gpu", {}),
    ],
)
def test_the_hosts_of_a_tpu_slice_are_told_of_each_other(slices, hosts, device, expected):
    job = replicated("a", hosts, replicas=slices, main={"resources": {"limits": {device: 4}}})
    env = Built(jobset(job)).env(f"train-a-{slices - 1}-{hosts - 1}")
    del env["JOB_COMPLETION_INDEX"]
    assert env == expected
