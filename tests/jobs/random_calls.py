"""Seeded tangles of calls, exceptions, generators and coroutines. With --watch, prints what a
profile function sees of them: a range's name for each entry, and an empty line for each exit."""

import contextlib
import random
import sys

choices = iter(random.Random(1).choices(range(1 << 20), k=100_000))


def pick(options):
    return options[next(choices) % len(options)]


class Pause:
    def __await__(self):
        yield


class Base:
    def method(self, depth):
        step(depth)
        (lambda: self)()

    def generator(self, depth):
        try:
            yield step(depth)
            yield from pick([Base, Derived])().generator(depth - 1) if depth > 0 else ()
        except KeyError:
            yield step(depth)
        finally:
            pick([step, int])(0)

    async def coroutine(self, depth):
        await Pause()
        step(depth)
        async for _ in stream(depth):
            await Pause()


class Derived(Base):
    pass


async def stream(depth):
    yield step(depth)
    await Pause()


@contextlib.contextmanager
def guard():
    with contextlib.suppress(KeyError):
        yield


def fail(depth):
    raise KeyError(depth)


def guarded(depth):
    with guard():
        step(depth)
        step(depth)


def drive(depth):
    owner = pick([Base, Derived])()
    resumable = pick([owner.generator, owner.coroutine])(depth)
    try:
        for _ in range(pick([0, 1, 2, 5])):
            resumable.send(None)
        if pick([True, False]):
            resumable.throw(KeyError())
    except (StopIteration, KeyError):
        pass
    with contextlib.suppress(KeyError, RuntimeError):
        resumable.close()


def step(depth):
    if depth > 0:
        pick([fail, guarded, guarded, drive, drive, Base().method, Derived().method])(depth - 1)


def tangle():
    for _ in range(20):
        guarded(5)


def watch(frame, event, _):
    if event == "call":
        module = frame.f_globals["__name__"]
        parts = [] if module == "__main__" else [module]
        if "self" in frame.f_locals:
            parts.append(type(frame.f_locals["self"]).__name__)
        print(*parts, frame.f_code.co_name, sep=".")
    elif event == "return":
        print()


if "--watch" in sys.argv:
    sys.setprofile(watch)
tangle()
if "--watch" in sys.argv:
    sys.setprofile(None)
