"""read_from_outside.py READER: has the reader take its stacks, and prints what came of that."""

import ctypes
import json
import os
import subprocess
import sys
import threading

from places import own_stack, visit_all

PR_SET_PTRACER = 0x59616D61


def start_reader():
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(os.getpid()), 0, 0, 0)
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.argv[1], str(os.getpid())], stdin=pipe, stdout=pipe)


def ask():
    return json.loads(os.write(reader.stdin.fileno(), b"?") and reader.stdout.readline())


def stack_of(thread_id, threads):
    [thread] = [thread for thread in threads if thread["tid"] == thread_id]
    return thread


def here(*_):
    # The reader may come while `ask` is still between its two calls.
    while (thread := stack_of(threading.get_native_id(), ask()))["torn"]:
        pass
    truth = own_stack(sys._getframe(1))
    assert [call[0] for call in thread["calls"][:2]] == ["ask", "here"]
    assert thread["main"] == (threading.current_thread() is threading.main_thread())
    if len(truth) > 254:
        truth = truth[:190] + truth[-64:]
    assert thread["calls"][2:] == truth, (thread["calls"], truth)
    reads.append(thread["reads"])


def nested(depth):
    return nested(depth - 1) if depth else [here() for _ in range(16)]


def leaf():
    pass


def left():
    leaf()


def right():
    return sorted([1], key=lambda x: leaf() or x)


def spin(began):
    began.set()
    while spinning:
        left()
        right()


def is_possible(calls):
    """Each line of the four functions above calls only one thing."""
    callees = {
        ("spin", spin.__code__.co_firstlineno + 3): "left",
        ("spin", spin.__code__.co_firstlineno + 4): "right",
        ("left", left.__code__.co_firstlineno + 1): "leaf",
        ("right", right.__code__.co_firstlineno + 1): "<lambda>",
        ("<lambda>", right.__code__.co_firstlineno + 1): "leaf",
    }
    if [call[0] for call in calls[-4:]] != ["spin", "run", "_bootstrap_inner", "_bootstrap"]:
        return False
    return all(callees.get(tuple(calls[i + 1][::2])) == calls[i][0] for i in range(len(calls) - 4))


def read_busy_thread(count):
    """All are asked for at once, so that the thread is not kept waiting for the GIL."""
    global spinning
    began = threading.Event()
    thread = threading.Thread(target=spin, args=[began])
    thread.start()
    began.wait()
    answers = reader.communicate(b"?" * count)[0].splitlines()
    spinning = False
    return [stack_of(thread.native_id, json.loads(answer)) for answer in answers]


reads = []
spinning = True
reader = start_reader()
visit_all(here, 20)
places = len(reads)
nested(30)
warm = min(reads[-8:])
if not (child := os.fork()):
    reader = start_reader()
    here()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
taken = [thread["calls"] for thread in read_busy_thread(1000) if not thread["torn"]]
wrong = sum(not is_possible(calls) for calls in taken)
print(json.dumps({"places": places, "reads": warm, "taken": len(taken), "wrong": wrong}))
