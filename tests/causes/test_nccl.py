"""Blame and advice, on logs in the shape of PyTorch's under NCCL. None came from a real GPU."""

import pytest

from oarlock.client.read.diagnosis import diagnose
from oarlock.diagnosis.failures import read_failure, summarize
from oarlock.lifecycle.nodes import nodes_to_avoid
from oarlock.model.cause import Cause
from oarlock.model.state import Phase
from tests.causes.test_recordings import RUNS, failing
from tests.lifecycle.bench import Bench
from tests.simulator.world import LOST_PEER, OWN_ERROR, traceback
from tests.support.manifests import mpi_v2_job, pytorch_job

ECC = traceback("torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered")
FULL = traceback(
    "RuntimeError: unable to write to file </torch_18_3>: No space left on device (28)"
)


def logged(rank, text):
    return (
        f"[rank{rank}]:[E1229 10:00:00.000 ProcessGroupNCCL.cpp:1] [PG ID 0 Rank {rank}] {text}\n"
    )


def dump_signal(rank, enqueued, completed):
    numbers = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    return logged(rank, f"Received a dump signal due to a collective timeout. {numbers}")


def timed_out(rank, text="Watchdog caught collective operation timeout: WorkNCCL(SeqNum=11)"):
    return logged(rank, text) + dump_signal(rank, 11, 10)


def aborted(rank):
    return logged(rank, "Terminating the process after attempting to dump debug info")


def ending(logs, codes):
    return failing(logs, codes).wait(70).state.last_end


@pytest.mark.parametrize(
    "text", ["Operation timed out after 600000 ms", "collective operation timeout"]
)
@pytest.mark.parametrize(("last_words", "code"), [("", RUNS), (aborted(2), 134)])
def test_the_rank_with_nothing_enqueued_is_the_one_that_was_waited_for(text, last_words, code):
    logs = [timed_out(0, text), timed_out(1, text), dump_signal(2, 10, 10) + last_words]

    end = ending(logs, [134, 134, code])

    assert (end.cause, str(end.replica)) == (Cause.PEER_TIMEOUT, "worker-1")


SOCKET = "\n".join(
    [
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp, unhandled system error",
        "ncclSystemError: a system call failed",
        "socketStartConnect: Connect to 10.0.0.2<4000> failed : Software caused connection abort",
    ]
)


@pytest.mark.parametrize(
    "logs",
    [
        [
            logged(0, "ProcessGroupNCCL's watchdog got stuck for 480 seconds") + aborted(0),
            "step 10",
        ],
        [traceback(SOCKET), "starting"],
        [timed_out(0, "NCCL error: remote process exited"), dump_signal(1, 11, 10)],
    ],
    ids=["a stuck watchdog", "a socket", "a lost peer"],
)
def test_what_a_victim_and_a_culprit_both_say_blames_neither(logs):
    end = ending(logs, [134, RUNS])

    assert end.cause is Cause.PEER_LOST and "it is not known which" in end.message


def crash(job, log, node="gpu-7"):
    job.wait(400).start().change("worker-0", node=node)
    return job.exit("worker-0", code=1, log=log).reap()


def why(job):
    return str(diagnose(job.manifest, "train", local=False))


@pytest.mark.parametrize("restart", ["OnFailure", "ExitCode"])
def test_a_gpu_fault_is_free_avoids_its_node_at_once_and_is_bounded(restart):
    job = crash(Bench(pytorch_job(restart=restart, backoffLimit=0)), ECC)
    assert (job.state.last_end.cause, job.state.retries) == (Cause.GPU_FAULT, 0)
    assert job.avoided == ("gpu-7",)

    for _ in range(9):
        crash(job, ECC)
    assert (job.state.phase, job.state.cause) == (Phase.FAILED, Cause.GPU_FAULT)


@pytest.mark.parametrize(
    ("log", "is_suspected"),
    [(OWN_ERROR, False), (FULL, False), (traceback("OSError: [Errno 5] Input/output error"), True)],
)
def test_a_node_is_suspected_only_of_what_nodes_cause(log, is_suspected):
    job = crash(crash(Bench(pytorch_job(restart="OnFailure", namespace="team")), log), log)

    assert ("kubectl cordon gpu-7" in why(job)) is is_suspected
    assert bool(nodes_to_avoid(job.state, job.now)) is is_suspected


@pytest.mark.parametrize(
    ("log", "remedy"), [(FULL, "`medium: Memory`"), (OWN_ERROR, "Fix the error")]
)
def test_more_retries_are_not_offered_for_what_would_happen_again(log, remedy):
    job = Bench(pytorch_job(restart="OnFailure", namespace="team", backoffLimit=1))

    said = why(crash(crash(job, log), log))

    assert remedy in said and "raise backoffLimit" not in said


def test_a_job_in_a_crash_loop_shows_its_last_failure():
    job = Bench(pytorch_job(restart="OnFailure", namespace="team"))
    for _ in range(2):
        job.wait(5).start().exit("worker-0", code=1, log=OWN_ERROR).reap()

    said = why(job.wait(5).start())

    assert "Fix the error" in said and "| ValueError: bad shard" in said


def test_a_node_that_was_once_silent_is_not_blamed_for_an_exception():
    job = Bench(pytorch_job(restart="OnFailure")).start()
    job.change("master-0", unreachable_at=job.now).wait(20).change("master-0", unreachable_at=None)
    job.wait(3000).circumstances["logs"] = {job.pods["worker-0"].uid: summarize(OWN_ERROR)}

    end = job.exit("worker-1", code=1, log=LOST_PEER).wait(5).state.last_end

    assert (end.cause, str(end.replica)) == (Cause.CRASHED, "worker-0")


def test_a_rank_that_was_killed_in_an_mpi_worker_names_that_worker_and_its_memory():
    manifest = mpi_v2_job("job", backoffLimit=0)
    worker = manifest["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    worker["resources"] = {"limits": {"memory": "300Mi"}}
    log = (
        "mpirun noticed that process rank 1 with PID 9 on node job-worker-1.job exited on signal 9"
    )

    end = Bench(manifest).start().exit("launcher-0", code=137, log=log).state.last_end

    assert (end.cause, str(end.replica), end.rank) == (Cause.OUT_OF_MEMORY, "worker-1", 1)
    assert "300Mi" in end.message


def test_of_hydras_error_the_sentence_that_says_what_is_wrong_is_quoted():
    log = """Could not override 'lrr'.
To append to your config use +lrr=0.1
Key 'lrr' is not in struct
    full_key: lrr

Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace."""

    assert read_failure(log, 1).error == "Could not override 'lrr'."


@pytest.mark.parametrize("heading", ["Stack", "Current thread 0x00007f [python]"])
def test_a_segmentation_fault_has_its_line_in_each_form_of_dump(heading):
    log = f"""Fatal Python error: Segmentation fault

{heading} (most recent call first):
  File "/app/train.py", line 3 in load

Current thread's C stack trace (most recent call first):
  Binary file "/lib/libc.so.6", at +0x3c050 [0x7f]"""

    assert read_failure(log, 139).where == "train.py:3 in load"
