"""Names the functions of PyTorch that make up the phases of training. The timing is in C."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from typing import Any

from . import _allocator, _native

# CPython 3.11 runs a direct call of a Python function without letting C see it.
HIDES_DIRECT_CALLS = sys.version_info[:2] == (3, 11)


def find(path: str) -> Any:
    """What "module:attribute.attribute" names, or None. It imports nothing."""
    module, _, attributes = path.partition(":")
    found: Any = sys.modules.get(module)
    for name in filter(None, attributes.split(".")):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def watch(role: str, path: str, name: str, *, called_directly: bool = False) -> bool:
    owner = find(path)
    member = getattr(owner, "__dict__", {}).get(name)
    is_static = isinstance(member, staticmethod)
    function: Any = getattr(member, "__func__", member)
    if not _native.watch_phase(role, function):
        return False
    if called_directly and HIDES_DIRECT_CALLS:
        # A cache of no size is a wrapper in C: it adds no frame, and binds and pickles as before.
        wrapper = functools.lru_cache(maxsize=0)(function)
        setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
    return True


def make_way_for_profiler() -> None:
    """Under `--kernels`, hands CUPTI to torch.profiler when that is about to take it."""
    library = os.environ.get("CUDA_INJECTION64_PATH", "")
    prepare = find("torch.autograd.profiler:_prepare_profiler")
    if not library.endswith("/libfloodline-cupti.so") or not callable(prepare):
        return

    # Earlier releases take it for a profile of the CPU too, and if refused never ask again.
    release = [int(part) for part in re.findall(r"\d+", str(find("torch:__version__")))]
    always_takes = release < [2, 16]

    def yield_and_prepare(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            if always_takes or any("CUDA" in str(activity) for activity in arguments[1]):
                __import__("ctypes").CDLL(library).floodline_yield_cupti()
        return prepare(*arguments, **keywords)

    find("torch.autograd.profiler")._prepare_profiler = yield_and_prepare


def report_rank(group: Any) -> None:
    with contextlib.suppress(Exception):
        if group is not None and "fake" not in group.name():
            _native.report_rank(group.rank(), group.size())


def watch_rank() -> None:
    """Passes on what init_process_group decides, which no variable need say."""
    module = find("torch.distributed.distributed_c10d")
    update = find("torch.distributed.distributed_c10d:_update_default_pg")
    if not callable(update):
        return

    @functools.wraps(update)
    def update_and_report(*arguments: Any, **keywords: Any) -> Any:
        result = update(*arguments, **keywords)
        report_rank(arguments[0] if arguments else None)
        return result

    module._update_default_pg = update_and_report
    report_rank(getattr(find("torch.distributed.distributed_c10d:_world"), "default_pg", None))


def install() -> None:
    """Call it once torch is imported."""
    try:
        if "torch.nn" in sys.modules:  # not something else of the same name
            watch_phases()
            watch_rank()
    finally:
        _allocator.install()


def watch_phases() -> None:
    """A phase whose function is missing is left out."""
    _native.start_phases(find("torch._C:_current_graph_task_id"))
    make_way_for_profiler()

    watch("module", "torch.nn.modules.module:Module", "__call__")
    if HIDES_DIRECT_CALLS:  # for those who spell out `super().__call__(batch)`
        watch("module", "torch.nn.modules.module:Module", "_call_impl")
    engine = "_engine_run_backward"
    if watch("backward", "torch.autograd", engine, called_directly=True):
        if find(f"torch.autograd.graph:{engine}"):  # tracers restore both names from this one
            setattr(find("torch.autograd.graph"), engine, find(f"torch.autograd:{engine}"))
    else:
        watch("backward", "torch.autograd", "backward", called_directly=True)  # before torch 2.3
    optimizer = "torch.optim.optimizer:Optimizer"
    watch("step decorator", optimizer, "profile_hook_step", called_directly=True)

    loader = "torch.utils.data.dataloader"
    watch("next", f"{loader}:_BaseDataLoaderIter", "__next__")
    if HIDES_DIRECT_CALLS:  # for those who spell out `batches.__next__()`
        for kind in ("_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter"):
            watch("next", f"{loader}:{kind}", "_next_data", called_directly=True)
    watch("worker", "torch.utils.data._utils.worker", "_worker_loop")
    for kind in ("_MapDatasetFetcher", "_IterableDatasetFetcher"):
        watch("fetch", f"torch.utils.data._utils.fetch:{kind}", "fetch", called_directly=True)
    watch("new pool", "torch.cuda.memory:MemPool", "__init__")
