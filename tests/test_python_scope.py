"""floodline.scope, counter and mark."""

import asyncio
import contextlib
import copy
import functools
import inspect
import json
import pickle
import signal
import sys
import weakref
from pathlib import Path

import nvtx_support
import pytest
from python_support import output_of, recorded, scopes_of, script
from support import PYTHONS, ROOT, every_python, run

import floodline  # isort: skip

NAP = 0.02


def near(seconds):
    """For two readings of the same stretch of time, between which the job may be preempted."""
    return pytest.approx(seconds, rel=0.05, abs=NAP / 2)


@pytest.fixture(scope="module", params=PYTHONS.values(), ids=PYTHONS.keys())
def report(request, tmp_path_factory):
    job = [request.param, ROOT / "tests" / "jobs" / "python_scopes.py"]
    return recorded(job, path=tmp_path_factory.mktemp("scopes") / "job.flood")


@pytest.fixture
def scopes(report):
    return scopes_of(report)


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return nvtx_support.build_library("tool.c", tmp_path_factory.mktemp("tool") / "libtool.so.1")


def assert_holds(outer, *inner):
    assert outer["total_s"] - outer["self_s"] == near(sum(scope["total_s"] for scope in inner))


def test_everything_ends_and_no_self_time_is_negative(report):
    assert (report["open_scopes"], report["lost_events"]) == ([], 0)
    assert all(scope["self_s"] >= 0 for scope in report["scopes"])


def test_nested_and_reentered_scopes(scopes):
    assert (scopes["inner"]["count"], scopes["inner"]["stage"]) == (2, "b")
    assert scopes["inner"]["min_s"] >= 0.99 * NAP
    assert_holds(scopes["outer"], scopes["inner"])
    assert scopes["again"]["count"] == 3
    assert scopes["again"]["total_s"] == near(scopes["again"]["max_s"])


def test_only_failures_are_errors(scopes):
    texts = {error["text"] for error in scopes["fails"]["errors"]}
    assert texts == {"ValueError: bad", "KeyError", "SystemExit: 3"}
    assert (scopes["ends"]["count"], scopes["ends"]["error_count"]) == (4, 0)
    assert [error["text"] for error in scopes["cancelled"]["errors"]] == ["CancelledError"]


def test_any_text_is_a_name(report, scopes):
    assert {"nul\\x00 and \\udc80", "é" * 511, "from enum"} <= scopes.keys()
    assert [scopes[f"dynamic {number}"]["count"] for number in range(3)] == [1000] * 3
    assert [mark["text"] for mark in report["marks"]] == ["nul\\x00 and \\udc80"]
    (number,) = report["counters"]
    assert (number["name"], number["min"], number["last"]) == ("number", 0, 2999)


def test_threads_share_a_scope(scopes):
    assert scopes["threads"]["count"] == 4
    assert scopes["threads"]["total_s"] >= 3.99 * NAP
    assert_holds(scopes["threads"], scopes["in thread"])


def test_interleaved_generators_each_count_in_full(scopes):
    assert (scopes["held"]["count"], scopes["held"]["error_count"]) == (2, 0)
    assert scopes["held"]["total_s"] >= 1.99 * NAP


def test_a_decorated_generator_is_one_call_whose_consumer_has_its_own_time(scopes):
    assert scopes["batches"]["count"] == 1
    epoch, batches = scopes["epoch"], scopes["batches"]
    inner = scopes["decode"]["total_s"] + scopes["consume"]["total_s"]
    # Either may be preempted in its own few instructions, so their own times are not left out.
    assert epoch["total_s"] == near(epoch["self_s"] + batches["self_s"] + inner)
    assert 0.99 * inner <= batches["total_s"] - batches["self_s"] <= 1.01 * inner + epoch["self_s"]


def test_a_context_manager_made_of_a_generator_holds_its_block(scopes):
    assert_holds(scopes["wrapper"], scopes["wrapped"])


def test_a_task_holds_only_its_own_scopes(scopes):
    assert scopes["waits"]["total_s"] >= 1.9 * NAP
    assert_holds(scopes["waits"])
    assert_holds(scopes["works"], scopes["awaited"], scopes["blocks"])
    assert scopes["stacked"]["count"] == 2
    assert scopes["stacked"]["min_s"] >= 1.9 * NAP


def test_a_decorated_async_generator_is_one_call(scopes):
    assert scopes["stream"]["count"] == 1
    assert scopes["stream"]["self_s"] >= 1.9 * NAP
    assert_holds(scopes["stream"], scopes["read"])


def test_a_scope_around_an_event_loop_gives_up_the_time_of_its_tasks(scopes):
    assert scopes["loop"]["total_s"] - scopes["loop"]["self_s"] >= 7 * NAP


