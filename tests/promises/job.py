"""The job of the kept recording: a little of everything that a recording can hold."""

import ctypes
import os
import subprocess
import sys
import time

import floodline
import launcher

rank = int(os.environ["RANK"])
profiler = floodline.Profiler()
memory = ctypes.c_void_p()
ctypes.CDLL("libcuda.so.1").cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(1 << 30))
cache = []


def step(number):
    with floodline.scope("load", stage="data"):
        cache.append(b"x" * (1 << 19))
        time.sleep(0.1)
    with floodline.scope("forward", stage="gpu"):
        for _ in range(7 + 5 * rank):
            with floodline.scope("layer"):
                launcher.launch("_Z4gemmPfi", grid=(64, 2, 1), duration=20_000 + number)
        launcher.submit(launcher.Work(launcher.COPY, bytes=4096, to_device=True, stream=7))
        time.sleep(0.15)
    floodline.counter("loss", 1 / (number + 1))


def evaluate(number):
    try:
        with profiler.profile_context("eval", step=number):
            floodline.mark("checkpoint")
            print(f"step {number}: loss ≈ {1 / (number + 1):.4f}", flush=True)
            if number == 40:
                raise ValueError("no samples")
    except ValueError as error:
        print(error, file=sys.stderr)


solver = subprocess.Popen(["./solver"])
with floodline.scope("train"):
    for number in range(1000 if rank else 475):
        step(number)
        if number % 20 == 0:
            evaluate(number)
solver.wait()
print("unfinished", end="", flush=True)
raise RuntimeError("the loss diverged")
