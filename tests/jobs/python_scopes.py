"""Uses floodline.scope in every kind of control flow. tests/test_python_scope.py checks each."""

import asyncio
import contextlib
import enum
import threading
import time
import types

from floodline import counter, mark, scope

NAP = 0.02


def nesting():
    with scope("outer", stage="a"):
        with scope(name="inner", stage="b"):
            time.sleep(NAP)
        with scope("inner", "b"):
            time.sleep(NAP)
    again = scope("again")
    with again, again, again:
        time.sleep(NAP)


def errors():
    for error in (ValueError("bad"), KeyError(), SystemExit(3)):
        with contextlib.suppress(BaseException), scope("fails"):
            raise error
    for error in (SystemExit(0), SystemExit(), StopIteration(), GeneratorExit()):
        with contextlib.suppress(BaseException), scope("ends"):
            raise error


def names():
    class Name(str, enum.Enum):
        ONE = "from enum"

    for name in ("nul\0 and \udc80", "é" * 5000, Name.ONE):
        with scope(name):
            pass
    for number in range(3000):
        with scope(f"dynamic {number % 3}"):
            counter("number", number)
    mark("nul\0 and \udc80")


def threads():
    shared, all_in = scope("threads"), threading.Barrier(4)

    def work():
        with shared, scope("in thread"):
            all_in.wait()
            time.sleep(NAP)

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def generators():
    def held():
        with scope("held"):
            yield
            yield

    @scope("batches")
    def batches():
        for _ in range(3):
            with scope("decode"):
                time.sleep(NAP)
            yield

    @contextlib.contextmanager
    def wrapped():
        with scope("wrapper"):
            yield

    pair = [held(), held()]
    for generator in pair:
        next(generator)
    time.sleep(NAP)
    for generator in pair:
        generator.close()
    with scope("epoch"):
        for _ in batches():
            with scope("consume"):
                time.sleep(NAP)
    with wrapped(), scope("wrapped"):
        time.sleep(NAP)


async def tasks():
    async def waits(done):
        with scope("waits"):
            await done.wait()

    @scope("works")
    async def works(done):
        await asyncio.sleep(0)
        with scope("awaited"):
            await asyncio.sleep(NAP)
        blocks()
        done.set()

    @scope("blocks")
    def blocks():
        time.sleep(NAP)

    async def stacked(block, delay):
        await asyncio.sleep(delay)
        with contextlib.ExitStack() as stack:
            stack.enter_context(block)
            await asyncio.sleep(2 * NAP)

    @scope("stream")
    async def stream():
        for _ in range(2):
            await asyncio.sleep(NAP)
            yield

    async def cancelled():
        with scope("cancelled"):
            await asyncio.sleep(60)

    done, shared = asyncio.Event(), scope("stacked")
    await asyncio.gather(waits(done), works(done))
    await asyncio.gather(stacked(shared, 0), stacked(shared, NAP))
    async for _ in stream():
        with scope("read"):
            await asyncio.sleep(NAP)
    task = asyncio.ensure_future(cancelled())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


def own_scheduler():
    @types.coroutine
    def turn():
        yield

    async def task(name, nap):
        with scope(name):
            await turn()
            with scope(f"in {name}"):
                time.sleep(nap)
            await turn()

    both = [task("first", 0), task("second", NAP)]
    for _ in range(3):
        for coroutine in both:
            with contextlib.suppress(StopIteration):
                coroutine.send(None)


for part in (nesting, errors, names, threads, generators, own_scheduler):
    part()
with scope("loop"):
    asyncio.run(tasks())
