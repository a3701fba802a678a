"""python recorded.py FOLDER STEPS: the loop whose snapshot the tests have a recording of."""

import sys

import torch

import oarlock

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
model = torch.nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.Adam(model.parameters())
loader = torch.utils.data.DataLoader(torch.arange(24.0).view(12, 2), 3, shuffle=True)

kept = oarlock.keep(model, optimizer, loader=loader, folder=sys.argv[1], version="1")
for _, batch in kept.steps(int(sys.argv[2])):
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()

batches, step = network[1].num_batches_tracked, optimizer.state[network[0].bias]["step"]
sys.stdout.write(f"batches {batches}, Adam's step {step:.0f}, epoch {kept.epoch}\n")
torch.distributed.barrier()
