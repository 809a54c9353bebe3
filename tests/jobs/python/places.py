"""Calls `here` from every kind of place that a Python stack can be taken at."""

import asyncio
import importlib.util
import random
import threading
from pathlib import Path


def own_stack(frame):
    """What Python itself says, innermost first."""
    calls = []
    while frame:
        calls.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return calls


def kinds_of_frame(here):
    def generator():
        yield here()

    def delegating():
        yield from generator()

    async def coroutine():
        await asyncio.sleep(0)
        here()

    class Made:
        def __init__(self, loud):
            if loud:
                here()

        def __del__(self):
            if hasattr(self, "last"):
                here()

    list(delegating())
    asyncio.run(coroutine())
    # A call that has been specialised has a frame of Python's own beneath __init__.
    for turn in range(200):
        made = Made(turn == 199)
    made.last = True
    del made
    sorted([1], key=lambda _: [here() for _ in range(1)])
    thread = threading.Thread(target=lambda: here())
    thread.start()
    thread.join()


def kinds_of_name(here):
    class Name(str):
        pass

    files = {"café": "relative.py", "σάρωση": "<stdin>", "函数": "<string>", "𐐨𐐩": "/naïve/🌊.py"}
    for name, file in files.items():
        exec(compile(f"def {name}():\n    here()\n{name}()", file, "exec"), {"here": here})
    code = compile("here()", "subclass.py", "exec")
    exec(code.replace(co_filename=Name("of/a/subclass.py")), {"here": here})
    # The import system's frames are frozen.
    Path("imported.py").write_text("import places\nplaces.visitor()\n")
    globals()["visitor"] = here
    specification = importlib.util.spec_from_file_location("imported", "imported.py")
    specification.loader.exec_module(importlib.util.module_from_spec(specification))


def deep(here, depth=400):
    return deep(here, depth - 1) if depth else here()


def random_lines(here, count):
    """Long jumps in lines, both ways, and long lines, which each take another form of entry."""
    chance = random.Random(1)
    for _ in range(count):
        source = "def function(x):\n"
        for _ in range(chance.randrange(1, 5)):
            gaps = ["\n" * chance.choice([0, 0, 1, 2, 126, 127, 128, 300, 5000]) for _ in range(2)]
            padding = "x, " * chance.choice([0, 1, 30, 200])
            source += gaps[0] + chance.choice(
                [
                    f"    ({padding}here())\n",
                    f"    here(({padding}),{gaps[1]}x)\n",
                    f"    for _ in x:{gaps[1]}\n        ({padding}here())\n",
                    f"    try:\n        x[1]\n{gaps[1]}    except IndexError:\n        here()\n",
                    f"    (here(){gaps[1]} if here() or x else x)\n",
                ]
            )
        exec(compile(source + "function([0])", "random.py", "exec"), {"here": here})


def reused_addresses(here, count):
    """Each code object dies before the next is made, and has the same size and first line."""
    for turn in range(count):
        source = "pass" + "\n" * (1 + turn % 7) + "here()"
        exec(compile(source, f"made{turn // 2 % 10}.py", "exec"), {"here": here})


def visit_all(here, count):
    kinds_of_frame(here)
    kinds_of_name(here)
    deep(here)
    random_lines(here, count)
    reused_addresses(here, 2 * count)
