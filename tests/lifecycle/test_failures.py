from dataclasses import replace

import pytest

from oarlock.model.cause import Cause
from oarlock.model.observation import Exit, Stage
from oarlock.model.plan import Delete, ReadLive
from oarlock.model.state import Phase
from tests.lifecycle.bench import START, Bench
from tests.support.manifests import kubeflow_job, pytorch_job, role

RESTARTING, FAILED = Phase.RESTARTING, Phase.FAILED
ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4}}
LOST_PEER = "RuntimeError: Connection closed by peer"

MISHAPS = {
    "exit 1": lambda job: job.exit("worker-1", code=1),
    "exit 127": lambda job: job.exit("worker-1", code=127),
    "exit 128": lambda job: job.exit("worker-1", code=128),
    "init": lambda job: job.exit("worker-1", code=1, exit=Exit(1, job.now, init_container="get")),
    "eviction": lambda job: job.evict("worker-1"),
    "deletion": lambda job: job.lose("worker-1"),
}


@pytest.mark.parametrize(
    ("policy", "mishap", "phase", "retries"),
    [
        ("Never", "exit 1", FAILED, 0),
        ("Never", "eviction", FAILED, 0),
        ("Never", "deletion", FAILED, 0),
        ("OnFailure", "exit 1", RESTARTING, 1),
        ("OnFailure", "init", RESTARTING, 1),
        ("OnFailure", "eviction", RESTARTING, 0),
        ("OnFailure", "deletion", RESTARTING, 0),
        ("ExitCode", "exit 1", FAILED, 0),
        ("ExitCode", "exit 127", FAILED, 0),
        ("ExitCode", "exit 128", RESTARTING, 1),
        ("ExitCode", "init", RESTARTING, 1),
        ("ExitCode", "eviction", RESTARTING, 0),
        ("Always", "eviction", RESTARTING, 0),
    ],
)
@pytest.mark.parametrize("kind", ["PyTorchJob", "XGBoostJob", "MPIJob"])
def test_restart_policies_are_the_same_for_every_kind(kind, policy, mishap, phase, retries):
    container = kind.lower().removesuffix("job")
    sizes = {"Launcher" if kind == "MPIJob" else "Master": 1, "Worker": 2}
    roles = {name: role(size, restart=policy, container=container) for name, size in sizes.items()}
    job = MISHAPS[mishap](Bench(kubeflow_job(kind, "job", roles)).start())
    if (kind, policy) == ("MPIJob", "Never") and mishap in ("eviction", "deletion"):
        phase = RESTARTING  # An idle worker is made again, and its launcher left to notice.
    assert (job.state.phase, job.state.retries) == (phase, retries)
    assert job.status["conditions"][-1]["reason"] == f"{kind}{phase}"
    assert ("completionTime" in job.status) == (phase is FAILED)


def test_always_stays_with_the_kubelet_whose_restarts_count():
    job = Bench(pytorch_job(restart="Always", backoffLimit=2)).start("master-0").start()
    job.change("worker-0", stage=Stage.PENDING, exit=Exit(3, job.now), container_restarts=2)
    assert (job.state.phase, job.state.cause, job.actions) == (RESTARTING, Cause.CRASH_LOOP, [])
    job.change("worker-0", container_restarts=3)
    assert (job.state.phase, job.state.cause) == (FAILED, Cause.RETRIES_USED)


def test_the_new_attempt_is_stored_before_any_pod_is_deleted():
    job = Bench(pytorch_job()).start()
    del job.pods["worker-0"]
    plan = job.decide()
    assert (plan.state.attempt, plan.actions) == (1, ())


def test_the_group_restarts_as_one_and_attempts_never_overlap():
    job = Bench(pytorch_job()).start().exit("worker-0", code=1)
    assert job.targets(Delete) == {"master-0", "worker-0", "worker-1"}
    job.exit("master-0", code=143).lose("master-0", "worker-0")
    assert job.attempts == {"worker-1": 0}
    assert job.reap().attempts == {"master-0": 1, "worker-0": 1, "worker-1": 1}
    assert (job.start().state.phase, job.state.retries) == (Phase.RUNNING, 1)


def tf_job(roles, **spec):
    roles = {
        name: role(n, restart="OnFailure", container="tensorflow") for name, n in roles.items()
    }
    return kubeflow_job("TFJob", "tf", roles, spec=spec)


@pytest.mark.parametrize(
    ("manifest", "scope", "fails", "alone"),
    [
        (pytorch_job(), "auto", "worker-1", False),
        (pytorch_job(), "replica", "worker-1", True),
        (pytorch_job(master=False, spec=ELASTIC), "auto", "worker-1", True),
        (pytorch_job(master=False, spec=ELASTIC), "auto", "worker-0", False),
        (pytorch_job(master=False, spec=ELASTIC), "replica", "worker-0", True),
        (pytorch_job(master=False, spec=ELASTIC), "group", "worker-1", False),
        (tf_job({"Worker": 2}), "auto", "worker-1", False),
        (tf_job({"PS": 1, "Worker": 2}), "auto", "worker-1", True),
        (tf_job({"Worker": 2}, enableDynamicWorker=True), "auto", "worker-1", True),
    ],
)
def test_restart_scope(manifest, scope, fails, alone):
    job = Bench(manifest, restart_scope=scope).start().exit(fails, code=137)
    assert job.targets(Delete) == ({fails} if alone else set(job.pods))
    assert job.reap().attempts[fails] == 1


def test_replicas_that_fall_together_are_replaced_for_one_retry():
    job = Bench(pytorch_job(workers=4, master=False, spec=ELASTIC, backoffLimit=1)).start()
    job.exit("worker-1", "worker-2", "worker-3", code=137).reap()
    assert job.attempts == {"worker-0": 0, "worker-1": 1, "worker-2": 1, "worker-3": 1}
    assert (job.state.phase, job.state.retries) == (Phase.RUNNING, 1)


