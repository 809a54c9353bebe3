"""Keeps a large block from each kind of place, and prints the stacks that Python saw there.
It ends when its input does."""

import ctypes
import json
import os
import sys

sys.path.insert(0, os.path.dirname(__file__))

from places import own_stack, visit_all

BLOCK = 320 << 10

libc = ctypes.CDLL(None)  # which releases the GIL for a call
libc.malloc.restype = ctypes.c_void_p
stacks, kept = [], []


def here(*_):
    stacks.append(own_stack(sys._getframe(1)))
    if len(stacks) % 2:
        kept.append(b"x" * BLOCK)
    else:
        ctypes.memset(libc.malloc(BLOCK), 1, BLOCK)


if not os.fork():
    ballast = b"x" * (10 << 20)
    visit_all(here, 20)
    print(json.dumps(stacks), flush=True)
    exec(compile("last = b'x' * (4 << 20)", "last.py", "exec"))
    sys.stdin.read()
    os._exit(0)
os.wait()
