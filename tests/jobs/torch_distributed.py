"""Data-parallel training for torchrun, with gloo."""

import gc

# ruff: noqa: E402
gc.disable()  # collections are a good part of the time that torch takes to import

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler

distributed.init_process_group("gloo")
data = torch.ones(20, 4)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in DataLoader(data, 2, sampler=DistributedSampler(data)):
    model(batch).sum().backward()
    optimizer.step()
distributed.barrier()
distributed.destroy_process_group()