def test_coroutines_without_asyncio_are_tasks_too(scopes):
    assert_holds(scopes["first"], scopes["in first"])
    assert_holds(scopes["second"], scopes["in second"])


def test_ten_thousand_tasks_share_a_scope_and_each_ends_its_own_entry():
    report = recorded(
        script("""
        import asyncio, floodline, time
        shared = floodline.scope("shared")
        async def task(go):
            with shared:
                await go.wait()
        async def main():
            early, late = asyncio.Event(), asyncio.Event()
            first = asyncio.ensure_future(task(early))
            await asyncio.sleep(0.1)
            rest = asyncio.gather(*(task(late) for _ in range(10000)))
            await asyncio.sleep(0)
            early.set()
            await first
            await asyncio.sleep(0.1)
            late.set()
            await rest
        asyncio.run(main())
        """)
    )
    shared = scopes_of(report)["shared"]
    assert (shared["count"], report["lost_events"]) == (10001, 0)
    assert shared["min_s"] >= 0.099
    assert shared["self_s"] == near(shared["total_s"])


def test_scopes_open_at_a_sigkill_are_listed():
    job = script("""
        import asyncio, floodline, os
        @floodline.scope("generator")
        def generator():
            yield
        async def waits():
            with floodline.scope("other task"):
                await asyncio.sleep(60)
        async def main():
            task = asyncio.ensure_future(waits())
            await asyncio.sleep(0)
            with floodline.scope("this task"):
                os.kill(os.getpid(), 9)
        with floodline.scope("ended"):
            pass
        with floodline.scope("outer"):
            suspended = generator()
            next(suspended)
            asyncio.run(main())
        """)
    names = {scope["name"] for scope in recorded(job, -signal.SIGKILL)["open_scopes"]}
    assert names == {"outer", "generator", "other task", "this task"}


@every_python
def test_subinterpreters_come_and_go(interpreter):
    if run([interpreter, "-c", "import _testcapi"]).returncode:
        pytest.skip("needs CPython's _testcapi")
    job = """
        import _testcapi, floodline
        guest = "import floodline\\nwith floodline.scope('x'): floodline.counter('c', 1)"
        for _ in range(3):
            with floodline.scope("x"):
                assert _testcapi.run_in_subinterp(guest) == 0
        """
    assert scopes_of(recorded(script(job, interpreter)))["x"]["count"] == 6


@every_python
def test_nothing_leaks_and_no_reference_is_lost(interpreter):
    job = """
        import floodline, sys
        profiler = floodline.Profiler(max_entries=10)
        def work(first):
            for number in range(first, first + 2000):
                with floodline.scope("name %d" % (number % 9), stage="stage %d" % (number % 2)):
                    floodline.counter("c", number)
            for number in range(600):
                with profiler.profile_context("s", number=number):
                    profiler.record("f", "s", 0.5)
        def levels():
            return sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(floodline.scope)
        work(0)
        before = levels()
        work(2000)
        changes = [abs(now - then) for now, then in zip(levels(), before)]
        assert max(changes) < 500, changes
        """
    assert scopes_of(recorded(script(job, interpreter)))["f"]["count"] == 1200


@every_python
def test_importing_loads_next_to_nothing(interpreter):
    job = "import sys; s = {*sys.modules}; import floodline; print(*sorted({*sys.modules} - s))"
    loaded = output_of([interpreter, "-S", "-c", job]).split()
    parts = [f"floodline.{part}" for part in ("_dynamo", "_imports", "_native", "_profiler")]
    assert loaded == ["__future__", "floodline", *parts, "floodline.viz"]


@pytest.mark.heavy
def test_torch_compile_makes_the_same_graphs_and_scopes_around_it_count():
    pytest.importorskip("torch")
    job = [sys.executable, "-W", "error::UserWarning", ROOT / "tests/jobs/torch_compiled_scopes.py"]
    scopes = scopes_of(recorded(job, PYTHONMALLOC="default"))
    assert (scopes["around"]["count"], scopes["uncompiled"]["count"]) == (2, 1)


@every_python
def test_only_a_block_that_can_suspend_is_taken_off_the_stack(interpreter, tool):
    job = [interpreter, ROOT / "tests" / "jobs" / "random_blocks.py"]
    expected = output_of(job, **{nvtx_support.VARIABLE: str(tool), "TOOL_LOG": "log"}).splitlines()
    calls = [line.split(" ", 5) for line in Path("log").read_text().splitlines()]
    begun = [f"{call} {name}" for _, _, call, _, _, name in calls if call in ("push", "start")]
    assert begun == expected
    assert {line.split()[0] for line in expected} == {"push", "start"}


