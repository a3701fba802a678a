"""Trials are started, ranked, fetched and removed by the same words here and on a cluster."""

import json
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock as api
from tests.support.project import write
from tests.support.waiting import eventually

TRAIN = """
import os, sys, oarlock
lr = float(sys.argv[2])
assert sys.argv[2] == os.environ["lr"]
weight = 1.0
for step in range(400):
    weight -= lr * 2 * weight
    oarlock.report(loss=weight * weight + 0.01)
oarlock.report({"val/accuracy": 1 - lr})
open("model.txt", "w").write(sys.argv[2])
"""
RATES = "0.0001,9,0.001,0.1,0.002,0.0005"
RANKED = ["0.1", "0.002", "0.001", "0.0005", "0.0001", "9"]
COMMAND = ("--", "python", "train.py", "--lr", "{lr}")
IMAGE = ("--image", "python:3.11-slim")
ODD = [
    "two words",
    "it's",
    'a "b"',
    "$(HOME) $HOME $$ `id`",
    "{v} {w}",
    '{"a": 1, "b": 2}',
    "$",
    "",
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "project", {"train.py": TRAIN})
    monkeypatch.chdir(tmp_path / "project")
    identity = "-c", "user.name=A", "-c", "user.email=a@example.com"
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "first"]):
        subprocess.run(["git", *words], check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


def column(table, heading):
    head, *rows = (re.split("  +", line) for line in table.splitlines())
    return [row[head.index(heading)] for row in rows]


def rank_fetch_and_remove(oarlock, commit):
    table = oarlock("get", "--group", "g", "--sort", "loss", "-o", "wide").out
    assert column(table, "lr") == RANKED, table
    assert column(table, "CAUSE") == [*["Completed"] * 5, "Diverged"]
    assert column(table, "loss")[::5] in (["0.01", "nan"], ["0.01", "inf"])
    assert column(table, "COMMAND")[0] == "python train.py --lr 0.1"
    assert set(column(table, "COMMIT")) == {commit[:10]}
    by_accuracy = oarlock("get", "--group", "g", "--sort", "val/accuracy").out
    assert column(by_accuracy, "lr") == [*RANKED[4::-1], "9"]
    assert "they have loss, val/accuracy" in oarlock("get", "--group=g", "--sort=los", exits=1).err

    oarlock("fetch", "--group", "g", "--best", "loss", "--to", "best")
    assert Path("best/model.txt").read_text() == "0.1"
    Path("train.py").write_text("edited since")
    oarlock("delete", "--group", "g", "--except-best", "loss")
    assert column(oarlock("get", "--group", "g").out, "lr") == ["0.1"]
    words = "fetch", "--group", "g", "--best", "loss", "--code", "--to"
    oarlock(*words, "code")
    assert Path("code/train.py").read_text() == TRAIN
    assert "would be overwritten" in oarlock(*words, ".", exits=1).err
    assert Path("train.py").read_text() == "edited since"


def test_six_trials_here(oarlock, project):
    words = "--group=g", "--code=.", "--parallel=2", f"--sweep=lr={RATES}", *COMMAND
    assert "Diverged" in oarlock("run", *words).out
    rank_fetch_and_remove(oarlock, project)


def test_trials_from_python(project):
    Path("notes.txt").write_text("new")
    job = api.command_job(COMMAND[1:])
    group = api.sweep(job, {"lr": [9, 0.1, 0.001]}, local=True, parallel=2, code=".")
    best, _, worst = group.statuses("loss")
    assert (best.values, best.name) == ({"lr": "0.1"}, f"{group.name}-1")
    assert (best.commit, best.dirty, best.diverged, worst.diverged) == (project, True, False, True)
    assert not math.isfinite(worst.numbers["loss"]) and best.duration > 0
    assert "diverged" in str(group.jobs("loss")[-1].why())
    assert Path(group.best().fetch().destination, "model.txt").read_text() == "0.1"
    group.delete(except_best="loss")
    assert [status.name for status in api.group(group.name).wait()] == [best.name]


def test_trials_that_run_together_share_out_the_gpus_and_the_cores(oarlock, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12))
    show = "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS"

    def shares(parallel):
        ran = oarlock("run", "--no-agent", "--gpus=2", "--sweep=n=1,2,3", parallel, *show)
        return [
            line.partition("| ")[2] for line in sorted(ran.out.splitlines()) if "| " in line
        ], ran.err

    assert shares("--parallel=1")[0] == ["4,5 12"] * 3
    assert shares("--parallel=2")[0][:2] == ["4,5 6", "6,7 6"]
    assert "3 trials at a time ask for 6 GPUs and 4 can be used" in shares("--parallel=9")[1]


def test_the_best_that_succeeded_is_kept_beside_a_better_one_that_failed(oarlock):
    script = "import oarlock; oarlock.report(loss={loss}); assert {loss} > 1"
    oarlock("run", "--group=g", "--sweep=loss=1,2,3", "--", "python", "-c", script, exits=1)

    said = oarlock("delete", "--group=g", "--except-best=loss").err

    assert column(oarlock("get", "--group=g").out, "PHASE") == ["Failed", "Succeeded"]
    assert column(oarlock("get", "--group=g").out, "loss") == ["1", "2"]
    assert "has failed, so the best that succeeded stays too" in said


