"""The NVTX ranges of a job become scopes."""

import os
import signal

import pytest
from nvtx_support import LIBRARY, VARIABLE, build, build_library
from support import PACKAGE_PATH, analyze, floodline, python, run, succeed


@pytest.fixture(scope="module")
def ranges(tmp_path_factory):
    return build("ranges.c", tmp_path_factory.mktemp("nvtx") / "ranges")


def record(*command, status=0, **options):
    result = floodline("run", "-o", "job.flood", "--", *command, **options)
    assert result.returncode == status, result.stderr
    return analyze("job.flood")


def counts(report):
    """{(domain, message): count} of the ranges that ended."""
    return {
        (site["stage"] or "", scope["name"]): site["count"]
        for scope in report["scopes"]
        for site in scope["sites"]
        if site["origin"] == "nvtx" and site["count"]
    }


def by_name(report):
    return {scope["name"]: scope for scope in report["scopes"]}


def marks(report):
    return [mark["text"] for mark in report["marks"]]


def test_our_declarations_agree_with_nvidias_headers():
    build("abi.c", "abi.o", "-c")


def test_the_library_exports_only_its_entry_point():
    symbols = succeed(["nm", "--dynamic", "--defined-only", LIBRARY])
    assert [line.split()[-1] for line in symbols.splitlines()] == ["InitializeInjectionNvtx2"]


def test_every_form_of_range_and_mark_is_recorded(ranges):
    report = record(ranges, "forms")
    plain = ["push A", "push W é€😀", "push Ex", "push Ex W", "start A", "start W", "start Ex"]
    assert counts(report) == {
        **{("", name): 1 for name in plain},
        **{("io", name): 1 for name in ("read", "seek", "write")},
    }
    assert marks(report) == ["mark A", "mark W", "mark Ex", "mark in io"]
    assert report["lost_events"] == 0


def test_levels_are_right_without_a_recorder(ranges):
    result = run([ranges, "forms"], env=os.environ | {VARIABLE: str(LIBRARY)})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_an_inner_range_takes_from_the_self_time_of_the_outer(ranges):
    scopes = by_name(record(ranges, "nested"))
    outer, inner = scopes["outer"], scopes["inner"]
    assert inner["total_s"] > 0.045
    assert outer["self_s"] == pytest.approx(outer["total_s"] - inner["total_s"], abs=1e-4)


def test_a_pop_ends_the_range_of_its_own_domain(ranges):
    report = record(ranges, "crossing")
    assert counts(report) == {("", "short"): 1, ("other", "long"): 1}
    assert by_name(report)["long"]["total_s"] > 0.045


def test_misuse_is_harmless_and_a_kill_leaves_the_open_range(ranges):
    report = record(ranges, "misuse", status=-signal.SIGKILL)
    assert counts(report) == {("", "around"): 1, ("", "(unnamed)"): 6, ("", "ended once"): 1}
    assert [scope["name"] for scope in report["open_scopes"]] == ["never ended"]
    assert marks(report) == ["(unnamed)"]


def test_threads_have_their_own_stacks_and_end_each_others_ranges(ranges):
    found = counts(record(ranges, "threads"))
    assert found == {
        ("", "abandoned"): 12,
        ("", "main"): 1,
        ("", "handed over"): 12,
        ("", "work"): 6000,
        ("", "request"): 6000,
    }


def test_a_fork_does_not_count_its_parents_ranges(ranges):
    found = counts(record(ranges, "forked"))
    assert found == {("", "pushed before"): 1, ("", "started before"): 1, ("", "in both"): 2}


def test_shared_objects_share_domains_and_may_be_unloaded(ranges, tmp_path):
    plugin = build_library("plugin.c", tmp_path / "plugin.so")
    found = counts(record(ranges, "plugin", plugin))
    assert found == {("shared", "from the plugin"): 3, ("shared", "from the program"): 3}


def test_a_range_with_a_payload_is_recorded(ranges):
    assert counts(record(ranges, "payloads")) == {("library", "reduce"): 1}


def test_changing_numbers_leave_room_for_later_names(ranges):
    assert counts(record(ranges, "changing")) == {
        ("", "aten::mul"): 1000,
        **{("", f"step {i}"): 1 for i in range(16383)},
        ("", "step #"): 17000 - 16383,
        ("", "validation"): 1,
    }


