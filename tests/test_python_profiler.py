"""floodline.Profiler: its shapes, and the twelve faults of the module that it replaces."""

import asyncio
import contextlib
import ctypes
import itertools
import json
import mmap
import os
import re
import sys
import threading
import time
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_support import output_of, recorded, scopes_of, script
from support import MIB, every_python

from floodline import Profiler, _system, profile, profile_context  # isort: skip

NAP = 0.02
GLOBAL, RELAXED = 0, 2  # CUDA's modes of capture
STATS_KEYS = [
    *("stage_name", "call_count", "total_time", "min_time", "max_time", "avg_time"),
    *("total_memory", "peak_memory", "gpu_total_memory", "gpu_peak_memory", "metadata"),
    *("self_time", "error_count", "errors", "last_metadata"),
]


@pytest.fixture
def profiler(monkeypatch):
    monkeypatch.setattr(Profiler, "_instance", None)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    return Profiler.get_instance()


def breakdown(profiler):
    stages = profiler.get_latency_breakdown()["breakdown"]
    return {stage: figures["total_time"] for stage, figures in stages.items()}


def total(profiler, stage):
    return profiler.get_stage_stats(stage).total_time


@pytest.mark.flags(
    "profiler record",
    "profiler record function_name",
    "profiler record stage",
    "profiler record duration",
    "profiler record metadata",
    "profiler get_metrics",
    "profiler get_latency_breakdown",
    "profiler get_stage_stats",
    "profiler get_stage_stats stage",
)
def test_shapes_and_values(profiler):
    assert profiler.get_latency_breakdown() == {"total_time": 0, "breakdown": {}}
    empty = {"enabled": True, "total_entries": 0, "stage_stats": {}, "function_stats": {}}
    empty |= {"hot_paths": [], "system_metrics": []}
    assert json.dumps(profiler.get_metrics()) == json.dumps(empty)

    profiler.record("read", "io", 0.25)
    profiler.record(function_name="solve", stage="cpu", duration=1)
    profiler.record("read", "io", duration=0.75, size=3)
    profiler.record("solve", "cpu", 2.0)
    metrics = json.loads(json.dumps(profiler.get_metrics(), allow_nan=False))
    assert list(metrics["stage_stats"]) == ["io", "cpu"]
    stats = metrics["stage_stats"]["io"]
    assert list(stats) == STATS_KEYS
    assert list(metrics["function_stats"]["read"]) == [*STATS_KEYS, "sites"]
    assert [stats[key] for key in STATS_KEYS[:7]] == ["io", 2, 1.0, 0.25, 0.75, 0.5, 0.0]
    assert [stats[key] for key in STATS_KEYS[8:]] == [0.0, 0.0, {}, 1.0, 0, {}, {"size": 3}]
    assert stats["peak_memory"] > 1
    assert profiler.get_stage_stats("io") == stats
    assert profiler.get_stage_stats("absent") is None
    assert json.dumps(metrics["hot_paths"][0]) == json.dumps(
        {"function": "solve", "total_time": 3.0, "call_count": 2, "avg_time": 1.5}
    )
    io = {"total_time": 1.0, "avg_time": 0.5, "call_count": 2, "percentage": 25.0}
    cpu = {"total_time": 3.0, "avg_time": 1.5, "call_count": 2, "percentage": 75.0}
    assert json.dumps(profiler.get_latency_breakdown()) == json.dumps(
        {"total_time": 4.0, "breakdown": {"io": io, "cpu": cpu}}
    )
    sample = metrics["system_metrics"][0]
    assert list(sample)[:3] == ["timestamp", "cpu_percent", "memory_percent"]
    assert list(sample.items())[3:] == [
        (key, None) for key in ("gpu_memory_used", "gpu_memory_total", "gpu_utilization")
    ]
    entry = profiler.entries[2]
    assert list(entry) == [
        *("function_name", "stage", "start_time", "end_time", "duration", "memory_before"),
        *("memory_after", "gpu_memory_before", "gpu_memory_after", "metadata", "thread_id"),
        "call_id",
    ]
    assert entry.end_time - entry.start_time == pytest.approx(0.75)
    assert abs(entry.end_time - time.time()) < 60
    assert (entry.metadata, entry.gpu_memory_after) == ({"size": 3}, None)
    assert entry.call_id == f"read_{entry.end_time}_{threading.get_ident()}"


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text("ab\0", max_size=3), st.text("xy", max_size=1), st.floats(0, 99)))
)
def test_statistics_match_a_plain_calculation(records):
    profiler = Profiler(max_entries=5)
    for record in records:
        profiler.record(*record)
    metrics = profiler.get_metrics()
    assert [(e.function_name, e.stage, e.duration) for e in profiler.entries] == records[-5:]
    for column, key in enumerate(("function_stats", "stage_stats")):
        assert list(metrics[key]) == list(dict.fromkeys(record[column] for record in records))
        for name, stats in metrics[key].items():
            times = [record[2] for record in records if record[column] == name]
            expected = [len(times), sum(times), min(times), max(times), sum(times) / len(times)]
            assert [stats[key] for key in STATS_KEYS[1:6]] == pytest.approx(expected)
    totals = sorted(stats["total_time"] for stats in metrics["function_stats"].values())
    assert [path["total_time"] for path in metrics["hot_paths"]] == totals[::-1][:20]


