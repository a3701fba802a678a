"""A cheap rank: lock-step exchanges with rank 0 over TCP, and a line for each in /shared/JOB.log.

It ends after STEPS steps, or else once the file /shared/JOB.finish exists. TIMEOUT is its
collective's. The file JOB.crash-RANK makes that rank crash once, and JOB.sick-NODE makes every
rank on that node crash at its start.
"""

import itertools
import os
import signal
import socket
import sys
import time
from pathlib import Path

env = os.environ
rank, world, port = (int(env[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
timeout, steps = float(env.get("TIMEOUT", 1800)), int(env.get("STEPS", 0))


def shared(suffix):
    return Path(f"/shared/{env['JOB']}.{suffix}")


def report(what):
    with shared("log").open("a") as log:
        log.write(f"{time.time():.3f} {rank} {env['OARLOCK_ATTEMPT']} {env['NODE']} {what}\n")


def connect():
    if rank == 0:
        server = socket.create_server(("", port))
        return [server.accept()[0] for _ in range(world - 1)]
    while True:
        try:
            return [socket.create_connection((env["MASTER_ADDR"], port), 3)]
        except OSError:
            time.sleep(0.3)


def receive(peer):
    """A blocked rank reports too, so that the log shows for how long each copy lived."""
    peer.settimeout(0.5)
    deadline = time.time() + timeout
    while time.time() < deadline:
        try:
            return peer.recv(1) or sys.exit("RuntimeError: Connection closed by peer")
        except TimeoutError:
            report("blocked")
        except OSError:
            sys.exit("RuntimeError: Connection reset by peer")
    sys.exit(f"RuntimeError: Timed out waiting {timeout:.0f}000ms for recv operation to complete")


def send(peer, word):
    try:
        peer.sendall(word)
    except OSError:
        sys.exit("RuntimeError: Connection reset by peer")


def exchange(step):
    """Returns whether to go on, which rank 0 decides."""
    if rank:
        send(peers[0], b"+")
        return receive(peers[0]) == b"+"
    for peer in peers:
        receive(peer)
    goes_on = step != steps and not shared("finish").exists()
    for peer in peers:
        send(peer, b"+" if goes_on else b".")
    return goes_on


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
if shared(f"sick-{env['NODE']}").exists():
    sys.exit("OSError: [Errno 5] Input/output error")
peers = connect()
for step in itertools.count(1):
    if not exchange(step):
        break
    report("step")
    if shared(f"crash-{rank}").exists():
        shared(f"crash-{rank}").unlink()
        sys.exit("ValueError: loss is nan")
    time.sleep(0.3)
