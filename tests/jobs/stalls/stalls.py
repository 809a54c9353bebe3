"""Jobs that hang, and jobs that only look so. A comment names the line where each is stuck."""

import contextlib
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

FORK = multiprocessing.get_context("fork")
FOREVER = 3600


def steps(count=12):
    for step in range(count):
        print("step", step, flush=True)
        time.sleep(0.05)


def start(function, *arguments, daemon=False):
    thread = threading.Thread(target=function, args=arguments, daemon=daemon)
    thread.start()
    return thread


def take_both(first, second, both_hold):
    with first:
        both_hold.wait()
        second.acquire()  # crossed_locks


def crossed_locks():
    a, b, both_hold = threading.Lock(), threading.Lock(), threading.Barrier(2)
    for thread in [start(take_both, a, b, both_hold), start(take_both, b, a, both_hold)]:
        thread.join()


def empty_queue():
    import floodline

    steps()
    with floodline.scope("load"):
        queue.Queue().get()  # empty_queue


def beat():
    while True:
        print("alive at", time.time(), flush=True)
        time.sleep(0.3)


def heartbeat():
    start(beat, daemon=True)
    steps(20)
    lock = threading.Lock()
    with lock:
        lock.acquire()  # heartbeat


def full_pipe():
    child = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # full_pipe


def lock_twice(lock):
    with lock:
        lock.acquire()  # stuck_child


def stuck_child():
    child = FORK.Process(target=lock_twice, args=(FORK.Lock(),))
    child.start()
    child.join()


def rank(number, barrier, leaves):
    for step in range(12):
        barrier.wait()
        if number == 0:
            print("step", step, flush=True)
        time.sleep(0.05)
    if number != 1:
        barrier.wait()  # barrier_left
    elif not leaves:
        time.sleep(FOREVER)  # barrier_skipped


def barrier_skipped(leaves=False):
    barrier = FORK.Barrier(3)
    ranks = [FORK.Process(target=rank, args=(number, barrier, leaves)) for number in range(3)]
    for process in ranks:
        process.start()
    print("odd", ranks[1].pid, flush=True)
    for process in ranks:
        process.join()


def barrier_left():
    barrier_skipped(leaves=True)


def sleeper():
    steps()
    time.sleep(FOREVER)


def timed_wait():
    steps()
    threading.Event().wait(FOREVER)


def computation():
    steps()
    while True:
        sum(range(10000))


def checkpoint():
    def write():
        with open(os.devnull, "wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
                time.sleep(0.1)

    steps()
    start(write).join()


def server():
    steps()
    socket.create_server(("127.0.0.1", 0)).accept()


def server_in_thread():
    start(server).join()


def prompt():
    steps()
    input()


def idle_pool():
    with FORK.Pool(2) as pool:
        pool.map(abs, range(10))
        prompt()


def sleeping_pool():
    with FORK.Pool(2) as pool:
        pool.map(time.sleep, [FOREVER])


def slow_reader():
    steps()
    while True:
        print("x" * 1000)


def working_threads():
    steps()
    with ThreadPoolExecutor(2) as pool:
        pool.map(lambda _: (time.sleep(0.3), print("done", time.time(), flush=True)), range(9999))


def recovers():
    """It is stuck until it gets SIGUSR1."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    steps()
    with contextlib.suppress(KeyboardInterrupt):
        queue.Queue().get()
    steps(40)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
