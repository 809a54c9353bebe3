"""floodline.viz, which runs here so that the tests can look at its figures."""

import datetime
import importlib
import importlib.util
import os
import random
import sys
from pathlib import Path

import gpufl_logs
import pytest
from compared_runs import HOSTILE, record, record_ranks
from gpufl_logs import BEGINS, EPOCH, FORMS, Process, event, gpu, kernel, write
from made_runs import SECOND, Host
from made_runs import write as write_run
from support import MIB, PACKAGE_PATH, floodline, succeed

pandas = pytest.importorskip("pandas")
matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
from matplotlib import pyplot  # noqa: E402
from matplotlib.backend_bases import MouseEvent  # noqa: E402
from matplotlib.collections import LineCollection  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def viz():
    """Under another name, and without the package's own start, which would load the probe."""
    path = PACKAGE_PATH / "floodline" / "__init__.py"
    spec = importlib.util.spec_from_file_location("floodline_for_viz", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    yield importlib.import_module(f"{spec.name}.viz")
    pyplot.close("all")


@pytest.fixture(autouse=True)
def _closing():
    yield
    pyplot.close("all")


def sample(second, *devices, cpu=10, ram=2048, **whose):
    host = {"cpu_pct": cpu, "ram_used_mib": ram, "ram_total_mib": 4096}
    return event("system_sample", int(second * SECOND), devices=devices, host=host, **whose)


@pytest.fixture
def apps(viz):
    """`train` runs for 4 s, and `eval` for 2 s an hour later."""
    other = {"pid": 8, "session": "s-2", "app": "eval", "origin": EPOCH + 3600 * SECOND}
    write(
        "logs/train.system.0.log",
        [
            event("init", 0),
            sample(1, gpu(0, 1000, 20), gpu(1, 3000, 30)),
            event("scope_begin", SECOND, name="step", tag="warm"),
            kernel("gemm", 2 * SECOND, 2 * SECOND + 1001, occupancy=0.625, stream_id="7"),
            kernel(HOSTILE, 3 * SECOND, 3 * SECOND + 1001, stream_id="8"),
            event("scope_end", 4 * SECOND, name="step", tag="warm", devices=[gpu(0, 2000, 40)]),
        ],
    )
    write(
        "logs/eval.system.0.log.gz",
        [sample(second, gpu(0, 500, 90), cpu=70, ram=1024, **other) for second in (0, 2)],
    )
    viz.init("logs")
    return viz.get_data()


def words(figure):
    found = list(figure.texts)
    for axes in figure.axes:
        found += [*axes.texts, *(axes.get_legend().get_texts() if axes.get_legend() else [])]
    return [text.get_text() for text in found if text.get_visible()]


def curves(figure):
    """The corners of each line of data."""
    return [
        segment
        for axes in figure.axes
        for lines in axes.collections
        if isinstance(lines, LineCollection) and lines.get_transform() is axes.transData
        for segment in lines.get_segments()
    ]


def peaks(figure):
    return {float(curve[:, 1].max()) for curve in curves(figure)}


def hover(figure, axes, second, aside=0):
    x, _ = axes.transData.transform((second, 0))
    before = set(words(figure))
    figure.canvas.draw_idle = lambda: None
    moved = MouseEvent("motion_notify_event", figure.canvas, x + aside, axes.bbox.intervaly.mean())
    figure.canvas.callbacks.process(moved.name, moved)
    return [text for text in words(figure) if text not in before]


@pytest.mark.flags("viz read_events", "viz read_df")
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_each_event_once_and_exact(viz, form):
    rng = random.Random(form)
    process = gpufl_logs.random_process(rng, 7)
    for channel, events in process.channels(form).items():
        gpufl_logs.rotate(rng, f"logs/job.{channel}", events)
    table = viz.read_df("logs/*.log*")
    assert len(table) == len(viz.read_events(sorted(Path("logs").iterdir())))
    assert table.ts_ns.dtype == "int64" and table.ts_ns.is_monotonic_increasing
    assert table.type.isin(["init", "job_start"]).sum() == 1
    assert set(table.app) == {"train"}
    times = table.ts_ns - table.ts_ns[0]
    ends = table.type == "scope_end"
    assert [*zip(times[ends], table.name[ends], strict=True)] == [
        (time, name) for time, edge, name, _ in process.edges if edge != BEGINS
    ]
    starts = table.type.isin(["kernel_event", "kernel_start"])
    assert [*times[starts]] == [begin for begin, *_ in process.kernels]


@pytest.mark.flags("viz plot_memory_timeline")
@pytest.mark.parametrize("form", ["earliest", "batches"])
def test_memory_has_every_gpu_on_one_clock_and_open_scopes(viz, form):
    readings = [(SECOND, 0, 100, 5), (2 * SECOND, 1, 700, 5), (3 * SECOND, 0, 300, 5)]
    process = Process(7, None, [(SECOND, BEGINS, "load", SECOND)], [], readings)
    for channel, events in process.channels(form).items():
        write(f"job.{channel}.log", events)
    figure = viz.plot_memory_timeline(viz.read_df("job.*"))
    assert {(curve[0, 0], curve[:, 1].max() / MIB) for curve in curves(figure)} == {
        (1, 300),
        (2, 700),
    }
    assert "load (never ended)" in words(figure)


def test_broken_lines_cost_no_other(viz):
    text = gpufl_logs.text_of([event("init", 0), event("scope_begin", 5, name="a@z")])
    Path("a.log").write_text("\nnoise\n" + text.replace("@", "\\u1b") + '{"type":"sys')
    assert [each.get("name") for each in viz.read_events("a.log")] == [None, "a\x1bz"]
    with pytest.warns(UserWarning, match="a.log: lines that are not JSON"):
        viz.init("a.log")


@pytest.mark.flags("viz init", "viz get_data")
def test_init_takes_files_globs_folders_and_lists(viz, apps):
    gzipped = Path("logs/eval.system.0.log.gz")
    for given, count in [("logs/t*", 6), (gzipped, 2), (["logs/t*", gzipped], len(apps))]:
        viz.init(log_pattern=given)
        assert len(viz.get_data()) == count
    with pytest.raises(FileNotFoundError, match="nothing"):
        viz.init("nothing*.log")
    with pytest.raises(RuntimeError, match=r"viz\.init"):
        viz.get_data()
    with pytest.warns(UserWarning, match="no file matches"):
        assert "There is nothing to draw." in words(viz.plot_host_timeline(viz.read_df("none*")))


@pytest.mark.flags("viz plot_combined_timeline", "viz plot_combined_timeline title")
def test_hover_names_the_kernel_within_five_pixels(viz, apps):
    figure = viz.plot_combined_timeline(apps[apps.app == "train"], title="$a_$")
    assert figure.number in pyplot.get_fignums() and "$a_$" in words(figure)
    for axes in figure.axes[:1] + figure.axes[-3:-1]:
        assert hover(figure, axes, 2, aside=-4) == ["gemm\n1µs, occupancy 62.5%"]
        hover(figure, axes, 2, aside=7)
        assert not any("occupancy 6" in text for text in words(figure))
    assert "\\x1b" in hover(figure, figure.axes[0], 3)[0]
    figure.axes[0].set_xlim(1.5, 3.5)
    assert {axes.get_xlim() for axes in figure.axes} == {(1.5, 3.5)}
    figure.savefig("zoomed.png")
    assert "2.5s" in [label.get_text() for label in figure.axes[-1].get_xticklabels()]


@pytest.mark.flags("viz plot_kernel_timeline", "viz plot_scope_timeline", "viz plot_host_timeline")
def test_a_figure_has_just_its_rows(viz, apps):
    kernels = viz.plot_kernel_timeline(apps[apps.name == "gemm"])
    assert {"Kernels", "gemm"} <= set(words(kernels)) and not curves(kernels)
    assert not any("frac" in text or "step" in text for text in words(kernels))
    assert "step" in words(viz.plot_scope_timeline(apps[apps.name == "step"]))
    apps[apps.app == "eval"].to_csv("eval.csv")
    assert peaks(viz.plot_host_timeline(pandas.read_csv("eval.csv"))) == {
        *(90, 500 * MIB, 70, 1024 * MIB)
    }


def test_a_table_may_be_reworked_with_pandas(viz, apps):
    table = apps[apps.app == "train"]
    dated = table.assign(ts_ns=pandas.to_datetime(table.ts_ns), own=[{(1, 2): 3}] * len(table))
    reworked = viz.plot_memory_timeline(dated.set_index("ts_ns").fillna({"end_ns": 0}))
    assert peaks(reworked) == {2000 * MIB, 3000 * MIB, 2048 * MIB}
    assert "step" in words(reworked) and not any("never" in text for text in words(reworked))
    with pytest.warns(UserWarning, match="left out 4 rows without a time"):
        viz.plot_memory_timeline(table.drop(columns="ts_ns"))


@pytest.mark.flags("viz plot_utilization_timeline")
def test_joined_tables_are_drawn_together(viz, apps):
    table = pandas.concat([viz.read_df("logs/e*"), viz.read_df("logs/t*")])
    assert table.ts_ns.dtype == "int64" and table.end_ns.max() == EPOCH + 3 * SECOND + 1001
    figure = viz.plot_utilization_timeline(table, gpu_id=0)
    assert peaks(figure) == {40, 90, 10, 70}
    assert figure.axes[0].get_xlim()[1] < 7
    assert "Long pauses between sessions are left out." in words(figure)
    with pytest.raises(ValueError, match="nothing of GPU 5, only of 0, 1"):
        viz.plot_utilization_timeline(table, 5)


@pytest.mark.flags("viz show", "viz show last")
@pytest.mark.parametrize("last", ["1500ms", datetime.timedelta(seconds=1.5)])
def test_last_counts_back(viz, apps, last):
    figure = viz.show(last=last, app="train")
    assert figure.axes[0].get_xlim() == pytest.approx((2.5, 4), abs=0.02)
    assert "step" in words(figure) and "gemm" not in words(figure)


@pytest.mark.flags("viz show filters")
def test_filters(viz, apps, capsys):
    shown = words(viz.show(stream_id=[7, 9], pid=7))
    assert "gemm" in shown and not any("frac" in text for text in shown)
    assert viz.show(app="other") is None and "No data" in capsys.readouterr().out
    with pytest.raises(ValueError, match="no field 'ap' to filter by; did you mean 'app'"):
        viz.show(ap="train")
    with pytest.raises(ValueError, match="soon"):
        viz.show(last="soon")


@pytest.mark.flags(
    "viz compare", "viz compare group_by", "viz compare metric", "viz compare filters"
)
def test_compare(viz, apps):
    figure = viz.compare()
    assert {"train", "eval"} <= set(words(figure)) and peaks(figure) == {40, 90}
    assert max(curve[:, 0].max() for curve in curves(figure)) == 4
    assert peaks(viz.compare(metric="ram")) == {2048 * MIB, 1024 * MIB}
    figure = viz.compare(group_by="pid", metric="cpu", app=["eval"])
    assert peaks(figure) == {70} and "8" in words(figure)
    with pytest.raises(ValueError, match="did you mean 'ram'"):
        viz.compare(metric="rams")
    with pytest.raises(ValueError, match="no field 'apps' to group by"):
        viz.compare("apps")


def test_recordings(viz, writer):
    viz.init(record(writer, "a.flood", [100, 300, 200], limit=400 * MIB))
    figure = viz.plot_memory_timeline(viz.get_data())
    assert {"peak 300 MiB", "limit 400 MiB", "step"} <= set(words(figure))
    assert peaks(viz.compare(metric="process.threads")) == {3}
    viz.init(record_ranks(writer, "b.flood", 3, grower=1), rank=[0, 1])
    assert peaks(viz.compare("rank", "memory")) == {100 * MIB, 2100 * MIB}


def test_a_hosts_cpu_is_that_of_the_time_that_follows(viz, writer):
    host = Host("n0")
    for second, (busy, idle) in enumerate([(5, 5), (5, 5), (8, 6), (8, 10)]):
        ticks = {"cpu_busy": busy * SECOND, "cpu_idle": idle * SECOND}
        host.add("row", host.host, second * SECOND, "host", total=9 * MIB, available=MIB, **ticks)
    hosts = [each["host"] for each in viz.read_events(write_run(writer, "a.flood", host))]
    assert [(each["cpu_pct"], each["ram_used_mib"]) for each in hosts] == [
        *((75, 8), (75, 8), (0, 8), (0, 8))
    ]


def test_a_recording_gives_its_latest_scopes(writer):
    host = Host("n0", end=60 * SECOND)
    thread = host.track("thread", host.process(7), tid=7)
    for step in range(60_000):
        host.add("span", thread, "step" if step < 59_999 else "final", step * 10**6, 1000, 0, 0)
    result = floodline("viz-events", write_run(writer, "a.flood", host))
    assert 49_900 < result.stdout.count("scope_end") <= 50_000 and '"final"' in result.stdout
    assert "those of its first 10." in result.stderr


def test_importing_is_cheap_and_missing_packages_are_named():
    write("a.log", [event("init", 0)])
    script = """if True:
        import sys, floodline
        assert not {"json", "typing", "floodline.viz.reader"} & set(sys.modules)
        from floodline.viz.timeline import plot_memory_timeline
        assert len(floodline.viz.read_events("a.log")) == 1
        for call in floodline.viz.read_df, plot_memory_timeline:
            try:
                call("a.log")
            except ImportError as error:
                print(error)
    """
    env = os.environ | {"PYTHONPATH": str(PACKAGE_PATH)}
    said = succeed([sys.executable, "-S", "-c", script], env=env)
    assert "needs pandas; install" in said and "needs matplotlib; install" in said