def test_random_interleavings_of_generators_count_each_moment_at_most_once():
    job = """
        import floodline, random
        random.seed(1)
        shared = floodline.scope("s0", stage="a")
        entered = 0
        def body(depth):
            global entered
            entered += 1
            with random.choice([shared, floodline.scope("s1"), floodline.scope("s2", stage="b")]):
                for _ in range(random.randrange(3) if depth else 0):
                    sum(range(3000))
                    yield
                    yield from random.choice([body, decorated])(depth - 1)
        decorated = floodline.scope("decorated")(body)
        with floodline.scope("all", stage="c"):
            live = [random.choice([body, decorated])(4) for _ in range(200)]
            while live:
                generator = random.choice(live)
                if random.random() < 0.05 or next(generator, True):
                    live.remove(generator)
                    generator.close()
        floodline.counter("entered", entered)
        """
    report = recorded(script(job))
    scopes = scopes_of(report)
    assert sum(scopes[f"s{n}"]["count"] for n in range(3)) == report["counters"][0]["last"]
    assert sum(scope["self_s"] for scope in scopes.values()) == near(scopes["all"]["total_s"])
    assert report["latency_breakdown"]["total_time"] == near(scopes["all"]["total_s"])
    assert report["open_scopes"] == []


# The rest needs no recorder, and holds for both decorators.
every_decorator = pytest.mark.parametrize(
    "timed", [floodline.scope("x"), floodline.Profiler().profile("x")], ids=["scope", "profile"]
)


@floodline.scope("module level")
def module_level(a, b=2):
    return a + b


def test_a_scope_and_what_it_decorates_can_be_pickled():
    assert pickle.loads(pickle.dumps(module_level)) is module_level
    twin = copy.deepcopy(floodline.scope("a", stage="b"))
    assert repr(twin) == "floodline.scope('a', stage='b')"


@every_decorator
def test_decorated_functions_look_like_what_they_were(timed):
    def plain(a, *, b=1):
        """Text."""

    def generator(a):
        yield

    async def coroutine(a):
        pass

    async def stream(a):
        yield

    tests = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    for function in (plain, generator, coroutine, stream, functools.partial(coroutine, 1)):
        wrapper = timed(function)
        assert [test(wrapper) for test in tests] == [test(function) for test in tests]
        assert inspect.signature(wrapper) == inspect.signature(function)
        assert wrapper.__wrapped__ is function
    assert (timed(plain).__name__, timed(plain).__doc__) == ("plain", "Text.")


@every_decorator
def test_methods_bind(timed):
    class Owner:
        method = timed(lambda self: self)
        of_class = timed(classmethod(lambda cls: cls))
        static = timed(staticmethod(lambda: 7))

    owner = Owner()
    assert (owner.method(), owner.of_class(), owner.static()) == (owner, Owner, 7)


@every_decorator
def test_a_generator_keeps_its_protocol_and_drops_what_it_has_yielded(timed):
    class Batch:
        pass

    @timed
    def generator():
        try:
            yield (yield Batch())
        except KeyError:
            yield "caught"
        return "result"

    running = generator()
    batch = weakref.ref(next(running))
    assert batch() is None
    assert (running.send(5), running.throw(KeyError())) == (5, "caught")
    with pytest.raises(StopIteration, match="result"):
        next(running)


@every_decorator
def test_an_async_generator_keeps_its_protocol_and_is_closed_once(timed):
    seen = []

    @timed
    async def stream():
        try:
            with contextlib.suppress(KeyError):
                yield (yield)
            yield "caught"
        finally:
            await asyncio.sleep(0.001)
            seen.append("closed")

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: seen.append(context))
        running = stream()
        await running.asend(None)
        seen.extend([await running.asend(5), await running.athrow(KeyError())])
        return running

    asyncio.run(main())
    assert seen == [5, "caught", "closed"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: floodline.scope(), TypeError, "name"),
        (lambda: floodline.scope(json.dumps), TypeError, "name must be a str, not .*function"),
        (lambda: floodline.scope("x", stage=1), TypeError, "stage must be a str"),
        (lambda: floodline.scope("x", stag="a"), TypeError, "stag"),
        (lambda: floodline.scope("x")(3), TypeError, "callable"),
        (lambda: floodline.scope("x").__exit__(None, None, None), RuntimeError, "not entered"),
        (lambda: floodline.scope("x").__exit__(), TypeError, "3 positional"),
        (lambda: floodline.scope.__enter__(3), TypeError, "expected a floodline.scope"),
        (lambda: floodline.counter("x", "1"), TypeError, "real number"),
        (lambda: floodline.counter(None, 1), TypeError, "name must be a str"),
        (lambda: floodline.mark(b"x"), TypeError, "must be str"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
