"""The documents `heap`, `profile` and `tables`, and the blocks of the page that show them."""

import random
import re
from collections import Counter

import pytest
from browser import report, settle, stored_part
from made_ranks import LOCKED, PERIODIC, RUNNING, Cluster, line
from made_runs import FREE, SECOND, Host, Time, write
from serving import serving
from support import floodline

MIB = 1 << 20
MALLOC, ARENA, DEVICE = 0, 4, 5
END = 128 * SECOND  # so that a page's slots are whole seconds
TORCH = "/v/lib/python3.12/site-packages/torch/nn.py"
MARKUP = "<img src=x onerror=alert(1)></script>"
MAIN, LOAD, STEP = ("main", "/me/train.py", 9), ("load", "/me/data.py", 4), ("step", "/me/a.py", 7)
CALL, CONV = ("call", TORCH, 1), ("conv", TORCH, 2)


def new_process(host, pid, rank, end=END):
    return host.process(pid, rank=rank, start=Time(0), end=Time(end), exit_code=0)


def hold(host, track, second, frame, size, kind=MALLOC):
    host.add("site", track, int(second * SECOND), *frame, size, 1, kind)


def sample(host, track, pid, second, state, *stack, weight=SECOND):
    """The stack is outermost first."""
    callers = [word for frame in stack[-2::-1] for word in frame]
    host.add("sample", track, second * SECOND, *stack[-1], pid, weight, state, PERIODIC, *callers)


@pytest.fixture(scope="module")
def job(writer, tmp_path_factory):
    """Rank 0 loads for 28 s, then steps; its heap spikes at 50 s. Rank 1 waits, and ends early."""
    host = Host("node", end=END)
    first, second = new_process(host, 10, 0), new_process(host, 11, 1, end=80 * SECOND)
    for time, memory in [(1, 100), (50.25, 900), (50.5, 300), (128, 300)]:
        host.add("row", host.job, int(time * SECOND), "job", memory=memory * MIB, high=memory * MIB)
    for track, size in [(first, 800), (second, 90)]:
        host.add("row", track, SECOND, "process", rss=size * MIB, hwm=size * MIB)
    hold(host, first, 1, LOAD, 100 * MIB)
    hold(host, first, 1, CALL, 7 * MIB, ARENA)
    hold(host, second, 2, (MARKUP, MARKUP, 3), 50 * MIB)
    hold(host, first, 50.25, STEP, 600 * MIB)
    hold(host, first, 50.5, STEP, 20 * MIB)
    hold(host, host.track("allocator", first, ordinal=0), 60, CONV, 2048 * MIB, DEVICE)
    for time in range(1, 129):
        stack = (MAIN, LOAD) if time <= 28 else (MAIN, CALL, STEP, CALL, CONV)
        sample(host, first, 10, time, RUNNING, *stack)
        sample(host, first, 99, time, LOCKED, CALL)  # a library's idle helper
    sample(host, second, 11, 40, LOCKED, MAIN, weight=40 * SECOND)
    thread = host.track("thread", first, tid=10)
    for begin in range(0, 100, 10):
        host.add("span", thread, "forward", (begin + 1) * SECOND, 3 * SECOND, 2, 0)
        host.add("span", thread, "step", begin * SECOND, 5 * SECOND, 1, 0)
    host.add("span", thread, MARKUP, 2 * SECOND, SECOND, 0, FREE, retained=MIB)
    host.add("open", thread, "train", 0, 0, 0, 0)
    stream = host.track("stream", first, stream=7)
    for number in range(1, 31):
        host.add("work", stream, number * SECOND, f"kernel_{number}", 0, number * 1000, 0, 10)
    return write(writer, tmp_path_factory.mktemp("flames") / "job.flood", host)


@pytest.fixture(scope="module")
def server(job):
    with serving("serve", job) as started:
        yield started


@pytest.fixture(scope="module")
def stored(job):
    return report(job, to=job.with_suffix(".html"))


def stacks(answer, measure, owner=None, slot=None):
    """Amounts by the names of their calls, as in "main;load"."""
    callers, frames, amounts = answer["calls"]["caller"], answer["calls"]["frame"], Counter()
    for graph in answer["graphs"]:
        if (graph["measure"], graph.get("slot")) != (measure, slot):
            continue
        if owner not in (None, graph["owner"]):
            continue
        assert sum(graph["amounts"]) == pytest.approx(graph["total"])
        for call, amount in zip(graph["calls"], graph["amounts"], strict=True):
            names = []
            while call:
                names.insert(0, answer["frames"][frames[call]]["name"])
                call = callers[call]
            amounts[";".join(names)] += amount
    return amounts


@pytest.mark.parametrize(
    ("query", "host", "gpu"),
    [
        ("", {"load": 100, "step": 600, MARKUP: 50}, {"conv": 2048}),
        ("at=0.5", {}, {}),
        ("at=55", {"load": 100, "step": 20, MARKUP: 50}, {}),
        ("at=90", {"load": 100, "step": 20}, {"conv": 2048}),
        ("ids=rank:1", {MARKUP: 50}, {}),
        ("ids=pid:10&at=2", {"load": 100}, {}),
    ],
)
def test_heap_at_a_moment(server, query, host, gpu):
    answer = server.json(f"/api/heap?{query}")
    assert stacks(answer, "host") == {name: size * MIB for name, size in host.items()}
    assert stacks(answer, "gpu") == {name: size * MIB for name, size in gpu.items()}


