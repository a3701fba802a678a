"""saver.py SECONDS [HOW]: in its first attempt, it saves for that long when it is told to stop.

Rank 1 instead crashes once the file `crash` exists. HOW is `writing` for a save that is under way
already, with no handler, and `loading` for a trainer with a DataLoader's worker.
"""

import os
import signal
import sys
import time
from pathlib import Path

seconds, how = float(sys.argv[1]), sys.argv[2:]
signals = []

if os.environ["OARLOCK_ATTEMPT"] != "0":
    print("found", *(path.read_text() for path in Path().glob("saved")), flush=True)
    sys.exit(0)
if os.environ["RANK"] == "1":
    print("training", flush=True)
    while not Path("crash").exists():
        time.sleep(0.02)
    os._exit(3)

if how == ["loading"]:
    import torch

    batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
if how != ["writing"]:
    signal.signal(signal.SIGTERM, lambda *_: signals.append(time.time()))
    print("training", flush=True)
    while not signals:
        time.sleep(0.02)
    print("told at", signals[0], flush=True)

with open("checkpoint", "wb", buffering=0) as file:
    for tenth in range(int(seconds * 10)):
        file.write(bytes(8192))
        if how == ["writing"] and not tenth:
            print("training", flush=True)
        time.sleep(0.1)
print("saved", flush=True)
Path("saved").write_text(f"after {len(signals)} signals")
time.sleep(600 * (how == ["writing"]))
