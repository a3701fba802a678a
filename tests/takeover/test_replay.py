"""Recorded states, and variations on them, through `observe` and `decide`."""

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.cause import Cause
from oarlock.model.observation import Exit, Stage
from oarlock.model.plan import Create, Delete, Stop
from oarlock.model.replica import Replica
from oarlock.model.state import Phase
from oarlock.pods.build import Builder
from tests.lifecycle.bench import Bench
from tests.support.manifests import kubeflow_job
from tests.takeover.recorded import STATES, WITH_A_LOSS, Recorded

DAY = 86400
LONG_AGO = "2026-01-01T00:00:00Z"


def crash_in_place(job, name, restarts):
    """The kubelet has made `restarts` before, and will make this one."""
    end = Exit(1, job.now)
    return job.change(name, stage=Stage.PENDING, exit=end, container_restarts=restarts + 1)


def backing_off(container_status, restarts):
    container_status |= {
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "finishedAt": LONG_AGO}},
    }


@pytest.mark.parametrize("name", sorted(set(STATES) - set(WITH_A_LOSS)))
def test_the_switch_stops_no_pod_and_ends_no_job(name):
    recorded = Recorded(name)
    before = recorded.kind.inherit_state(recorded.job)
    job = recorded.on_bench()
    assert job.actions + job.wait(DAY).actions == []
    assert job.state.phase.final == before.phase.final
    assert job.state.cause is not Cause.INVALID


@pytest.mark.parametrize("restart", ["OnFailure", "Never"])
def test_a_pod_deleted_while_no_operator_ran_restarts_the_group_for_free(restart):
    recorded = Recorded("worker-deleted-in-gap")
    recorded.job["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = restart
    job = recorded.on_bench().reap()
    assert job.attempts == {"master-0": 1, "worker-0": 1}
    (loss,) = job.state.history
    assert (loss.cause, str(loss.replica), job.state.retries) == (Cause.DELETED, "worker-0", 0)


def test_a_pod_killed_while_no_operator_ran_restarts_the_group():
    job = Recorded("exit-137-in-gap").on_bench().reap()
    assert (job.attempts, job.state.retries) == ({"master-0": 1, "worker-0": 1}, 1)


def test_a_job_with_no_pod_left_starts_by_our_rules():
    recorded = Recorded("worker-deleted-in-gap")
    recorded.pods.clear()
    job = recorded.on_bench()
    assert (set(job.pods), job.state.adopted_at) == ({"master-0", "worker-0"}, None)


@pytest.mark.parametrize("policy", [None, "Running", "All"])
def test_a_job_that_upstream_finished_keeps_its_running_pods(policy):
    recorded = Recorded("succeeded-policy-none")
    recorded.job["spec"]["runPolicy"]["cleanPodPolicy"] = policy
    job = recorded.on_bench()
    assert (job.actions, job.writes) == ([], 0)


def test_workers_with_no_master_must_all_finish():
    job = Recorded("workers-only-first-done").on_bench().wait(DAY)
    assert job.state.phase is Phase.RUNNING
    assert job.exit("worker-1", settled=True).state.cause is Cause.COMPLETED


@pytest.mark.parametrize(
    ("kind", "roles", "first", "last"),
    [
        ("PaddleJob", {"Master": 1, "Worker": 1}, "worker-0", "master-0"),
        ("MXJob", {"Scheduler": 1, "Worker": 1}, "worker-0", "scheduler-0"),
        ("TFJob", {"Chief": 1, "Worker": 1, "Evaluator": 1}, "worker-0", "chief-0"),
        ("TFJob", {"PS": 1, "Worker": 2}, "worker-1", "worker-0"),
        ("JAXJob", {"Worker": 2}, "worker-0", "worker-1"),
    ],
)
def test_an_adopted_attempt_ends_when_upstream_would_end_it_and_stops_nothing(
    kind, roles, first, last
):
    spec = {"jobMode": "MXTrain"} if kind == "MXJob" else None
    status = {"conditions": [{"type": "Running", "status": "True"}]}
    job = Bench(kubeflow_job(kind, "old", roles, spec=spec) | {"status": status})
    for replica in job.job.replicas:
        job.add(str(replica), stage=Stage.RUNNING, node="node-1", foreign=True)
    assert job.exit(first).wait(DAY).state.phase is Phase.RUNNING
    assert (job.exit(last).state.phase, job.actions) == (Phase.SUCCEEDED, [])


def test_our_rules_begin_with_our_first_attempt():
    job = Recorded("worker-deleted-in-gap").on_bench().reap().start().exit("master-0")
    assert (job.state.phase, job.state.adopted_at) == (Phase.RUNNING, None)
    assert job.wait(120).targets(Stop) == {"worker-0"}


def test_a_sidecar_that_still_uploads_is_waited_for():
    recorded = Recorded("near-backoff-limit")
    master = recorded.pods["master-0"]
    (trainer,) = statuses = master["status"]["containerStatuses"]
    master["spec"]["containers"].append({"name": "upload"})
    statuses.append(trainer | {"name": "upload"})
    trainer["state"] = {"terminated": {"exitCode": 0, "finishedAt": LONG_AGO}}
    job = recorded.on_bench().wait(DAY)
    assert (job.state.phase, job.actions) == (Phase.RUNNING, [])


def test_restarts_of_an_init_container_cost_no_retry():
    recorded = Recorded("waiting-in-init")
    recorded.job["spec"]["runPolicy"] = {"backoffLimit": 1}
    backing_off(recorded.pods["master-0"]["status"]["initContainerStatuses"][0], 5)
    job = recorded.on_bench()
    job.change("master-0", exit=Exit(1, job.now + 1, init_container="fetch"))
    assert (job.state.phase, job.actions) == (Phase.CREATED, [])
    assert "its container is being restarted" in job.state.message


def test_a_crash_from_before_the_switch_is_left_to_the_kubelet():
    recorded = Recorded("near-backoff-limit")
    backing_off(recorded.pods["worker-0"]["status"]["containerStatuses"][0], 2)
    job = recorded.on_bench()
    assert (job.state.phase.live, job.actions) == (True, [])


def test_a_limit_of_three_allows_three_restarts_across_the_switch():
    job = crash_in_place(Recorded("near-backoff-limit").on_bench(), "worker-0", restarts=2)
    assert (job.state.phase, job.state.retries) == (Phase.RESTARTING, 3)
    assert job.reap().start().exit("worker-0", code=1).state.cause is Cause.RETRIES_USED


def test_a_half_placed_job_does_not_give_up_its_pods_to_another():
    job = Recorded("unschedulable-worker").on_bench()
    job.circumstances["yields_to"] = "other"
    assert job.settle().targets(Delete) == set()


def test_the_loss_of_an_adopted_elastic_worker_restarts_the_group():
    job = Recorded("elastic-torchrun").on_bench().lose("worker-1")
    assert (job.state.attempt, job.targets(Delete)) == (1, {"worker-0"})
    assert job.state.history[-1].cause is Cause.DELETED


def test_an_elastic_worker_is_made_like_the_peers_that_it_joins():
    recorded = Recorded("elastic-torchrun")
    job = recorded.on_bench().settle()
    job.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] += 1
    (create,) = job.reload().actions
    assert create == Create(Replica("worker", 2), 0, released=True, joins=True)
    workload = kind_of(recorded.job).load(recorded.job)
    pod = Builder(workload).pod(create.replica, create.attempt)
    workload.match_upstream(pod, create.replica)

    def rendezvous(pod):
        env = pod["spec"]["containers"][0]["env"]
        return {e["name"]: e["value"] for e in env if e["name"].startswith(("PET_", "TORCH_"))}

    assert rendezvous(pod) == rendezvous(recorded.pods["worker-0"])


