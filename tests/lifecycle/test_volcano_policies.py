import pytest

from oarlock.model.observation import Exit
from oarlock.model.plan import Delete, DeleteJob
from tests.lifecycle.bench import START, Bench
from tests.support.manifests import task, volcano_job

EVERYBODY = {"master-0", "worker-0", "worker-1"}
MISHAPS = {
    "crash": lambda job: job.exit("worker-0", code=3),
    "eviction": lambda job: job.evict("worker-0"),
    "deletion": lambda job: job.change("worker-0", deletion_deadline=job.now + 30),
    "completion": lambda job: job.exit("worker-0", "worker-1"),
    "crash loop": lambda job: job.change("worker-0", "worker-1", container_restarts=2),
}


def phase(job):
    return job.status["state"]["phase"]


def on(event, action, **more):
    return {"policies": [{"event": event, "action": action, **more}]}


@pytest.mark.parametrize(
    ("match", "answers"),
    [
        ({"event": "PodFailed"}, {"crash", "eviction"}),
        ({"event": "PodEvicted"}, {"deletion"}),
        ({"event": "TaskCompleted"}, {"completion"}),
        ({"event": "TaskFailed"}, {"crash loop"}),
        ({"events": ["PodEvicted", "TaskFailed"]}, {"deletion", "crash loop"}),
        ({"event": "*"}, set(MISHAPS)),
        ({"event": "JobUpdated"}, set()),
        ({"event": "PodPending"}, set()),
        ({"exitCode": 3}, {"crash"}),
        ({"exitCode": 4}, set()),
    ],
)
def test_what_each_event_means(match, answers):
    def terminates(mishap):
        job = Bench(volcano_job(policies=[{**match, "action": "TerminateJob"}])).start()
        return phase(mishap(job)) == "Terminating"

    assert {name for name, mishap in MISHAPS.items() if terminates(mishap)} == answers


@pytest.mark.parametrize(
    ("action", "meanwhile", "deleted", "afterwards", "retries"),
    [
        ("RestartJob", "Restarting", EVERYBODY, "Pending", 1),
        ("RestartTask", "Restarting", {"worker-0", "worker-1"}, "Pending", 1),
        ("RestartPod", "Pending", {"worker-0"}, "Pending", 1),
        ("AbortJob", "Aborting", {"master-0", "worker-1"}, "Aborted", 0),
        ("TerminateJob", "Terminating", {"master-0", "worker-1"}, "Terminated", 0),
        ("CompleteJob", "Completing", {"master-0", "worker-1"}, "Completed", 0),
    ],
)
def test_what_each_action_does(action, meanwhile, deleted, afterwards, retries):
    job = Bench(volcano_job(**on("PodFailed", action))).start().exit("worker-0", code=3)
    assert (phase(job), job.targets(Delete)) == (meanwhile, deleted)
    assert (phase(job.reap()), job.status.get("retryCount", 0)) == (afterwards, retries)


def test_a_tasks_policy_comes_before_the_jobs():
    tasks = [task("master"), task("worker", **on("PodFailed", "RestartPod"))]
    job = Bench(volcano_job(tasks=tasks, **on("PodFailed", "AbortJob"))).start()
    assert phase(job.exit("worker-0", code=1).reap()) == "Pending"
    assert phase(job.exit("master-0", code=1)) == "Aborting"


def test_a_restarted_task_waits_for_all_its_old_pods():
    job = Bench(volcano_job(minAvailable=1, **on("PodFailed", "RestartTask"))).start()
    assert job.exit("worker-0", code=1).lose("worker-0").attempts == {"master-0": 0, "worker-1": 0}
    assert job.reap().attempts == {"master-0": 0, "worker-0": 1, "worker-1": 1}


@pytest.mark.parametrize(("max_retry", "starts"), [(None, 3), (0, 1), (1, 1), (2, 2)])
def test_max_retry_counts_starts_and_the_last_failed_pod_is_kept(max_retry, starts):
    job = Bench(volcano_job(maxRetry=max_retry, **on("PodFailed", "RestartJob")))
    job.start().evict("worker-0").reap()
    for _ in range(starts):
        assert phase(job) != "Failed"
        job.start().exit("worker-0", code=1).reap().wait(300)
    assert (phase(job), list(job.pods)) == ("Failed", ["worker-0"])


def test_with_no_policy_a_deleted_pod_is_replaced():
    job = Bench(volcano_job(maxRetry=0)).start().lose("worker-0")
    assert job.attempts == {"master-0": 0, "worker-0": 1, "worker-1": 0}


