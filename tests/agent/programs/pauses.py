"""pauses.py BACKEND SECONDS CASE: a healthy job, in which rank 0 pauses as CASE says."""

import asyncio
import ctypes
import fcntl
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch
import torch.distributed as dist
from group import fork_ranks, join, step

CASES = {}
forking = multiprocessing.get_context("fork")


def case(function):
    CASES[function.__name__] = function
    return function


def outside(script, **options):
    """A process that the rank does not have as a child."""
    subprocess.run(["sh", "-c", f"({script}) &"], **options)


@case
def sleep(*_):
    time.sleep(seconds)


@case
def retries():
    for _ in range(int(seconds)):
        time.sleep(1)


@case
def reply():
    ours, theirs = socket.socketpair()
    outside(f"sleep {seconds}; echo", stdout=theirs)
    ours.recv(1)


@case
def fifo():
    os.mkfifo("fifo")
    outside(f"sleep {seconds}; echo > fifo")
    with open("fifo") as file:
        file.read()


@case
def file_lock():
    with open("lock", "w") as held, open("lock") as wanted:
        fcntl.flock(held, fcntl.LOCK_EX)
        outside(f"sleep {seconds}", stdout=held)
        held.close()
        fcntl.flock(wanted, fcntl.LOCK_EX)


@case
def evaluation():
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        torch.ones(64, 64).mm(torch.ones(64, 64))
        time.sleep(0.002)


@case
def c_call_with_the_gil():
    lock, libc = ctypes.c_int(), ctypes.PyDLL(None)
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    # A timer's own thread unlocks it, so no Python runs meanwhile.
    event = (ctypes.c_void_p * 8)(ctypes.addressof(lock), 2 << 32)
    event[2] = ctypes.cast(libc.pthread_spin_unlock, ctypes.c_void_p)
    timer = ctypes.c_void_p()
    libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
    libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, int(seconds), 0), None)
    libc.pthread_spin_lock(ctypes.byref(lock))


@case
def poll_with_the_gil():
    assert ctypes.PyDLL(None).poll(None, 0, int(seconds * 1000)) == 0


@case
def device_calls():
    for _ in range(int(seconds * 2)):
        ctypes.CDLL(None).usleep(500_000)


@case
def checkpoint():
    with open("checkpoint", "wb", buffering=0) as file:
        for _ in range(int(seconds * 4)):
            time.sleep(0.25)
            file.write(bytes(16_384))


@case
def child():
    subprocess.run(["sleep", str(seconds)])


@case
def pool():
    with forking.Pool(1) as workers:
        workers.map(sleep, [0])


@case
def lock_of_a_child():
    def hold():
        with lock:
            held.set()
            sleep()

    lock, held = forking.Lock(), forking.Event()
    forking.Process(target=hold).start()
    held.wait()
    lock.acquire()


@case
def future():
    ThreadPoolExecutor().submit(sleep).result()


@case
def queue_fed_from_a_socket():
    batches = queue.Queue()
    threading.Thread(target=lambda: batches.put(reply())).start()
    batches.get()


@case
def timer():
    threading.Timer(seconds, (done := threading.Event()).set).start()
    done.wait()


@case
def timed_event():
    threading.Event().wait(seconds)


@case
def timed_queue():
    with suppress(queue.Empty):
        forking.Queue().get(timeout=seconds)


@case
def alarm():
    done = threading.Event()
    signal.signal(signal.SIGALRM, lambda *_: done.set())
    signal.alarm(int(seconds))
    done.wait()


@case
def event_loop():
    asyncio.run(asyncio.sleep(seconds))


def load(fetch):
    class Samples:
        def __len__(self):
            return 1

        def __getitem__(self, _):
            return fetch() or 0

    list(torch.utils.data.DataLoader(Samples(), num_workers=2))


@case
def loader_that_downloads():
    load(reply)


@case
def loader_with_a_thread():
    load(future)


@case
def every_rank_sleeps():
    sleep()


@case
def every_rank_launches_ahead():
    """Each waits for the other by the flight recorder, but rank 0 is only asleep."""
    early, late = dist.new_group(), dist.new_group()
    work = dist.all_reduce(torch.ones(1), group=early, async_op=True) if rank == 0 else None
    if rank == 0:
        time.sleep(seconds)
    dist.all_reduce(torch.ones(1), group=late)
    work.wait() if work else dist.all_reduce(torch.ones(1), group=early)


@case
def every_rank_waits_for_a_stranger():
    """The group has a member that no agent sees, and that member is slow."""

    def meet(rank):
        store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        return dist.ProcessGroupGloo(dist.PrefixStore("wider", store), rank, size + 1)

    if rank == 0 and os.fork() == 0:
        wider = meet(size)
        sleep()
        wider.barrier().wait()
        os._exit(0)
    wider = meet(rank)
    wider.barrier().wait()


@case
def frozen():
    """With its agent, as in a paused machine."""
    agent = int(os.environ["AGENT"])
    pids = f"{agent} {os.getpid()}"
    outside(f"kill -STOP {pids}; sleep {seconds}; kill -CONT {pids}")
    time.sleep(0.5)


backend, seconds, name = sys.argv[1], float(sys.argv[2]), sys.argv[3]
os.environ["AGENT"] = str(os.getppid())
rank, size = fork_ranks(2)
join(backend, rank, size)
for number in range(10):
    step()
    if number == 5 and (rank == 0 or name.startswith("every_")):
        CASES[name]()
dist.barrier()
os._exit(0)
