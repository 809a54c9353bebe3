"""The web page in Chromium: its verdict, time axis, charts and heat map."""

import re
import subprocess
from urllib.parse import parse_qsl, urlsplit

import pytest
from browser import report, settle
from made_runs import SECOND, Host, Time, write
from serving import serving
from support import FLOODLINE, MIB, floodline, python, wait_until

HOSTILE = "</script><img src=//x.invalid onerror=alert(1)><b>&amp;\u202e"
NODE = "<b>no\u202ede"
RANKS, LEAKER, SPIKER = 16, 5, 11
END, LEAK_FROM, SPIKE_AT, GAP = 600, 300, 150, (60, 100)
MEMORY = "[data-chart=memory]"

# For each column of a chart's time axis, the height of the highest pixel in the first colour.
TOPS = """(canvas) => {
  const style = getComputedStyle(canvas);
  const colour = parseInt(style.getPropertyValue("--series-0").slice(1), 16);
  const { data, width, height } = canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height);
  return Array.from({ length: width }, (_, x) => {
    for (let y = 0; y < height; y++) {
      const [r, g, b, a] = data.subarray(4 * (y * width + x));
      if (a === 255 && (r << 16 | g << 8 | b) === colour) return height - y;
    }
    return 0;
  });
}"""
MARGINS = (132, 76)


@pytest.fixture(scope="module")
def stored(writer, tmp_path_factory):
    """16 ranks of 100 MiB. One leaks, one has a spike of one sample, and the recorder stalls."""
    folder = tmp_path_factory.mktemp("page")
    command = f"python {HOSTILE}"
    host = Host(NODE, END * SECOND, interval=SECOND, limit=8192 * MIB, command=command)
    ended = {"start": Time(0), "end": Time(END * SECOND), "exit_code": 0}
    processes = [
        host.track("process", host.job, pid=100 + rank, rank=rank, command=command, **ended)
        for rank in range(RANKS)
    ]
    peak, before = 0, {}
    for second in [*range(GAP[0]), *range(GAP[1], END + 1)]:
        sizes = [100 * MIB] * RANKS
        sizes[LEAKER] += max(0, second - LEAK_FROM) * 4 * MIB
        sizes[SPIKER] += 4096 * MIB * (second == SPIKE_AT)
        for process, size in zip(processes, sizes, strict=True):
            if before.get(process) != size:
                host.add("row", process, second * SECOND, "process", rss=size, anon=size, own=size)
            before[process] = size
        total = sum(sizes)
        peak = max(peak, total)
        host.add("row", host.job, second * SECOND, "job", memory=total, high=total, peak=peak)
    return report(write(writer, folder / "job.flood", host), to=folder / "job.html")


def view(page):
    """What the address says, once the page has settled."""
    settle(page)
    return {key: float(value) for key, value in parse_qsl(urlsplit(page.url).fragment)}


def column(canvas, time):
    """The x of a time, while the whole run is in view."""
    return MARGINS[0] + time / END * (canvas.bounding_box()["width"] - sum(MARGINS))


def point(canvas, time, y=60):
    canvas.scroll_into_view_if_needed()
    settle(canvas.page)
    box = canvas.bounding_box()
    return box["x"] + column(canvas, time), box["y"] + y


def test_a_chart_shows_spike_gap_and_readings(visit, stored):
    page = visit(stored)
    canvas = page.locator(f"{MEMORY} canvas")

    def heights(begin, end):
        tops = canvas.evaluate(TOPS)
        return tops[round(column(canvas, begin)) : round(column(canvas, end))]

    level = max(heights(10, 50))
    assert min(heights(10, 50)) == level > 0
    assert max(heights(SPIKE_AT - 1, SPIKE_AT + 2)) > 2 * level
    assert max(heights(GAP[0] + 10, GAP[1] - 2)) == 0

    tooltip = page.get_by_role("tooltip")
    page.mouse.move(*point(canvas, SPIKE_AT))
    assert "5.56 GiB" in tooltip.inner_text()
    page.mouse.move(*point(canvas, 80))
    assert "No data" in tooltip.inner_text()

    entry = page.locator(MEMORY).get_by_role("button", name="total")
    entry.click()
    settle(page)
    assert entry.get_attribute("aria-pressed") == "false"
    assert max(heights(0, END)) == 0


