"""Results and logs under the agent, and real training from `submit` to `fetch`."""

import re
import subprocess
from pathlib import Path

import pytest

from testbed.environments import environment
from tests.support.node import operating
from tests.support.project import write
from tests.support.storage import LEAVES_TRACES, shared_claim
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubelet, pytest.mark.timeout(900)]

FINE_TUNE = """\
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

tokenizer = AutoTokenizer.from_pretrained("/models/distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained("/models/distilgpt2")
ids = tokenizer("An oarlock holds the oar.")["input_ids"]
arguments = TrainingArguments(
    output_dir="outputs", max_steps=2, save_strategy="no", use_cpu=True
)
data = [{"input_ids": ids, "labels": ids}] * 4
trainer = Trainer(model, arguments, train_dataset=data, processing_class=tokenizer)
trainer.train()
trainer.save_model("outputs/final")
"""
LOSSES = """\
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer

for path in sys.argv[1:]:
    tokenizer = AutoTokenizer.from_pretrained(path)
    ids = tokenizer("An oarlock holds the oar.", return_tensors="pt").input_ids
    print(AutoModelForCausalLM.from_pretrained(path)(ids, labels=ids).loss.item())
"""
DOWNLOAD = """\
from huggingface_hub import snapshot_download
files = ["config.json", "tokenizer*.json", "vocab.json", "merges.txt", "model.safetensors"]
snapshot_download("distilbert/distilgpt2", local_dir="base", allow_patterns=files)
"""
FSDP = Path(__file__).parent / "programs/fsdp_resumes.py"


def oarlock(tenant, *words, exits=0):
    done = tenant.oarlock(*map(str, words))
    assert done.returncode == exits, done.stdout + done.stderr
    return done.stdout


def test_a_log_is_whole_across_restarts_cancel_and_a_new_operator(tenant, tmp_path):
    shared_claim(tenant, tmp_path / "volume")
    # Longer than any tail, and the agent is still the first process.
    write(tmp_path / "app", {"go.sh": f"seq 3000; cat /proc/1/comm\n{LEAVES_TRACES}"})
    flags = "--code", tmp_path / "app", "--name", "tune", "--max-restarts", 1, "--cpu", "100m"
    with operating(tenant):
        oarlock(tenant, "submit", *flags, "--image", "python:3.11-slim", "--", "sh", "go.sh")
        eventually(lambda: "began 1" in tenant.log("tune-master-0"), 90)
    with operating(tenant):
        oarlock(tenant, "cancel", "tune")
        eventually(lambda: "It made 2 files" in oarlock(tenant, "why", "tune"), 60, interval=1)
    tenant.delete("pods", "tune-master-0")
    eventually(lambda: not tenant.list("pods"))
    lines = re.findall(r"\| (.*)", oarlock(tenant, "logs", "tune"))
    start = [*map(str, range(1, 3001)), "oarlock-agent"]
    assert lines == [*start, "began 0 as 0", *start, "began 1 as 0", "stopped in 1"]


@pytest.mark.slow
@pytest.mark.parametrize("results", ["shared", "own"])
def test_a_fine_tuned_model_comes_back_and_loads(tenant, tmp_path, results):
    python = environment("huggingface") / "bin/python"
    tenant.server.load_image("hf:1", python.parents[1])
    subprocess.run([python, "-c", DOWNLOAD], check=True, cwd=tmp_path)
    shared_claim(tenant, tmp_path / "models", "models", default=False)
    shared_claim(tenant, tmp_path / "volume", default=results == "shared")
    oarlock(tenant, "cp", tmp_path / "base", "pvc/models:distilgpt2")
    write(tmp_path / "app", {"train.py": FINE_TUNE})
    flags = "--code", tmp_path / "app", "--name", "tune", "--nodes", 2, "--cpu", "900m"
    flags += "--volume", "models:/models", "--image", "hf:1", "--follow"
    with operating(tenant):
        said = oarlock(tenant, "submit", *flags, "--", "python", "train.py")
    assert "(outputs). `oarlock fetch tune" in said
    print(said[-600:], oarlock(tenant, "fetch", "tune", "--to", tmp_path / "back"))
    argv = [python, "-c", LOSSES, "base", "back/outputs/final"]
    before, after = map(float, subprocess.check_output(argv, cwd=tmp_path).split())
    print(f"loss {before} before, {after} after")
    assert after < before


@pytest.mark.slow
@pytest.mark.parametrize("results", ["shared", "own"])
def test_fsdp_resumes_from_a_shared_folder_and_why_names_one_that_is_not(tenant, tmp_path, results):
    is_shared = results == "shared"
    shared_claim(tenant, tmp_path / "volume", default=is_shared)
    write(tmp_path / "app", {"train.py": FSDP.read_text()})
    flags = "--code", tmp_path / "app", "--name", "fsdp", "--nodes", 2, "--cpu", "900m"
    flags += "--max-restarts", 1, "--image", "python:3.11-slim", "--time-limit", "5m", "--follow"
    with operating(tenant):
        said = oarlock(
            tenant, "submit", *flags, "--", "python", "train.py", exits=int(not is_shared)
        )
        why = oarlock(tenant, "why", "fsdp")
    print(said[-1500:], why)
    assert ("Each replica has its own folder" in why) is not is_shared
    assert ("rank 1 starts at 10" in said) is is_shared
