"""A run that is interrupted ends with the weights of one that was not, bit for bit."""

import signal

import pytest

from tests.keep.group import torment

pytestmark = pytest.mark.xdist_group("keep")

VARIANTS = {
    "accumulation": {"ranks": 1, "ACCUMULATE": 4},
    "two optimizers and a scaler": {"ranks": 1, "KIND": "two", "SCALER": 1},
    "a loader with a state": {"ranks": 1, "LOADER": "stateful"},
}
SLOW_VARIANTS = {
    "a loader with workers": {"ranks": 1, "WORKERS": 1},
    "DDP": {},
    "DDP under no_sync": {"ACCUMULATE": 4},
    "FSDP2 that accumulates": {"KIND": "fsdp", "ACCUMULATE": 2},
    "ZeRO": {"KIND": "zero"},
}


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(options, id=name, marks=[pytest.mark.slow] if name in SLOW_VARIANTS else [])
        for name, options in (VARIANTS | SLOW_VARIANTS).items()
    ],
)
def test_kills_within_an_epoch_and_at_its_end_change_nothing(group, undisturbed, options):
    job = group(**options)

    for step in (7, 10):
        job.run(DIE_AT=step)
    job.run()

    assert job.status["began"] >= 8
    assert job.weights == undisturbed(**options)


def test_data_that_draws_its_order_as_it_goes_is_the_same_after_a_kill(group):
    whole, broken = (group(ranks=1, LOADER="stream") for _ in range(2))

    broken.run(DIE_AT=8)

    assert broken.run().weights == whole.run().weights
    assert broken.status["began"] == 8


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_a_lost_pod_gets_its_state_from_a_peer(group, undisturbed, kind):
    job = group(KIND=kind)
    job.run(DIE_AT=7)

    job.lose_pod(0)
    job.run(DIE_AT=12)
    assert "from a peer's memory" in job.log
    job.lose_pod(1)

    assert job.run().weights == undisturbed(KIND=kind)
    assert job.status["began"] >= 11


def test_notice_to_one_rank_makes_all_save_and_no_step_is_done_twice(group, undisturbed, tmp_path):
    job = group(FOLDER=tmp_path / "pod-{pod}", OARLOCK_KEEP_EVERY="nan")
    job.start(PAUSE=0.02).until(lambda: job.step >= 3).signal(2, signal.SIGTERM)

    assert set(job.wait().codes.values()) == {-signal.SIGTERM}
    last = job.step
    for pod in range(3):
        job.lose_pod(pod)

    assert job.run().weights == undisturbed()
    assert f"resuming at step {last}, from the folder" in job.log


def test_a_few_random_faults(group, undisturbed):
    job = group(STEPS=60, PAUSE=0.005)

    torment(job, 6, seed=1)

    assert job.weights == undisturbed(STEPS=60)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("torchrun", [0, 1], ids=["python", "torchrun"])
@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_fifty_random_faults(group, undisturbed, kind, torchrun):
    job = group(KIND=kind, STEPS=300, PAUSE=0.005, torchrun=torchrun)

    print(torment(job, 50, seed=torchrun))

    assert job.weights == undisturbed(KIND=kind, STEPS=300)
