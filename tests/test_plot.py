"""`floodline plot`. Most tests keep what the program sends to Python, and draw it here, where they
can look at the figure."""

import importlib
import importlib.util
import itertools
import json
import os
import random
import struct
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import gpufl_logs
import pytest
from compared_runs import HOSTILE, record, record_ranks
from gpufl_logs import event, gpu, kernel
from made_runs import SECOND, Host, write
from support import MIB, ROOT, floodline

pytest.importorskip("matplotlib")


@pytest.fixture(scope="module")
def pictures():
    """The package by itself, which loads nothing else of floodline's into the tests."""
    path = ROOT / "python" / "floodline" / "_pictures" / "__init__.py"
    spec = importlib.util.spec_from_file_location("floodline_pictures", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return lambda name: importlib.import_module(f"{spec.name}.{name}")


def with_python(script):
    """An environment whose Python is this shell script."""
    Path("env/bin").mkdir(parents=True, exist_ok=True)
    Path("env/bin/python").write_text(f"#!/bin/sh\n{script}\n")
    Path("env/bin/python").chmod(0o755)
    return os.environ | {"VIRTUAL_ENV": str(Path("env").resolve())}


def request_of(*arguments):
    keeper = with_python('printf y >&0; cat >request.json; printf x >"/dev/fd/$7"')
    result = floodline("plot", *arguments, env=keeper)
    assert result.returncode == 0, result.stderr
    return json.loads(Path("request.json").read_text())


@pytest.fixture
def draw(pictures):
    def figure_of(*arguments):
        request = request_of(*arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            style = pictures("style").Style(**request["style"])
            figure = pictures(request["kind"]).draw(request["documents"], style)
            importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
            figure.draw_without_rendering()
        assert overlaps(figure) == []
        return figure

    return figure_of


def texts(figure):
    found = list(figure.texts)
    for axes in figure.axes:
        legend = axes.get_legend()
        found += [*axes.texts, *axes.get_xticklabels(), *axes.get_yticklabels()]
        found += legend.get_texts() if legend else []
    return [text for text in found if text.get_text()]


def words(figure):
    return [text.get_text() for text in texts(figure)]


def overlaps(figure):
    """Texts that cover one another or leave the picture."""
    boxes = [(text.get_text(), text.get_window_extent().padded(-1.5)) for text in texts(figure)]
    outside = [
        name for name, box in boxes if not all(figure.bbox.contains(*p) for p in box.corners())
    ]
    pairs = itertools.combinations(boxes, 2)
    return outside + [(a, b) for (a, one), (b, other) in pairs if one.overlaps(other)]


def strokes(axes):
    """The pieces of its curves."""
    lines = [each for each in axes.collections if hasattr(each, "get_segments")]
    return [
        p for each in lines if each.get_transform() == axes.transData for p in each.get_segments()
    ]


def gpufl_log(path, kernels, gpus=2):
    devices = [
        gpu(number, 1000 + number, util_mem=9, temp_c=60, power_mw=90000, clk_sm=1980, pcie_rx_bw=9)
        for number in range(gpus)
    ]
    host = {"cpu_pct": 5, "ram_used_mib": 900, "ram_total_mib": 1000}
    gap = SECOND // kernels
    work = [kernel("k", at * gap, at * gap + gap // 2, occupancy=0.5) for at in range(kernels)]
    copy = kernel("copy", 5, 50, copy_kind="HtoD", bytes=9) | {"type": "memcpy_event"}
    readings = [event("system_sample", t, devices=devices, host=host) for t in (0, SECOND)]
    return gpufl_logs.write(path, [event("scope_begin", 0, name="epoch"), *work, copy, *readings])


def test_a_timeline_has_every_gpu_and_no_more_artists_for_more_kernels(draw):
    few, many = (draw(gpufl_log(f"{count}.log", count, gpus=3)) for count in (200, 20000))
    assert len(many.findobj()) <= len(few.findobj())
    wanted = ["GPU 2", "kernel occupancy", "3 GPUs · Core clock", "2000 MHz", "Host CPU", "copies"]
    wanted += ["3 GPUs · PCIe, to the GPU", "epoch (never ended)", "installed 1000 MiB"]
    assert [word for word in wanted if word not in words(many)] == []
    assert words(many)[0].startswith("The recording stops after 1.0s")


def test_the_grid_covers_no_line_of_a_second_scale(draw):
    figure = draw(gpufl_log("one.log", 2, gpus=1))
    (power,) = (axes for axes in figure.axes if axes.yaxis.get_ticks_position() == "right")
    (above,) = set(power.get_shared_x_axes().get_siblings(power)) - {power}
    assert above.get_zorder() > power.get_zorder()
    assert all(each.get_transform() != above.get_yaxis_transform() for each in above.collections)


def test_a_rank_keeps_its_colour_and_shares_it_with_none(pictures):
    slots = pictures("style").LIGHT.slots
    assert slots([{"role": "total"}, {"rank": 0}, {"rank": 2}]) == [0, 1, 3]
    assert slots([{"rank": 2}, {"rank": 0}, {"rank": 8}, {"rank": None}]) == [3, 1, 0, 2]


def test_rates_have_the_units_of_the_text_and_whole_bytes(pictures):
    units = pictures("units")
    assert units.figure(3 << 30, "bytes_per_s") == "3 GiB/s"
    assert units.value_ticks(0, 1.4, "bytes_per_s", 4)[1] == ["0", "1 B/s"]


def test_a_spike_of_one_sample_and_a_gap_are_drawn(draw, writer):
    rng = random.Random(3)
    levels = [rng.randrange(90, 110) for _ in range(20000)]
    levels[5000:7000] = [None] * 2000
    levels[spike := rng.randrange(8000, 20000)] = 900
    figure = draw(record(writer, "long.flood", levels, limit=1000 * MIB))
    before, after = strokes(figure.axes[0])
    assert (before[-1, 0], after[0, 0]) == pytest.approx((500, 700), abs=3)
    assert after[after[:, 1].argmax()] == pytest.approx((spike / 10, 900 * MIB), abs=3)
    assert {"peak 900 MiB", "limit 1000 MiB"} <= set(words(figure))


def test_ranks_mark_the_suspect_and_the_onset(draw, writer):
    figure = draw(record_ranks(writer, "r.flood", 12, grower=7, second=3))
    labels = {text.get_text().split()[0]: text for text in figure.axes[0].texts}
    assert labels["suspect:"].get_text().startswith("suspect: rank 7 ")
    assert (labels["suspect:"].xy[0], labels["onset"].xy[0]) == pytest.approx((21, 41), abs=2)
    assert len(strokes(figure.axes[0])) == 12
    assert request_of("r.flood", "--kind", "timeline")["kind"] == "timeline"


def test_an_overlay_starts_each_run_at_zero_and_marks_it(draw, writer):
    record(writer, "a.flood", [10, 30, 20, 20, 20] * 4, name="first")
    record(writer, "b.flood", [40] * 39 + [80], exit_code=3)
    figure = draw("a.flood", "b.flood", "--last", "1900ms", "--label", "_before")
    assert [piece[0, 0] for piece in strokes(figure.axes[0])] == [0, 0]
    wanted = {"_before", "b.flood", "peak 30 MiB", "peak 80 MiB", "exit 3", "began first"}
    assert wanted <= set(words(figure))
    plain = draw("a.flood", "b.flood", "--marks", "endings", "--legend", "none", "--title", "Mine")
    assert wanted & set(words(plain)) == {"exit 3"} and words(plain)[0] == "Mine"


def test_moose_logs_are_runs_of_their_own():
    for name in ("a.log", "b.log"):
        Path(name).write_text("".join(f"180000000{s}.000000,500,,,n,500\r\n" for s in range(4)))
    assert request_of("a.log")["kind"] == "timeline"
    groups = request_of("a.log", "b.log")["documents"]["groups"]
    assert [group["label"] for group in groups] == ["a.log", "b.log"]


def test_hostile_text_in_a_small_picture(draw, writer):
    path = record(writer, "x.flood", [50] * 10, name=HOSTILE, command=HOSTILE * 30)
    figure = draw(path, "--title", HOSTILE * 9, "--size", "500x400", "--legend", "upper left")
    assert words(figure)[0].startswith(r"$\frac{a}$ _x \x1b[31m \u202e ")
    assert tuple(map(int, figure.bbox.size)) == (500, 400)


def test_a_run_without_data_says_so(draw, writer):
    assert "There is nothing to draw." in words(draw(write(writer, "e.flood", Host("n0"))))


def test_ticks_are_distinct_and_in_range(pictures):
    units, rng = pictures("units"), random.Random(1)
    for _ in range(500):
        low = rng.choice([0, 10 ** rng.uniform(-3, 6)])
        high = low + 10 ** rng.uniform(-5, 7)
        unit = rng.choice(["bytes", "count", "seconds", "bytes_per_s"])
        for places, names in (
            units.time_ticks(low, high, 12),
            units.value_ticks(-low, high, unit, 4),
        ):
            assert len(set(names)) == len(places) > 0, (low, high, names)
            assert max(places) <= high * (1 + 1e-6)


def test_files_of_each_format(writer):
    """With settings that would break a plain use of matplotlib."""
    Path("matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    environment = os.environ | {
        "VIRTUAL_ENV": sys.prefix,
        "MPLBACKEND": "nonsense",
        "DISPLAY": ":9",
    }
    path = record(writer, "x.flood", [50, 70] * 5, name=HOSTILE)
    png = floodline(
        "plot", path, "-o", "-", "--size", "801x603", "--dark", env=environment, text=False
    )
    assert (png.stderr, png.stdout[1:4]) == (b"", b"PNG")
    assert struct.unpack(">II", png.stdout[16:24]) == (801, 603)
    svg = floodline(
        "compare", path, path, "-o", "x.SVG", "--title", "a--b" + HOSTILE, env=environment
    )
    assert svg.stderr == "floodline: wrote x.SVG: each run from its own start\n"
    assert "peak memory" in svg.stdout and ElementTree.parse("x.SVG").getroot().tag.endswith("svg")
    pdf = floodline("plot", path, "--format", "pdf", env=environment)
    assert pdf.stderr == "floodline: wrote floodline-plot.pdf: the timeline\n"
    assert Path("floodline-plot.pdf").read_bytes().startswith(b"%PDF")


def test_without_matplotlib_it_says_how_to_get_it(writer):
    path = record(writer, "x.flood", [50])
    environment = with_python(f'exec {sys.executable} -S "$@"') | {"PATH": "", "CONDA_PREFIX": ""}
    result = floodline("plot", path, env=environment)
    assert result.returncode == 1 and "-m pip install matplotlib" in result.stderr
    assert not Path("floodline-plot.png").exists()


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        (["-o", "x.jpg"], 2, "png, svg or pdf, not 'jpg'"),
        (["--kind", "pie"], 2, "timeline, ranks or overlay"),
        (["--kind", "ranks", "--metric", "gpu"], 2, "are for --kind overlay"),
        (["--size", "10x10"], 2, "from 400 to 8000"),
        (["--size", "900x"], 2, "WIDTHxHEIGHT"),
        (["--legend", "top"], 2, "upper left"),
        (["--marks", "peaks,dips"], 2, "not 'dips'"),
        (["--move-text", "3"], 2, "two whole numbers"),
        (["--kind", "ranks"], 1, "two ranks or more"),
        (["-o", "missing/x.png"], 1, "cannot write 'missing/x.png'"),
    ],
)
def test_mistakes_are_explained(writer, options, status, reason):
    keeper = with_python('printf y >&0; cat >/dev/null; printf x >"/dev/fd/$7"')
    result = floodline("plot", record(writer, "x.flood", [50]), *options, env=keeper)
    assert result.returncode == status and reason in result.stderr
