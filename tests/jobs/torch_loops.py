"""Training loops of many shapes. Each that is named runs in a fork and is recorded in NAME.flood,
so that one import of torch serves them all."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time

# ruff: noqa: E402
gc.disable()  # collections are a good part of the time that torch takes to import

import floodline
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

STEPS = 6
PAUSE_S = 0.02
TAIL_S = 0.3
BATCH = torch.ones(2, 4)


def make_model():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Sequential(nn.Linear(4, 4)))


def make_loader(**options):
    return DataLoader(TensorDataset(torch.ones(2 * STEPS, 4)), 2, **options)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def train(batches, model=None, optimizer=None):
    model = model or make_model()
    optimizer = optimizer or sgd(model)
    criterion = nn.MSELoss()
    for (batch,) in batches:
        optimizer.zero_grad()
        criterion(model(batch), batch).backward()
        optimizer.step()


def repeated(count=STEPS):
    return [(BATCH,)] * count


def ordinary():
    train(make_loader())


def no_loader():
    train(repeated())


def spelled_out():
    class Typed(nn.Sequential):
        def __call__(self, batch):
            return super().__call__(batch)

    batches = iter(make_loader())
    train((batches.__next__() for _ in range(STEPS)), Typed(*make_model()))


def evaluation():
    model = make_model().eval()
    with torch.no_grad():
        for (batch,) in make_loader():
            model(batch)


def accumulation():
    model = make_model()
    optimizer = sgd(model)
    for index, (batch,) in enumerate(make_loader()):
        model(batch).sum().backward()
        if index % 3 == 2:
            optimizer.step()


def scaled_and_scheduled():
    """The scaler skips the first update."""
    model = make_model()
    optimizer = sgd(model)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    scaler = torch.amp.GradScaler("cpu")
    for index in range(STEPS):
        optimizer.zero_grad()
        scaler.scale(model(BATCH).sum() * (1 if index else torch.inf)).backward()
        scaler.step(optimizer)
        scaler.update()
        if index:
            scheduler.step()


def closure():
    model = make_model()
    optimizer = sgd(model)
    for _ in range(STEPS):
        optimizer.step(lambda: model(BATCH).sum().backward())


def wrapped_optimizer():
    class Wrapper(torch.optim.SGD):
        def step(self):
            super().step()
            inner.step()

    model = make_model()
    inner = sgd(model)
    train(repeated(), model, Wrapper(model.parameters(), lr=0.01))


def optimizers_in_turn():
    pairs = [(model, sgd(model)) for model in (make_model(), make_model())]
    for _ in range(STEPS):
        for model, optimizer in pairs:
            train(repeated(1), model, optimizer)


def optimizers_in_succession():
    model = make_model()
    for optimizer in [sgd(model), sgd(model)]:
        train(repeated(STEPS // 2), model, optimizer)


def checkpointed():
    class Thrifty(nn.Sequential):
        def forward(self, batch):
            batch = checkpoint(self[0], batch.clone().requires_grad_(), use_reentrant=True)
            return checkpoint(self[2], batch, use_reentrant=False)

    train(repeated(), Thrifty(*make_model()))


def checkpointed_gradient():
    model = make_model()
    for _ in range(STEPS):
        loss = checkpoint(model, BATCH, use_reentrant=False).sum()
        torch.autograd.grad(loss, list(model.parameters()))


def after_tracing():
    """What PyTorch's non-strict tracer does to the backward pass, and undoes."""
    with getattr(torch.compiler, "_patch_engine_backward", contextlib.nullcontext)():
        pass
    no_loader()


def gradient_penalty():
    model = make_model()
    for _ in range(STEPS):
        batch = BATCH.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(batch).sum(), batch, create_graph=True)
        slope.square().sum().backward()


def threads():
    workers = [threading.Thread(target=evaluation) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def compiled_module():
    train(make_loader(), torch.compile(make_model(), backend="aot_eager", fullgraph=True))


def compiled_function():
    model = make_model()
    forward = torch.compile(lambda batch: model(batch), backend="aot_eager", fullgraph=True)
    train(make_loader(), forward, sgd(model))


def compiled_step():
    model = make_model()
    optimizer = sgd(model)

    @torch.compile(backend="aot_eager")
    def step(batch):
        model(batch).sum().backward()
        optimizer.step()

    for (batch,) in make_loader():
        step(batch)


def no_modules():
    weight = torch.ones(4, requires_grad=True)

    def forward(batch):
        time.sleep(PAUSE_S)
        return batch * weight

    train(make_loader(), forward, torch.optim.SGD([weight], lr=0.01))
    time.sleep(TAIL_S)


def closure_without_modules():
    weight = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.01)
    for _ in range(STEPS):
        optimizer.step(lambda: time.sleep(PAUSE_S) or weight.sum().backward())


def model_then_none():
    """As when a check of shapes comes before a compiled loop."""
    model = make_model()
    model(BATCH)
    train(repeated(), lambda batch: batch @ model[0].weight, sgd(model))


class Stream(IterableDataset):
    """Its transform is a module, with parameters."""

    def __iter__(self):
        transform = nn.Linear(4, 4).requires_grad_(False)
        return ((transform(BATCH[0]),) for _ in range(2 * STEPS))


def streamed():
    train(DataLoader(Stream(), 2))


def streaming_worker():
    train(DataLoader(Stream(), 2, num_workers=1))


def forked_workers():
    train(make_loader(num_workers=2, multiprocessing_context="fork"))


def spawned_worker():
    train(make_loader(num_workers=1, multiprocessing_context="spawn"))


def served_worker():
    train(make_loader(num_workers=1, multiprocessing_context="forkserver"))


def persistent_worker():
    loader = make_loader(num_workers=1, persistent_workers=True)
    train([*loader, *loader])


def failing_forward():
    model = make_model()
    try:
        model(torch.ones(5))
    except RuntimeError:
        train(repeated(STEPS - 1), model)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def killed_in_data():
    train(make_loader(collate_fn=die))


def killed_in_forward():
    model = make_model()
    model[1].register_forward_hook(die)
    train(make_loader(), model)


def killed_in_backward():
    model = make_model()
    model[0].weight.register_hook(die)
    train(make_loader(), model)


def killed_in_optimizer():
    sgd(make_model()).step(die)


def killed_afterwards():
    ordinary()
    die()


if __name__ == "__main__":
    # Prepares what each fork would, but for a backward pass, after which PyTorch cannot fork.
    sgd(make_model())
    with torch.no_grad():
        torch.compile(make_model(), backend="aot_eager")(BATCH)
    torch._dynamo.reset()
    for name in sys.argv[1:]:
        floodline.start(f"{name}.flood")
        process = multiprocessing.get_context("fork").Process(target=globals()[name])
        process.start()
        process.join()
        floodline.stop()
        assert process.exitcode == (-signal.SIGKILL if name.startswith("killed") else 0), name
    os._exit(0)  # PyTorch is slow to tear down
