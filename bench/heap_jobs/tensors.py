"""A training loop whose tensors are large enough to be sampled every time. For each line of input
it takes a few steps, and prints the CPU seconds of one."""

import os
import sys
import time

import torch
from torch import nn

STEPS = 5

os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(
    nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(256, 64), torch.randint(10, (256,))
for _ in sys.stdin:
    start = time.process_time()
    for _ in range(STEPS):
        optimizer.zero_grad()
        criterion(model(inputs), labels).backward()
        optimizer.step()
    print((time.process_time() - start) / STEPS, flush=True)
