"""The life of a JobSet and of a TrainJob, and the statuses that tell it."""

from dataclasses import replace

import pytest

from oarlock.model.plan import Stop
from oarlock.model.state import Training
from tests.lifecycle.bench import START, Bench
from tests.support.replicated import jobset, replicated, trainjob


def counts(bench):
    """For each replicated job, the counts that are not zero."""
    entries = bench.status[bench.kind.counts_field]
    return {e["name"]: {k: n for k, n in e.items() if n and k != "name"} for e in entries}


def conditions(bench):
    return [(c["type"], c["status"], c["reason"]) for c in bench.status.get("conditions", ())]


def suspend(bench, suspended=True):
    bench.manifest["spec"]["suspend"] = suspended
    return bench.reload()


def crash(bench, replica, code=1):
    """Also lets the restart, if any, make its pods."""
    return bench.start(replica).exit(replica, code=code).reap().wait(400)


def crashes_survived(bench, replica, code=1, most=20):
    for count in range(most):
        if crash(bench, replica, code).state.phase == "Failed":
            return count
    return most


def test_a_trainjob_counts_jobs_and_has_no_condition_until_it_ends():
    bench = Bench(trainjob()).settle()
    assert counts(bench) == {"node": {"active": 1}}
    bench.start().change("node-0-1", ready=False)
    assert counts(bench) == {"node": {"active": 1}}
    bench.change("node-0-1", ready=True).exit("node-0-0")
    assert (counts(bench), conditions(bench)) == ({"node": {"active": 1, "ready": 1}}, [])
    bench.exit("node-0-1")
    assert counts(bench) == {"node": {"succeeded": 1}}
    assert conditions(bench) == [("Complete", "True", "AllJobsCompleted")]


def test_a_suspended_trainjob_is_active_until_its_pods_are_gone_and_resumes_with_no_condition():
    bench = suspend(Bench(trainjob()).start())
    assert counts(bench) == {"node": {"active": 1, "suspended": 1}}
    assert counts(bench.reap()) == {"node": {"suspended": 1}}
    assert conditions(bench) == [("Suspended", "True", "Suspended")]
    assert conditions(suspend(bench, False).start()) == []


def test_a_crash_restarts_the_group_and_is_counted_once():
    bench = Bench(trainjob(3)).start().exit("node-0-1", "node-0-2", code=1).reap()
    assert (set(bench.attempts.values()), bench.state.retries) == ({1}, 1)
    assert crashes_survived(bench, "node-0-1") == 5
    assert conditions(bench) == [("Failed", "True", "FailedJobs")]
    assert counts(bench) == {"node": {"failed": 1}}


def test_a_trainjob_ends_at_its_deadline():
    bench = Bench(trainjob(activeDeadlineSeconds=30)).start().wait(31)
    assert conditions(bench) == [("Failed", "True", "DeadlineExceeded")]


def test_what_the_agent_has_seen_is_the_trainer_status():
    bench = Bench(trainjob()).start()
    plan = bench.decide()
    training = Training(at=START, step=30, total_steps=120, rate=2.0, loss=0.25)
    plan = replace(plan, state=replace(plan.state, training=training))
    values = {"current_step": "30", "total_steps": "120", "loss": "0.25"}
    assert bench.kind.status(bench.manifest, bench.job, plan, START)["trainerStatus"] == {
        "progressPercentage": 25,
        "estimatedRemainingSeconds": 45,
        "metrics": [{"name": name, "value": value} for name, value in values.items()],
        "lastUpdatedTime": "2027-01-15T08:00:00Z",
    }


INITIALIZERS = ("dataset-initializer-0-0", "model-initializer-0-0")


def test_initializers_come_first_are_retried_alone_and_never_run_again():
    bench = Bench(trainjob(1, "torchtune-llama3.2-1b")).start()
    assert "has succeeded" in bench.state.message and tuple(bench.pods) == INITIALIZERS
    crash(bench, INITIALIZERS[0])
    assert [bench.attempts[name] for name in INITIALIZERS] == [1, 0]
    bench.start().exit(*INITIALIZERS)
    assert list(crash(bench, "node-0-0").pods) == ["node-0-0"]
    assert list(suspend(suspend(bench).reap(), False).pods) == ["node-0-0"]
    assert bench.start().exit("node-0-0").state.phase == "Succeeded"
    assert list(counts(bench)) == ["node", "model-initializer", "dataset-initializer"]


def test_a_jobset_repeats_a_stage_at_a_restart_but_not_at_a_resume():
    bench = Bench(jobset(replicated("init"), replicated("w", 2, after={"init": "Complete"})))
    suspend(suspend(bench.start().exit("init-0-0").start("w-0-0")).reap(), False)
    assert list(bench.pods) == ["w-0-0", "w-0-1"]
    assert conditions(bench) == [("Suspended", "False", "ResumeJobs")]
    assert list(crash(bench, "w-0-0").pods) == ["init-0-0"]


def test_a_stage_that_ended_as_it_should_is_not_blamed_for_a_lost_peer():
    bench = Bench(jobset(replicated("init", 2), replicated("w", 3, after={"init": "Complete"})))
    bench.start().exit("init-0-0", "init-0-1").start("w-0-0", "w-0-1", "w-0-2")
    bench.exit("w-0-0", code=1, log="RuntimeError: Connection closed by peer").wait(60)
    assert bench.state.history[-1].cause == "PeerLost", bench.state.message


