"""`run`, and `logs` and `why` on the folder that it leaves."""

import fcntl
import os
import pty
import re
import signal
import struct
import termios
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually

RANK = "import os, sys, time; rank = int(os.environ['RANK']); "
SLEEPER = "import os, time; print(os.getpid()); time.sleep(600)"
ONE_CRASHES = RANK + "print('up', rank); time.sleep(600 * (rank != 1)); raise ValueError('bad')"
HOSTILE = r"print('[bold]plain[/bold] \x1b[2J\x1b]0;title\x07end'); exit(1)"


def python(script):
    return "--", "python", "-c", script


@pytest.fixture
def on_terminal(spawn, monkeypatch):
    """Runs a command on an 80 by 24 terminal, and returns all that it wrote."""
    monkeypatch.setenv("TERM", "xterm")

    def call(*words):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        spawn(*words, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        written = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                written += chunk
        os.close(ours)
        return written.decode()

    return call


def test_each_line_is_labelled_with_its_replica(oarlock):
    out = oarlock("run", "--nodes", 3, "--name", "hi", *python(RANK + "print(rank)")).out
    assert sorted(out.splitlines()[:3]) == ["master-0 | 0", "worker-0 | 1", "worker-1 | 2"]
    assert "hi succeeded after" in out
    assert Path(re.search("Run folder: (.*)", out)[1]).is_dir()


def test_a_command_and_its_variables_arrive_as_typed(oarlock):
    words = ["$(RANK)", "$$", "$$$(RANK)", "$HOME", "a b", "--", "--help"]
    script = "import os, sys; print([*sys.argv[1:], os.environ['X']])"
    said = oarlock("run", "-e", "X=$(RANK)=1", *python(script), *words)
    assert str([*words, "$(RANK)=1"]) in said.out
    assert said.err == ""


def test_the_summary_gives_the_first_failure_and_not_its_peers(oarlock):
    out = oarlock("run", "--nodes", 3, "--name", "hi", *python(ONE_CRASHES), exits=1).out
    headline, cause, *rest = out.rpartition("\n\n")[2].splitlines()
    assert headline.startswith("hi failed after")
    assert cause.startswith("worker-0 failed")
    assert "  ValueError: bad" in rest
    assert "up 0" not in "".join(rest)


def test_with_json_output_stdout_is_the_job_alone(oarlock, save):
    said = oarlock("run", "-o", "json", save(pytorch_job(workers=0, script="print('hi')")))
    assert said.json()["status"]["conditions"][-1]["type"] == "Succeeded"
    assert "master-0 | hi" in said.err


def test_several_jobs_run_at_once(oarlock, save):
    meet = "import os, time\nopen('{}', 'w')\nwhile not os.path.exists('{}'): time.sleep(.01)\n"
    first = pytorch_job("a", 0, script=meet.format("a", "b") + "print('met')")
    second = pytorch_job("b", 0, script=meet.format("b", "a") + "exit(3)", restart="Never")
    said = oarlock("run", save(first, second), "-o", "json", "--run-dir", "both", exits=1)
    assert "a/master-0 | met" in said.err
    assert [e["status"]["oarlock"]["phase"] for e in said.json()["items"]] == [
        "Succeeded",
        "Failed",
    ]
    assert sorted(each.name for each in Path("both").iterdir()) == ["a", "b"]


def test_nothing_starts_if_one_job_cannot_run_here(oarlock, save):
    bad = pytorch_job("bad", workers=0)
    master = bad["spec"]["pytorchReplicaSpecs"]["Master"]
    master["template"]["spec"]["containers"][0]["command"] = ["no-such-program"]
    said = oarlock("run", save(pytorch_job("good"), bad), exits=2)
    assert re.fullmatch(
        r'job.yaml:\d+: \S+command\S+ "no-such-program" is not on PATH.*\n', said.err
    )
    assert not Path(".oarlock").exists()


def test_a_command_that_is_not_found_takes_one_line(oarlock):
    (line,) = oarlock("run", "--nodes", 3, "--", "no-such-program", exits=2).err.splitlines()
    assert line.startswith('oarlock: "no-such-program" is not on PATH')


def test_an_object_that_needs_a_cluster_is_named_and_a_name_is_generated(oarlock, save):
    job = pytorch_job(workers=0) | {"metadata": {"generateName": "sweep-"}}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "board"}}
    said = oarlock("run", "-o", "json", save(service, job))
    assert "Service board is skipped" in said.err
    assert re.fullmatch("sweep-(?!xxxxx).{5}", said.json()["metadata"]["name"])


def test_map_stands_a_local_path_in_for_one_in_the_image(oarlock):
    Path("train.py").write_text("print('mapped')")
    assert "| mapped" in oarlock("run", "--map", "/app=.", "--", "python", "/app/train.py").out


def test_a_suspended_job_does_not_count_as_a_success(oarlock, save):
    assert "train is suspended" in oarlock("run", save(pytorch_job(suspend=True)), exits=1).out
    assert "Remove the suspension" in oarlock("why").out


