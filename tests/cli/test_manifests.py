"""validate, render, manifests, and the command line as a whole."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from oarlock import __version__
from oarlock.cli.app import COMMANDS
from tests.support.cost import calls_made
from tests.support.manifests import pytorch_job

EXAMPLES = Path(__file__).parents[2] / "examples"
SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def objects(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def imported_by(*words):
    argv = [sys.executable, "-X", "importtime", "-m", "oarlock", *words]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("words", "needed", "unwanted"),
    [
        (["--help"], "typer", {"rich.console", "pydantic", "aiohttp", "asyncio"}),
        (["run", "--", "true"], "pydantic", {"rich.console", "aiohttp", "kubernetes"}),
        (
            ["operator", "--help"],
            "oarlock.operator.main",
            {"rich.console", "typer", "oarlock.cli.app"},
        ),
        (["manifests", "--crds"], "pydantic", {"rich.console", "aiohttp"}),
    ],
)
def test_a_command_imports_only_what_it_needs(words, needed, unwanted):
    assert imported_by(*words) & {needed, *unwanted} == {needed}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_list_of_commands_has_the_first_sentence_of_each(oarlock, name):
    assert f"\n\n  {COMMANDS[name][1]}" in oarlock(name, "--help").out


def test_the_shell_completes_a_commands_flags(spawn):
    asked = {"_OARLOCK_COMPLETE": "complete_bash", "COMP_WORDS": "oarlock logs --kube"}
    assert spawn(env=os.environ | asked | {"COMP_CWORD": "2"}).stdout.read() == "--kubeconfig\n"


def test_version(oarlock):
    assert oarlock("--version").out == f"oarlock {__version__}\n"


def test_the_shell_completes_commands(oarlock, monkeypatch):
    monkeypatch.setenv("_OARLOCK_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "oarlock su")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert oarlock().out.split() == ["submit", "suspend"]


def test_every_example_is_valid(oarlock):
    assert oarlock("validate", EXAMPLES).out.count("is valid") == len(list(EXAMPLES.glob("*.yaml")))


def test_validate_names_every_problem_of_every_file(oarlock, save):
    first, second = pytorch_job("a", workers=0), pytorch_job("B", workers=0)
    first["spec"]["pytorchReplicaSpecs"]["Master"]["replica"] = 1
    said = oarlock("validate", save(first), "-f", save(second, name="b.yaml"), exits=2)
    assert said.out == ""
    mistyped, misnamed = said.err.splitlines()
    assert mistyped.startswith("job.yaml:18: spec.pytorchReplicaSpecs.Master.replica: ")
    assert misnamed.startswith("b.yaml:4: metadata.name: ")


def test_a_warning_does_not_fail_validation(oarlock, save):
    job = pytorch_job(workers=0)
    job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["restartPolicy"] = "Always"
    assert "warning: " in oarlock("validate", save(job)).err


def test_render_prints_the_objects_and_mentions_what_is_not_a_job(oarlock, save):
    said = oarlock("render", "-n", "team", save(SETTINGS, pytorch_job(workers=1)))
    assert [(o["kind"], o["metadata"]["name"]) for o in objects(said.out)] == [
        ("Service", "train-master-0"),
        ("Pod", "train-master-0"),
        ("Pod", "train-worker-0"),
    ]
    assert {each["metadata"]["namespace"] for each in objects(said.out)} == {"team"}
    assert "ConfigMap settings" in said.err


def test_render_with_a_gang_scheduler_adds_a_pod_group(oarlock, save):
    rendered = oarlock("render", "--gang-scheduler-name", "volcano", save(pytorch_job())).out
    assert objects(rendered)[0]["kind"] == "PodGroup"


def test_render_does_little_work_for_each_pod_however_wide_the_job(oarlock, save):
    def calls(workers):
        return calls_made(lambda: oarlock("render", save(pytorch_job(workers=workers))))

    calls(1)  # the first command pays for the imports
    one, narrow, wide = calls(1), calls(21), calls(201)
    assert (wide - one) / 200 < min(1.2 * (narrow - one) / 20, 10_000)


def test_render_reads_standard_input(oarlock, spawn, save):
    process = spawn("render", "-", stdin=subprocess.PIPE)
    out, _ = process.communicate(Path(save(pytorch_job())).read_text())
    assert out == oarlock("render", "job.yaml").out


def test_render_makes_a_job_of_a_command(oarlock):
    flags = "--nodes 2 --image mine:1 --gpus 4 --nproc-per-node 4 -e LR=0.1"
    said = oarlock("render", *flags.split(), "--", "torchrun", "src/Fine_Tune.py", "--nodes", "9")
    pods = [each for each in objects(said.out) if each["kind"] == "Pod"]
    assert [p["metadata"]["name"] for p in pods] == ["fine-tune-master-0", "fine-tune-worker-0"]
    (container,) = pods[1]["spec"]["containers"]
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert container["command"] == ["torchrun", "src/Fine_Tune.py", "--nodes", "9"]
    assert (container["image"], env["LR"], env["PET_NPROC_PER_NODE"]) == ("mine:1", "0.1", "4")
    assert container["resources"]["limits"] == {"nvidia.com/gpu": 4}
    assert said.err == ""


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("run", "give a manifest, or a command"),
        ("run --nodes 2 python train.py", "--nodes goes with a command, which comes after --"),
        ("run job.yaml -- python", "not both"),
        ("run --", "no command follows"),
        ("run -e LR -- true", "LR is not set here: export it, or write NAME=VALUE"),
        ("run --map /data -- true", "write CONTAINER_PATH=HOST_PATH"),
        ("run --name Big -- true", "oarlock: --name: may hold only"),
        ("run --code ~no-such-user -- true", "~no-such-user is not a folder"),
        ("run --map /a=~no-such-user --attach 5 -- true", "the job has no '5'"),
        ("submit -- python train.py", "add --image"),
        ("submit --max-restarts 1 job.yaml", "--max-restarts goes with a command"),
        ("manifests", "--image IMAGE, or --crds"),
        ("manifests --crds --enable-scheme torch", "none of PyTorchJob"),
        ("wait train --for done", "Succeeded"),
        ("wait train --timeout soon", "must be a duration"),
        ("delete", "give NAME, KIND/NAME or -f FILE"),
    ],
)
def test_a_wrong_command_line_gets_the_fix(oarlock, words, fix):
    assert fix in oarlock(*words.split(), exits=2).err


def test_a_kubeconfig_in_the_home_of_an_unknown_user_is_a_missing_file(oarlock):
    error = oarlock("get", "--kubeconfig", "~no-such-user/config", exits=1).err
    assert "cannot read kubeconfig" in error


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ([], "TFJob", "Job"),
        (["--volcano-jobs"], "Job", None),
        (["--enable-scheme", "pytorchjob"], "PyTorchJob", "TFJob"),
    ],
)
def test_manifests_leaves_out_the_crds_not_asked_for(oarlock, flags, present, absent):
    kinds = [
        c["spec"]["names"]["kind"] for c in objects(oarlock("manifests", "--crds", *flags).out)
    ]
    assert present in kinds
    assert absent not in kinds


def test_manifests_with_an_image_holds_the_operator(oarlock):
    printed = objects(oarlock("manifests", "--image", "mine:1", "-n", "ops").out)
    (deployment,) = (each for each in printed if each["kind"] == "Deployment")
    assert deployment["metadata"]["namespace"] == "ops"
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "mine:1"


def test_a_closed_pipe_is_no_error_worth_a_traceback(spawn):
    process = spawn("render", "--image", "x", "--", "true")
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() != 0