def test_with_no_policy_a_failure_stalls_the_job_which_keeps_naming_the_first():
    job = Bench(volcano_job(tasks=[task("worker", 100)])).start().exit("worker-7", code=9)
    job.exit(*(f"worker-{index}" for index in range(8, 100)), code=1)
    assert (phase(job), job.status["failed"]) == ("Running", 93)
    assert job.writes <= 2
    assert job.state.message.startswith("worker-7 failed on node-1 with exit code 9. No policy")
    job.exit(*(f"worker-{index}" for index in range(7)), code=1)
    assert (phase(job), job.state.message[:8]) == ("Failed", "worker-7")


@pytest.mark.parametrize(
    ("spec", "worker", "failing", "ending"),
    [
        ({}, {}, "worker-0", "Failed"),
        ({}, {"minAvailable": 1}, "worker-0", "Completed"),
        ({}, {"minAvailable": 1}, "master-0", "Failed"),
        ({"minAvailable": 1}, {}, "master-0", "Completed"),
        ({"minAvailable": 1, "plugins": {"pytorch": []}}, {}, "master-0", "Failed"),
        ({"minSuccess": 3, "minAvailable": 1}, {}, "worker-0", "Failed"),
    ],
)
def test_how_many_must_succeed(spec, worker, failing, ending):
    job = Bench(volcano_job(tasks=[task("master"), task("worker", 2, **worker)], **spec)).start()
    assert phase(job.exit(failing, code=5).exit(*EVERYBODY - {failing})) == ending


def test_no_policy_completes_a_job_with_a_failed_rank():
    job = Bench(volcano_job(plugins={"pytorch": []}, **on("PodFailed", "CompleteJob"))).start()
    assert phase(job.exit("worker-0", code=1)) == "Failed"


def test_min_success_ends_the_job_without_waiting_for_the_rest():
    job = Bench(volcano_job(minSuccess=2)).start()
    assert phase(job.exit("worker-0")) == "Running"
    assert phase(job.exit("worker-1").reap()) == "Completed"


def test_a_pending_pod_times_out():
    job = Bench(volcano_job(**on("PodPending", "AbortJob", timeout="1m"))).start("master-0")
    assert job.wake_at == START + 60
    assert job.wait(60).state.message.startswith("worker-0 was pending for 60 s")


@pytest.mark.parametrize("end", [Exit(1, START), Exit(None)])
def test_a_timeout_delays_the_action_even_for_a_pod_with_no_exit_time(end):
    job = Bench(volcano_job(**on("PodFailed", "AbortJob", timeout="30s"))).start()
    assert job.exit("worker-0", code=1, exit=end).wait(29).wake_at == START + 30
    assert phase(job.wait(1)) == "Aborting"


@pytest.mark.parametrize(("iteration", "after_one"), [("any", True), ("all", False)])
@pytest.mark.parametrize("event", [Bench.start, Bench.exit])
def test_depends_on_counts_running_and_finished_tasks(event, iteration, after_one):
    last = task("c", dependsOn={"name": ["a", "b"], "iteration": iteration})
    job = Bench(volcano_job(tasks=[task("a"), task("b"), last])).settle()
    assert "c-0: not created until a-0, b-0 has started" in job.state.message
    assert ("c-0" in event(job, "a-0").pods) == after_one
    assert "c-0" in event(job, "b-0").pods


def test_a_job_fails_when_the_rest_depends_on_a_task_that_failed():
    job = Bench(volcano_job(tasks=[task("a"), task("b", dependsOn={"name": ["a"]})])).settle()
    assert phase(job.exit("a-0", code=1)) == "Failed"


@pytest.mark.parametrize(("action", "actions"), [("TerminateJob", [DeleteJob()]), ("AbortJob", [])])
def test_an_aborted_job_does_not_expire(action, actions):
    job = Bench(volcano_job(ttlSecondsAfterFinished=5, **on("PodFailed", action))).start()
    assert job.exit("worker-0", code=1).reap().wait(5).actions == actions


def test_suspension_costs_no_retry_and_the_history_is_capped():
    job = Bench(volcano_job(maxRetry=1))
    for _ in range(10):
        job.start().manifest["metadata"]["annotations"] = {"oarlock/suspend": "true"}
        assert phase(job.reload().reap()) == "Aborted"
        job.manifest["metadata"]["annotations"] = {}
        job.reload()
    assert (phase(job.start()), len(job.status["conditions"])) == ("Running", 20)
    assert "retryCount" not in job.status
