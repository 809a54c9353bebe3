"""torch_troubles.py TROUBLE...: data-parallel training in which rank 1 has the trouble.

Each restart takes the next trouble. One that starts with "all-" befalls every rank.
"""

import ctypes
import os
import signal
import sys
import time
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

restart = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))
asked = sys.argv[1 + restart]
trouble = asked if os.environ["RANK"] == "1" else None
if asked.startswith("all-"):
    trouble = asked.removeprefix("all-")


class Samples(Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        if trouble == "slow":
            time.sleep(0.03)  # the slow line
        return torch.ones(4)


torch.set_num_threads(1)
layer = nn.Linear(4, 1)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
store = distributed.FileStore(f"store{restart}", int(os.environ["WORLD_SIZE"]))
# Imports take longer on some ranks than on others, which must not use up the patience.
store.set(os.environ["RANK"], "ready")
store.wait([str(rank) for rank in range(int(os.environ["WORLD_SIZE"]))])
distributed.init_process_group(
    "gloo",
    store=store,
    rank=int(os.environ["RANK"]),
    world_size=int(os.environ["WORLD_SIZE"]),
    timeout=timedelta(seconds=float(os.environ.get("PATIENCE", "60"))),
)
model = nn.parallel.DistributedDataParallel(layer)
kept = []
for step, batch in enumerate(DataLoader(Samples())):
    model(batch).sum().backward()
    optimizer.step()
    if os.environ["RANK"] == "0":
        print("step", step, flush=True)
    if step == 20 and trouble == "raise":
        raise ValueError("a bad batch")  # the raising line
    if step == 20 and trouble == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if step == 20 and trouble == "exit":
        sys.exit(3)
    if step == 20 and trouble == "leave":
        sys.exit(0)
    if step == 20 and trouble == "stay":
        time.sleep(600)
    if step == 20 and trouble == "fault":
        ctypes.string_at(0)
    while step == 20 and trouble == "eat":
        kept.append(b"x" * (8 << 20))
    if step == 20 and trouble != "skip":
        distributed.barrier()
distributed.destroy_process_group()