@pytest.mark.flags("profiler reset")
def test_disabling_and_resetting(profiler):
    double = profile()(lambda x: 2 * x)
    profiler.enabled, profiler.max_entries = False, 1
    with profile_context():
        profiler.record("f", "s", 1)
    assert (double(2), profiler.start_operation("f"), profiler.entries) == (4, "", [])
    profiler.enabled = True
    assert (double(1), double(2), profiler.get_stage_stats("unknown").call_count) == (2, 4, 2)
    forgotten = profiler.start_operation("f")
    profiler.reset()
    profiler.end_operation(forgotten)
    assert profiler.get_metrics() == Profiler().get_metrics()
    assert profiler.max_entries == 1


@pytest.mark.flags("profiler Profiler enabled")
def test_a_profiler_can_begin_disabled():
    profiler = Profiler(enabled=False)
    profiler.record("lost", "s", 1)
    assert profiler.get_metrics()["enabled"] is False
    profiler.enabled = True
    profiler.record("kept", "s", 1)
    assert [entry.function_name for entry in profiler.entries] == ["kept"]


@pytest.mark.flags("profiler get_instance", "profiler profile", "profiler profile stage")
@pytest.mark.flags("profiler profile_context", "profiler profile_context stage")
def test_the_wrappers_record_in_the_shared_profiler_under_their_stage(profiler):
    @profile(stage="gpu")
    def step():
        with profile_context(stage="cpu"), profile_context():
            pass

    other = Profiler()
    step()
    found = [(entry.function_name, entry.stage) for entry in Profiler.get_instance().entries]
    assert found == [("step", "unknown"), ("step", "cpu"), ("step", "gpu")]
    assert (Profiler.get_instance(), other.entries) == (profiler, [])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: p.record("f", "s", -1), ValueError, "duration must be from 0"),
        (lambda p: p.record("f", "s", float("nan")), ValueError, "not nan"),
        (lambda p: p.record("f", "s", float("inf")), ValueError, "not inf"),
        (lambda p: p.record("f", "s", "1"), TypeError, "number of seconds"),
        (lambda p: p.record("f", "s"), TypeError, "missing .*duration"),
        (lambda p: p.record(None, "s", 1), TypeError, "function_name must be a str"),
        (lambda p: profile(len), TypeError, "stage must be a str"),
        (lambda p: Profiler(max_entries=-1), ValueError, "max_entries"),
        (lambda p: Profiler(synchronize="gpu"), TypeError, "synchronize"),
    ],
)
def test_bad_arguments_are_named(profiler, call, error, message):
    with pytest.raises(error, match=message):
        call(profiler)
    assert profiler.entries == []


