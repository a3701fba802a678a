"""A researcher's folder: a script, its package, a secret, and a wheel among its requirements."""

import zipfile
from pathlib import Path

# With no DDP or optimizer: they import PyTorch's compiler, which doubles the cost of a rank.
TRAIN = """\
import os, sys, time
from pathlib import Path
import torch, torch.distributed as dist
import tiny_schedule
from model.net import build

dist.init_process_group("gloo")
rank, checkpoint = dist.get_rank(), Path(sys.argv[1], "state.pt")
print("token", os.environ["HUB_TOKEN"], "key", os.environ["API_KEY"], "env", Path(".env").exists())
net, first = build(), 0
if checkpoint.exists():
    first, weights = torch.load(checkpoint)
    net.load_state_dict(weights)
    print("resumed from step", first)
for step in range(first + 1, 21):
    net.zero_grad()
    (net(torch.ones(4, 2)) - 1).square().mean().backward()
    for weight in net.parameters():
        dist.all_reduce(weight.grad)
        weight.data -= tiny_schedule.RATE * weight.grad
    if step == 10:
        if rank == 0:
            torch.save((step, net.state_dict()), checkpoint)
        dist.barrier()
        print(f"rank {rank} awaits its end, pid {os.getpid()}")
        time.sleep(600)
print(f"{os.environ['OARLOCK_JOB_NAME']} rank {rank} trained to step {step}", flush=True)
dist.barrier()
os._exit(0)
"""


def write(root, files):
    for name, content in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def wheel(folder):
    """Of the module `tiny_schedule` and the program `tiny-rate`. Returns its path."""
    info = "tiny_schedule-1.0.dist-info"
    files = {
        "tiny_schedule.py": "RATE = 0.05\ndef main(): print('rate', RATE)\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: tiny-schedule\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ntiny-rate = tiny_schedule:main\n",
        f"{info}/RECORD": "",
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "tiny_schedule-1.0-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def make_project(root):
    files = {
        "train.py": TRAIN,
        "model/__init__.py": "",
        "model/net.py": "import torch\ndef build(): return torch.nn.Linear(2, 1)\n",
        ".env": "HUB_TOKEN=never-shipped\n",
        ".gitignore": "dist/\n",
        # The image has torch already, and there is no index to fetch it from again.
        "requirements.txt": f"--no-index\ntorch\ndist/{wheel(Path(root, 'dist')).name}\n",
    }
    write(root, files)
