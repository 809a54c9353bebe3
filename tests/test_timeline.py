"""The documents `spans`, `marks`, `stacks` and `output`, and what the page makes of them."""

import random
import signal

import gpufl_logs
import pytest
from browser import report, settle
from made_runs import FREE, SECOND, Host, Time, write
from serving import serving

MS, US = SECOND // 1000, SECOND // 10**6
HOSTILE = "<img src=x onerror=alert(1)>"
PERIODIC, DUMP, CRASH = range(3)
LINES = 3000
STEPS, STEP = 140_000, MS  # three spans each: more than a view keeps one by one


def rank_of(host, rank, **attrs):
    process = host.process(100 + rank, rank=rank, start=Time(0), **attrs)
    return process, host.track("thread", process, tid=100 + rank)


@pytest.fixture(scope="module")
def small(writer, tmp_path_factory):
    """Rank 0 crashes inside a scope, and rank 1 has scopes that overlap."""
    host = Host("n0", exit_code=1)
    process, thread = rank_of(host, 0, root=1, end=Time(9 * SECOND), signal=int(signal.SIGSEGV))
    host.add("span", thread, HOSTILE, 2 * SECOND, SECOND, 1, 0, error="bad batch")
    host.add("span", thread, "step", SECOND, 3 * SECOND, 0, 0, retained=3 << 20, **{"meta.n": 7})
    host.add("open", thread, "save", 6 * SECOND, 0, 0, 0)
    for i in range(500):
        host.add("mark", thread, i * MS, "mark", text=f"tick {i}")
        host.add("sample", process, i * 10 * MS, "work", "train.py", 5, 100, MS, 1, PERIODIC)
    host.add("mark", host.job, 250 * MS, "alert", kind="warning", text=HOSTILE)
    host.add("mark", process, 8 * SECOND, "crash", signal=int(signal.SIGSEGV), tid=100)
    host.add("sample", process, 8 * SECOND, "save", "train.py", 42, 100, 0, 1, CRASH)
    _, other = rank_of(host, 1)
    for begin in (1, 2, 5):
        host.add("span", other, f"fetch {begin}", begin * SECOND, 2 * SECOND, 0, FREE)
    consoles = [host.track("console", host.job, name="stdout", rank=rank) for rank in (0, 1)]
    errors = host.track("console", host.job, name="stderr", rank=0)
    for i in range(LINES):
        host.add("line", consoles[i % 2], i * MS, f"line {i}")
    host.add("line", errors, 7 * SECOND, f"\x1b[31mLoss is NaN\x1b[0m {HOSTILE}")
    return write(writer, tmp_path_factory.mktemp("small") / "run.flood", host)


