"""Prints the least CPU time of a call, in nanoseconds, for each kind of call, under one tracer."""

from __future__ import annotations

import importlib
import json
import sys
import time
from typing import Any

DEPTH = 20
CALLS = 21891  # that fib(DEPTH) makes


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def excluded(n: int) -> int:
    return n if n < 2 else excluded(n - 1) + excluded(n - 2)


class Numbers:
    def fib(self, n: int) -> int:
        return n if n < 2 else self.fib(n - 1) + self.fib(n - 2)


def main(peer: str, repeats: int) -> None:

    tracer: Any = None
    if peer == "cProfile":
        tracer = importlib.import_module(peer).Profile()
        tracer.enable()
    elif peer == "viztracer":
        # A buffer that soon wraps, so that it is not charged for touching new pages.
        tracer = importlib.import_module(peer).VizTracer(tracer_entries=100_000, verbose=0)
        tracer.start()
    least = {}
    for kind, function in (("function", fib), ("method", Numbers().fib), ("excluded", excluded)):
        times = []
        for _ in range(repeats):
            start = time.thread_time_ns()
            function(DEPTH)
            times.append(time.thread_time_ns() - start)
        least[kind] = min(times) / CALLS
    print(json.dumps(least))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
