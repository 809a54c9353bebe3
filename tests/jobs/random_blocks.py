"""Runs scopes in random generators and coroutines. Prints the NVTX call that each should make."""

import contextlib
import random
import sys
import textwrap
import types
import warnings

import floodline

SHAPES = [
    "{0}\n{1}",
    "if flag:\n{2}\nelse:\n{3}",
    "for _ in (1,):\n{2}\n    if flag: continue\n    break",
    "try:\n{2}\nexcept KeyError as error:\n{3}",
    "try:\n    raise KeyError\nexcept KeyError:\n{2}\nfinally:\n{3}",
    "try:\n{2}\nfinally:\n{3}",
    "with contextlib.nullcontext():\n{2}",
]
QUIET = ["x = 1", "x = (y for y in ())", "x = flag\n" * 150 + "pass"]
if sys.version_info >= (3, 11):  # before, a return copies each finally around it into the block
    QUIET.append("if not flag: return")
PAUSES = {"def": ["yield", "yield from (1,)"], "async def": ["await pause()"]}


@types.coroutine
def pause():
    yield


def shape(form, first, second):
    return form.format(first, second, *(textwrap.indent(part, "    ") for part in (first, second)))


def body(leaves, depth):
    if not depth:
        return random.choice(leaves)
    return shape(random.choice(SHAPES), body(leaves, depth - 1), body(leaves, depth - 1))


warnings.simplefilter("ignore", SyntaxWarning)  # of a return in a finally
random.seed(1)
for number in range(150):
    kind = random.choice(list(PAUSES))
    leaves = QUIET + PAUSES[kind]
    inside = body(leaves, random.randrange(3))
    block = shape(f"with floodline.scope('{number}'):\n{{2}}", inside, "")
    around = shape(random.choice(SHAPES), block, body(leaves, 1))
    source = shape(f"{kind} function():\n{{2}}\n{{3}}", PAUSES[kind][0], around)
    names = {"contextlib": contextlib, "floodline": floodline, "pause": pause, "flag": True}
    exec(source, names)
    for _ in range(2):
        running = names["function"]()
        with contextlib.suppress(StopIteration):
            while True:
                running.send(None)
        print("start" if "yield" in inside or "await" in inside else "push", number)
