"""A run as a whole: its limit, its folder, its ports, and the ways to end it."""

import asyncio
import socket
from pathlib import Path

import orjson
import pytest

from oarlock.kinds.registry import kind_of
from oarlock.local import addresses
from oarlock.local.folder import NotARunFolder, RunFolder
from oarlock.local.preflight import Options
from oarlock.local.run import LocalRun
from oarlock.model.cause import Cause
from oarlock.model.events import Output
from oarlock.model.replica import Replica
from tests.support.local import Trial, is_alive, pytorch_job, role, shell, task, volcano_job

CRASH = shell("echo attempt $OARLOCK_ATTEMPT; exit 1")
STUBBORN = shell("trap 'echo ignored' TERM; echo pid $$; while :; do sleep 0.02; done")


async def pid_in(trial):
    [line] = await trial.printed("pid")
    return line.split()[1]


async def test_with_no_limit_a_run_stops_after_three_restarts_and_says_so():
    trial = await Trial(pytorch_job(role(CRASH, restart="OnFailure")))

    assert (len(trial.lines()), trial.state.cause) == (4, Cause.RETRIES_USED)
    assert "stops after 3 restarts" in trial.state.message


async def test_a_volcano_container_that_keeps_crashing_stops_at_max_retry():
    trial = await Trial(volcano_job(task("main", CRASH, restart="OnFailure")))

    assert (len(trial.lines()), trial.state.cause) == (3, Cause.RETRIES_USED)
    assert "maxRetry is 3" in trial.state.message


async def test_max_restarts_replaces_the_manifests_limit_and_each_attempt_keeps_its_log():
    job = pytorch_job(role(CRASH, restart="OnFailure"), runPolicy={"backoffLimit": 9})

    trial = await Trial(job, max_restarts=1)

    assert "--max-restarts is 1" in trial.state.message
    assert [(*log[:3], log.path.read_text()) for log in trial.run.folder.logs()] == [
        (Replica("master", 0), attempt, "pytorch", f"attempt {attempt}\n") for attempt in (0, 1)
    ]


async def test_the_jobs_deadline_ends_it():
    job = pytorch_job(role(shell("exec sleep 600")), runPolicy={"activeDeadlineSeconds": 1})

    assert (await Trial(job)).state.cause is Cause.DEADLINE


async def test_an_exported_job_runs_afresh_whoever_manages_it():
    policy = {"managedBy": "kueue.x-k8s.io/multikueue", "ttlSecondsAfterFinished": 0}
    job = pytorch_job(role(shell("echo ran")), runPolicy=policy)
    job["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}

    assert (await Trial(job)).assert_succeeded().lines() == ["ran"]


async def test_the_first_interrupt_is_graceful_and_the_second_kills():
    async with Trial(pytorch_job(role(STUBBORN, terminationGracePeriodSeconds=600))) as trial:
        pid = await pid_in(trial)
        await asyncio.to_thread(trial.run.interrupt)
        await trial.printed("ignored")
        assert is_alive(pid)
        await asyncio.to_thread(trial.run.interrupt)

    assert (trial.state.phase, trial.state.cause) == ("Failed", Cause.INTERRUPTED)
    assert not is_alive(pid)


async def test_an_interrupt_before_the_start_starts_nothing():
    trial = Trial(pytorch_job(role(shell("echo ran"))))
    trial.run.interrupt()

    assert ((await trial).lines(), trial.state.cause) == ([], Cause.INTERRUPTED)


async def test_cancelling_leaves_no_process_and_a_final_status():
    async with Trial(pytorch_job(role(STUBBORN))) as trial:
        pid = await pid_in(trial)
        trial.task.cancel()

    assert not is_alive(pid)
    assert trial.run.folder.job()["status"]["oarlock"]["cause"] == "Interrupted"


async def test_a_listeners_error_ends_the_run_and_reaches_the_caller():
    def listener(event):
        if isinstance(event, Output):
            raise BrokenPipeError(event.text.split()[1])

    job = pytorch_job(role(STUBBORN))
    with pytest.raises(BrokenPipeError) as raised:
        await LocalRun(kind_of(job).load(job), job, [], Options(), listener).execute()

    assert not is_alive(raised.value.args[0])


async def test_it_runs_on_another_threads_loop():
    trial = Trial(pytorch_job(role(shell("echo ran"))))

    await asyncio.to_thread(asyncio.run, trial.run.execute())

    assert trial.lines() == ["ran"]


async def test_readers_find_the_latest_folder_and_its_job():
    job = pytorch_job(role(shell("true")))
    assert RunFolder.latest() is None

    first, second = await Trial(job), await Trial(job)
    other = await Trial(job | {"metadata": {"name": "job-2"}})

    assert first.run.folder != second.run.folder
    assert (RunFolder.latest("job").job(), RunFolder.latest().job()) == (second.job, other.job)
    assert RunFolder.latest("job").path.absolute() == second.run.folder.path
    assert RunFolder.latest("absent") is None


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("run.json", lambda path: path.unlink(), "run.json cannot be read"),
        ("job.json", lambda path: path.write_text("{"), "job.json is damaged"),
        ("run.json", lambda path: rewrite(path, version=2), "upgrade Oarlock"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(name, damage, words):
    folder = RunFolder.create(pytorch_job(), Path("run"))
    damage(folder.path / name)

    with pytest.raises(NotARunFolder, match=words):
        RunFolder.open(folder.path)


def test_a_folder_is_not_active_under_a_reused_pid():
    folder = RunFolder.create(pytorch_job())
    assert folder.active

    rewrite(folder.path / "run.json", pidStartedAt=1.0)

    assert not folder.active


def rewrite(path, **changes):
    path.write_bytes(orjson.dumps(orjson.loads(path.read_bytes()) | changes))


def test_a_port_goes_to_one_run_at_a_time_and_never_when_in_use(monkeypatch):
    first, second, leader = addresses.Loopback(), addresses.Loopback(), Replica("master", 0)
    port = first.port(leader)
    monkeypatch.setattr(addresses, "PORTS", range(port, port + 1))

    with pytest.raises(OSError, match="no port"):
        second.port(leader)
    with socket.create_server(("127.0.0.1", port)):
        first.close()
        with pytest.raises(OSError, match="no port"):
            second.port(leader)
    assert second.port(leader) == port
    second.close()