def test_a_progress_bar_leaves_only_its_last_frame(oarlock):
    script = r"[print(f'\r{n}%', end='', flush=True) for n in range(101)]; print()"
    assert re.findall(r"\d+%", oarlock("run", *python(script)).out) == ["100%"]
    assert oarlock("logs").out == "master-0 | 100%\n"


def test_piped_output_holds_no_escape_from_the_job(oarlock):
    for said in (oarlock("run", *python(HOSTILE), exits=1), oarlock("logs"), oarlock("why")):
        assert "[bold]plain[/bold] end" in said.out
        assert "\x1b" not in said.out + said.err


def test_a_terminal_gets_a_table_but_no_escape_or_markup_from_the_job(on_terminal):
    bar = r"import time; print('[/bar] 50%', end='\r', flush=True); time.sleep(1); "
    written = on_terminal("run", *python(bar + HOSTILE))
    assert re.search(r"master-0 +\x1b\[32mRunning.*\[/bar\] 50%", written)
    assert "[bold]plain[/bold] end" in written
    assert "\x1b[2J" not in written
    assert "\x1b]" not in written


def test_no_color_is_honoured(on_terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    written = on_terminal("run", *python("print('hi'); import time; time.sleep(.3)"))
    assert "master-0 | hi" in written
    assert not re.search(r"\x1b\[[\d;]*3\dm", written)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_replicas(spawn, sent):
    run = spawn("run", *python(SLEEPER), preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL))
    replica = int(run.stdout.readline().split()[-1])
    run.send_signal(sent)
    assert "was interrupted" in run.stdout.read()
    assert run.wait() == 130
    assert not psutil.pid_exists(replica)


def test_a_closed_pipe_stops_the_run_quietly(spawn):
    run = spawn("run", *python("import time\nwhile True: print('more'); time.sleep(.01)"))
    run.stdout.readline()
    run.stdout.close()
    assert run.stderr.read() == ""
    assert run.wait() == 130


def test_logs_of_a_run_can_be_narrowed(oarlock):
    oarlock("run", "--nodes", 3, "--run-dir", "out", *python(RANK + "print('a'); print(rank)"))
    assert len(oarlock("logs", "out").out.splitlines()) == 6
    workers = oarlock("logs", "out", "--role", "Worker", "--tail", 1).out
    assert workers == "worker-0 | 1\nworker-1 | 2\n"
    assert oarlock("logs", "out", "--replica", "worker-1").out == "worker-1 | a\nworker-1 | 2\n"
    assert "master-0, worker-0..1" in oarlock("logs", "out", "--role", "ps", exits=1).err


def test_logs_follows_a_run_across_a_restart(spawn):
    script = """\
import os, time
print('attempt', attempt := int(os.environ['OARLOCK_ATTEMPT']))
while not os.path.exists('go'): time.sleep(.01)
exit(1 - attempt)"""
    spawn("run", "--max-restarts", 1, "--run-dir", "out", *python(script)).stdout.readline()
    logs = spawn("logs", "-f", "out")
    assert logs.stdout.readline() == "master-0 | attempt 0\n"
    Path("go").touch()
    assert logs.stdout.read() == "master-0 | attempt 1\n"
    assert logs.wait() == 0


def test_why_tells_each_attempt_of_a_run_found_by_its_name(oarlock):
    oarlock("run", "--nodes", 2, "--name", "hi", "--max-restarts", 1, *python(ONE_CRASHES), exits=1)
    why = oarlock("why", "hi", "-o", "json").json()
    assert (why["cause"], why["message"]) == ("RetriesUsedUp", why["status"]["message"])
    assert [(each["number"], each["replica"], each["exit_code"]) for each in why["attempts"]] == [
        (0, "worker-0", 1),
        (1, "worker-0", 1),
    ]
    assert why["evidence"][0]["log"][-1] == "ValueError: bad"
    assert why["advice"][-1].startswith("Fix the error")


def test_why_says_so_when_the_run_itself_was_killed(oarlock, spawn):
    run = spawn("run", "--run-dir", "out", *python(SLEEPER))
    run.stdout.readline()
    eventually(lambda: "Running, Training" in oarlock("why", "out").out)
    run.kill()
    run.wait()
    assert "died without a result" in oarlock("why", "out").out
    Path(".oarlock/runs").mkdir(parents=True, exist_ok=True)
    Path("out").rename(".oarlock/runs/out")
    [listed] = oarlock("runs", "-o", "json").json()
    assert (listed["phase"], listed["cause"]) == ("Unknown", "Abandoned")


def test_a_folder_that_holds_no_run_is_refused(oarlock):
    assert "is not a run folder" in oarlock("why", ".", exits=1).err


@pytest.mark.parametrize(("code", "is_told"), [("1", False), ("$((OARLOCK_ATTEMPT + 1))", True)])
def test_the_first_failure_is_told_only_if_it_differs_from_the_last(oarlock, code, is_told):
    out = oarlock("run", "--max-restarts", 1, "--", "sh", "-c", f"exit {code}", exits=1).out
    assert ("First failure, in attempt 0" in out) == is_told
