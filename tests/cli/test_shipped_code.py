"""What --code ships, what it refuses, and what the working directory is, in local runs."""

import subprocess
from pathlib import Path

import pytest
import yaml

import oarlock as api
from tests.support.project import write

TRAINJOB = {
    "apiVersion": "trainer.kubeflow.org/v1alpha1",
    "kind": "TrainJob",
    "metadata": {"name": "tune"},
    "spec": {
        "runtimeRef": {"name": "torch-distributed"},
        "trainer": {"numNodes": 2, "command": ["sh"], "args": ["go.sh"]},
    },
}


def test_what_git_tracks_is_shipped_unless_it_is_a_secret(oarlock):
    write(".", {".gitignore": "log*\n.env", "logs/setup.py": "", "logs/a.txt": "", ".env": ""})
    subprocess.run("git init -q && git add -f logs/setup.py .env", shell=True, check=True)
    said = oarlock("run", "--code", ".", "--", "sh", "-c", "echo logs/* .en*")
    assert "| logs/setup.py .en*\n" in said.out
    assert "left out as likely secrets: .env" in said.err


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        ("python trian.py", "has no trian.py: did you mean train.py?"),
        ("torchrun --nnodes 1 eval.py", "did you mean tools/eval.py?"),
        ("python local.py", "local.py is left out, as .gitignore says"),
        ("python ../other.py", "../other.py is outside the folder"),
        ("./train.py", "run `chmod +x ./train.py`"),
    ],
)
def test_a_script_that_would_not_run_is_refused(oarlock, command, fix):
    write(".", {"train.py": "", "tools/eval.py": "", "local.py": "", ".gitignore": "local.py"})
    flags = "--code", ".", "--image", "mine"
    assert fix in oarlock("render", *flags, "--", *command.split(), exits=2).err


@pytest.mark.parametrize(
    "command",
    ["python -m gen --out new.py", "python gen new.py", "python /opt/a.py", "python data/a.py"],
)
def test_a_name_that_need_not_be_shipped_is_let_through(oarlock, command):
    write(".", {"gen": ""})
    flags = "--code", ".", "--image", "mine", "--volume", "data:/oarlock/code/data"
    oarlock("render", *flags, "--", *command.split())


def test_a_forgotten_code_flag_is_named(oarlock):
    write(".", {"train.py": ""})
    for image, exits in (("python:3.12", 2), ("registry.example/mine", 0)):
        said = oarlock("render", "--image", image, "--", "python", "train.py", exits=exits)
        assert "train.py is on this machine, and only --code ships it" in said.err


def test_a_link_out_of_the_folder_is_refused_where_the_job_needs_it(oarlock, tmp_path):
    write(".", {"app/a.txt": "here", "lib/__init__.py": "", "data/x": ""})
    Path("app/data").symlink_to("../data")
    Path("app/b.txt").symlink_to(tmp_path / "app/a.txt")
    said = oarlock("run", "--code", "app", "--", "readlink", "b.txt")
    assert "warning: --code: data is a link to ../data, which is not shipped" in said.err
    assert "| a.txt\n" in said.out
    oarlock("run", "--code", "app", "--", "cat", "data/x", exits=2)
    Path("app/lib").symlink_to("../lib")
    assert "lib is a link to ../lib" in oarlock("run", "--code", "app", "--", "true", exits=2).err


def test_a_volume_under_the_code_is_reached_by_a_relative_path(oarlock):
    write(".", {"app/a.txt": "", "app/data/x": "shipped", "real/x": "mine\n"})
    flags = "--volume", "ckpt:/oarlock/code/out/ckpt", "--volume", "data:/oarlock/code/data"
    flags += "--map", "/oarlock/code/data=real", "--run-dir", "run"
    said = oarlock("run", "--code", "app", *flags, "--", "cp", "data/x", "out/ckpt/y")
    assert Path("run/volumes/claims/ckpt/y").read_text() == "mine\n"
    assert "will not find" not in said.err


