import pytest

from oarlock.model.podspec import pod_requests
from oarlock.pods.gang import fallback_note
from tests.kinds.built import Built, main_container
from tests.support.manifests import kubeflow_job, pytorch_job, role, task, volcano_job

GPU = "nvidia.com/gpu"


def asking(holder, **resources):
    main_container(holder)["resources"] = resources
    return holder


def cpu(amount, **more):
    return {"resources": {"requests": {"cpu": amount}}, **more}


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [cpu(1), cpu(2)]}, 3),
        ({"containers": [cpu(1)], "initContainers": [cpu(4), cpu(2)]}, 4),
        ({"containers": [cpu(2)], "initContainers": [cpu(1, restartPolicy="Always")]}, 3),
        ({"containers": [cpu(2)], "initContainers": [cpu(1, restartPolicy="Always"), cpu(4)]}, 5),
        ({"containers": [cpu(2)], **cpu(6), "overhead": {"cpu": 1}}, 7),
    ],
)
def test_a_pod_needs_what_the_scheduler_counts(spec, cores):
    assert pod_requests(spec) == {"cpu": cores}


def test_there_is_no_gang_unless_the_operator_has_a_scheduler():
    built = Built(pytorch_job(schedulingPolicy={"minAvailable": 2}))
    assert not built.all("PodGroup")
    assert "schedulerName" not in built.spec("train-master-0")


def test_volcano_gang_counts_gpus_that_are_only_limits():
    worker = asking(role(2), requests={"cpu": "500m"}, limits={"cpu": 4, GPU: 8})
    policy = {"queue": "research", "priorityClass": "high"}
    manifest = kubeflow_job("PyTorchJob", "j", {"Worker": worker}, schedulingPolicy=policy)
    built = Built(manifest, gang_scheduler="Volcano")
    assert built.objects[0]["apiVersion"] == "scheduling.volcano.sh/v1beta1"
    assert built.one("PodGroup")["spec"] == {
        "minMember": 2,
        "minResources": {"cpu": "1", GPU: "16"},
        "queue": "research",
        "priorityClassName": "high",
    }
    marks = built.all("Pod")["j-worker-1"]["metadata"]["annotations"]
    assert (marks["scheduling.k8s.io/group-name"], marks["volcano.sh/task-spec"]) == ("j", "worker")
    assert built.spec("j-worker-1")["schedulerName"] == "volcano"


def test_scheduler_plugins_gang_may_ask_for_more_members_than_there_are():
    policy = {"minAvailable": 10, "scheduleTimeoutSeconds": 60, "minResources": {"cpu": "2"}}
    built = Built(pytorch_job("j", schedulingPolicy=policy), gang_scheduler="cosched")
    group, pod = built.one("PodGroup"), built.all("Pod")["j-master-0"]
    assert group["apiVersion"] == "scheduling.x-k8s.io/v1alpha1"
    assert group["spec"] == {"minMember": policy.pop("minAvailable"), **policy}
    assert pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == "j"
    assert pod["spec"]["schedulerName"] == "cosched"


@pytest.mark.parametrize(("priorities", "cores"), [({}, "11"), ({"high": 9}, "20")])
def test_a_partial_gang_takes_its_members_by_priority(priorities, cores):
    roles = {
        "Worker": asking(role(3, priorityClassName="high"), requests={"cpu": 10}),
        "Master": asking(role(), requests={"cpu": 1}),
    }
    manifest = kubeflow_job("PyTorchJob", "j", roles, schedulingPolicy={"minAvailable": 2})
    group = Built(manifest, gang_scheduler="volcano", priorities=priorities).one("PodGroup")
    assert group["spec"]["minResources"] == {"cpu": cores}


def test_a_volcano_jobs_gang_leaves_out_tasks_that_wait_for_it():
    first = asking(task("a", 3, minAvailable=2), limits={GPU: 1})
    later = asking(task("b", dependsOn={"name": ["a"]}), limits={GPU: 100})
    group = Built(volcano_job("j", [first, later], minAvailable=2)).all("PodGroup")["j-uid"]
    assert group["spec"] == {
        "minMember": 2,
        "minTaskMember": {"a": 2},
        "minResources": {GPU: "2", f"requests.{GPU}": "2", "pods": "2", "count/pods": "2"},
        "queue": "default",
    }
    first["minAvailable"] = 3
    assert Built(volcano_job("j", [first, later])).one("PodGroup")["spec"]["minMember"] == 3


def test_without_volcano_the_default_scheduler_is_used_and_that_is_said():
    built = Built(volcano_job("j"), has_volcano=False)
    assert not built.all("PodGroup")
    assert "schedulerName" not in built.spec("j-master-0")
    assert "default scheduler" in fallback_note(built.builder.workload, built.builder.config)