@pytest.mark.parametrize("owner", ["rank:2", "rank:", "pid:1", "pid:100", "pid:10@1", "p", "x"])
def test_unknown_owner_is_refused(server, owner):
    assert "rank:3" in server.json(f"/api/heap?ids={owner}", status=400)["error"]


def test_time_of_a_range(server):
    answer = server.json("/api/profile?from=20.5&to=30")
    running = {"main;load": 7.5, "main;call;step;call;conv": 2}
    assert stacks(answer, "cpu") == running
    assert stacks(answer, "wall") == running | {"main": 9.5}
    assert stacks(answer, "scopes") == {"train": 5, "train;step": 1.5, "train;step;forward": 3}
    users = {frame["name"]: frame["users"] for frame in answer["frames"]}
    assert (users["load"], users["conv"]) == (True, False)


def test_overlapping_scopes_are_not_nested(server):
    assert stacks(server.json("/api/profile"), "scopes")[MARKUP] == 1


def test_stored_slots_agree_with_the_server(server, stored):
    heap, profile = stored_part(stored, "heap"), stored_part(stored, "profile")
    changed = [g["slot"] for g in heap["graphs"] if g["owner"] == "job" and "slot" in g]
    assert changed == [1, 2, 51, 81, 60]  # the last is the GPU's
    for slot in changed[:-1]:
        served = server.json(f"/api/heap?at={heap['edges_s'][slot]}")
        assert stacks(heap, "host", "job", slot) == stacks(served, "host")
    for measure in profile["measures"]:
        parts = (stacks(profile, measure, "job", slot) for slot in range(1, 129))
        assert sum(parts, Counter()) == stacks(server.json("/api/profile"), measure)


def test_pruning_keeps_the_total_the_largest_and_the_users(writer, tmp_path):
    rng, host, truth = random.Random(8), Host("node", end=4000 * SECOND), Counter()
    track = new_process(host, 10, 0, end=4000 * SECOND)
    for time in range(1, 4000):
        stack = [(f"f{int(rng.expovariate(0.3))}", TORCH, 1) for _ in range(rng.randint(1, 4))]
        stack = [CALL, STEP] if time % 800 == 0 else stack
        sample(host, track, 10, time, RUNNING, *stack)
        truth[";".join(frame[0] for frame in stack)] += 1
    with serving("serve", write(writer, tmp_path / "wide.flood", host)) as server:
        assert stacks(server.json("/api/profile?limit=50000"), "wall") == truth
        pruned = stacks(server.json("/api/profile?limit=60"), "wall")

    def total(amounts, path):
        return sum(n for name, n in amounts.items() if f"{name};".startswith(f"{path};"))

    assert len(truth) > 1000
    assert 40 < len(pruned) <= 80
    assert sum(pruned.values()) == 3999
    assert pruned["call;step"] == 4
    for path in [*pruned, "f0", "f0;f0", "f1;f1"]:
        assert not path or total(pruned, path) == total(truth, path)


def test_tables(server):
    tables = {table["id"]: table for table in server.json("/api/tables?limit=20")["tables"]}
    assert list(tables) == ["hot_paths", "kernels", "lines", "processes"]
    kernels, hottest = tables["kernels"], tables["lines"]["rows"][0]
    assert (len(kernels["rows"]), kernels["left_out"]) == (20, 10)
    assert kernels["rows"][0]["name"] == "kernel_30"
    assert kernels["rows"][0]["percent"] == round(100 * 30 / 465, 2)
    assert (hottest["place"], hottest["total_s"]) == ("/me/a.py:7", 100)
    for table in tables.values():
        assert {column["key"] for column in table["columns"]} <= set(table["rows"][0])


def test_a_run_without_data_has_no_blocks(writer, tmp_path, visit):
    page = report(write(writer, tmp_path / "bare.flood", Host("node")), to=tmp_path / "bare.html")
    assert visit(page).locator("[data-flame], [data-table]").count() == 0


def test_a_selection_applies(job, tmp_path):
    page = report(job, "--rank", "1", to=tmp_path / "rank.html")
    assert stacks(stored_part(page, "profile"), "wall", "job") == {"main": 40}
    folded = floodline("export", job, "--format", "folded", "--metric", "time", "--rank", "1")
    assert folded.stdout.endswith(" 40000\n")


def caption(page, name):
    settle(page)
    return page.inner_text(f"[data-flame={name}] .caption")


def go(page, address):
    page.evaluate(
        """(hash) => new Promise((done) => {
          addEventListener("hashchange", () => done(), { once: true });
          location.hash = hash;
        })""",
        address,
    )