def test_replicas_share_the_results_folder_and_a_restart_keeps_their_changes(oarlock):
    write("app", {"count": "shipped\n"})
    script = """[ "$OARLOCK_RESULTS" = "$PWD" ] && echo shared=$OARLOCK_RESULTS_SHARED $(cat count)
    [ $OARLOCK_ATTEMPT$RANK != 01 ] || { echo changed > count; exit 1; }"""
    out = oarlock(
        "run", "--code", "app", "--nodes", 2, "--max-restarts", 1, "--", "sh", "-c", script
    )
    assert "master-0 | shared=true changed" in out.out


def test_a_trainjob_takes_code_and_secrets(oarlock, save):
    write("app", {"go.sh": "echo token $TOKEN on $PET_NODE_RANK"})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hub"}}
    job = save(TRAINJOB, secret | {"stringData": {"TOKEN": "t0"}})
    assert "| token t0 on 1" in oarlock("run", job, "--code", "app", "--secret", "hub").out


def test_the_hosts_of_an_mpi_trainjob_get_the_code_too(oarlock, save):
    write("app", {"go.sh": ""})
    job = TRAINJOB | {"spec": TRAINJOB["spec"] | {"runtimeRef": {"name": "deepspeed-distributed"}}}
    rendered = yaml.safe_load_all(oarlock("render", save(job), "--code", "app").out)
    pods = [pod["spec"]["containers"][0] for pod in rendered if pod["kind"] == "Pod"]
    assert [pod["command"][1] for pod in pods] == ["/oarlock/archive/setup.sh"] * 2


def test_fetch_brings_what_a_run_made_or_changed_and_is_not_shipped_again(oarlock):
    write(".", {"a.txt": "a", "b.txt": "b", "lib/c.py": ""})
    script = "mkdir out; echo m > out/model; cp -p a.txt out; echo more >> b.txt"
    script += "; ln -s $PWD/out/model best; PYTHONDONTWRITEBYTECODE= python -c 'import lib.c'"
    words = "run", "--name", "tune", "--code", ".", "--", "sh", "-c", script
    made = "It made 4 files"
    assert made in oarlock(*words).out
    assert made in oarlock("why").out
    assert "fetched 4 files" in oarlock("fetch").out
    (folder,) = Path("results").iterdir()
    assert {path.name for path in folder.iterdir()} == {".gitignore", "b.txt", "best", "out"}
    assert (folder / "best").readlink() == Path("out/model")
    assert "results" not in oarlock("run", "--code", ".", "--", "ls").out
    assert "fetched 1 file" in oarlock("fetch", "tune", "out/model", "--to", "one").out
    assert "it made b.txt, best, out" in oarlock("fetch", "tune", "output", exits=1).err
    assert "add --overwrite" in oarlock("fetch", "tune", "--to", ".", exits=1).err
    assert Path("b.txt").read_text() == "b"


def test_the_api_fetches_a_run(tmp_path):
    write("app", {"a.txt": ""})
    run = api.run(api.command_job(["cp", "a.txt", "b.txt"]), code="app", on_log=None)
    assert run.fetch(to="out") == api.Transfer("out", files=1, bytes=0, present=0)
    with pytest.raises(api.Error, match="had no --code"):
        api.run(api.command_job(["true"]), on_log=None).fetch()


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("a b", "write one side as pvc/NAME:PATH"),
        ("pvc/a:x pvc/b:y", "write one side as pvc/NAME:PATH"),
        ("missing pvc/a:x", "missing does not exist"),
        ("pvc/a:../x .", "leads out of the folder"),
    ],
)
def test_a_wrong_cp_is_named_with_its_fix(oarlock, words, fix):
    assert fix in oarlock("cp", *words.split(), exits=2).err


def test_a_warning_about_a_command_names_no_manifest(oarlock):
    write(".", {"a.py": ""})
    said = oarlock(
        "render", "--code", ".", "--image", "i", "--gpus", 2, "--nodes", 2, "--", "python", "a.py"
    ).err
    assert said.startswith("oarlock: warning: the command starts one process where")
    assert "spec." not in said
