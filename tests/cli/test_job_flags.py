"""The flags that describe a job, and the commands for debugging, with no cluster."""

import os
import pty
import re
import subprocess
import termios
import time
from pathlib import Path

import pytest
import yaml

from tests.support.manifests import pytorch_job, volcano_job
from tests.support.project import wheel, write


def shell(script):
    return "--", "sh", "-c", script


def template(job, role="Master"):
    return job["spec"]["pytorchReplicaSpecs"][role]["template"]["spec"]


def test_render_prints_a_job_that_is_a_valid_manifest(oarlock, save):
    flags = "--nodes 2 --image i --cpu 4 --memory 8Gi --queue q --node-selector gpu=h100"
    flags += " --annotation team=a --secret hub --volume data:/data --volume data:/more"
    job = yaml.safe_load(oarlock("render", "--job", *flags.split(), "--", "python", "a.py").out)
    assert job["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "q"}
    assert job["metadata"]["annotations"]["team"] == "a"
    pod = template(job, "Worker")
    (container,), (shm, volume) = pod["containers"], pod["volumes"]
    assert shm["emptyDir"] == {"medium": "Memory"}
    assert pod["nodeSelector"] == {"gpu": "h100"}
    assert volume["persistentVolumeClaim"] == {"claimName": "data"}
    assert [at["mountPath"] for at in container["volumeMounts"]] == ["/dev/shm", "/data", "/more"]
    assert container["envFrom"] == [{"secretRef": {"name": "hub"}}]
    assert container["resources"]["requests"] == {"cpu": "4", "memory": "8Gi"}
    assert container["resources"]["limits"] == {"memory": "8Gi"}
    assert oarlock("validate", save(job)).err == ""


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--cpu many", "oarlock: --cpu: "),
        ("--memory 8GB", "oarlock: --memory: "),
        ("--memory 8", "8 means 8 bytes: write 8Gi"),
        ("--code=", "--code: is empty"),
        ("--hang-timeout soon", "oarlock: --hang-timeout: "),
        ("--volume data", "write PVC:PATH"),
        ("--volume ./data:/data", "add --map /data=./data"),
        ("--volume a:/data --volume b:/data", "/data has a volume already"),
        ("--annotation oarlock/finish-grace=soon", "--annotation: oarlock/finish-grace: must be"),
        ("--node-selector gpu", "write LABEL=VALUE"),
        ("--code train.py", "--code: train.py is not a folder"),
        ("--requirements no.txt", "--requirements: no.txt is not a file"),
        ("--grace soon", "--grace: must be a duration"),
        ("--time-limit 0", "--time-limit: must be a duration"),
        ("--results data", "--results: goes with --code"),
        ("--code . --results Data", "--results: must be a name"),
        ("--code . --results-size 20", "--results-size: must be a size such as 100Gi"),
        ("--attach worker-3", "its replicas are master-0"),
    ],
)
def test_a_wrong_flag_is_named_with_its_fix(oarlock, flags, fix):
    assert fix in oarlock("run", *flags.split(), "--", "true", exits=2).err


@pytest.mark.parametrize("job", [pytorch_job(), volcano_job()], ids=["kubeflow", "volcano"])
def test_a_name_and_variables_go_into_a_manifest(oarlock, save, job):
    rendered = oarlock("render", save(job), "--name", "copy", "-e", "LR=0.5").out
    pods = [obj for obj in yaml.safe_load_all(rendered) if obj["kind"] == "Pod"]
    assert {pod["metadata"]["name"][:5] for pod in pods} == {"copy-"}
    assert all({"name": "LR", "value": "0.5"} in p["spec"]["containers"][0]["env"] for p in pods)


def test_a_variable_replaces_the_manifests_own_in_place(oarlock, save):
    job = pytorch_job(workers=0, script="import os; print(os.environ['OUT'])")
    env = [{"name": "LR", "value": "1"}, {"name": "OUT", "value": "lr-$(LR)"}]
    template(job)["containers"][0]["env"] = env
    assert "| lr-2\n" in oarlock("run", save(job), "-e", "LR=2").out


def test_a_variable_that_is_passed_on_is_written_nowhere(oarlock, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    assert "| 7\n" in oarlock("run", "-e", "TOKEN", *shell("echo ${#TOKEN}")).out
    written = [path.read_text("latin-1") for path in Path().rglob("*") if path.is_file()]
    written += (oarlock("render", "--job", "--image", "i", "-e", "TOKEN", "--", "true").out,)
    assert not re.search("hunter2|aHVudGVyMg", "".join(written))


def test_a_replica_knows_its_job_and_its_rank(oarlock):
    script = "echo $OARLOCK_JOB_NAME $OARLOCK_REPLICA $OARLOCK_RANK $RANK"
    out = oarlock("run", "--name", "hi", "--nodes", 3, *shell(script)).out
    assert {"master-0 | hi master-0 0 0", "worker-1 | hi worker-1 2 2"} < set(out.splitlines())


def test_a_failure_is_told_by_rank_and_in_flags(oarlock):
    out = oarlock("run", "--nodes", 2, *shell("[ $RANK = 0 ] && exec sleep 600"), exits=1).out
    for said in (out, oarlock("why").out):
        assert "worker-0 has node rank 1." in said
        assert "--max-restarts" in said
        assert "restartPolicy" not in said


def test_a_run_has_its_own_copy_of_the_code(oarlock, tmp_path):
    write(tmp_path, {"app/a.txt": "first\n", "app/.env": "KEY=1"})
    script = f"echo edited > {tmp_path}/app/a.txt; cat a.txt; ls -AI .oarlock"
    said = oarlock("run", "--code", "app", *shell(script))
    assert said.out.splitlines()[:3] == ["master-0 | first", "master-0 | a.txt", ""]
    assert "left out as likely secrets: .env" in said.err


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {"agent": "true"}),
        ("--no-agent", {"agent": "false"}),
        (
            "--hang-timeout 5m --preload a,b",
            {"agent": "true", "hang-timeout": "5m", "preload": "a,b"},
        ),
    ],
)
def test_the_agents_flags_are_its_annotations(oarlock, flags, settings):
    said = oarlock("render", "--job", "--image", "i", *flags.split(), "--", "python", "a.py")
    annotations = yaml.safe_load(said.out)["metadata"]["annotations"]
    ours = {
        name: annotations.get(f"oarlock/{name}") for name in ("agent", "hang-timeout", "preload")
    }
    assert {name: value for name, value in ours.items() if value} == settings


