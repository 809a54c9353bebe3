"""The stage profiler's readings of this process and its GPUs."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ._native import resident_bytes

MIB = 1 << 20
SAMPLES_RETURNED = 100
RELAXED_CAPTURE_MODE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


def _cuda() -> Any:
    """torch.cuda if the program has initialised it, else None. Imports and initialises nothing."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    try:
        return torch.cuda if torch.cuda.is_initialized() else None
    except Exception:  # it is half imported
        return None


def _devices_in_use(cuda: Any) -> list[int]:
    return [device for device in range(cuda.device_count()) if cuda.max_memory_allocated(device)]


def gpu_memory() -> tuple[int, int] | None:
    """PyTorch's allocated bytes on all devices, and the sum of their high-water marks."""
    cuda = _cuda()
    if cuda is None:
        return None
    try:
        highs = [cuda.max_memory_allocated(device) for device in range(cuda.device_count())]
        levels = (cuda.memory_allocated(device) for device, high in enumerate(highs) if high)
        return int(sum(levels)), int(sum(highs))
    except Exception:
        return None


@functools.cache
def _capture_mode_exchanger() -> Callable[[int], int]:
    """Sets how this thread's calls treat the capture of a graph, and returns how they did."""
    import ctypes

    try:
        exchange = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuThreadExchangeStreamCaptureMode
    except (OSError, AttributeError):  # another maker's GPU
        return lambda mode: mode

    def exchange_mode(mode: int) -> int:
        cell = ctypes.c_int(mode)
        exchange(ctypes.byref(cell))
        return cell.value

    return exchange_mode


def wait_for_gpus() -> None:
    """Waits for this thread's current streams. An error is left for the job's next call to meet.

    Waiting for a whole device would spoil a graph that any of its streams is capturing, and hang on
    a receive that is still to be answered. An unused device would lose memory to a context.
    """
    cuda = _cuda()
    if cuda is None:
        return
    with contextlib.suppress(Exception):
        exchange_mode = _capture_mode_exchanger()
        # In any other mode, a wait spoils the captures of other streams and threads too.
        mode = exchange_mode(RELAXED_CAPTURE_MODE)
        try:
            for device in _devices_in_use(cuda):
                with cuda.device(device):
                    if not cuda.is_current_stream_capturing():
                        cuda.current_stream().synchronize()
        finally:
            exchange_mode(mode)


def _process_clocks() -> tuple[int, float, float]:
    return os.getpid(), time.process_time(), time.monotonic()


class Sampler:
    """Takes at most one sample a second, and only when asked."""

    def __init__(self) -> None:
        self.samples: deque[dict[str, float | None]] = deque(maxlen=SAMPLES_RETURNED)
        self._due = 0.0
        self._clocks = _process_clocks()
        self._has_utilization = True

    def sample_if_due(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + 1
        resident = resident_bytes()
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        sample = {
            "timestamp": time.time(),
            "cpu_percent": self._cpu_percent(),
            "memory_percent": resident and 100 * resident / machine,
            "gpu_memory_used": None,
            "gpu_memory_total": None,
            "gpu_utilization": None,
        }
        self._add_gpus(sample)
        self.samples.append(sample)

    def _cpu_percent(self) -> float | None:
        """Since the last sample; 100 is one core. A fork starts its CPU clock again."""
        pid, cpu, now = clocks = _process_clocks()
        (pid_then, cpu_then, then), self._clocks = self._clocks, clocks
        return 100 * (cpu - cpu_then) / (now - then) if pid == pid_then and now > then else None

    def _add_gpus(self, sample: dict[str, float | None]) -> None:
        cuda, memory = _cuda(), gpu_memory()
        if memory is None:
            return
        sample["gpu_memory_used"] = memory[0] / MIB
        with contextlib.suppress(Exception):
            devices = map(cuda.get_device_properties, range(cuda.device_count()))
            sample["gpu_memory_total"] = sum(device.total_memory for device in devices) / MIB
        try:
            if self._has_utilization and (used := _devices_in_use(cuda)):
                sample["gpu_utilization"] = sum(map(cuda.utilization, used)) / len(used)
        except Exception:  # PyTorch needs the package nvidia-ml-py for it
            self._has_utilization = False