def test_jobs_start_in_order_once_the_one_before_is_ready():
    order = {"startupPolicyOrder": "InOrder"}
    bench = Bench(jobset(replicated("a"), replicated("b"), startupPolicy=order)).settle()
    assert list(bench.change("a-0-0", ready=False).start().pods) == ["a-0-0"]
    assert [found[:2] for found in conditions(bench)] == [("StartupPolicyInProgress", "True")]
    assert list(bench.change("a-0-0", ready=True).pods) == ["a-0-0", "b-0-0"]
    assert conditions(bench)[-1][:2] == ("StartupPolicyCompleted", "True")


@pytest.mark.parametrize(("operator", "needed"), [("Any", 1), ("All", 2)])
def test_the_success_policy_counts_whole_jobs_of_its_targets(operator, needed):
    policy = {"operator": operator, "targetReplicatedJobs": ["a"]}
    bench = Bench(jobset(replicated("a", 2, replicas=2), replicated("b"), successPolicy=policy))
    bench.start().exit("a-0-0", "a-1-0")
    for index in range(needed):
        assert bench.state.phase == "Running"
        bench.exit(f"a-{index}-1")
    assert (bench.status["terminalState"], bench.state.cause) == ("Completed", "Completed")
    assert "b-0-0" in bench.targets(Stop)


def on_code(action, code=42, operator="In"):
    rule = {"action": action, "onExitCodes": {"operator": operator, "values": [code]}}
    return {"podFailurePolicy": {"rules": [rule]}}


def failure_policy(restarts, action=None, **rule):
    return {"maxRestarts": restarts, "rules": [{"action": action, **rule}] if action else []}


NO_BACK_OFF = {"backoffLimit": 0}
FATAL = failure_policy(3, "FailJobSet", onJobFailureReasons=["PodFailurePolicy"])
ENDLESS = "RestartJobSetAndIgnoreMaxRestarts"


@pytest.mark.parametrize("scope", ["group", "replica"])
@pytest.mark.parametrize(
    ("job", "policy", "survived", "reason"),
    [
        (NO_BACK_OFF, None, 0, "FailedJobs"),
        ({"backoffLimit": 2}, None, 2, "FailedJobs"),
        (NO_BACK_OFF, failure_policy(2), 2, "ReachedMaxRestarts"),
        ({"backoffLimit": 1}, failure_policy(2), 5, "ReachedMaxRestarts"),
        (on_code("FailJob"), FATAL, 0, "FailJobSetFailurePolicyAction"),
        (on_code("FailJob"), failure_policy(1), 1, "ReachedMaxRestarts"),
        (on_code("FailJob", operator="NotIn"), None, 6, "FailedJobs"),
        (on_code("Ignore") | NO_BACK_OFF, None, 20, None),
        (NO_BACK_OFF, failure_policy(0, ENDLESS), 20, None),
        (
            NO_BACK_OFF,
            failure_policy(1, ENDLESS, targetReplicatedJobs=["b"]),
            1,
            "ReachedMaxRestarts",
        ),
    ],
)
def test_a_job_survives_as_many_failures_as_upstream_allows(job, policy, survived, reason, scope):
    manifest = jobset(replicated("a", 2, job=job), replicated("b"), failurePolicy=policy)
    bench = Bench(manifest, restart_scope=scope)
    assert crashes_survived(bench, "a-0-1", code=42) == survived
    assert next((c[2] for c in conditions(bench) if c[0] == "Failed"), None) == reason


def test_with_the_scope_replica_only_a_restart_of_the_set_takes_every_pod():
    job = replicated("a", 2, job={"backoffLimit": 1})
    bench = Bench(jobset(job, failurePolicy=failure_policy(1)), restart_scope="replica")
    assert crash(bench, "a-0-1").attempts == {"a-0-0": 0, "a-0-1": 1}
    assert set(crash(bench, "a-0-1").attempts.values()) == {2}


DISRUPTED = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}


@pytest.mark.parametrize(
    ("job", "policy", "phase"),
    [
        ({}, None, "Restarting"),
        (NO_BACK_OFF, None, "Failed"),
        ({"podFailurePolicy": {"rules": [DISRUPTED]}}, None, "Failed"),
        ({"podFailurePolicy": {"rules": [DISRUPTED]}}, failure_policy(0, ENDLESS), "Restarting"),
    ],
)
def test_an_eviction_costs_no_retry_where_the_policies_allow_a_restart(job, policy, phase):
    bench = Bench(jobset(replicated("a", 2, job=job), failurePolicy=policy)).start().evict("a-0-1")
    assert (bench.state.phase, bench.state.retries) == (phase, 0)


def test_what_upstream_runs_or_has_finished_is_left_alone():
    job = trainjob() | {"status": {"jobsStatus": [{"name": "node", "active": 1}]}}
    bench = Bench(job)
    assert bench.kind.manager(job) == "trainer.kubeflow.org/trainjob-controller"
    job["status"]["conditions"] = [{"type": "Failed", "status": "True", "message": "theirs"}]
    assert bench.kind.manager(job) is None
    assert (bench.settle().writes, bench.pods, bench.state.message) == (0, {}, "theirs")