def test_threads_record_while_others_read(profiler):
    block = profile_context("shared")

    def work():
        for _ in range(300):
            with block:
                profiler.record("f", "recorded", 0.5)
            profiler.get_metrics()

    interval, threads = sys.getswitchinterval(), [threading.Thread(target=work) for _ in range(4)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert (profiler.get_stage_stats("shared").call_count, total(profiler, "recorded")) == (
        1200,
        600,
    )


@every_python
def test_entries_are_spans_too_in_a_process_and_its_fork(interpreter):
    job = """
        import floodline, os
        profiler = floodline.Profiler.get_instance()
        @floodline.profile("gpu", size=3, rate=0.5, warm=True, note="a b")
        def fails():
            raise ValueError("bad")
        def block():
            with floodline.profile_context("cpu"):
                return b"x" * (40 << 20)
        try:
            fails()
        except ValueError:
            held = block()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        profiler.record("given", "io", 1.25)
        assert profiler.get_metrics()["total_entries"] == 3
        """
    scopes = scopes_of(recorded(script(job, interpreter)))
    assert [scopes["given"][key] for key in ("origin", "count", "total_s")] == ["profiler", 2, 2.5]
    assert scopes["fails"]["errors"] == [{"text": "ValueError: bad", "count": 1}]
    assert scopes["fails"]["metadata"] == {"size": 3, "rate": 0.5, "warm": True, "note": "a b"}
    assert scopes["block"]["retained_bytes"] == pytest.approx(40 * MIB, rel=0.1)
    assert (scopes["block"]["stage"], scopes["block"]["line"]) == ("cpu", 8)


def test_fault_1_the_first_record_returns():
    job = "import floodline as f; p = f.Profiler(); p.record('f', 's', 1); print(len(p.entries))"
    assert output_of(script(job)) == "1\n"


@pytest.mark.flags(
    "profiler start_operation",
    "profiler start_operation function_name",
    "profiler start_operation stage",
    "profiler end_operation",
    "profiler end_operation call_id",
)
def test_fault_2_operations_are_recorded_once_and_released(profiler, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1700000000.5)
    ids = [profiler.start_operation("fetch", stage="io", number=n) for n in range(3)]
    assert len(set(ids)) == 3
    assert re.fullmatch(rf"fetch_1700000000\.5\d*_{threading.get_ident()}", ids[2])
    time.sleep(NAP)
    elsewhere = threading.Thread(target=profiler.end_operation, args=ids[:1])
    elsewhere.start()
    elsewhere.join()
    for call_id in (*ids, *ids, "", "unknown"):
        profiler.end_operation(call_id)
    assert [entry.call_id for entry in profiler.entries] == ids
    assert profiler.get_stage_stats("io").min_time >= NAP


def test_fault_3_memory_is_read_before_the_work(profiler):
    with profile_context("takes"):
        memory = mmap.mmap(-1, 100 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    with profile_context("frees"):
        memory.close()
    assert profiler.get_stage_stats("takes").total_memory == pytest.approx(100, abs=5)
    assert profiler.get_stage_stats("frees").total_memory == pytest.approx(-100, abs=5)


def test_fault_4_cpu_percent_is_real(profiler):
    profiler.record("f", "s", 0)
    cpu, start = time.process_time(), time.monotonic()
    while time.process_time() < cpu + 0.3:
        profiler.record("f", "s", 0)
    time.sleep(max(0, start + 1.05 - time.monotonic()))
    profiler.record("f", "s", 0)
    samples = profiler.get_metrics()["system_metrics"]
    gaps = [b["timestamp"] - a["timestamp"] for a, b in itertools.pairwise(samples)]
    used = sum(s["cpu_percent"] / 100 * gap for s, gap in zip(samples[1:], gaps, strict=True))
    assert min(gaps) > 0.9
    assert 0.1 < used < 0.4


def test_fault_5_a_coroutine_is_timed_to_its_end_and_apart_from_other_tasks(profiler):
    @profile("outer")
    async def outer():
        with profile_context("inner"):
            await asyncio.sleep(NAP)

    async def main():
        with profile_context("waits"):
            await asyncio.gather(*(outer() for _ in range(5)))

    with profile_context("loop"):
        asyncio.run(main())
    assert profiler.get_stage_stats("outer").min_time >= 0.9 * NAP
    own = breakdown(profiler)
    assert own["waits"] == pytest.approx(total(profiler, "waits"))
    assert own["outer"] == pytest.approx(total(profiler, "outer") - total(profiler, "inner"))
    assert own["loop"] == pytest.approx(total(profiler, "loop") - total(profiler, "waits"))


def test_fault_6_nested_stages_count_once(profiler):
    with profile_context("outer"), profile_context("inner"), profile_context("inner"):
        time.sleep(NAP)
    assert profiler.get_latency_breakdown()["total_time"] == pytest.approx(total(profiler, "outer"))
    assert breakdown(profiler)["inner"] >= NAP
    assert profiler.get_stage_stats("outer").self_time <= total(profiler, "outer") - NAP

    with profile_context("around"):
        time.sleep(NAP)
        profiler.record("f", "reported", NAP)
    assert breakdown(profiler)["around"] == pytest.approx(total(profiler, "around") - NAP)


@pytest.mark.flags("profiler Profiler", "profiler Profiler max_entries")
def test_fault_7_hot_paths_cover_the_same_calls_in_every_figure():
    profiler = Profiler(max_entries=3)
    for _ in range(10):
        profiler.record("f", "s", 1.0)
    metrics = profiler.get_metrics()
    assert metrics["total_entries"] == 3
    assert list(metrics["hot_paths"][0].values()) == ["f", 10.0, 10, 1.0]


def test_fault_8_recording_does_not_read_the_kept_entries(profiler):
    class WriteOnly:
        appended = 0

        def append(self, _):
            self.appended += 1

    entries = WriteOnly()
    profiler._ledger.books = profiler._ledger.books._replace(entries=entries)
    for _ in range(3):
        profiler.record("f", "s", 1)
    assert (entries.appended, total(profiler, "s")) == (3, 3)


class StubCuda:
    """Three devices, the last unused, whose launched work takes time only when waited for."""

    def __init__(self):
        self.initialized, self.capturing, self.current, self.mode = True, set(), 2, GLOBAL
        self.levels, self.highs, self.queued, self.waited = [MIB, MIB, 0], [MIB, MIB, 0], 0, set()

    def allocate(self, device, mib):
        self.levels[device] += mib * MIB
        self.highs[device] = max(self.highs[device], self.levels[device])

    def is_initialized(self):
        return self.initialized

    def device_count(self):
        self.initialized = True
        return 3

    def memory_allocated(self, device):
        return self.levels[device]

    def max_memory_allocated(self, device):
        return self.highs[device]

    def get_device_properties(self, device):
        return types.SimpleNamespace(total_memory=1000 * MIB)

    def utilization(self, device):
        return [80, 40, 0][device]

    @contextlib.contextmanager
    def device(self, device):
        self.current = device
        yield
        self.current = 2

    def is_current_stream_capturing(self):
        return self.current in self.capturing

    def current_stream(self):
        return types.SimpleNamespace(synchronize=self.wait_for_stream)

    def wait_for_stream(self):
        self.waited.add((self.current, self.mode))
        time.sleep(self.queued)
        self.queued = 0

    def cuThreadExchangeStreamCaptureMode(self, reference):
        self.mode, reference._obj.value = reference._obj.value, self.mode


@pytest.fixture
def cuda(profiler, monkeypatch):
    stub = StubCuda()
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=stub))
    monkeypatch.setattr(ctypes, "CDLL", lambda name, mode: stub)
    yield stub
    _system._capture_mode_exchanger.cache_clear()


