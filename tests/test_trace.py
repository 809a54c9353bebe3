"""Which calls are traced, and what they are called. "Fault N" is a fault of pynvtx."""

import pytest
from support import PACKAGE_PATH, ROOT, every_python, run, succeed
from trace_support import MONITORING, PROFILE_HOOK, Tracer, nest, write

with_monitoring = pytest.mark.parametrize("interpreter", MONITORING.values(), ids=MONITORING)
with_profile_hook = pytest.mark.parametrize("interpreter", PROFILE_HOOK.values(), ids=PROFILE_HOOK)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return Tracer(tmp_path_factory.mktemp("tool"))


LIBRARY = """
    def helper(): pass
    class K:
        def m(self): helper()
    helper()
"""


@every_python
def test_range_names_are_those_of_pynvtx(trace, interpreter):
    write("lib1.py", LIBRARY)
    write("pack/age.py", LIBRARY)
    source = """
        import lib1, pack.age, posixpath
        def outer():
            def inner(): pass
            len("fault 1: a C function ends nothing")
            inner()
        class B:
            def m(self): pass
            @staticmethod
            def s(): pass
            @classmethod
            def c(cls): pass
        class D(B): pass
        def gen():
            yield 1
            yield 2
        outer(), lib1.helper(), pack.age.K().m(), D().m(), B().m(), D.s(), D.c(), (lambda: 0)()
        list(gen()), posixpath.normcase("a")
    """
    traced = trace(source, interpreter=interpreter)
    assert traced.calls == (
        "B D outer(inner) lib1.helper pack.age.K.m(pack.age.helper) D.m B.m s c <lambda> "
        "gen gen gen posixpath.normcase"
    )
    assert (traced.counts["<module>"], traced.counts["gen"], traced.counts["D.m"]) == (1, 3, 1)
    helper = traced.scopes["lib1.helper"]
    assert (helper["count"], helper["origin"], helper["line"]) == (1, "call", 1)
    assert helper["file"].endswith("/lib1.py")
    assert (traced.report["open_scopes"], traced.report["lost_events"]) == ([], 0)


SELVES = """
    import gc, weakref
    class Meta(type):
        __name__ = property(lambda cls: exit("user code ran"))
    class A(metaclass=Meta):
        __class__ = property(lambda self: exit("user code ran"))
        def cell(self, other=0):
            before = 1
            def free(a):
                own = 1
                (lambda: own)
                return before, other, self
            free(1)
        def deleting(self):
            del self
            yield
    def second(first, *, self): pass
    def late():
        first = 0
        self = A()
        (lambda: (first, self))
        yield
    A().cell(), second(0, self=[]), second(0, self=None), list(A().deleting()), list(late())

    class Base:
        def m(self): pass
    addresses, references = set(), []
    for number in range(40):
        made = type(f"C{number}", (Base,), {})
        made().m()
        addresses.add(id(made))
        references.append(weakref.ref(made))
        del made
        gc.collect(0 if number % 10 else 2)
    gc.collect()
    assert len(addresses) < 40 and not any(map(weakref.ref.__call__, references))
    kept = [type(f"K{number}", (Base,), {})() for number in range(20)]
    for each in kept * 2:
        each.m()
"""
SELVES_CALLS = " ".join(
    [
        "Meta A A.cell(A.free) list.second NoneType.second A.deleting deleting late A.late Base",
        *(f"C{number}.m" for number in range(40)),
        *(f"K{number % 20}.m" for number in range(40)),
    ]
)


@every_python
def test_self_names_a_method_wherever_it_is_kept(trace, interpreter):
    calls = trace(SELVES, "--exclude", "<listcomp>", interpreter=interpreter).calls
    assert calls == SELVES_CALLS


