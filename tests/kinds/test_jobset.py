"""The pods and objects of a JobSet, and what is refused."""

import pytest

from oarlock.model.problem import InvalidJob
from tests.kinds.built import Built, load
from tests.support.replicated import jobset, replicated

PREFIX = "jobset.sigs.k8s.io/"


def test_a_pod_has_jobsets_labels_annotations_and_host_name():
    groups = replicated("a", groupName="x"), replicated("b", 3, replicas=2), replicated("c")
    manifest = jobset(*groups, name="ds", coordinator={"replicatedJob": "c"})
    manifest["metadata"]["namespace"] = "m45"
    pod = Built(manifest).all("Pod")["ds-b-1-2"]
    expected = {
        "jobset-name": "ds",
        "replicatedjob-name": "b",
        "replicatedjob-replicas": "2",
        "job-index": "1",
        "job-global-index": "2",
        "global-replicas": "4",
        "group-name": "default",
        "group-replicas": "3",
        "job-group-index": "1",
        "restart-attempt": "0",
        "coordinator": "ds-c-0-0.ds",
    }
    for field in ("labels", "annotations"):
        written = pod["metadata"][field]
        assert {key: written[PREFIX + key] for key in expected} == expected
        assert written["batch.kubernetes.io/job-completion-index"] == "2"
    assert pod["metadata"]["labels"]["batch.kubernetes.io/job-name"] == "ds-b-1"
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("ds-b-1-2", "ds")


def test_the_job_key_is_upstreams():
    manifest = jobset(replicated("node"), name="ds")
    manifest["metadata"]["namespace"] = "m45"
    labels = Built(manifest).one("Pod")["metadata"]["labels"]
    assert labels[f"{PREFIX}job-key"] == "690dfc53d46b15fe8857e4416aa4b4f36e3f8226"


def test_one_headless_service_names_all_pods_unless_that_is_switched_off():
    service = Built(jobset(replicated("a"), network={"subdomain": "net"})).all("Service")["net"]
    selector = {f"{PREFIX}jobset-name": "train"}
    headless = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
    assert service["spec"] == headless
    built = Built(jobset(replicated("a"), network={"enableDNSHostnames": False}))
    assert not built.all("Service") and "subdomain" not in built.spec("train-a-0-0")


def test_a_pod_waits_for_the_address_of_a_host_that_it_names_unless_that_waits_for_it():
    names = "ping train-a-0-0.train train-late-0-0.train"
    late = replicated("late", after={"b": "Complete"})
    roles = load(jobset(replicated("a"), replicated("b", script=names), late)).job.roles
    assert [str(peer) for peer in roles["b-0"].gate.peers] == ["a-0-0"]
    assert roles["a-0"].gate is None


def test_a_claim_goes_to_the_pods_that_mount_it_and_a_retained_one_has_no_owner():
    def claim(name):
        return [{"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"]}}]

    kept = {"templates": claim("kept"), "retentionPolicy": {"whenDeleted": "Retain"}}
    mounts = {"volumeMounts": [{"name": "kept", "mountPath": "/kept"}]}
    jobs = replicated("a", main=mounts), replicated("b")
    built = Built(jobset(*jobs, volumeClaimPolicies=[kept, {"templates": claim("scratch")}]))
    claims = built.all("PersistentVolumeClaim")
    owned = {name: "ownerReferences" in made["metadata"] for name, made in claims.items()}
    assert owned == {"kept-train": False, "scratch-train": True}
    volume = {"name": "kept", "persistentVolumeClaim": {"claimName": "kept-train"}}
    assert built.spec("train-a-0-0")["volumes"] == [volume]
    assert "volumes" not in built.spec("train-b-0-0")


def with_job(**fields):
    return jobset(replicated("a", 2, job=fields), replicated("b"))


def with_rule(**rule):
    return jobset(replicated("a"), failurePolicy={"rules": [{"action": "FailJobSet", **rule}]})


EXCLUSIVE = {"name": "x", "annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "a rack"}}


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (jobset(), "spec.replicatedJobs: has no pods"),
        (jobset(replicated("a")) | {"metadata": EXCLUSIVE}, "must be the key of a node label"),
        (with_job(completionMode="NonIndexed"), "Jobs that are not indexed"),
        (with_job(completions=6), "completions: work queues"),
        (with_job(completions=None), "make both 2"),
        (with_job(backoffLimitPerIndex=0), "backoffLimitPerIndex is not supported"),
        (with_job(successPolicy={"rules": []}), "successPolicy is not supported"),
        (with_job(activeDeadlineSeconds=5), "deadline of the whole set"),
        (with_job(podFailurePolicy={"rules": [{"action": "FailIndex"}]}), "FailIndex is not"),
        (with_rule(action="RestartJob"), "alpha feature RestartJob"),
        (with_rule(onJobFailureMessagePatterns=["x"]), "onJobFailureMessagePatterns: is not"),
        (with_rule(targetReplicatedJobs=["aa"]), '"aa" is not a replicated job'),
        (jobset(replicated("a"), failurePolicy={"restartStrategy": "InPlaceRestart"}), "alpha"),
        (jobset(replicated("a", after={"b": "Ready"}), replicated("b")), "not an earlier"),
        (jobset(replicated("a"), replicated("a")), 'the second "a"'),
        (jobset(replicated("a"), coordinator={"replicatedJob": "a", "podIndex": 1}), "below 1"),
        (jobset(replicated("a", pod={"restartPolicy": "Always"})), "cannot be Always"),
        (jobset(replicated("a", 11), name="x" * 57), "shorten it to 56"),
        (jobset(replicated("a", replicas=10**9)), "at most 2000"),
    ],
)
def test_what_cannot_run_is_refused_by_name(manifest, said):
    with pytest.raises(InvalidJob) as raised:
        load(manifest)
    assert said in str(raised.value)
