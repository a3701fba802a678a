"""What an error's text says of its cause."""

import re
from collections.abc import Sequence

from oarlock.model.failure import Symptom

# The first that matches counts. Each alternative starts with a plain letter, which makes a search
# several times quicker.
_SIGNS = {
    Symptom.GPU_FAULT: (
        r"uncorrectable (ECC|NVLink) error|fallen off the bus|GPU is lost"
        r"|Failed to initialize NVML: Unknown Error|Unable to determine the device handle for GPU"
    ),
    Symptom.GPU_MEMORY: (
        "".join(f"{gpu}( error:)? out of memory|" for gpu in ("CUDA", "HIP", "XPU", "NPU"))
        + r"MPS backend out of memory|CUBLAS_STATUS_ALLOC_FAILED|Cuda failure (2 )?'out of memory'"
        r"|OOM when allocating tensor.*GPU|RESOURCE_EXHAUSTED: Out of memory"
    ),
    Symptom.SHARED_MEMORY: (
        r"out of shared memory\. Please|insufficient shared memory|unable to allocate shared memory"
        r"|unable to write to file </torch_|Error while creating shared memory segment"
    ),
    Symptom.TIMED_OUT: (
        r"Timed out waiting \d+ms for|collective operation timeout|Application timeout caused pair"
        r"|NCCL operation timed out|Operation timed out after \d+ ms\b|timed out in blocking wait"
        r"|collective operation timed out|Work timed out during finalize"
        r"|failed to pass monitoredBarrier|RendezvousTimeoutError"
        r"|DistStoreError: .*(imeout|Timed out)|client socket has timed out"
        r"|RuntimeError: Socket Timeout|Timed out initializing process group"
        r"|DEADLINE_EXCEEDED: Barrier timed out"
        r"|distributed service detected fatal errors.*DEADLINE_EXCEEDED"
    ),
    Symptom.LOST_PEER: (
        r"Connection closed by peer \[|gloo/transport/.{0,120}(Connection re|Broken pipe|Socket )"
        r"|Gloo connectFullMesh failed|ncclRemoteError|remote process exited"
        r"|NCCL communicator was aborted|DistNetworkError: (?!The server socket)"
        r"|Rendezvous(Connection|Closed)Error|distributed service detected fatal"
        r"|tasks are unhealthy \(stopped sending heartbeats|HorovodInternalError"
        r"|Collective ops is aborted by: (?!Error invoking NCCL)|UnavailableError: .*/job:"
        r"|GRPC error information from remote target /job:"
    ),
    Symptom.AMBIGUOUS: (
        r"watchdog got stuck|Terminating the process after attempting to dump"
        r"|socket(Start|Poll|Finalize)Connect|socketProgress"
    ),
}
_PATTERNS = {symptom: re.compile(sign) for symptom, sign in _SIGNS.items()}
# At a timeout every rank prints this, the one that the others wait for too.
DUMP_SIGNAL = re.compile(
    r"Received a dump signal.*enqueued NCCL work: (-?\d{1,18}),"
    r" last completed NCCL work: (-?\d{1,18})"
)
# A download fails in the same words, so these count only when PyTorch itself raises them.
_BROKEN_CONNECTION = re.compile(r"RuntimeError: (Connection (closed|reset) by peer|Broken pipe)")
_OF_MACHINE = re.compile(
    r"unspecified launch failure|CUDA (error: )?unknown error|CUDA driver|busy or unavailable"
    r"|No CUDA GPUs|Input/output error|Stale file handle|No space left on device"
    r"|Bus error|Illegal instruction"
)


def symptom_of(text: str) -> Symptom:
    if dump := DUMP_SIGNAL.search(text):
        return Symptom.LOST_PEER if int(dump[1]) > int(dump[2]) else Symptom.OWN_ERROR
    found = (symptom for symptom, pattern in _PATTERNS.items() if pattern.search(text))
    return next(found, Symptom.OWN_ERROR)


def classify(texts: Sequence[str], innermost: str) -> Symptom:
    """Of an error, by its first line and any that follow. The file `innermost` raised it."""
    if (not innermost or "/torch/" in innermost) and _BROKEN_CONNECTION.match(texts[0]):
        return Symptom.LOST_PEER
    signs = (symptom for symptom in map(symptom_of, texts) if symptom is not Symptom.OWN_ERROR)
    return next(signs, Symptom.OWN_ERROR)


def is_of_machine(error: str) -> bool:
    return bool(_OF_MACHINE.search(error))