@with_monitoring
def test_a_comprehension_may_put_its_own_self_in_the_place_of_a_cell(trace, interpreter):
    source = """
        class Pause:
            def __await__(self): return iter([None])
        class K:
            async def m(self):
                [await Pause() for self in (1.5,)]
                return lambda: self
        running = K().m()
        running.send(None)
        try: running.send(None)
        except StopIteration: pass
        """
    assert trace(source, "--include", "*.m", interpreter=interpreter).threads == ["K.m float.m"]


@with_monitoring
def test_calls_that_c_code_reports_have_no_frame_to_read(trace, interpreter):
    """As Cython does when it is built for profiling, from 3.13 on."""
    source = """
        import ctypes
        def report(code):
            api, tool_4 = ctypes.pythonapi, ctypes.create_string_buffer(b"\\x10")
            if hasattr(api, "_PyMonitoring_FirePyStartEvent"):
                code = ctypes.py_object(code)
                api._PyMonitoring_FirePyStartEvent(tool_4, code, 0)
                api._PyMonitoring_FirePyReturnEvent(tool_4, code, 0, code)
            else:
                method(None)
        def method(_):
            pass
        def like(self):
            pass
        report(like.__code__.replace(co_name="method"))
        report("not code")
        """
    traced = trace(source, "--include", "*method", interpreter=interpreter)
    assert set(traced.counts) == {"method"}


@with_monitoring
def test_an_unknown_python_is_traced_through_the_public_api(trace, interpreter):
    write("site/sitecustomize.py", "import floodline._trace; floodline._trace.install(minor=99)")
    traced = trace(SELVES, interpreter=interpreter, env={"PYTHONPATH": f"site:{PACKAGE_PATH}"})
    assert traced.calls == SELVES_CALLS


@every_python
def test_the_layout_of_frames_is_that_of_the_headers(interpreter):
    where = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = succeed([interpreter, "-c", where]).strip()
    if not (ROOT / headers / "Python.h").exists():
        pytest.skip(f"{interpreter} has no headers")
    source = ROOT / "tests" / "jobs" / "python_layout.c"
    succeed(["cc", "-isystem", headers, "-I", ROOT / "src", source, "-o", "layout"])
    result = run(["./layout"])
    assert (result.returncode, result.stderr) == (0, "")


def test_fault_10_functions_of_one_name_are_told_apart(trace):
    source = """
        class A:
            @staticmethod
            def s(): pass
        class B:
            @staticmethod
            def s(): pass
        A.s(), B.s(), B.s()
    """
    sites = trace(source, tool=False).scopes["s"]["sites"]
    assert sorted((site["line"], site["count"]) for site in sites) == [(2, 1), (5, 2)]


def test_fault_1_a_range_lasts_past_the_c_functions_it_calls(trace):
    source = """
        import time
        def work():
            len("")
            time.sleep(0.05)
        work()
    """
    scopes = trace(source, tool=False).scopes
    assert scopes["<module>"]["total_s"] >= scopes["work"]["self_s"] >= 0.049


@every_python
def test_random_programs_match_a_profile_function(trace, interpreter):
    job = ROOT / "tests" / "jobs" / "random_calls.py"
    expected = succeed([interpreter, job, "--watch"]).splitlines()
    assert len(expected) > 2000
    traced = trace.command("trace", "--python", interpreter, job)
    assert nest(name or None for name in expected) in traced.calls

    kept, stack = [], []
    for name in expected:
        stack += [name] if name else []
        if not (name or stack.pop()).endswith(("generator", "fail", "stream")):
            kept.append(name or None)
    filters = ["--exclude", "*generator,fail,stream"]
    assert nest(kept) in trace.command("trace", "--python", interpreter, *filters, job).calls