def test_a_command_that_is_preloaded_gets_its_code(oarlock, tmp_path):
    write(tmp_path, {"r.txt": f"--no-index\n./{wheel(tmp_path).name}"})
    write(tmp_path, {"a.py": "import tiny_schedule; tiny_schedule.main()"})
    flags = "--code", ".", "--requirements", "r.txt", "--preload", "json"
    said = oarlock("run", *flags, "--", "python", "a.py")
    assert "| rate 0.05" in said.out
    assert "warning" not in said.err


def test_slips_in_a_shipped_command_are_named(oarlock, tmp_path):
    write(tmp_path, {"a.py": ""})
    said = oarlock("run", "--code", ".", "--", "pyton", tmp_path / "a.py", exits=1)
    assert "a.py is not the shipped copy: write a relative path" in said.err
    assert "could not start" in said.out
    assert "pyton: No such file" in said.out
    said = oarlock("run", "--code", ".", "--no-agent", "--", "pyton", "a.py", exits=1)
    assert "pyton is not found" in said.out


def test_requirements_are_installed_once_and_into_the_run_alone(oarlock, tmp_path):
    write(tmp_path, {"r.txt": f"--no-index\npytest\n./{wheel(tmp_path).name}"})
    out = oarlock("run", "--nodes", 2, "--requirements", "r.txt", "--", "tiny-rate").out
    assert out.count("| rate 0.05") == 2
    assert out.count("Successfully installed tiny-schedule-1.0") == 1
    assert subprocess.run(["python", "-c", "import tiny_schedule"], capture_output=True).returncode


def test_a_requirement_that_fails_is_named_with_a_remedy(oarlock, tmp_path):
    write(tmp_path, {"r.txt": "--no-index\nno-such-thing==9"})
    oarlock("run", "--requirements", "r.txt", "--", "true", exits=1)
    why = oarlock("why", "-o", "json").json()
    assert re.search("cannot install r.txt .*no-such-thing==9", why["message"])
    assert "correct its line in the --requirements file" in why["advice"][0]


def test_runs_are_listed_and_only_old_ended_ones_are_pruned(oarlock, spawn):
    assert "no runs" in oarlock("runs").err
    oarlock("run", "--name", "old", "--", "false", exits=1)
    oarlock("run", "--name", "new", "--", "true")
    spawn("run", "--name", "live", *shell("echo up; sleep 600")).stdout.readline()
    write(".oarlock/runs", {"notes/todo.txt": ""})
    for file in Path(".oarlock/runs").glob("old-*/*.json"):
        os.utime(file, (time.time() - 8 * 86400,) * 2)
    table = [line.split()[:2] for line in oarlock("runs").out.splitlines()]
    assert table[1:3] == [["old", "Failed"], ["new", "Succeeded"]]
    for age, left in (("7d", ["new", "live"]), ("0", ["live"])):
        assert "1 run deleted" in oarlock("runs", "--prune", age).err
        assert [run["name"] for run in oarlock("runs", "-o", "json").json()] == left
    assert Path(".oarlock/runs/notes").exists()


def test_an_attached_replica_reads_a_pipe_too(spawn):
    run = spawn("run", "--attach", "master-0", "--", "cat", stdin=subprocess.PIPE)
    assert run.communicate("héllo\n")[0].startswith("héllo\n\ncat succeeded")


def test_an_attached_replica_can_be_debugged(oarlock, spawn, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    script = "import os, sys\nx = 21\nif os.environ['RANK'] == '1': breakpoint()\nprint('past', x)"
    ours, theirs = pty.openpty()
    modes, streams = termios.tcgetattr(ours), dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    run = spawn("run", "--nodes", 2, "--attach", 1, "--", "python", "-c", script, **streams)
    os.close(theirs)

    def expect(text):
        seen = b""
        while text not in seen:
            seen += os.read(ours, 4096)

    expect(b"(Pdb) ")
    os.write(ours, b"p x * 2, sys.stdout.isatty()\n")
    expect(b"(42, True)")
    os.write(ours, b"c\n")
    expect(b"succeeded")
    assert run.wait() == 0
    assert termios.tcgetattr(ours) == modes
    os.close(ours)
    assert "past 21" in oarlock("logs", "--replica", "worker-0").out