def test_ranges_beyond_the_limits_are_counted_as_lost(ranges):
    report = record(ranges, "endless")
    assert counts(report) == {("", "pushed"): 1024}
    assert report["lost_events"] == 2 * ((20000 - 1024) + (20000 - 8192))


def test_the_cpp_interface(tmp_path):
    report = record(build("ranges.cpp", tmp_path / "solver"))
    assert counts(report) == {("solver", "solve"): 1, ("solver", "iterate"): 3, ("", "smooth"): 3}
    assert marks(report) == ["converged"]


def test_nvidias_python_package():
    job = """
        import threading, nvtx

        @nvtx.annotate(color="green")
        def decorated():
            with nvtx.annotate("block ü", domain="app", category="io", payload=[1, 2]):
                nvtx.mark("reached")

        decorated(), decorated()
        nvtx.push_range("pushed")
        started = nvtx.start_range("started", domain="app")
        nvtx.pop_range()
        threading.Thread(target=nvtx.end_range, args=[started]).start()
    """
    report = record(*python(job))
    assert counts(report) == {
        ("", "decorated"): 2,
        ("app", "block ü"): 2,
        ("", "pushed"): 1,
        ("app", "started"): 1,
    }
    assert marks(report) == ["reached", "reached"]


def test_nothing_is_counted_twice():
    job = """
        import floodline, nvtx
        with floodline.scope("ours"), nvtx.annotate("ours", domain="floodline"):
            with nvtx.annotate("theirs"):
                floodline.mark("once")
                nvtx.mark("once", domain="floodline")
                nvtx.end_range(nvtx.start_range("ours", domain="floodline"))
    """
    report = record(*python(job), env=os.environ | {"PYTHONPATH": str(PACKAGE_PATH)})
    scopes = by_name(report)
    assert {name: scope["count"] for name, scope in scopes.items()} == {"ours": 1, "theirs": 1}
    assert scopes["ours"]["self_s"] < scopes["ours"]["total_s"]
    assert marks(report) == ["once"]


def test_outside_loads_no_tool(ranges):
    result = floodline("run", "--outside", "-o", "job.flood", "--", ranges, "nested")
    assert result.returncode == 0, result.stderr
    assert counts(analyze("job.flood")) == {}


@pytest.mark.heavy
def test_pytorch_and_nccl():
    """emit_nvtx itself waits for a GPU, so the job turns on the observer that is behind it."""
    job = """
        import ctypes, torch
        from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig

        if not torch.version.cuda:
            raise SystemExit
        open("built_for_cuda", "w")
        weights = torch.ones(3, requires_grad=True)
        settings = ProfilerConfig(ProfilerState.NVTX, True, *[False] * 4, _ExperimentalConfig())
        torch.autograd._enable_profiler(settings, set())
        for _ in range(5):
            with torch.cuda.nvtx.range("iteration"):
                weights * weights
        torch.autograd._disable_profiler()

        nccl = ctypes.CDLL("libnccl.so.2")
        nccl.ncclGroupStart(), nccl.ncclGroupEnd()
    """
    report = record(*python(job))
    if not os.path.exists("built_for_cuda"):
        pytest.skip("this PyTorch was built without CUDA, and so without NVTX")
    assert counts(report) == {
        ("", "iteration"): 5,
        ("", "aten::mul"): 5,
        ("NCCL", "ncclGroupStart"): 1,
        ("NCCL", "ncclGroupEnd"): 1,
    }


def test_the_python_package_raises_no_more_than_without_a_tool():
    job = python("""
        import nvtx, warnings
        warnings.simplefilter("error")
        for payload in (1 << 70, [[1], [2, 3]], object()):
            with nvtx.annotate("odd", color="no such colour", payload=payload):
                pass
    """)
    succeed(job)
    assert counts(record(*job)) == {("", "odd"): 3}


def test_the_python_package_does_not_keep_every_message():
    job = """
        import sys, nvtx

        def blocks_after(steps):
            for step in steps:
                nvtx.push_range(f"step {step % 10000}")
                nvtx.pop_range()
            return sys.getallocatedblocks()

        before = blocks_after(range(5000))
        assert blocks_after(range(5000, 10001)) - before < 1000
    """
    assert counts(record(*python(job)))["", "step 0"] == 2