def test_fault_9_every_gpu_is_read(profiler, cuda):
    with profile_context("s"):
        cuda.allocate(0, 10)
        cuda.allocate(1, 50)
        cuda.allocate(1, -30)
    stats, (entry,) = profiler.get_stage_stats("s"), profiler.entries
    assert (stats.gpu_total_memory, stats.gpu_peak_memory) == (30, 62)
    assert (entry.gpu_memory_before, entry.gpu_memory_after) == (2, 32)
    assert list(profiler.get_metrics()["system_metrics"][0].values())[3:] == [2, 3000, 60]


def test_fault_9_the_gpu_stage_waits_for_its_work(profiler, cuda):
    with profile_context("data_loading"):
        pass
    assert not cuda.waited
    with profile_context("gpu"):
        cuda.queued = NAP
    assert total(profiler, "gpu") >= NAP
    assert (cuda.waited, cuda.mode) == ({(0, RELAXED), (1, RELAXED)}, GLOBAL)


def test_a_stream_that_is_capturing_a_graph_is_not_waited_for(profiler, cuda):
    cuda.capturing = {1}
    profile("gpu")(int)()
    assert cuda.waited == {(0, RELAXED)}


def test_a_wait_that_fails_does_not_raise_into_the_job(profiler, cuda):
    cuda.wait_for_stream = lambda: 1 / 0
    assert profile("gpu")(int)("7") == 7
    assert (profiler.get_stage_stats("gpu").call_count, cuda.mode) == (1, GLOBAL)