def test_the_mouse_zooms_and_the_address_keeps_the_view(visit, stored):
    page = visit(stored, viewport={"width": 1280, "height": 700})
    canvas = page.locator(f"{MEMORY} canvas")
    page.mouse.click(*point(canvas, 250))
    assert view(page) == {"at": pytest.approx(250, abs=1)}

    page.mouse.move(*point(canvas, 200))
    page.mouse.down()
    page.mouse.move(*point(canvas, 400), steps=2)
    page.mouse.up()
    assert view(page) == pytest.approx({"from": 200, "to": 400, "at": 250}, abs=1)

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    wait_until(lambda: view(page)["from"] > 210)
    zoomed = view(page)
    assert zoomed["to"] > 300

    scrolled = page.evaluate("scrollY")
    page.mouse.wheel(0, 100)
    wait_until(lambda: page.evaluate("scrollY") > scrolled)
    assert view(page) == zoomed

    shown = page.locator("#range").inner_text()
    page.reload()
    assert view(page) == zoomed
    assert page.locator("#range").inner_text() == shown
    page.evaluate("location.hash = 'from=9e99&to=x&at=-'")
    page.locator("#range", has_text="The whole run").wait_for()


def test_the_keyboard_reaches_evidence_readings_and_ranks(visit, stored):
    page = visit(stored, color_scheme="dark")
    press = page.keyboard.press
    leak = page.locator(".finding", has_text=f"rank {LEAKER}").filter(has_text="Leak").first
    leak.focus()
    press("Enter")
    evidence = view(page)
    assert SPIKE_AT < evidence["from"] < LEAK_FROM + 60 and evidence["to"] == END
    assert page.locator("#highlight").is_visible()
    assert page.locator(".entry.stressed").all_inner_texts() == [f"rank {LEAKER}"]

    press("End")
    assert re.search(rf"rank {LEAKER}\s+1\.2\d GiB", page.locator("#spoken").inner_text())
    press("Escape")
    assert "at" not in view(page) and not page.locator("#highlight").is_visible()
    press("0")
    press("w")
    assert view(page) == pytest.approx({"from": 100, "to": 500})
    press("d")
    assert view(page) == pytest.approx({"from": 150, "to": 550})
    press("End")  # which is out of view
    assert re.search(rf"rank {LEAKER}\s+1\.2\d GiB", page.locator("#spoken").inner_text())

    page.get_by_role("img", name="Heat map").focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        press(key)
    opened = page.get_by_role("region", name=re.compile("^Rank 1\\b"))
    assert "rank 1 up to 100 MiB" in opened.locator("canvas").first.get_attribute("aria-label")
    opened.get_by_role("button", name="Close").click()
    assert not opened.is_visible()

    background = "getComputedStyle(document.body).backgroundColor"
    dark = page.evaluate(background)
    press("t")
    assert page.evaluate(background) != dark
    press("?")
    assert "Zoom in and out" in page.get_by_role("dialog").inner_text()


def test_a_narrow_dense_screen_shows_hostile_text_as_text(visit, stored):
    page = visit(stored, viewport={"width": 360, "height": 700}, device_scale_factor=2)
    heat = page.get_by_role("img", name="Heat map")
    heat.scroll_into_view_if_needed()
    settle(page)
    heat.click(position={"x": 150, "y": 6 + 14 * SPIKER + 7})
    opened = f"Rank {SPIKER} on <b>no\\u202ede"
    assert page.get_by_role("button", name=opened, exact=True).is_visible()
    assert heat.evaluate("(canvas) => canvas.width / canvas.clientWidth") == 2

    page.get_by_role("button", name="Details").first.click()
    assert "<img src" in page.locator("#title").inner_text()
    assert page.locator("img, b").count() == 0
    assert "\u202e" not in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def changing(visit, stored):
    """A served page that takes its run for live, and `change(document, edit)` for later answers."""

    def change(name, edit):
        def answer(route):
            document = route.fetch().json()
            edit(document)
            route.fulfill(json=document | {"live": True})

        page.route(re.compile(rf"/api/{name}\b"), answer)

    with serving("serve", stored.with_suffix(".flood")) as server:
        page = visit(server.url)
        change("run", lambda run: None)
        yield page, change
        page.unroute_all(behavior="ignoreErrors")
        page.close()


