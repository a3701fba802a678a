"""PodGroups on a real API server, with the test as the scheduler."""

from tests.support.manifests import pytorch_job, task, volcano_job
from tests.support.waiting import eventually


def gpu_job(**scheduling):
    job = pytorch_job(schedulingPolicy=scheduling)
    for each in job["spec"]["pytorchReplicaSpecs"].values():
        resources = {"requests": {"cpu": "500m"}, "limits": {"example.com/gpu": 2}}
        each["template"]["spec"]["containers"][0]["resources"] = resources
    return job


def admit(tenant, name):
    tenant.patch("podgroups", name, {"status": {"phase": "Inqueue"}})


def test_volcano_gets_all_pods_at_once_when_it_admits_the_group_and_keeps_it_on_restart(
    tenant, operate
):
    with operate("--gang-scheduler-name=volcano"):
        job = tenant.create(gpu_job(queue="research", priorityClass="high"))
        tenant.wait(job, phase="Created", cause="GangNotAdmitted", saying="needs 6 example.com/gpu")
        group = tenant.get("podgroups", "train")
        assert group["spec"] == {
            "minMember": 3,
            "minResources": {"cpu": "1500m", "example.com/gpu": "6"},
            "queue": "research",
            "priorityClassName": "high",
        }
        assert not tenant.pods(job)

        admit(tenant, "train")
        for pod in tenant.pods(job, 3).values():
            assert pod["spec"]["schedulerName"] == "volcano"
            assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "train"
        tenant.finish("train-worker-0", code=1)
        tenant.start(*tenant.pods(job, 3, attempt=1))
        assert tenant.get("podgroups", "train")["metadata"]["uid"] == group["metadata"]["uid"]
        tenant.finish(*tenant.pods(job))
        eventually(lambda: not tenant.list("podgroups"))


def test_min_available_above_the_replicas_is_accepted_explained_and_can_be_lowered(tenant, operate):
    with operate("--gang-scheduler-name", "Volcano"):
        job = tenant.create(gpu_job(minAvailable=10))
        tenant.wait(job, phase="Created", saying="minAvailable is above its 3 replicas")
        tenant.edit(job, {"spec": {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}})
        eventually(lambda: tenant.get("podgroups", "train")["spec"]["minMember"] == 2)
        tenant.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
        eventually(lambda: not tenant.list("podgroups"))


def test_scheduler_plugins_gets_its_own_group_and_the_pods_at_once(tenant, operate):
    with operate("-gang-scheduler-name=scheduler-plugins-scheduler"):
        job = tenant.create(gpu_job(scheduleTimeoutSeconds=60, minResources={"cpu": 0.5}))
        for pod in tenant.pods(job, 3).values():
            assert pod["spec"]["schedulerName"] == "scheduler-plugins-scheduler"
            assert pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] == "train"
        assert tenant.get("plugin-podgroups", "train")["spec"] == {
            "minMember": 3,
            "minResources": {"cpu": "500m"},
            "scheduleTimeoutSeconds": 60,
        }


def test_a_volcano_jobs_gang_leaves_out_the_tasks_that_depend_on_it(tenant, operate):
    with operate():
        tasks = [task("master", dependsOn={"name": ["worker"]}), task("worker", 2)]
        job = tenant.create(volcano_job(tasks=tasks))
        name = f"train-{job['metadata']['uid']}"
        assert eventually(lambda: tenant.get("podgroups", name))["spec"]["minMember"] == 2
        admit(tenant, name)
        tenant.start(*tenant.pods(job, 2))
        assert tenant.pods(job, 3)["train-master-0"]["spec"]["schedulerName"] == "volcano"