@every_python
def test_faults_2_and_9_threads_have_their_own_stacks_and_imports(trace, interpreter):
    write("slow.py", "import __main__ as m; m.hidden(); m.importing.release(); m.done.acquire()")
    source = """
        import _thread, threading
        importing, done, raw_done = locks = [_thread.allocate_lock() for _ in range(3)]
        for lock in locks:
            lock.acquire()
        def hidden(): pass
        def seen(): pass
        def importer():
            import slow
            seen()
        def raw(a, b):
            seen()
        thread = threading.Thread(target=importer)
        thread.start()
        importing.acquire()
        seen()
        _thread.start_new_thread(lambda *a, **k: (raw(*a, **k), raw_done.release()), (1,), {"b": 2})
        raw_done.acquire()
        done.release()
        thread.join()
    """
    traced = trace(source, interpreter=interpreter)
    main, importer, raw = traced.threads
    assert " seen threading.Thread.join" in main
    assert "threading.Thread.run(importer(seen))" in importer
    assert raw == "<lambda>(raw(seen))"
    assert traced.counts["seen"] == 3
    assert "hidden" not in traced.counts


@with_profile_hook
def test_a_bare_threads_exception_names_its_own_function(trace, interpreter):
    source = """
        import _thread, sys
        def fail(): raise KeyError
        def hook(report):
            print(report.err_msg, report.object is fail, report.exc_type)
            done.release()
        sys.unraisablehook, done = hook, _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(fail, ())
        done.acquire()
    """
    traced = trace(source, interpreter=interpreter)
    assert traced.result.stdout == succeed([interpreter, "script.py"])


@with_monitoring
def test_threads_started_from_c(trace, interpreter):
    source = """
        import ctypes
        def leaf(): pass
        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
        def body(_): leaf()
        libc, thread = ctypes.CDLL("libpthread.so.0"), ctypes.c_ulong()
        for _ in range(3):
            libc.pthread_create(ctypes.byref(thread), None, body, None)
            libc.pthread_join(thread, None)
    """
    assert trace(source, interpreter=interpreter).threads[1:] == ["body(leaf)"] * 3


@every_python
def test_the_recursion_limit_and_the_end_leave_nothing_open(trace, interpreter):
    source = """
        import atexit, sys, threading, time
        class R:
            def down(self):
                global deepest
                deepest += 1
                self.down()
        deepest = 0
        try:
            R().down()
        except RecursionError:
            print(deepest)
        def forever():
            started.set()
            time.sleep(1000)
        def last(): pass
        started = threading.Event()
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
        atexit.register(last)
        (lambda: sys.exit(7))()
    """
    traced = trace(source, interpreter=interpreter, tool=False, status=7)
    assert traced.result.stdout == run([interpreter, "script.py"]).stdout
    counts = traced.counts
    assert counts["R.down"] == int(traced.result.stdout)
    assert [counts[name] for name in ("<module>", "<lambda>", "last", "forever")] == [1] * 4
    assert traced.report["open_scopes"] == []


def test_a_kill_leaves_the_calls_open(trace):
    source = """
        import os
        def doomed(): os.kill(os.getpid(), 9)
        doomed()
    """
    report = trace(source, tool=False, status=-9).report
    assert {scope["name"] for scope in report["open_scopes"]} == {"<module>", "doomed"}


CHAIN = """
    import atexit, threading
    def a(): b()
    def b(): c()
    def c(): pass
    a(), a()
    atexit.register(c)
    threading.Thread(target=a).start()
"""


@every_python
@pytest.mark.flags("trace --depth")
def test_depth(trace, interpreter):
    main, thread = trace(CHAIN, "--depth", "2", interpreter=interpreter).threads
    assert main.startswith("<module>(a(b) a(b) ")
    assert "threading.Thread.run(a(b))" in thread


def test_fault_7_depth_0_is_the_top_level(trace):
    assert trace(CHAIN, "--depth", "0").threads == ["<module>"]


FILTERED = """
    import lib1, pack.age
    class L(lib1.K): pass
    def main():
        lib1.K().m(), L().m(), pack.age.helper()
    main(), main()
"""