def test_values_reach_the_program_as_typed_even_through_a_shell(oarlock):
    Path("say.py").write_text(
        "import json, os, sys; print(json.dumps([*sys.argv[1:], os.environ['v']]))"
    )
    script = """python -S say.py {v} "<{v}>" '<{v}>' "${v}" "$0" """
    values = ",".join(value.replace(",", r"\,") for value in ODD)
    words = (
        "--no-agent",
        "--parallel=4",
        f"--sweep=v={values}",
        "--",
        "sh",
        "-ec",
        script,
        "{v}(HOME)",
    )
    out = oarlock("run", *words).out
    said = [
        json.loads(line.partition("| ")[2]) for line in sorted(out.splitlines()) if "| " in line
    ]
    assert said == [[v, f"<{v}>", f"<{v}>", v, f"{v}(HOME)", v] for v in ODD]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--sweep=lr"], "write NAME=A,B,C"),
        (["--sweep=a=1", "--sweep=a=2"], "a is given twice"),
        (["--sweep=a-b=1"], "cannot be a variable's name"),
        ([f"--sweep={name}=1,2,3,4" for name in "abcde"], "1,024 jobs, and the limit is 1,000"),
        (["--group=two words"], "--group: must be"),
    ],
)
def test_a_wrong_sweep_starts_nothing(oarlock, flags, said):
    assert said in oarlock("run", *flags, "--", "true", exits=2).err
    assert not Path(".oarlock").exists()


def test_an_interrupted_sweep_names_its_runs_and_no_live_one_is_deleted(oarlock, spawn):
    run = spawn("run", "--name=nap", "--sweep=s=600,601,602", "--", "sleep", "{s}")
    eventually(lambda: list(Path().glob(".oarlock/runs/*/logs/*")))
    assert "first cancel nap-0" in oarlock("delete", "--group=nap", exits=1).err
    assert "not known" in oarlock("delete", "--group=nap", "--except-best=loss", exits=1).err
    run.send_signal(signal.SIGINT)
    assert "these were started and have a run folder: nap-0.\n" in run.communicate()[1]
    assert (run.returncode, len(list(Path().glob(".oarlock/runs/*")))) == (130, 1)


def test_cancelling_the_group_starts_no_more_local_trials(oarlock, spawn):
    run = spawn("run", "--name=nap", "--sweep=s=0,600,601", "--", "sleep", "{s}")
    eventually(lambda: list(Path().glob(".oarlock/runs/nap-1-*/logs/*")))
    assert "nap-1 cancelled" in oarlock("cancel", "--group=local/nap").out
    assert "have a run folder: nap-0, nap-1.\n" in run.communicate(timeout=60)[1]
    assert run.returncode == 1


def test_a_sweep_that_a_quota_stops_names_its_jobs(oarlock, cluster):
    hard = {"count/pytorchjobs.kubeflow.org": "2"}
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": hard}})
    status = json.dumps({"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})
    cluster.kubectl("patch", "quota", "few", "--subresource=status", "--type=merge", "-p", status)
    words = "submit", "--name=t", "--sweep=lr=1,2,3,4", *IMAGE, *COMMAND
    said = oarlock(*words, exits=1).err
    assert "Of the sweep's 4 jobs, these exist: t-0, t-1." in said and "exceeded quota" in said
    oarlock("cancel", "--group=t")
    assert column(oarlock("get", "--group=t").out, "CAUSE") == ["Cancelled"] * 2
    assert "t-0, t-1 ended" in oarlock("wait", "--group=t", exits=1).err


def test_ctrl_c_stops_a_submission_between_two_trials(cluster, spawn):
    values = ",".join(map(str, range(30)))
    submit = spawn("submit", "--name=t", f"--sweep=lr={values}", "--queue=held", *IMAGE, *COMMAND)
    submit.stdout.readline()
    submit.send_signal(signal.SIGINT)
    named = re.search(r"these exist: (.*?)\.", submit.communicate()[1])[1].split(", ")
    assert sorted(named) == sorted(cluster.list("pytorchjobs"))
    assert len(named) < 30


def test_a_loop_in_python_gets_a_name_for_each_job_and_a_table_of_differences(oarlock, cluster):
    for size in ("small", "large"):
        job = api.command_job(["python", "train.py", "--size", size, "--fast"], image="mine")
        name = api.submit(job, group="g", env={"SEED": size[0], "SAME": "1"}).name
        assert re.fullmatch(r"train-\w{5}", name)
    table = oarlock("get", "--group=g").out
    assert sorted(column(table, "arguments")) == ["--size large", "--size small"]
    assert sorted(column(table, "SEED")) == ["l", "s"] and "SAME" not in table

    api.run(api.command_job([sys.executable, "-V"]), group="g", on_log=None)
    assert "write --group local/g, or add -n" in oarlock("delete", "--group=g", exits=1).err
    oarlock("delete", "--group=local/g")
    assert len(api.group("g").jobs()) == 2


def test_accelerator_hours_count_only_while_a_pod_has_a_node(oarlock, cluster):
    job = api.submit(api.command_job(["train"], image="mine", gpus=8), name="a")
    (pod,) = cluster.pods(job.status().manifest, count=1)
    assert job.status().accelerator_hours is None
    cluster.bind(pod, "node-0")
    cluster.start(pod)
    eventually(lambda: job.status().accelerator_hours)
    cluster.finish("a-master-0")
    ended = job.wait()
    assert 0 < ended.accelerator_hours <= 8 * ended.duration / 3600 + 1e-4
    assert job.status().accelerator_hours == ended.accelerator_hours
    assert "GPU-HOURS" in oarlock("get").out
