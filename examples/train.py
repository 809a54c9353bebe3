"""Trains a small image classifier on the CPU, with a common mistake in its Dataset.

The Dataset caches every sample that it decodes. Each DataLoader worker has a cache of its own, and
together they grow by about 6 MiB a step. Under a memory limit the kernel kills the job:

    floodline run -- python examples/train.py              # leaks about 1.5 GiB, then ends
    floodline run -- python examples/train.py --no-cache   # healthy
"""

from __future__ import annotations

import argparse
import os

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

CLASSES = 10
SIDE = 128
BATCH = 32


class Stripes(Dataset[tuple[Tensor, int]]):
    """Noisy pictures of stripes. The label is how many stripes there are."""

    def __init__(self, size: int, use_cache: bool) -> None:
        self.size = size
        self.use_cache = use_cache
        self.cache: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        image = self.cache.get(index)
        if image is None:
            image = self.decode(index)
            if self.use_cache:
                self.cache[index] = image  # the leak: nothing is ever evicted
        return image, index % CLASSES

    def decode(self, index: int) -> Tensor:
        """Stands in for reading and decoding a JPEG."""
        image = torch.randn(3, SIDE, SIDE, generator=torch.Generator().manual_seed(index))
        image += 0.3 * torch.linspace(0, 2 * torch.pi * (1 + index % CLASSES), SIDE).sin()
        return image


def announce_worker(number: int) -> None:
    print(f"DataLoader worker {number} has pid {os.getpid()}\n", end="", flush=True)


def make_model() -> nn.Module:
    """Its activations are small. Big ones fragment the heap, and the trainer would grow too."""
    return nn.Sequential(
        nn.Conv2d(3, 64, kernel_size=16, stride=16),
        nn.ReLU(),
        nn.Conv2d(64, 64, kernel_size=7, padding=3),
        nn.ReLU(),
        nn.Conv2d(64, 64, kernel_size=7, padding=3),
        nn.ReLU(),
        nn.Flatten(),
        nn.LazyLinear(CLASSES),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--no-cache", action="store_true", help="run without the leak")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # leaves the other cores to the workers
    loader = DataLoader(
        Stripes(options.steps * BATCH, use_cache=not options.no_cache),
        batch_size=BATCH,
        shuffle=True,
        num_workers=options.workers,
        worker_init_fn=announce_worker,
    )
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    for step, (images, labels) in enumerate(loader):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}/{options.steps}  loss {loss.item():.3f}", flush=True)
    print("finished")


if __name__ == "__main__":
    main()
