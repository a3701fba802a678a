"""hangs.py BACKEND RANKS_PER_POD CASE: after a few steps, the last rank does what CASE names.

A comment marks the line that the status must give.
"""

import ctypes
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import like_nccl
import torch
import torch.distributed as dist
from group import fork_ranks, join, optimizer, step, weight


def queue_():
    queue.Queue().get()  # queue_


def sleep():
    time.sleep(3600)  # sleep


def lock():
    held = threading.Lock()
    held.acquire()
    held.acquire()  # lock


def gil():
    re.match(r"(a+)+$", "a" * 60 + "b")  # gil


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


def reply():
    ours, _theirs = socket.socketpair()
    ours.recv(1)  # reply


def child():
    subprocess.run(["sleep", "3600"])  # child


def worker():
    class Samples:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return lock() if index else torch.ones(1)

    list(torch.utils.data.DataLoader(Samples(), num_workers=1))  # worker


def autograd_thread():
    """Past a depth of 60, a nested backward runs on another thread, as a device's does."""

    class Nested(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor, depth):
            context.depth = depth
            return tensor.clone()

        @staticmethod
        def backward(context, gradient):
            if context.depth > 62:
                time.sleep(3600)  # autograd_thread
            with torch.enable_grad():
                Nested.apply(weight, context.depth + 1).backward()
            return gradient, None

    Nested.apply(weight, 0).backward()


def barrier():
    dist.barrier()  # barrier


def finally_():
    try:
        raise ValueError("shard 7 has no labels")
    finally:
        dist.barrier()  # finally_


def extra_recv():
    dist.recv(torch.zeros(1), 0)
    like_nccl.synchronize()


def leave():
    os._exit(0)


def raise_():
    raise ValueError("bad batch")  # raise_


def raise_to_a_file():
    os.dup2(os.open("errors.log", os.O_WRONLY | os.O_CREAT), 2)
    raise ValueError("bad batch")  # raise_to_a_file


def segfault():
    ctypes.string_at(0)  # segfault


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def ecc():
    raise RuntimeError("CUDA error: uncorrectable ECC error encountered")  # ecc


# In these the other ranks have a part too.


def every_two():
    if rank in (1, last):
        time.sleep(3600)  # every_two


def every_gil():
    if rank == last:
        time.sleep(3600)  # every_gil
    step(holding_gil=True)


def every_wedge():
    like_nccl.is_wedged = True


def every_fake_group():
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    dist.new_group(backend="fake")
    if rank == last:
        time.sleep(3600)  # every_fake_group


def every_subgroup():
    pairs, across = dist.new_subgroups(2)[0], [dist.new_group([n, n + 2]) for n in (0, 1)]
    step([pairs, across[rank % 2]])
    if rank == last:
        time.sleep(3600)  # every_subgroup
    while True:
        step([pairs, across[rank % 2]])


def every_pipeline():
    passed = torch.ones(1)
    for batch in range(3):
        if rank > 0:
            dist.recv(passed, rank - 1)
            like_nccl.synchronize()
        if (rank, batch) == (2, 2):
            time.sleep(3600)  # every_pipeline
        if rank < last:
            dist.send(passed, rank + 1)
            dist.recv(passed, rank + 1)
        if rank > 0:
            dist.send(passed, rank - 1)
        optimizer.step()
        like_nccl.synchronize()


def every_ddp():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    for batch in range(3):
        model(torch.ones(1, 2)).sum().backward()
        optimizer.step()
        if (rank, batch) == (0, 1):
            dist.barrier()  # every_ddp


def every_async():
    if rank == last:
        time.sleep(3600)  # every_async
    dist.all_reduce(torch.ones(1), async_op=True).wait()


def every_exit():
    def upload():
        threading.Event().wait()  # every_exit

    if rank == 0:
        threading.Thread(target=upload, name="uploader").start()
    sys.exit(0)


def every_heartbeat():
    def beat():
        while True:
            print(time.strftime("%H:%M:%S"), "alive", flush=True)
            print(f"frame #0: c10::Error + {time.time_ns():#x}", flush=True)
            time.sleep(0.3)

    threading.Thread(target=beat, daemon=True).start()
    if rank == last:
        time.sleep(3600)  # every_heartbeat


def every_watchdog():
    like_nccl.timeout = 12
    if rank == last:
        time.sleep(3600)  # every_watchdog


def every_helper():
    if rank == 0:
        subprocess.run([sys.executable, "-c", "import an_optional_package"])
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"])
    for _ in range(30):
        step()
        print("step", flush=True)
    if rank == last:
        os._exit(0)


backend, per_pod, case = sys.argv[1], int(sys.argv[2]), globals()[sys.argv[3]]
rank, size = fork_ranks(per_pod)
last = size - 1
if case is every_ddp:
    import torch._dynamo  # DistributedDataParallel would import it in the middle of training.
join(backend, rank, size)
for _ in range(5):
    step()
if rank == last or case.__name__.startswith("every_"):
    case()
while True:
    step()
