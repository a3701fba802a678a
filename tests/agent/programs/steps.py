"""steps.py CASE: makes 20 steps in the way that CASE names, and ends by os._exit."""

import os
import sys
import time

import torch
import torch.distributed as dist
from group import Sgd, fork_ranks, join

STEPS = range(20)


def partitions():
    """As ZeRO does: one optimizer, called for each partition of the weights."""
    weights = [torch.nn.Parameter(torch.ones(1)) for _ in range(3)]
    optimizer = Sgd(weights, {})
    for _ in STEPS:
        for weight in weights:
            optimizer.param_groups[0]["params"] = [weight]
            optimizer.step()


def compiled():
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    for _ in STEPS:
        model(batch).sum().backward()
        step()


def one_graph():
    optimizer = Sgd(list(model.parameters()), {})
    step = torch.compile(lambda: (batch + 1, optimizer.step()), backend="eager", fullgraph=True)
    optimizer.step()  # A warm-up.
    for _ in STEPS:
        step()
        time.sleep(0.4)


def train(wrapped):
    optimizer = torch.optim.SGD(wrapped.parameters(), lr=0.1)
    for _ in STEPS:
        wrapped(batch).sum().backward()
        optimizer.step()


def ddp():
    dist.init_process_group("gloo")
    train(torch.nn.parallel.DistributedDataParallel(model))


def fsdp2():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    train(fully_shard(model, mesh=mesh))


def pipeline():
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    dist.init_process_group("gloo")
    stage = PipelineStage(model, dist.get_rank(), 2, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, 2, loss_fn=torch.nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in STEPS:
        schedule.step(batch) if stage.is_first else schedule.step(target=batch)
        optimizer.step()


def zero(stage):
    os.environ.update(DS_ACCELERATOR="cpu", LOCAL_RANK="0")
    dist.init_process_group("gloo")
    import deepspeed

    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # It would run a compiler.
    adam = torch.optim.AdamW([{"params": [model.weight]}, {"params": [model.bias], "lr": 0.1}])
    sizes = {"reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": stage, **sizes}}
    engine, *_ = deepspeed.initialize(model=model, optimizer=adam, config=config)
    for _ in STEPS:
        engine.backward(engine(batch).sum())
        engine.step()


def zero2():
    zero(2)


def zero3():
    zero(3)


def logs_on_rank_0():
    """Rank 0 alone prints the loss, so it waits for its device elsewhere than the others do."""
    rank, size = fork_ranks(1)
    join("nccl", rank, size)
    optimizer = Sgd(list(model.parameters()), {})
    for _ in range(130):
        time.sleep(0.2 * (rank == 0))
        dist.barrier()
        optimizer.step()


model, batch = torch.nn.Linear(4, 4), torch.ones(4, 4)
globals()[sys.argv[1]]()
if dist.is_initialized():
    dist.barrier()
os._exit(0)
