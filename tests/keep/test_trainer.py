"""An unchanged Hugging Face script."""

import re
import signal

import pytest

from testbed.environments import environment
from tests.keep.group import Forks, torment

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("keep")]

TRAINER = {"script": "trainer.py"}
VARIANTS = {
    "one process": {"ranks": 1},
    "workers": {"ranks": 1, "WORKERS": 1},
    "a pretrained model's class": {"ranks": 1, "GPT2": 1, "ACCUMULATE": 1},
    "three ranks": {},
}


@pytest.fixture(scope="module")
def forks():
    modules = "transformers:Trainer", "transformers:GPT2LMHeadModel"
    server = Forks(*modules, python=environment("huggingface") / "bin/python")
    yield server
    server.close()


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_kills_in_an_epoch_at_its_end_and_after_an_evaluation_change_nothing(
    group, undisturbed, options
):
    job = group(**TRAINER, **options)

    for step in (3, 5, 7, 9, 14):
        job.run(DIE_AT=step)
    if job.ranks > 1:
        job.lose_pod(0)
    job.run()

    assert job.status["began"] >= 13, job.log
    assert job.weights == undisturbed(**TRAINER, **options)


def test_notice_leaves_an_ordinary_checkpoint_in_the_output_folder(group, undisturbed):
    job = group(**TRAINER, OARLOCK_KEEP_EVERY="nan")
    job.start().until(lambda: job.step >= 3).signal(1, signal.SIGTERM)
    assert set(job.wait().codes.values()) == {-signal.SIGTERM}
    last = job.step
    for pod in range(3):
        job.lose_pod(pod)

    (checkpoint,) = job.folder.glob("output/_kept/job/*/step-*/checkpoint-*/")
    by_hand = group(**TRAINER, agent=False).run(RESUME=checkpoint)

    assert re.findall(r"^step (\d+)", by_hand.log, re.M)[0] == str(last)
    assert job.run().weights == undisturbed(**TRAINER)
    assert f"resuming at step {last}, from the folder" in job.log
    assert not list(job.folder.glob("output/_kept/scratch*"))


def test_the_newer_of_a_snapshot_and_the_scripts_own_checkpoint_wins(group):
    job = group(**TRAINER, ranks=1, SAVE_STEPS=5)
    job.run(DIE_AT=7)

    job.run(DIE_AT=11, RESUME="output/checkpoint-5", OARLOCK_KEEP_EVERY=1000)
    assert job.status["began"] == 7
    job.run(RESUME="output/checkpoint-10")

    assert job.status["began"] == 10
    assert "resuming" not in job.log


def test_weights_that_are_not_finite_are_not_kept(group):
    job = group(**TRAINER, ranks=1).run(NAN_AT=4, DIE_AT=8)

    assert "is not finite" in job.status["note"]
    assert job.run().status["began"] == 4


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("torchrun", [0, 1], ids=["python", "torchrun"])
def test_fifty_random_faults(group, undisturbed, torchrun):
    job = group(**TRAINER, STEPS=300, torchrun=torchrun)

    print(torment(job, 50, seed=torchrun))

    assert job.weights == undisturbed(**TRAINER, STEPS=300)