@pytest.mark.parametrize(
    ("other", "culprit"),
    [
        ({"exit": Exit(1, START + 1)}, {"exit": Exit(1, START)}),
        ({"exit": Exit(1, START)}, {"exit": Exit(137, START)}),
        ({"exit": Exit(1, START, log=LOST_PEER)}, {"exit": Exit(1, START + 1)}),
        ({"exit": Exit(7, START)}, {"exit": Exit(137, START + 1), "disruption": "Preempted"}),
    ],
    ids=["the earlier", "a signal", "not one that lost a peer", "a disruption"],
)
def test_of_two_that_fall_together_the_blame_goes_to(other, culprit):
    job = Bench(pytorch_job()).start().wait(10)
    job.pods["master-0"] = replace(job.pods["master-0"], stage=Stage.FAILED, **other)
    job.change("worker-1", stage=Stage.FAILED, **culprit)
    assert [str(each.replica) for each in job.state.history] == ["worker-1"]


def test_a_likely_victim_waits_a_moment_for_its_culprit():
    job = Bench(pytorch_job()).start().exit("master-0", code=1, log=LOST_PEER)
    assert (job.state.history, job.wake_at) == ((), START + 3)
    assert str(job.wait(3).state.history[0].replica) == "master-0"


def test_the_culprits_policy_decides_and_its_evidence_outlives_it():
    roles = {"Master": role(restart="Never"), "Worker": role(restart="OnFailure")}
    job = Bench(kubeflow_job("PyTorchJob", "job", roles)).start()
    job.exit("master-0", code=1, log=LOST_PEER)
    job.exit("worker-0", code=137, reason="OOMKilled", log="step 7").reap()
    (ending,) = job.state.history
    assert (job.state.phase, ending.cause) == (RESTARTING, Cause.OUT_OF_MEMORY)
    evidence = str(ending.replica), ending.node, ending.exit_code, ending.reason, ending.log
    assert evidence == ("worker-0", "node-1", 137, "OOMKilled", "step 7")


@pytest.mark.parametrize("limit", [0, 1, 3])
def test_backoff_limit_allows_that_many_restarts_besides_disruptions(limit):
    job = Bench(pytorch_job(backoffLimit=limit))
    for _ in range(limit):
        job.start().exit("worker-0", code=1).reap().wait(300)
    assert job.start().evict("worker-0").reap().wait(300).state.phase is RESTARTING
    job.start().exit("worker-0", code=1)
    assert (job.state.phase, job.state.retries) == (FAILED, limit)
    assert job.state.message.endswith(f"No retries are left: backoffLimit is {limit}.")


def test_attempts_that_die_young_back_off_until_one_lives_long():
    job, pauses = Bench(pytorch_job()), []
    for lifetime in [5] * 12 + [120, 5]:
        job.start().wait(lifetime).exit("worker-0", code=1).reap()
        pauses.append(0 if job.pods else job.wake_at - job.now)
        assert job.wait(pauses[-1]).pods
    assert pauses == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 0, 1]


@pytest.mark.parametrize("event", [MISHAPS["exit 1"], MISHAPS["eviction"], Bench.suspend])
def test_a_survivor_has_its_whole_grace_period(event):
    job = event(Bench(kubeflow_job("PyTorchJob", "job", {"Worker": role(2)})).start())
    assert {each.grace for each in job.actions if each.pod.alive} == {None}


def test_a_pod_in_which_nothing_runs_any_more_frees_its_name_at_once():
    job = Bench(pytorch_job()).start().exit("worker-0", code=1)
    assert {str(each.pod.replica) for each in job.actions if each.grace == 0} == {"worker-0"}
    (removal,) = job.exit("master-0", code=143).actions
    assert (str(removal.pod.replica), removal.grace) == ("master-0", 0)


@pytest.mark.parametrize(("setting", "force_deleted"), [("never", False), ("1m", True)])
def test_a_stuck_pod_is_named_and_forced_only_by_choice(setting, force_deleted):
    job = Bench(pytorch_job(), force_delete_after=setting).start().exit("worker-0", code=1)
    job.lose("master-0", "worker-0")
    assert job.wait(job.wake_at - job.now).state.cause is Cause.STUCK_TERMINATING
    assert "Pod train-worker-1 is stuck terminating on node-1." in job.state.message
    assert job.wake_at == (START + 90 if force_deleted else None)
    assert [each.grace for each in job.wait(50).actions] == ([0] if force_deleted else [])


def _lose_a_pod(job):
    del job.pods["worker-0"]


def _show_an_old_crash(job):
    job.pods["worker-0"] = replace(job.pods["worker-0"], stage=Stage.PENDING, container_restarts=1)


def _outlast_the_finish_grace(job):
    job.exit("master-0").now += 120


def _pass_the_deadline(job):
    job.now += 500


def _hide_the_last_attempt(job):
    job.exit("worker-0", code=1).pods.clear()


@pytest.mark.parametrize(
    "lag",
    [
        _lose_a_pod,
        _show_an_old_crash,
        _outlast_the_finish_grace,
        _pass_the_deadline,
        _hide_the_last_attempt,
        lambda job: job.add("worker-0", attempt=1, stage=Stage.RUNNING),
    ],
)
def test_a_cache_is_not_trusted_with_a_harmful_step(lag):
    job = Bench(pytorch_job(activeDeadlineSeconds=500)).start()
    assert job.decide(live=False).actions == ()
    lag(job)
    plan = job.decide(live=False)
    assert (plan.actions, plan.state) == ((ReadLive(),), job.state)
