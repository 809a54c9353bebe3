"""The least that a PyTorch with a GPU might have: no torch.nn, no _lazy_call and flat statistics.

It starts in milliseconds and on every Python. tests/jobs/torch_allocator.py runs the real one.
"""

import sys
from types import SimpleNamespace

TOTAL = 1000
calls = []
observers = []
state = SimpleNamespace(initialised=False, broken=False, uuid="", name="A GPU")
stats = dict.fromkeys(("allocated_bytes.all.current", "allocated_bytes.all.peak"), 0)
stats |= {"reserved_bytes.all.current": 0, "num_ooms": 0}


def _after_init(function):
    def checked(*arguments, **keywords):
        if not state.initialised:
            print(function.__name__, "would have initialised CUDA", file=sys.stderr)
        calls.append(function.__name__)
        return function(*arguments, **keywords)

    return checked


def hold(size):
    """Makes the tensors take so much."""
    cuda.init()
    if size > TOTAL:
        stats["num_ooms"] += 1
        for observer in observers:
            observer(0, size, TOTAL, TOTAL - stats["reserved_bytes.all.current"])
        raise MemoryError(size)
    highs = ("allocated_bytes.all.peak", "reserved_bytes.all.current")
    stats.update({key: max(stats[key], size) for key in highs})
    stats["allocated_bytes.all.current"] = size


@_after_init
def memory_stats(device):
    if state.broken:
        raise RuntimeError("no statistics")
    return dict(stats)


@_after_init
def get_device_properties(device):
    return SimpleNamespace(total_memory=TOTAL, uuid=state.uuid, name=state.name)


@_after_init
def memory_snapshot():
    allocated = stats["allocated_bytes.all.current"]
    blocks = [{"size": allocated, "state": "active_allocated"}, {"size": 7, "state": "inactive"}]
    pool = {"segment_pool_id": (1, 0), "blocks": [{"size": 9, "state": "inactive"}]}
    return [{"blocks": blocks}, pool]


@_after_init
def empty_cache():
    stats["reserved_bytes.all.current"] = stats["allocated_bytes.all.current"]


@_after_init
def reset_peak_memory_stats(device=None):
    stats["allocated_bytes.all.peak"] = stats["allocated_bytes.all.current"]


@_after_init
def synchronize():
    pass


@_after_init
def attach(observer):
    observers.append(observer)


class CUDAGraph:
    def capture_begin(self):
        pass

    def capture_end(self):
        pass


class Graph:
    capture_begin, capture_end = CUDAGraph.capture_begin, CUDAGraph.capture_end


accelerator = SimpleNamespace(Graph=Graph)
_C = SimpleNamespace(_cuda_attach_out_of_memory_observer=attach)
version = SimpleNamespace(hip=None)
cuda = SimpleNamespace(
    init=lambda: setattr(state, "initialised", True),
    is_initialized=lambda: state.initialised,
    device_count=lambda: 1,
    memory_stats=memory_stats,
    get_device_properties=get_device_properties,
    memory_snapshot=memory_snapshot,
    empty_cache=empty_cache,
    reset_peak_memory_stats=reset_peak_memory_stats,
    synchronize=synchronize,
    CUDAGraph=CUDAGraph,
)


def await_readings(count=2):
    import time

    wanted = calls.count("memory_stats") + count
    while calls.count("memory_stats") < wanted:
        time.sleep(0.01)