@pytest.mark.parametrize("source", ["stored", "server"])
def test_graphs_follow_the_timeline(request, visit, source):
    given = request.getfixturevalue(source)
    page = visit(given if source == "stored" else given.url)
    assert re.match(r"About 750 MiB live at the peak, 50\.\ds.*estimate", caption(page, "heap"))
    assert caption(page, "profile").startswith("About 2m48s running or waiting")
    go(page, "from=10&to=20&at=15.99")
    moment = "15.000s: of the moments in this page" if source == "stored" else "15.990s"
    assert caption(page, "heap").startswith(f"About 150 MiB live at {moment}")
    assert re.match(r"About 20.0 s .* from 10.000s to 20.000s", caption(page, "profile"))
    page.select_option("[data-tools=heap] select", "rank:1")
    assert caption(page, "heap").startswith("About 50.0 MiB")
    page.hover("[data-flame=heap] canvas", position={"x": 50, "y": 30})
    assert f"{MARKUP}:3" in page.inner_text("#tooltip")
    page.click("[data-tools=heap] >> text=GPU")
    assert caption(page, "heap").startswith("Nothing live on GPUs")
    assert page.locator("img").count() == 0


def test_zoom_fold_search_and_keys(stored, visit):
    page = visit(stored)
    canvas, tools = (
        page.locator("[data-flame=profile] canvas"),
        page.locator("[data-tools=profile]"),
    )
    crumbs = page.locator("[data-flame=profile] .crumbs button")

    def point_at(row):
        canvas.hover(position={"x": 30, "y": 20 * row + 10})
        return page.inner_text("#tooltip")

    assert "/me/a.py:7" in point_at(2)
    assert point_at(3).startswith("torch · call")
    canvas.click(position={"x": 30, "y": 70})
    assert crumbs.all_inner_texts() == ["all", "main · train.py:9", "step · a.py:7", "torch · call"]
    assert f"{TORCH}:2" in point_at(2)
    crumbs.first.click()
    assert crumbs.count() == 0
    tools.get_by_role("searchbox").fill("NN.py")
    assert tools.get_by_role("status").inner_text() == "1m40s (59.5%) found"
    tools.get_by_text("Fold libraries").click()
    assert f"{TORCH}:1" in point_at(2)
    for key in ["ArrowDown", "ArrowDown", "ArrowRight", "Enter"]:
        canvas.press(key)
    assert crumbs.last.inner_text() == "load · data.py:4"
    assert "28.0 s" in page.text_content("#spoken")
    canvas.press("Escape")
    assert crumbs.count() == 0


def test_tables_sort_filter_and_grow(stored, visit):
    page = visit(stored)
    kernels, paths = page.locator("[data-table=kernels]"), page.locator("[data-table=hot_paths]")
    names = kernels.locator("td:first-child")
    assert names.all_inner_texts() == [f"kernel_{number}" for number in range(30, 20, -1)]
    kernels.get_by_role("button", name="Kernel").press("Enter")
    assert kernels.locator("th[aria-sort=ascending]").inner_text() == "Kernel"
    kernels.get_by_text("Show 20 more").click()
    assert names.all_inner_texts() == [f"kernel_{number}" for number in range(1, 31)]
    kernels.get_by_role("searchbox").fill("L_3")
    assert names.all_inner_texts() == ["kernel_3", "kernel_30"]
    for order in ["descending", "ascending"]:  # the only known value stays first
        paths.get_by_role("button", name="Retained").click()
        assert paths.locator(f"th[aria-sort={order}]").inner_text() == "Retained"
        assert paths.locator("td").first.inner_text() == MARKUP


def test_a_blamed_line_is_flagged_however_small(writer, tmp_path, visit):
    cluster = Cluster(hosts=1, each=2)
    cluster[1].seen(SECOND, RUNNING, line(42), MAIN, reason=PERIODIC, weight=SECOND // 1000)
    cluster[0].seen(90 * SECOND, RUNNING, LOAD, MAIN, reason=PERIODIC, weight=90 * SECOND)
    cluster[1].raises(95 * SECOND, ("ValueError", "bad"), at=42)
    cluster.write(writer, tmp_path / "a.flood")
    page = visit(report(cluster.path, to=tmp_path / "a.html"))
    assert page.locator("[data-tools=profile] option").all_inner_texts()[1] == "⚑ rank 1"
    page.click("[data-tools=profile] >> text=Blamed line")
    page.hover("[data-flame=profile] canvas", position={"x": 30, "y": 10})
    assert re.search(r"train.py:42.*1.00 ms.*Blamed for\scrash", page.inner_text("#tooltip"), re.S)


def test_a_sum_of_only_some_passes_is_marked(writer, tmp_path, visit):
    host = Host("n0")
    thread = host.track("thread", host.process(7, start=Time(0)), tid=7)
    host.add("span", thread, "step", 0, SECOND, 0, 0, retained=3 << 20)
    host.add("span", thread, "step", 2 * SECOND, SECOND, 0, 0)
    page = visit(report(write(writer, "run.flood", host), to=tmp_path / "page.html"))
    shown = page.inner_text("#blocks")
    assert "3.00 MiB*" in shown and "* Of only those passes" in shown
