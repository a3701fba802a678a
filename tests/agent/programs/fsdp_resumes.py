"""FSDP2 with a distributed checkpoint in a relative folder. Rank 1 dies once, at step 12."""

import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
fully_shard(net, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = torch.optim.AdamW(net.parameters(), 1e-2)


def state():
    return dict(zip("mo", get_state_dict(net, optimizer), strict=True))


start = max((int(path.parent.name) for path in Path("ckpt").glob("*/.metadata")), default=0)
if start:
    dcp.load(saved := state(), checkpoint_id=f"ckpt/{start}")
    set_state_dict(net, optimizer, model_state_dict=saved["m"], optim_state_dict=saved["o"])
print("rank", dist.get_rank(), "starts at", start, flush=True)
for step in range(start + 1, 21):
    x = torch.randn(8, 16, generator=torch.Generator().manual_seed(step))
    loss = (net(x) - x.sum(1, True)).pow(2).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 5 == 0:
        dcp.save(state(), checkpoint_id=f"ckpt/{step}")
        print("step", step, "loss", round(loss.item(), 4), flush=True)
    if step == 12 and dist.get_rank() == 1 and os.environ["OARLOCK_ATTEMPT"] == "0":
        os.kill(os.getpid(), signal.SIGKILL)
dist.destroy_process_group()
