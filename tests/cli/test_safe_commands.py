"""A job that is made from a command gets the safest defaults."""

import pytest
import yaml

from oarlock import command_job
from oarlock.client.source.options import load_with


def rendered(oarlock, *words):
    said = oarlock("render", "--image", "mine", *words)
    return said, list(yaml.safe_load_all(said.out))


@pytest.mark.parametrize(
    ("words", "right"),
    [
        ("--nproc-per-node 2 -- python -u train.py --lr 1", "torchrun train.py --lr 1"),
        ("--nproc-per-node 2 --independent -- python -m pkg.train", "torchrun -m pkg.train"),
        ("--nodes 2 -- torchrun --standalone train.py", "torchrun train.py"),
        ("--nodes 2 -- python -m torch.distributed.run --nnodes 1 train.py", "torchrun train.py"),
        ("--nodes 2 -- accelerate launch --num_processes 8 train.py", "torchrun train.py"),
        ("--nodes 2 -- deepspeed train.py", "torchrun train.py"),
    ],
)
def test_a_command_that_is_sure_to_go_wrong_is_refused_with_the_right_one(oarlock, words, right):
    assert f"write `{right}`" in oarlock("run", *words.split(), exits=2).err


@pytest.mark.parametrize(
    "words",
    [
        "--nodes 2 --independent -- torchrun --standalone train.py",
        "--nodes 1 -- torchrun --standalone train.py",
        "--nodes 2 --nproc-per-node 2 -- python -m torch.distributed.run train.py",
    ],
)
def test_one_that_is_right_or_meant_gets_no_warning(oarlock, words):
    assert rendered(oarlock, *words.split())[0].err == ""


def test_every_independent_replica_is_waited_for():
    job = load_with(command_job(["true"], nodes=2, independent=True), {}).only_job()
    assert job.workload.job.finish_grace == float("inf")


@pytest.mark.parametrize(
    ("flags", "policies"), [([], 1), (["--annotation", "oarlock/network-policy=false"], 0)]
)
def test_its_ports_are_closed_unless_it_asks(oarlock, flags, policies):
    _, objects = rendered(oarlock, *flags, "--", "true")
    assert [each["kind"] for each in objects].count("NetworkPolicy") == policies


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        *((name, True) for name in ("WANDB_API_KEY", "HF_TOKEN", "PGPASSWORD", "secret_id")),
        *((name, False) for name in ("TOKENIZERS_PARALLELISM", "MAX_TOKENS", "LR")),
    ],
)
def test_a_value_whose_name_says_secret_is_not_written_into_the_job(oarlock, name, hidden):
    said, _ = rendered(oarlock, "--job", "-e", f"{name}=hunter22", "--", "true")
    assert ("hunter22" not in said.out) == ("secretKeyRef" in said.out) == hidden


def test_nor_is_one_that_was_given_to_command_job():
    bundle = load_with(command_job(["true"], env={"API_KEY": "a$$b$(c)", "LR": "1"}), {})
    assert "$" not in str(bundle.only_job().document.body)
    assert [each.body["data"] for each in bundle.generated] == [{"API_KEY": "YSQkYiQoYyk="}]