def test_torch_is_neither_imported_nor_initialised(profiler, cuda):
    cuda.initialized = False
    with profile_context("gpu"):
        pass
    assert (cuda.initialized, profiler.entries[0].gpu_memory_after) == (False, None)
    job = "import floodline, sys; floodline.profile('gpu')(int)(); print('torch' in sys.modules)"
    assert output_of(script(job)) == "False\n"


def test_fault_10_a_peak_inside_a_call_is_seen():
    job = """
        import floodline
        floodline.profile("spike")(lambda: len(b"x" * (100 << 20)))()
        floodline.profile("calm")(int)()
        spike, calm = map(floodline.Profiler.get_instance().get_stage_stats, ["spike", "calm"])
        print(spike.peak_memory - calm.peak_memory, spike.total_memory)
        """
    assert list(map(float, output_of(script(job)).split())) == pytest.approx([100, 0], abs=5)


def test_fault_10_a_step_of_the_wall_clock_changes_no_duration(tmp_path):
    source = tmp_path / "step.c"
    source.write_text("""
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        int stepped;
        int clock_gettime(clockid_t clock, struct timespec *now) {
            int result = syscall(SYS_clock_gettime, clock, now);
            now->tv_sec += clock == CLOCK_REALTIME ? stepped : 0;
            return result;
        }""")
    output_of(["cc", "-shared", "-fPIC", source, "-o", "step.so"])
    job = """
        import ctypes, floodline, time
        start = time.time()
        with floodline.profile_context("s"):
            ctypes.c_int.in_dll(ctypes.CDLL(None), "stepped").value = 3600
        (entry,) = floodline.Profiler.get_instance().entries
        print(entry.duration, entry.end_time - start)
        """
    times = output_of(script(job), LD_PRELOAD=os.path.abspath("step.so")).split()
    assert list(map(float, times)) == pytest.approx([0, 3600], abs=60)


def test_fault_10_a_generator_is_timed_over_its_whole_run(profiler):
    @profile("makes")
    def batches():
        for _ in range(2):
            time.sleep(NAP)
            yield

    for _ in batches():
        with profile_context("uses"):
            time.sleep(NAP)
    makes = profiler.get_stage_stats("makes")
    assert makes.call_count == 1
    assert 2 * NAP <= makes.self_time <= makes.total_time - total(profiler, "uses")


def test_fault_11_namesakes_blocks_errors_and_metadata_show(profiler):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    first = profile("s", model="a")(lambda: None)
    second = profile("s", model=Unprintable(), shape=(2, float("nan")))(lambda: 1 / 0)
    first()
    with pytest.raises(ZeroDivisionError), profile_context("blocks"):
        second()
    with profile_context("blocks"):
        pass
    metrics = json.loads(json.dumps(profiler.get_metrics(), allow_nan=False))
    namesakes, blocks = metrics["function_stats"].values()
    assert (namesakes["stage_name"], namesakes["errors"]) == ("<lambda>", {"division by zero": 1})
    assert [(s["file"], s["error_count"], s["last_metadata"]) for s in namesakes["sites"]] == [
        (__file__, 0, {"model": "a"}),
        (__file__, 1, {"model": "<unprintable Unprintable>", "shape": [2, "nan"]}),
    ]
    assert blocks["stage_name"] == sys._getframe().f_code.co_name
    assert blocks["sites"][1]["line"] - blocks["sites"][0]["line"] == 2
    assert blocks["error_count"] == 0


@pytest.mark.flags(
    "profiler profile metadata",
    "profiler profile_context metadata",
    "profiler start_operation metadata",
)
def test_fault_12_metadata_may_have_any_name(profiler):
    awkward = dict.fromkeys(["duration", "function_name", "stage", "self", "error"], "mine")
    profiler.record("f", "s", 1, **awkward)
    profiler.end_operation(profiler.start_operation("f", "s", **awkward))
    with profile_context("s", **awkward):
        pass
    with pytest.raises(ZeroDivisionError):
        profile("s", **awkward)(lambda: 1 / 0)()
    failed = awkward | {"error": "division by zero"}
    assert [entry.metadata for entry in profiler.entries] == [awkward] * 3 + [failed]
    assert profiler.get_stage_stats("s").last_metadata == awkward
