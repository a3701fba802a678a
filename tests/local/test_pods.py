"""The order in which a pod's containers start, restart and stop."""

from oarlock.model.cause import Cause
from oarlock.model.events import Snapshot
from tests.support.local import Trial, is_alive, pytorch_job, role, shell, task, volcano_job
from tests.support.waiting import eventually_async

IDLE = "while :; do sleep 0.02; done"


def until(file):
    return f"until [ -e {file} ]; do sleep 0.02; done"


async def test_init_containers_run_in_order_and_a_failure_ends_the_pod():
    inits = [shell("echo one", "one"), shell("echo two; exit 4", "two"), shell("echo no", "three")]

    trial = await Trial(pytorch_job(role(shell("echo never"), initContainers=inits)))

    assert trial.lines() == ["one", "two"]
    assert trial.state.cause is Cause.INIT_FAILED
    assert "init container two" in trial.state.message


async def test_native_sidecars_start_first_restart_and_stop_last_in_reverse():
    def sidecar(name, first=""):
        script = f"{first}trap 'echo {name} stops; exit 1' TERM; touch {name}; {IDLE}"
        return shell(script, name, restartPolicy="Always")

    inits = [
        sidecar("proxy", first="[ -e crashed ] || { touch crashed; exit 1; }; "),
        sidecar("shipper"),
        shell(f"{until('proxy')}; {until('shipper')}; echo staged", "stage"),
    ]

    trial = await Trial(pytorch_job(role(shell("echo trained"), initContainers=inits)))

    assert trial.lines() == ["staged", "trained", "shipper stops", "proxy stops"]
    assert trial.assert_succeeded().state.restarts == 0


async def test_a_worker_runs_its_init_containers_and_then_waits_for_the_master(tmp_path):
    master = role(shell("true"), initContainers=[shell(until("go"), "stage")])
    worker = role(shell("echo started"), initContainers=[shell("echo staged", "stage")])

    async with Trial(pytorch_job(master, worker)) as trial:
        await eventually_async(lambda: "held until master-0" in trial.report)
        await trial.printed("staged")
        assert trial.lines() == ["staged"]
        (tmp_path / "go").touch()

    assert trial.assert_succeeded().lines() == ["staged", "started"]


async def test_on_failure_restarts_a_container_in_its_pod_with_back_off():
    flaky = shell("echo >> tries; echo try $OARLOCK_ATTEMPT; [ $(wc -l < tries) -ge 3 ]")

    trial = await Trial(volcano_job(task("main", flaky, restart="OnFailure")))

    assert trial.assert_succeeded().lines() == ["try 0"] * 3
    pods = [pod for each in trial.of(Snapshot) for pod in each.pods]
    *_, second, last = sorted({pod.exit.at for pod in pods if pod.exit})
    assert last - second >= 1
    assert (len({pod.uid for pod in pods}), pods[-1].container_restarts) == (1, 2)


async def test_always_restarts_a_container_that_succeeded_until_the_limit():
    job = pytorch_job(role(shell("echo ran"), restart="Always"), runPolicy={"backoffLimit": 1})

    trial = await Trial(job)

    assert (trial.lines(), trial.state.cause) == (["ran"] * 2, Cause.RETRIES_USED)


async def test_a_pod_past_its_deadline_fails_even_if_it_exits_cleanly():
    polite = shell(f"trap 'exit 0' TERM; {IDLE}")

    trial = await Trial(pytorch_job(role(polite, activeDeadlineSeconds=1)))

    assert trial.state.phase == "Failed"
    assert "activeDeadlineSeconds" in trial.state.message


async def test_sigkill_follows_sigterm_after_the_grace_period():
    stubborn = shell(f"trap 'echo ignored' TERM; echo $$; touch up; {IDLE}")
    job = pytorch_job(
        role(stubborn, terminationGracePeriodSeconds=1),
        role(shell(f"{until('up')}; exit 1")),
        runPolicy={"cleanPodPolicy": "None"},
    )

    trial = await Trial(job)

    pid, *rest = trial.lines("master-0")
    master = next(pod for pod in trial.of(Snapshot)[-1].pods if pod.replica.role == "master")
    assert (rest, master.exit.code, is_alive(pid)) == (["ignored"], 137, False)
    assert master.exit.at - trial.state.ended_at >= 0.99