def test_a_role_that_tensorflow_does_not_know_runs_beside_the_job():
    job = Recorded("tfjob-custom-role").on_bench()
    assert job.status["replicaStatuses"]["Tensorboard"] == {"active": 1}
    assert job.exit("worker-0", settled=True).state.cause is Cause.COMPLETED


@pytest.mark.parametrize(("code", "phase"), [(0, Phase.SUCCEEDED), (3, Phase.FAILED)])
def test_an_adopted_job_that_we_cannot_serve_still_gets_its_result(code, phase):
    recorded = Recorded("near-backoff-limit")
    recorded.job["spec"]["nprocPerNode"] = "many"
    job = recorded.on_bench()
    assert job.state.cause is Cause.INVALID
    assert (job.exit("master-0", code=code, settled=True).state.phase, job.actions) == (phase, [])


def test_a_partly_running_job_is_not_called_suspended():
    conditions = Recorded("unschedulable-worker").on_bench().status["conditions"]
    assert [(entry["type"], entry["status"], entry["reason"]) for entry in conditions] == [
        ("Running", "False", "PyTorchJobRunning"),
        ("Created", "True", "PyTorchJobCreated"),
    ]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (None, Cause.DEADLINE),
        ("Job j has failed because it has reached the specified backoff limit", Cause.RETRIES_USED),
        ("PyTorchJob j is failed because 1 Worker replica(s) failed.", Cause.CRASHED),
    ],
)
def test_upstreams_failures_keep_their_cause(message, cause):
    recorded = Recorded("failed-by-deadline")
    ending = recorded.job["status"]["conditions"][-1]
    ending["message"] = message or ending["message"]
    assert recorded.on_bench().state.cause is cause


def test_a_suspended_job_runs_when_resumed():
    job = Recorded("suspended").on_bench().suspend(False).start()
    assert (job.state.phase, job.state.adopted_at) == (Phase.RUNNING, None)
