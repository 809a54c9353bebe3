"""small_objects.py CASE MIB: leaks so much in small objects, on the line that says so."""

import os
import sys
import threading


def churn(count):
    return [{"id": i, "pair": (i, None), "list": [i]} for i in range(count)]


def leak(kept, turn):
    kept[turn] = {"pair": (0, 0, kept), "list": [None], "text": "x" * (turn % 2 + 96)}  # leaks


def row_bytes():
    """Python rounds each part up to 16 bytes."""
    kept = [None]
    leak(kept, 0)
    row = kept[0]
    header, slots = sys.getsizeof([]), 8
    parts = [sys.getsizeof({}), sys.getsizeof(row) - sys.getsizeof({}), header, slots]
    parts += [sys.getsizeof(row["pair"]), sys.getsizeof(row["text"])]
    return sum(-(-size // 16) * 16 for size in parts)


def settle():
    """Long enough for the hooks to be taken out, if they may be."""
    for _ in range(130000):
        bytes(400)


def plain(kept):
    for turn in range(len(kept)):
        leak(kept, turn)


def under_churn(kept):
    """The temporaries are of the same types, and die just before."""
    settle()
    for turn in range(len(kept)):
        churn(2)
        leak(kept, turn)


def slow(kept):
    settle()
    for turn in range(len(kept)):
        for _ in range(100):
            bytes(400)
        leak(kept, turn)


def in_holes(kept):
    """What is freed leaves no arena empty, so the leak needs no new one."""
    data = []
    for turn in range(0, len(kept), 100):
        data.append([None] * 100)
        for place in range(100):
            data[-1][place] = (str(turn + place) * 15, {"a": turn}, [None], (turn, 1, 2))
    settle()
    kept.append([rows[::40] for rows in data])
    del data
    settle()
    for turn in range(len(kept) - 1):
        churn(1)
        leak(kept, turn)


def after_sawtooth(kept):
    for _ in range(2):
        churn(len(kept) * 3 // 2)
    settle()
    plain(kept)


def in_threads(kept):
    def share(first):
        for turn in range(first, len(kept), 4):
            leak(kept, turn)

    settle()
    threads = [threading.Thread(target=share, args=[first]) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_fork(kept):
    settle()
    if os.fork():
        os._exit(os.wait()[1])
    plain(kept)


def traced(kept):
    import tracemalloc

    tracemalloc.start()
    before = tracemalloc.get_traced_memory()[0]
    rows = [bytes(100) for _ in range(20000)]
    size = tracemalloc.get_traced_memory()[0] - before - sys.getsizeof(rows)
    assert abs(size - 20000 * sys.getsizeof(rows[0])) < 1000
    tracemalloc.stop()
    settle()
    plain(kept)


if __name__ == "__main__":
    rows = [None] * ((int(sys.argv[2]) << 20) // row_bytes())
    globals()[sys.argv[1]](rows)
    os._exit(0)