def test_what_was_chosen_outlasts_a_change_of_the_run(changing):
    page, change = changing
    page.keyboard.press("n")
    chosen = page.inner_text("[aria-current=true]")
    page.get_by_role("img", name="Heat map").click(position={"x": 300, "y": 10})

    def grow(run):
        run["findings"].insert(0, run["findings"][0] | {"kind": "novelty"})
        run["heat"].insert(0, {"id": "gpu_use", "title": "New map", "unit": "percent"})
        for chart in run["charts"]:
            for series in chart["series"]:
                series.update(peak=7 << 30, suspect=not series["suspect"])

    change("run", grow)
    page.locator(".finding", has_text="Novelty").wait_for()
    assert page.inner_text("[aria-current=true]") == chosen
    maps = page.get_by_label("What the heat map shows")
    assert maps.locator("option").all_inner_texts() == ["New map", "Memory by rank"]
    assert maps.input_value() == "memory"
    assert page.get_by_role("region", name="Rank 0 on").get_by_label("up to 7.00 GiB").count()

    colours = "(all) => all.map((one) => [one.nextSibling.textContent, one.style.color]).sort()"
    page.mouse.move(*point(page.locator(f"{MEMORY} canvas"), 500))
    drawn = page.locator("#tooltip .swatch").evaluate_all(colours)
    assert drawn == page.locator(f"{MEMORY} [data-series] .swatch").evaluate_all(colours)


def test_the_heat_map_shows_a_gap_narrower_than_a_cell_and_the_peak_beside_it(changing):
    page, change = changing

    def one_row(heat):
        heat["rows"] = [heat["rows"][0] | {"max": [1] * 2001 + [None, 9] + [1] * 2000}]

    change("heat", one_row)
    page.reload()
    heat = page.get_by_role("img", name="Heat map")
    heat.scroll_into_view_if_needed()
    settle(page)
    middle = round(column(heat, END / 2))
    read = "(canvas, x) => [...canvas.getContext('2d').getImageData(x - 4, 12, 8, 1).data]"
    reds = heat.evaluate(read, middle)[::4]
    plain = reds[0]
    assert any(0 < red < plain - 100 for red in reds), reds
    assert any(red == 0 or red > plain for red in reds), reds  # nothing, or the grid


def test_a_silent_server_is_not_taken_for_a_live_one(changing):
    page, _ = changing
    page.evaluate("() => { AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 50); }")
    page.route("**/api/run", lambda route: None)
    assert "does not answer" in page.locator("#gone:visible").inner_text()


def test_lines_printed_while_one_reads_earlier_ones_are_not_lost(changing):
    page, change = changing
    said = {"time_s": 1, "host": None, "rank": None, "stream": "stdout"}
    lines = [said | {"text": "wide " * 99}] * 99
    change("output", lambda output: output.update(lines=lines, count=len(lines)))
    page.reload()
    output = page.get_by_role("listbox", name="Output")
    output.press("Home")
    output.press("ArrowRight")
    wait_until(lambda: output.evaluate("(list) => list.scrollLeft"))

    lines.append(said | {"text": "Traceback"})
    change("run", lambda run: run.update(title="grown"))
    page.get_by_role("button", name="Later lines").wait_for()
    output.press("End")
    output.get_by_text("Traceback").wait_for()


GROWS_ON_A_LINE = """
import sys
print("ready", flush=True)
sys.stdin.readline()
held = b"x" * (300 << 20)
sys.stdin.readline()
"""


def test_a_served_page_follows_the_run_and_outlives_its_server(visit):
    pipe = subprocess.PIPE
    record = [FLOODLINE, "run", "-o", "job.flood", "--", *python(GROWS_ON_A_LINE)]
    with subprocess.Popen(record, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as job:
        job.stdout.readline()
        wait_until(lambda: floodline("show").returncode == 0)
        with serving("serve", "job.flood", "--token", "a+b") as server:
            page = visit(f"{server.url}?token=a+b")
            assert not page.context.cookies()
            assert page.locator(".badge").inner_text() == "Live"
            print(file=job.stdin, flush=True)
            page.locator(MEMORY).get_by_label(re.compile(r"up to 3\d\d MiB")).wait_for()
            job.stdin.close()
            page.get_by_role("heading", name="Exited").wait_for()
            with page.expect_request(re.compile(r"api/series.*from=(?!0&)")):
                page.keyboard.press("w")
            settle(page)
    page.keyboard.press("0")
    page.get_by_role("alert").wait_for()
    settle(page)
    assert max(page.locator(f"{MEMORY} canvas").evaluate(TOPS)) > 50
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]
