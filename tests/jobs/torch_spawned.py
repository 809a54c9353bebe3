"""Two ranks that no variable names, each with a worker from before it knows its rank."""

import gc

# ruff: noqa: E402
gc.disable()

import os
import subprocess
import time

import torch


def work(rank):
    worker = subprocess.Popen(["cat", "-", f"worker-of-{rank}"], stdin=subprocess.PIPE)
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2
    )
    time.sleep(0.5)  # some of the recorder's ticks
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    worker.kill()


torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