@pytest.fixture(scope="module")
def large(writer, tmp_path_factory):
    """The recording, and each span of its steps as (begin, duration, name)."""
    rng = random.Random(8)
    host = Host("n0", end=STEPS * STEP + SECOND)
    _, thread = rank_of(host, 0, root=1)
    spans = []
    for step in range(STEPS):
        begin = step * STEP
        for name, most in (("data", 100), ("forward", 600), ("update", 100)):
            duration = rng.randrange(most // 2, most) * US
            spans.append((begin, duration, name))
            begin += duration
    host.lines += [f"span\t{thread}\t{name}\t{at}\t{took}\t1\t0\n" for at, took, name in spans]
    host.add("span", thread, "epoch", 0, STEPS * STEP, 0, 0)
    other = Host("n1", end=host.end)  # another thread may read it
    other.add("span", rank_of(other, 1, root=1)[1], "wait", 0, SECOND, 0, 0, error="late")
    return write(writer, tmp_path_factory.mktemp("large") / "run.flood", host, other), spans


@pytest.fixture(scope="module")
def server(small):
    with serving("serve", small) as started:
        yield started


@pytest.fixture(scope="module")
def large_server(large):
    with serving("serve", large[0]) as started:
        yield started


def test_spans_say_whose_they_are_and_what_is_still_open(server):
    spans = {span["name"]: span for span in server.json("/api/spans")["spans"]}
    assert spans["step"]["attributes"] == {"retained": 3 << 20, "meta.n": 7}
    assert [spans["step"][key] for key in ("begin_s", "duration_s", "rank", "pid")] == [
        1,
        3,
        0,
        100,
    ]
    assert (spans[HOSTILE]["depth"], spans[HOSTILE]["attributes"]) == (1, {"error": "bad batch"})
    assert (spans["save"]["open"], spans["save"]["duration_s"]) == (True, 3)
    assert [spans[f"fetch {begin}"]["depth"] for begin in (1, 2, 5)] == [0, 1, 0]
    chosen = server.json("/api/spans?from=4.5&to=5.5&ids=rank:1")["spans"]
    assert [span["name"] for span in chosen] == ["fetch 5"]
    assert "'rank1'" in server.json("/api/spans?ids=rank1", status=400)["error"]


def test_any_narrow_range_has_exactly_its_spans_and_the_long_one(large, large_server):
    rng = random.Random(1)
    for _ in range(8):
        first = rng.randrange(2000, STEPS - 60)
        begin, end = first * STEP + rng.randrange(STEP), (first + rng.randrange(1, 50)) * STEP + 1
        end = max(end, begin + 1)
        answer = large_server.json(f"/api/spans?from={begin / SECOND:.9f}&to={end / SECOND:.9f}")
        got = [
            (round(span["begin_s"] * SECOND), round(span["duration_s"] * SECOND), span["name"])
            for span in answer["spans"]
        ]
        near = large[1][3 * first - 3 : 3 * first + 180]
        wanted = [span for span in near if span[0] <= end and span[0] + span[1] >= begin]
        assert got == [(0, STEPS * STEP, "epoch"), *wanted]


@pytest.mark.parametrize("limit", [10, 300, 5000])
def test_merging_loses_no_span_and_no_time(large, large_server, limit):
    epoch, *blocks, wait = large_server.json(f"/api/spans?limit={limit}")["spans"]
    assert (wait["name"], wait["rank"], wait["attributes"]) == ("wait", 1, {"error": "late"})
    assert (epoch["name"], epoch["count"]) == ("epoch", 1)
    assert limit // 5 <= len(blocks) < limit
    assert sum(block["count"] for block in blocks) == len(large[1])
    busy = sum(block.get("busy_s", block["duration_s"]) for block in blocks)
    assert round(busy * SECOND) == sum(span[1] for span in large[1])
    assert {block["name"] for block in blocks if block["count"] > 9} == {"forward"}


def test_time_with_only_totals_is_not_passed_off_as_idle(writer, tmp_path):
    host = Host("n0", end=1000 * SECOND, max_size=1 << 16)
    process, thread = rank_of(host, 0, root=1)
    rng = random.Random(2)
    for time in range(0, host.end, 100 * MS):
        host.add("span", thread, "step", time, rng.randrange(90 * MS), 0, 0)
        host.add("row", process, time, "process", rss=rng.randrange(1 << 30))
    host.add("open", thread, "save", host.end - MS, 0, 0, 0)
    with serving("serve", write(writer, tmp_path / "thin.flood", host)) as server:
        answer = server.json("/api/spans")
    ((thinned,),) = [lane["totals_only"] for lane in answer["lanes"]]
    assert thinned["from_s"] == 0 < thinned["to_s"] < answer["spans"][0]["begin_s"] + 5
    assert answer["only_in_totals"] == 10_001 - sum(span["count"] for span in answer["spans"]) > 0


def test_a_flood_of_marks_hides_no_other_kind(server):
    marks = server.json("/api/marks?limit=20")["marks"]
    assert len(marks) <= 20
    assert sum(mark["count"] for mark in marks if mark["kind"] == "mark") == 500
    assert [(mark["kind"], mark["text"]) for mark in marks if mark["kind"] != "mark"] == [
        ("alert", HOSTILE),
        ("crash", "crashed with SIGSEGV"),
        ("killed", "ended by SIGSEGV"),
    ]


def test_stacks_keep_crashes_and_the_latest_samples(server):
    answer = server.json("/api/stacks?limit=10")
    crash, *samples = answer["samples"]
    assert answer["stacks"][crash["stack"]]["place"] == "train.py:42 in save"
    assert [sample["time_s"] for sample in samples] == [i / 100 for i in range(490, 500)]
    assert answer["periodic_from_s"] == 4.9


def test_output_is_searched_and_paged(server):
    def texts(query):
        answer = server.json(f"/api/output?{query}")
        return answer["count"], answer["before"], [line["text"] for line in answer["lines"]]

    assert texts("q=LINE%20299&ids=rank:1&limit=2") == (6, 4, ["line 2997", "line 2999"])
    assert texts("at=1&limit=4") == (LINES + 1, 998, [f"line {i}" for i in range(998, 1002)])
    assert texts("ids=stderr")[:2] == (1, 0)
    assert server.json("/api/output?ids=rank:1")["note"] is None
    assert sum(each["count"] for each in server.json("/api/output")["stretches"]) == LINES + 1


def test_output_without_ranks_says_why_a_rank_has_none(writer, tmp_path):
    host = Host("n0")
    rank_of(host, 0), rank_of(host, 1)
    host.add("line", host.track("console", host.job, name="stdout"), SECOND, "step 1")
    with serving("serve", write(writer, tmp_path / "run.flood", host)) as server:
        answer = server.json("/api/output?ids=rank:1")
    assert (answer["count"], answer["without_rank"]) == (0, 1)
    assert "no rank" in answer["note"]


def point(page, row, time, whole=(0, 10), depth=None):
    """Moves the mouse to a time on the row with this label, or to a depth of its lane."""
    canvas = page.locator(f'canvas[aria-label$="{row}"]').first
    canvas.scroll_into_view_if_needed()
    settle(page)
    box = canvas.bounding_box()
    left, right = 132, box["width"] - 76
    x = left + (time - whole[0]) / (whole[1] - whole[0]) * (right - left)
    at = box["x"] + x, box["y"] + (12 if depth is None else 34 + 18 * depth)
    page.mouse.move(*at)
    return at


def tip(page):
    return " ".join(page.inner_text("#tooltip").split())


@pytest.mark.parametrize("served", [False, True])
def test_the_page_shows_spans_marks_and_output(small, server, visit, tmp_path, served):
    page = visit(server.url if served else report(small, to=tmp_path / "page.html"))
    point(page, "main thread", 2.5, depth=1)
    assert HOSTILE in tip(page)
    assert "Error bad batch" in tip(page)
    point(page, "main thread", 7, depth=0)
    assert "save Open for 3.00 s" in tip(page)

    page.mouse.click(*point(page, "Alerts and endings", 8))
    assert "train.py:42" in page.inner_text("#popup .blamed")
    page.keyboard.press("Escape")

    output = page.get_by_role("listbox", name="Output")
    assert output.get_by_role("option").count() < 100
    page.get_by_label("Search the output").fill("nan")
    settle(page)
    assert output.get_by_role("option").inner_text().endswith(f"Loss is NaN {HOSTILE}")
    output.get_by_role("option").click()
    assert page.url.endswith("at=7")
    assert page.locator("img").count() == 0

    at = point(page, "main thread", 1.5, depth=0)
    assert "Memory retained +3.00 MiB n 7" in tip(page)
    page.mouse.dblclick(*at)
    settle(page)
    assert "from=0.7&to=4.3" in page.url
    page.keyboard.press("ArrowDown")
    assert "bad batch" in tip(page)


def test_a_page_without_room_for_all_has_the_end_and_says_so(large, large_server, visit, tmp_path):
    page = visit(report(large[0], to=tmp_path / "page.html"))

    def hover(page, step):
        begin, duration, _ = large[1][3 * step + 1]
        view = (begin - 10 * STEP) / SECOND, (begin + 10 * STEP) / SECOND
        page.evaluate(f"location.hash = 'from={view[0]}&to={view[1]}'")
        point(page, "main thread", (begin + duration / 2) / SECOND, view, depth=1)
        return tip(page), f"forward Duration {duration // US} µs"

    shown, exact = hover(page, STEPS - 20)
    assert shown.startswith(exact)
    assert "no finer detail" in hover(page, 5000)[0]
    shown, exact = hover(visit(large_server.url), 5000)
    assert shown.startswith(exact)


def test_kernels_have_their_shape(tmp_path):
    shape = {"grid": "(4,1,1)", "block": "(256,1,1)", "occupancy": 0.5, "has_details": True}
    events = [
        gpufl_logs.event("init", 0),
        gpufl_logs.kernel("gemm", MS, 3 * MS, stream_id="7", user_scope="step", **shape),
    ]
    gpufl_logs.write(tmp_path / "job.device.0.log", events)
    with serving("serve", tmp_path) as server:
        (kernel,) = [s for s in server.json("/api/spans")["spans"] if s["kind"] == "kernel"]
    assert (kernel["name"], kernel["duration_s"]) == ("gemm", 0.002)
    wanted = {"grid": "4 x 1 x 1", "block": "256 x 1 x 1", "occupancy": 0.5, "scope": "step"}
    assert wanted.items() <= kernel["attributes"].items()
