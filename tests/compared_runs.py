"""Small recordings for `plot` and `compare`, whose every figure a test knows."""

from made_runs import SECOND, Host, Time, write
from support import MIB

TICK = SECOND // 10
MALLOC = 0
HOSTILE = "$\\frac{a}$ _x \x1b[31m \u202e \U0001f600 \u0e01 <b>&"


def training(levels, *, start=0, shift=0, cached=10, step=SECOND // 2, name="step", **job):
    """One process that holds `levels` MiB, a tick each. `shift` moves its lines down the file."""
    end = start + len(levels) * TICK
    host = Host("n0", end=end, interval=TICK, **job)
    process = host.process(7, root=1, start=Time(0), end=Time(end), exit_code=0)
    thread = host.track("thread", process, tid=7)
    counter = host.track("counter", process, name="loss")
    console = host.track("console", host.job, name="stdout")
    host.add("site", process, 0, "load", f"/{shift}/train.py", 10 + shift, cached * MIB, 1, MALLOC)
    host.add("site", process, 0, "main", f"/{shift}/train.py", 3, 20 * MIB, 1, MALLOC)
    host.add("span", thread, name, start, step, 0, 0)
    host.add("line", console, start + 2 * TICK, f"began {name}")
    peak = 0
    for index, level in enumerate(levels):
        if level is not None:
            time, peak = start + index * TICK, max(peak, level * MIB)
            host.add("row", host.job, time, "job", memory=level * MIB, peak=peak)
            host.add("row", process, time, "process", rss=level * MIB, own=level * MIB, threads=3)
    host.add("row", counter, start, "counter", value=-2.5)
    return host


def record(writer, path, levels, **options):
    return write(writer, path, training(levels, **options))


def record_ranks(writer, path, count, grower, second=None):
    """Each holds 100 MiB for 60 s. `grower` gains from 20 s on, and `second` from 40 s."""
    host = Host("n0", end=60 * SECOND, interval=SECOND)
    begins = {grower: 20, second: 40}
    ranks = [
        host.process(100 + rank, rank=rank, world_size=count, start=Time(0), end=Time(host.end))
        for rank in range(count)
    ]
    for second_of_run in range(61):
        time, total = second_of_run * SECOND, 0
        for rank, process in enumerate(ranks):
            held = (100 + 50 * max(second_of_run - begins.get(rank, 60), 0)) * MIB
            host.add("row", process, time, "process", rss=held, anon=held, own=held)
            total += held
        host.add("row", host.job, time, "job", memory=total, peak=total)
    return write(writer, path, host)