@pytest.mark.parametrize("interpreter", [*PROFILE_HOOK.values()][-1:] + [*MONITORING.values()][-1:])
@pytest.mark.parametrize(
    ("options", "each_time"),
    [
        ("--include lib1.L.m", "lib1.L.m"),
        ("--include *.K.?,pack", "lib1.K.m pack.age.helper"),
        ("--include main --include pack/*.py", "main(pack.age.helper)"),
        ("--include lib1.py --exclude *.helper,lib1.K.*", "lib1.L.m"),
        ("--exclude __main__,threading,lib[0-9].[KL].m", "lib1.helper lib1.helper pack.age.helper"),
        ("--include main,*.helper --exclude pack --depth 1", "main(lib1.helper lib1.helper)"),
    ],
)
def test_filters(trace, interpreter, options, each_time):
    write("lib1.py", LIBRARY)
    write("pack/age.py", LIBRARY)
    traced = trace(FILTERED, *options.split(), interpreter=interpreter)
    assert traced.threads == [f"{each_time} {each_time}"]


def test_calls_left_out_leave_their_time_to_their_caller(trace):
    source = """
        import time
        def excluded(): time.sleep(0.2)
        def short(): pass
        def parent(): excluded(), short()
        parent()
    """
    scopes = trace(source, "--exclude", "excluded", "--min-duration", "190ms", tool=False).scopes
    assert set(scopes) == {"<module>", "parent"}
    assert scopes["parent"]["self_s"] == scopes["parent"]["total_s"] >= 0.199


@every_python
def test_fault_8_a_function_is_looked_up_once(trace, interpreter):
    """Its cost is in `make bench`."""
    source = """
        import sys
        def f(): pass
        f()
        __name__ = "renamed"
        blocks = sys.getallocatedblocks()
        for _ in range(1000):
            f()
        print(sys.getallocatedblocks() - blocks)
        for number in range(300):
            exec(f"def g{number}(): pass\\ng{number}()", {})
    """
    traced = trace(source, interpreter=interpreter, tool=False)
    assert traced.counts["f"] == 1001
    assert int(traced.result.stdout) < 10
    assert all(traced.counts[f"g{number}"] == 1 for number in range(300))


def test_our_own_frames_are_not_shown(trace):
    source = """
        import floodline
        profiler = floodline.Profiler()
        @profiler.profile("stage")
        def work():
            with floodline.scope("inner"):
                leaf()
        def leaf(): pass
        work()
    """
    traced = trace(source)
    assert "work(inner(leaf))" in traced.calls
    assert not [name for name in traced.counts if "floodline" in name]


PROFILED = """
    import cProfile, sys
    def before(): pass
    def during(): pass
    def after(): pass
    before()
    profile = cProfile.Profile()
    profile.enable()
    during()
    profile.disable()
    lines = []
    sys.settrace(lambda frame, event, _: lines.append(frame.f_code.co_name))
    after()
    sys.settrace(None)
    assert during.__code__ in [entry.code for entry in profile.getstats()] and lines == ["after"]
"""


@with_monitoring
def test_profilers_and_debuggers_work_beside_it(trace, interpreter):
    traced = trace(PROFILED, interpreter=interpreter)
    assert (traced.calls, traced.result.stderr) == ("before during after", "")


@with_profile_hook
def test_the_jobs_own_profiler_takes_over_before_3_12(trace, interpreter):
    traced = trace(PROFILED, interpreter=interpreter)
    assert traced.threads == ["<module>(before)"]
    assert traced.result.stderr.count("the job set its own profiler") == 1


@with_monitoring
def test_without_a_free_tool_id_the_script_runs_untraced(trace, interpreter):
    write("site/sitecustomize.py", "import sys\nfor i in 3, 4: sys.monitoring.use_tool_id(i, 'x')")
    traced = trace("print(1)", interpreter=interpreter, env={"PYTHONPATH": "site"})
    assert (traced.result.stdout, traced.threads) == ("1\n", [])
    assert "not traced: other tools hold" in traced.result.stderr
