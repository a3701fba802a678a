from tests.lifecycle.bench import Bench
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job


def conditions(job):
    return [
        f"{each['type']}={each['status']} {each['reason'].removeprefix(job.kind.name)}"
        for each in job.status["conditions"]
    ]


def test_the_last_condition_is_always_the_real_state():
    job, created = Bench(pytorch_job()), "Created=True Created"
    assert conditions(job.settle()) == [created]
    assert conditions(job.start()) == [created, "Running=True Running"]
    assert conditions(job.exit("worker-0", code=1)) == [created, "Restarting=True Restarting"]
    assert conditions(job.reap().start()) == [created, "Running=True Running"]
    assert job.suspend().writes == 1
    assert conditions(job) == [created, "Running=False Suspended", "Suspended=True Suspended"]
    resumed = "Suspended=False Resumed"
    assert conditions(job.reap().suspend(False)) == [resumed, "Running=False Suspended", created]
    job.start().exit(*job.pods)
    assert conditions(job) == [
        created,
        resumed,
        "Running=False Running",
        "Succeeded=True Succeeded",
    ]


def test_a_job_may_succeed_without_ever_being_seen_running():
    job = Bench(pytorch_job(workers=0)).settle().exit("master-0")
    assert conditions(job) == ["Created=True Created", "Succeeded=True Succeeded"]


def test_a_new_message_keeps_the_transition_time_and_others_conditions():
    job = Bench(pytorch_job()).start()
    foreign, before = {"type": "Profiled", "status": "True"}, job.status["conditions"][-1]
    job.status["conditions"].append(foreign)
    first, *_, after = job.wait(60).exit("worker-0").status["conditions"]
    assert first == foreign
    assert after["lastTransitionTime"] == before["lastTransitionTime"] != after["lastUpdateTime"]


def test_pods_count_as_active_until_a_suspension_has_removed_them():
    job = Bench(kubeflow_job("TFJob", "tf", {"worker": 2})).start("worker-0").suspend()
    assert job.status["replicaStatuses"] == {"Worker": {"active": 2}}
    assert job.reap().status["replicaStatuses"] == {"Worker": {}}


def test_success_counts_every_replica_even_one_that_never_started():
    job = Bench(kubeflow_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 2})).start("worker-0")
    counts = job.exit("launcher-0").status["replicaStatuses"]
    assert counts == {"Launcher": {"succeeded": 1}, "Worker": {"succeeded": 2}}


def test_a_failure_that_is_retried_never_counts_as_failed():
    job = Bench(pytorch_job("j", backoffLimit=1)).start().exit("worker-0", code=1)
    labels = "job-name=j", "operator-name=pytorchjob-controller", "replica-type=worker"
    selector = {"selector": ",".join(f"training.kubeflow.org/{each}" for each in labels)}
    assert job.status["replicaStatuses"]["Worker"] == selector
    job.reap().start().exit("worker-0", code=1)
    assert job.status["replicaStatuses"]["Worker"] == {"failed": 1, **selector}


def test_volcanos_status():
    volumes = [{"mountPath": "/in", "volumeClaimName": "data"}]
    manifest = volcano_job(tasks=[task("master", 2)], plugins={"pytorch": []}, volumes=volumes)
    job = Bench(manifest).start().exit("master-0")
    assert {key: job.status[key] for key in job.status.keys() - {"state", "oarlock"}} == {
        "conditions": [
            {"status": phase, "lastTransitionTime": "2027-01-15T08:00:00Z"}
            for phase in ("Pending", "Running")
        ],
        "running": 1,
        "succeeded": 1,
        "minAvailable": 2,
        "taskStatusCount": {"master": {"phase": {"Running": 1, "Succeeded": 1}}},
        "controlledResources": {
            "plugin-pytorch": "pytorch",
            "plugin-svc": "svc",
            "volume-pvc-data": "data",
        },
    }
    status = job.wait(90).exit("master-1").status
    assert (status["state"]["phase"], status["runningDuration"]) == ("Completed", "90s")
    assert status["controlledResources"] == {"volume-pvc-data": "data"}
    assert job.lose(*job.pods).writes == 0
