"""Compiles code that uses all of floodline's ways to time it, and checks the graphs."""

import floodline
import torch

graphs = []
x = torch.ones(3)
profiler = floodline.Profiler()
kept, kept_block = floodline.scope("kept"), floodline.profile_context("kept")


def backend(graph, _):
    calls = [node.target for node in graph.graph.nodes if node.op.startswith("call")]
    graphs.append([getattr(call, "__name__", call) for call in calls])
    return graph.forward


@floodline.scope("decorated")
@floodline.profile("gpu")
def decorated(x):
    return x.sin()


@floodline.scope("generator")
@floodline.profile("gpu")
def generator(x):
    yield x.cos()


def whole(x):
    operation = profiler.start_operation("operation")
    with floodline.scope("block", stage="gpu"), kept, kept_block:
        x = x + 1
    with floodline.profile_context("gpu", size=3), profiler.profile_context():
        floodline.counter("sum", x)
        floodline.mark("text")
        profiler.record("f", "s", 1.0)
    profiler.end_operation(operation)
    return decorated(*generator(x))


@torch.compiler.disable
def uncompiled(x):
    floodline.scope("uncompiled")(int)()
    return x


def broken(x):
    with floodline.scope("block"), kept:
        x = x + 1
        torch._dynamo.graph_break()
        x = x.cos()
    floodline.counter("sum", uncompiled(x.sum()))
    return decorated(x)


compiled = torch.compile(whole, backend=backend, fullgraph=True)
for _ in range(2):
    with floodline.scope("around"):
        assert torch.equal(compiled(x), (x + 1).cos().sin())
assert graphs == [["add", "cos", "sin"]], graphs

graphs.clear()
assert torch.equal(torch.compile(broken, backend=backend)(x), (x + 1).cos().sin())
assert graphs == [["add"], ["cos", "sum"], ["sin"]], graphs

# Decorated functions don't share one limit on their variants.
torch._dynamo.config.cache_size_limit = 1
for number in range(2):
    function = floodline.scope("many")(eval(f"lambda x: x + {number}"))
    assert torch.equal(torch.compile(function, backend=backend, fullgraph=True)(x), x + number)
