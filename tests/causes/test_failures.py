"""Logs that cannot be recorded here, written after the libraries' formats, and hostile ones."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.diagnosis.failures import EXCERPT_BYTES, read_failure
from oarlock.diagnosis.tracebacks import TAIL_LINES, lines_of
from oarlock.model.failure import Symptom
from tests.causes.test_recordings import RECORDINGS, recorded

LIBRARY = "/opt/venv/lib/python3.11/site-packages"


def traceback(error, library=None, mark=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "/app/train.py", line 7, in main',
        "    f()",
    ]
    if library:
        lines += [f'  File "{LIBRARY}/{library}", line 90, in call', "    g()"]
    return "".join(f"{mark}{line}\n" for line in (*lines, *error.splitlines()))


def aborted(reason):
    return (
        "terminate called after throwing an instance of 'c10::DistBackendError'\n"
        f"  what():  [Rank 1] NCCL watchdog thread terminated with exception: {reason}\n"
        + "frame #0: c10::Error::Error(c10::SourceLocation) + 0x96\n"
        * 30
    )


GLOO = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:2709"
WATCHDOG = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4)"
JAX = "F0926 client.h:77] Terminating process because the JAX distributed service detected fatal"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
STEPS = "".join(f"step {step}\n" for step in range(50))
DEEPSPEED = (
    "[ERROR] [launch.py:325:sigkill_handler] ['python', "
    + "'--flag', " * 500
    + "'x'] exits with return code = "
)

LOGS = {
    Symptom.TIMED_OUT: {
        "NCCL's watchdog": f"[rank1]:[E321 02:07:08 ProcessGroupNCCL.cpp:607] {WATCHDOG}\n"
        + aborted(WATCHDOG),
        "and faulthandler": aborted(WATCHDOG)
        + 'Fatal Python error: Aborted\n\nThread 0x7f:\n  File "/app/train.py", line 7 in main\n',
        "a peer that never joined": traceback(
            "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients"
        ),
    },
    Symptom.LOST_PEER: {
        "NCCL's abort": aborted("NCCL error: remote process exited or there was a network error"),
        "NCCL's reason on a later line": traceback(
            "torch.distributed.DistBackendError: NCCL error in: x.cpp:1\nncclRemoteError: failed"
        ),
        "the store": traceback(
            "RuntimeError: Connection reset by peer", "torch/distributed/rendezvous.py"
        ),
        "JAX": JAX,
        "TensorFlow": traceback(
            "tensorflow.python.framework.errors_impl.UnavailableError: Graph execution error:"
            "\n\nCollective ops is aborted by: Socket closed"
        ),
        "a clean-up that fails after it": traceback(GLOO)
        + HANDLING
        + traceback("OSError: no checkpoint"),
        "after an error that was handled": traceback("OSError: retrying")
        + "step 1\n"
        + traceback(GLOO),
        "DeepSpeed": traceback(GLOO, mark="[rank2]: ") + DEEPSPEED + "1",
    },
    Symptom.OWN_ERROR: {
        "a download": traceback(
            "ConnectionResetError: [Errno 104] Connection reset by peer", "urllib3/response.py"
        ),
        "a storage client": traceback("RuntimeError: Connection reset by peer", "s3fs/core.py"),
        "a port in use": traceback(
            "torch.distributed.DistNetworkError: The server socket has failed to listen"
        ),
        "a barrier in finally": traceback("KeyError: 'x'") + HANDLING + traceback(GLOO),
        "a watchdog that fires later": traceback("KeyError: 'x'") + aborted(WATCHDOG),
        "JAX's shutdown after it": traceback("KeyError: 'x'") + JAX,
        "a CUDA error in the watchdog": aborted("CUDA error: an illegal memory access"),
        "a subprocess of its own": traceback(
            "subprocess.CalledProcessError: 'tar' returned non-zero exit status 200."
        ),
    },
    Symptom.GPU_MEMORY: {
        "in NCCL": traceback(
            "torch.distributed.DistBackendError: NCCL error:\nCuda failure 2 'out of memory'"
        ),
        "JAX": traceback("jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory"),
    },
    Symptom.UNKNOWN: {
        "curl": "curl: (56) Recv failure: Connection reset by peer",
        "an old error": traceback("OSError: retrying") + STEPS,
        "an old lost peer": GLOO + "\n" + STEPS,
        "a warning": "[W1226 socket.cpp:9] DistNetworkError: will retry\ngiving up",
        "a destructor": "Exception ignored in: <function f>\n" + traceback("OSError: closed"),
    },
}


@pytest.mark.parametrize(
    ("symptom", "log"),
    [
        pytest.param(symptom, log, id=name)
        for symptom, logs in LOGS.items()
        for name, log in logs.items()
    ],
)
def test_a_victim_is_told_from_a_culprit(symptom, log):
    failure = read_failure(log)

    assert failure.symptom is symptom
    assert failure.exit_code == (1 if DEEPSPEED in log else None)


def test_deepspeeds_signal_is_not_explained_by_a_victims_traceback():
    failure = read_failure(traceback(GLOO, mark="[rank2]: ") + DEEPSPEED + "-9")

    assert (failure.is_victim, failure.rank, failure.exit_code) == (False, None, 137)


def test_a_signal_is_not_explained_by_an_error_that_was_only_logged():
    assert read_failure(traceback("OSError: retrying"), 139).where == ""


def test_an_error_outranks_the_victim_that_its_launcher_saw_first():
    log = traceback("KeyError: 'x'", mark="[rank3]: ") + recorded("torchrun-block-3.1")

    failure = read_failure(log)

    assert (failure.rank, failure.error, failure.exit_code) == (3, "KeyError: 'x'", 1)


def test_a_round_that_torchrun_has_restarted_is_forgotten():
    first = recorded("torchrun-raise-3.1").partition("\nTraceback")[0] + "\n"

    assert not read_failure(first + STEPS).fatal
    assert read_failure(first + recorded("torchrun-segv-1.1")).symptom is Symptom.LOST_PEER


def test_a_traceback_is_found_after_a_progress_bar_and_in_colour():
    log = "\r 1%\r 2%|#" + traceback("\x1b[31mKeyError\x1b[0m: 'x'", mark="[rank5]: ")

    failure = read_failure(log)

    assert (failure.rank, failure.error, failure.where) == (
        5,
        "KeyError: 'x'",
        "train.py:7 in main",
    )


@pytest.mark.parametrize(
    "piece", ["a", " ", "\r", "\x1b]", "[rank1]: ", "x\n", 'File "', "a.Error"]
)
def test_no_more_than_a_fixed_amount_of_a_huge_log_is_searched(piece):
    log = piece * (4_000_000 // len(piece))

    lines = lines_of(log)

    assert len(lines) <= TAIL_LINES and max(len(line.text) for line in lines) < 1000
    assert len(read_failure(log).excerpt) <= EXCERPT_BYTES


REAL_LINES = sorted(
    {line for path in RECORDINGS.iterdir() for line in path.read_text().splitlines()}
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(REAL_LINES) | st.text(max_size=20), max_size=40))
def test_any_jumble_of_lines_gives_a_short_printable_answer(lines):
    failure = read_failure("\n".join(lines))

    assert (
        len(failure.error) <= 240 and "\x1b" not in failure.error + failure.excerpt + failure.where
    )


def test_a_rank_that_answers_its_launchers_signal_with_an_error_code_is_no_culprit():
    log = recorded("torchrun-block-3.1").replace("exitcode  : -15", "exitcode  : 1")

    assert read_failure(log).is_victim
