"""Jobs that hang, and jobs that only look so. A comment names the line where each is stuck."""

import contextlib
import ctypes
import mmap
import multiprocessing
import os
import queue
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

FORK = multiprocessing.get_context("fork")
FOREVER = 3600
LOCK = FORK.Lock()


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


def lend_descriptor():
    """As a DataLoader's worker does, it leaves a thread that listens."""
    multiprocessing.reduction.DupFd(0)
    FORK.Event().wait()


def idle_lender():
    FORK.Process(target=lend_descriptor).start()
    with LOCK:
        LOCK.acquire()  # idle_lender


def die_early(task):
    if task == 0:
        os._exit(1)


def lost_worker():
    with FORK.Pool(2) as pool:
        pool.map(die_early, range(4), 1)  # lost_worker


def nest_locks(_):
    with LOCK:
        LOCK.acquire()  # nested_in_pool


def nested_in_pool():
    with FORK.Pool(2) as pool:
        pool.map(nest_locks, range(4), 1)


def full_queue():
    results = FORK.Queue()
    child = FORK.Process(target=lambda: results.put(bytes(1 << 20)))
    child.start()
    child.join()  # full_queue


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


def overslept():
    time.sleep(FOREVER)  # overslept


def timer():
    steps()
    done = threading.Event()
    threading.Timer(FOREVER, done.set).start()
    done.wait()


def parents_timer():
    done = FORK.Event()
    child = FORK.Process(target=done.wait)
    child.start()
    threading.Timer(FOREVER, done.set).start()
    child.join()


def awaits_signal(number=signal.SIGHUP):
    done = threading.Event()
    signal.signal(number, lambda *_: done.set())
    done.wait()


def alarm():
    steps()
    signal.alarm(FOREVER)
    awaits_signal(signal.SIGALRM)


def public_semaphore():
    """It lies in a file, through which any process can post it."""
    with open("semaphore", "w+b") as file:
        file.truncate(mmap.PAGESIZE)
        semaphore = (ctypes.c_char * 32).from_buffer(mmap.mmap(file.fileno(), 0))
    libc = ctypes.CDLL(None)
    libc.sem_init(semaphore, 1, 0)
    os.fork()
    libc.sem_wait(semaphore)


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


def server_beside_main():
    start(socketserver.TCPServer(("127.0.0.1", 0), None).serve_forever)
    steps()
    threading.Event().wait()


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
    with ThreadPoolExecutor(2) as pool:  # few enough to be handed out before the first is done
        pool.map(lambda _: (time.sleep(0.3), print("done", time.time(), flush=True)), range(600))


def joins_printer():
    printer = start(beat)
    steps(20)
    printer.join()


def awaits_printer():
    with ThreadPoolExecutor(2) as pool:
        result = pool.submit(beat)
        pool.submit(abs, 0)
        steps(20)
        result.result()


def lock_in_thread():
    lock = threading.Lock()
    with lock:
        lock.acquire()  # joins_stuck


def joins_stuck():
    start(beat, daemon=True)
    steps(20)
    start(lock_in_thread).join()


def barrier():
    threading.Event().wait(FOREVER)


def polling_rank():
    """Rank 0 waits for clients in a call that has no Python frame, and rank 1 for rank 0."""
    steps()
    if os.environ["RANK"] != "0":
        barrier()
    listener, poller = socket.create_server(("127.0.0.1", 0)), select.poll()
    poller.register(listener, select.POLLIN)
    poller.poll()


def polling_server():
    command = [sys.executable, __file__, "polling_rank"]
    environments = [os.environ | {"RANK": rank, "WORLD_SIZE": "2"} for rank in "01"]
    for process in [subprocess.Popen(command, env=each) for each in environments]:
        process.wait()


def recovers(more=40):
    """It is stuck until it gets SIGUSR1."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    steps()
    with contextlib.suppress(KeyboardInterrupt):
        queue.Queue().get()
    steps(more)


def gives_up():
    """Like a rank that loses its peer in a stall, and is slow to end."""
    recovers(0)
    for pause in (1.4, 0.6):
        print("closing", flush=True)
        time.sleep(pause)
    sys.exit(1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
