"""Prints all that a job can observe of its own training, to compare with and without floodline."""

import copy
import functools
import gc
import importlib.util
import inspect
import json
import os
import pickle
import traceback
import warnings

# ruff: noqa: E402
gc.disable()  # collections are a good part of the time that torch takes to import

import torch
from torch import nn
from torch._dynamo.backends.debugging import aot_eager
from torch._dynamo.utils import counters
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

STEPS = 3


def setup():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 1))
    data = TensorDataset(torch.randn(2 * STEPS, 4), torch.randn(2 * STEPS, 1))
    return model, torch.optim.Adam(model.parameters()), DataLoader(data, 2, shuffle=True)


def compiled_module(compile, model, optimizer):
    return compile(model, fullgraph=True), optimizer.step


def compiled_in_place(compile, model, optimizer):
    class Own(nn.Sequential):
        def forward(self, batch):  # older releases pass over PyTorch's own
            return super().forward(batch)

    model = Own(*model)
    model.compile(**compile.keywords)
    return model, optimizer.step


def compiled_function(compile, model, optimizer):
    return compile(lambda batch: model(batch).tanh(), fullgraph=True), optimizer.step


def compiled_step(compile, model, optimizer):
    return model, compile(lambda: optimizer.step())


def train_in_parts(choose):
    def train(compile):
        model, optimizer, loader = setup()
        forward, step = choose(compile, model, optimizer)
        for batch, target in loader:
            optimizer.zero_grad()
            nn.MSELoss()(forward(batch), target).backward()
            step()
        return model

    return train


def compiled_loop(compile):
    """The loader, the optimizer's making and the backward pass are all inside."""
    model, _, loader = setup()

    @compile
    def train():
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        batches = iter(loader)
        batch, target = next(batches)
        (model(batch) - target).square().mean().backward()
        optimizer.step()

    train()
    return model


def import_under_compiler(compile):
    """Every Python function that an import calls here is offered to the compiler."""
    model, _, _ = setup()
    look_up = torch.compiler.disable(lambda: importlib.util.find_spec("absent"), recursive=False)
    compile(lambda batch: look_up() or model(batch))(torch.ones(4))
    return model


def observe_training(train):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return aot_eager(graph, inputs)

    torch._dynamo.reset()
    counters.clear()
    model = train(functools.partial(torch.compile, backend=backend))
    return {
        "weights": [weight.detach().numpy().tobytes().hex() for weight in model.parameters()],
        "graphs": graphs,
        "frames": dict(counters["frames"]),
        "breaks": sorted(counters["graph_break"].values()),
    }


class Broken(IterableDataset):
    def __len__(self):
        return 0

    def __iter__(self):
        yield 1
        raise ValueError("no more")


def tracebacks():
    model, optimizer, _ = setup()
    loader = DataLoader(Broken())
    len(loader)  # so that the first batch is warned about, in the name of the caller
    for fail in [
        lambda: model(torch.zeros(1, 5)),
        lambda: torch.zeros(1).backward(),
        lambda: optimizer.step(lambda: 1 / 0),
        lambda: [*loader],
    ]:
        try:
            fail()
        except Exception:
            yield traceback.format_exc()


def introspection():
    model, optimizer, loader = setup()
    for thing in [model, optimizer, loader]:
        yield sorted(vars(pickle.loads(pickle.dumps(copy.deepcopy(thing)))))
    for function in [
        model.__call__,
        optimizer.step,
        iter(loader).__next__,
        torch.autograd.backward,
    ]:
        yield [str(inspect.signature(function)), inspect.getsource(function), function.__name__]
    yield str(torch.fx.symbolic_trace(model).graph)
    yield sorted(vars(torch.__loader__))


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    parts = [compiled_module, compiled_in_place, compiled_function, compiled_step]
    seen = {choose.__name__: observe_training(train_in_parts(choose)) for choose in parts}
    seen["compiled_loop"] = observe_training(compiled_loop)
    seen["import_under_compiler"] = observe_training(import_under_compiler)
    seen["tracebacks"] = list(tracebacks())
    seen["introspection"] = list(introspection())
seen["warnings"] = [[item.filename, item.lineno, item.category.__name__] for item in caught]
seen["cuda"] = torch.cuda.is_initialized()
print(json.dumps(seen, indent=1), flush=True)
os._exit(0)  # PyTorch is slow to tear down
