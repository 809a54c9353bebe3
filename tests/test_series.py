"""The charts of a run: which there are, and that their values are true, served or stored."""

import base64
import json
import random
import re
import zlib
from bisect import bisect_left, bisect_right

import gpufl_logs
import pytest
from browser import report
from made_runs import SECOND, Host, Time, write
from serving import serving
from support import analyze, floodline

MS, MIB = SECOND // 1000, 1 << 20
TICK = 100 * MS


class Page:
    def __init__(self, path):
        self.text = path.read_text()
        found = re.findall(
            r'type="application/(\w+)" data-part="([^"]+)">(.*?)</script>', self.text
        )
        self.parts = {
            name: json.loads(body if kind == "json" else zlib.decompress(base64.b64decode(body)))
            for kind, name, body in found
        }
        self.run = self.parts["run"]
        self.charts = {chart["id"]: chart for chart in self.run["charts"]}

    def series(self, id):
        listed = [s for chart in self.charts.values() for s in chart["series"] if s["id"] == id]
        (stored,) = [s for s in self.parts[listed[0]["part"]]["series"] if s["id"] == id]
        return {"min": stored["last"], "max": stored["last"]} | stored

    def labels(self, chart):
        return [series["label"] for series in self.charts[chart]["series"]]


def page_of(tmp_path, *arguments):
    return Page(report(*arguments, to=tmp_path / "page.html"))


def at(series, seconds, key="last"):
    place = bisect_right(series["time_s"], seconds) - 1
    return series[key][place] if place >= 0 and seconds <= series["end_s"] else None


def known(values):
    return [value for value in values if value is not None]


def job_rows(host, values, **more):
    peak = 0
    for tick, memory in values:
        high = more.get("spikes", {}).get(tick, memory)
        peak = max(peak, high)
        row = {"memory": memory, "high": high, "peak": peak, "cpu": 2 * tick * TICK}
        host.add("row", host.job, tick * TICK, "job", **row)


@pytest.fixture(scope="module")
def long_run(writer, tmp_path_factory):
    """More samples than an overview keeps, a stall, and a process that seldom changes."""
    rng, ticks = random.Random(8), 70_000
    values = {tick: 500 * MIB + rng.randrange(1000) * 4096 for tick in range(ticks + 1)}
    values |= {12_345: 900 * MIB + 4096, 54_321: 7 * MIB}
    for tick in range(30_001, 31_000):
        del values[tick]
    host = Host("n0", end=ticks * TICK, interval=TICK)
    idle = host.process(1, start=Time(0))
    host.add("row", idle, 0, "process", rss=5 * MIB, own=4 * MIB)
    host.add("row", host.process(2), 0, "process", rss=MIB, own=MIB)
    job_rows(host, values.items())
    return write(writer, tmp_path_factory.mktemp("long") / "r", host), values


@pytest.fixture(scope="module")
def server(long_run):
    with serving("serve", long_run[0]) as started:
        yield started


def ask(server, ids, begin, end, points):
    return server.json(f"/api/series?ids={ids}&from={begin}&to={end}&points={points}")["series"]


def test_any_range_keeps_its_extremes_where_they_were(long_run, server):
    rng, values = random.Random(1), long_run[1]
    ticks = sorted(values)
    for _ in range(40):
        length = int(10 ** rng.uniform(0.5, 4.3))
        first = rng.choice([rng.randrange(30_000 - length), rng.randrange(31_000, 70_000 - length)])
        begin, end, points = first / 10 + 0.05, (first + length) / 10 + 0.05, rng.randint(1, 3000)
        (series,) = ask(server, "memory", begin, end, points)
        assert len(series["time_s"]) <= 2 * points
        assert series["time_s"] == sorted(set(series["time_s"]))
        assert series["time_s"][0] == pytest.approx(begin)
        inside = ticks[bisect_left(ticks, first) : bisect_right(ticks, first + length)]
        if length < points:
            assert series["last"] == [
                values[t] for t in inside if values[t] != values[t - 1] or t == first
            ]
        slack = (end - begin) / points
        for tick in (max(inside, key=values.get), min(inside, key=values.get)):
            near = [max(tick / 10 - back, series["time_s"][0]) for back in (0, slack)]
            assert any(at(series, t, "min") <= values[tick] <= at(series, t, "max") for t in near)
        around = [values.get(t) for t in range(first - 3, first + length + 3)]
        assert {*series["min"], *series["max"], *series["last"]} <= set(around)


@pytest.mark.parametrize("zoom", [(0, 7000, 500), (2990, 3110, 2000), (3040, 3105, 2000)])
def test_a_stall_is_a_gap_and_an_unchanged_value_is_not(server, zoom):
    total, idle, cores = ask(server, "memory,process.0.3.memory,cpu", *zoom)
    assert [at(series, 3050) for series in (total, idle, cores)] == [None] * 3
    assert (at(idle, 3104), at(cores, 3104)) == (4 * MIB, 2)
    assert at(total, 3104) > 0


def test_a_query_is_checked(server):
    assert "no series 'nope'" in server.json("/api/series?ids=cpu,nope", status=400)["error"]
    assert "at most" in server.json("/api/series?ids=" + "cpu," * 300, status=400)["error"]
    assert "no such heat map" in server.json("/api/heat", status=400)["error"]
    assert ask(server, "memory", 8000, 9000, 10)[0]["last"] == []
    assert max(known(ask(server, "memory", -1e6, 1e6, 1)[0]["max"])) == 900 * MIB + 4096
    assert "memory" in [series["id"] for series in server.json("/api/series")["series"]]


def test_a_small_page_keeps_one_sample_peaks_and_the_end_in_full(long_run, tmp_path):
    path, values = long_run
    page = page_of(tmp_path, path, "--max-size", "1M")
    series = page.series("memory")
    assert len(page.text.encode()) <= MIB and len(series["last"]) < len(values) / 2
    assert max(known(series["max"])) == at(series, 1234.5, "max") == 900 * MIB + 4096
    assert at(series, 5432.1, "min") == pytest.approx(7 * MIB, rel=1e-4)
    assert at(series, 3050) is None
    assert series["time_s"] == sorted(set(series["time_s"]))
    assert all(at(series, tick / 10) == values[tick] for tick in range(69_800, 70_000))


@pytest.fixture(scope="module")
def cluster(writer, tmp_path_factory):
    """Twelve ranks with a GPU each on three hosts. Rank 7 leaks, and rank 2 has brief workers."""
    hosts = [Host(f"n{n}", end=1000 * TICK, interval=TICK, limit=8000 * MIB) for n in range(3)]
    for n, host in enumerate(hosts):
        own = {}
        for rank in range(4 * n, 4 * n + 4):
            process = host.process(100 + rank, rank=rank, world_size=12, start=Time(0))
            device = host.track("device", host.host, uuid=f"GPU-{rank}", index=rank % 4)
            use = host.track("device_use", process, uuid=f"GPU-{rank}")
            loss = host.track("counter", process, name="loss")
            host.add("row", use, 0, "device_use", used=MIB)
            host.add("row", device, 0, "device", used=MIB, busy=rank, power=1500)
            host.add("row", loss, 0, "counter", value=-1 / (rank + 3))
            for tick in range(1001):
                size = (200 + rank + tick * (rank == 7)) * MIB
                own[tick] = own.get(tick, 0) + size
                row = {"rss": size, "anon": size, "own": size, "cpu_user": tick * TICK}
                host.add("row", process, tick * TICK, "process", **row)
        for tick in range(100, 400) if n == 0 else ():
            life = {"start": Time(tick * TICK), "end": Time(tick * TICK + MS), "exit_code": 0}
            worker = host.process(1000 + tick, ppid=102, rank=2, **life)
            host.add("row", worker, tick * TICK, "process", rss=50 * MIB, own=50 * MIB)
        job_rows(host, own.items(), spikes={500: own[500] + 2000 * MIB} if n != 1 else {})
    folder = tmp_path_factory.mktemp("cluster")
    return page_of(folder, write(writer, folder / "r", *hosts)), analyze(folder / "r")


def test_hosts_add_up_to_the_peak_of_the_verdict(cluster):
    page, verdict = cluster
    assert max(known(page.series("memory")["max"])) == verdict["memory"]["peak_bytes"]
    assert at(page.series("memory"), 10.05) == (12 * 200 + 66 + 100) * MIB
    assert max(page.series("host.0.memory")["max"]) == (806 + 2000) * MIB
    assert page.charts["memory.hosts"]["limits"][0]["value"] == 8000 * MIB
    assert at(page.series("cpu"), 50) == 6


def test_many_ranks_are_the_suspect_the_largest_and_a_band(cluster):
    page, _ = cluster
    lines = ["rank 2", "rank 7", "rank 9", "rank 10", "rank 11", "7 other ranks"]
    assert page.labels("memory.ranks") == lines
    band = page.series("memory.ranks.rest")
    assert (at(band, 50, "min"), at(band, 50, "max")) == (200 * MIB, 208 * MIB)
    assert max(page.series("rank.2.memory")["max"]) == 252 * MIB, "its workers never overlap"
    assert at(page.series("rank.0.memory"), 50) == 200 * MIB
    rows = page.parts["heat:memory"]["rows"]
    assert [row["rank"] for row in rows] == list(range(12))
    assert rows[7]["max"] == sorted(rows[7]["max"])
    assert rows[7]["max"][-1] == pytest.approx(1207 * MIB, rel=1e-3)
    assert at(page.series("counter.0.rest"), 1, "min") == pytest.approx(-1 / 3)


def test_a_finding_points_at_its_rank_and_opens_its_gpu(cluster):
    page, _ = cluster
    (leak,) = [finding for finding in page.run["findings"] if finding["kind"] == "leak"]
    assert (leak["chart"], leak["series"]) == ("memory.ranks", ["rank.7.memory"])
    assert 0 <= leak["from_s"] <= leak["evidence"]["since_s"] < leak["at_s"] <= leak["to_s"] <= 100
    uses = [chart for chart in page.charts.values() if chart["id"].startswith("gpu_use.")]
    assert [chart["section"] for chart in uses if not chart["folded"]] == ["n1, GPU 3"]
    assert len(uses) == 12 and page.series("gpu.7.power")["last"] == [1.5]
    assert not any(chart["kind"] in ("pcie", "host_cpu") for chart in page.charts.values())


def test_gpufl_has_every_gpu_on_one_clock_with_dots_and_gaps(tmp_path):
    def sample(time, used):
        host = {"cpu_pct": 12.5, "ram_used_mib": 100, "ram_total_mib": 1000}
        cards = [gpufl_logs.gpu(n, used + n, clk_sm=1900, pcie_rx_bw=10**9) for n in range(2)]
        return gpufl_logs.event("system_sample", time, host=host, devices=cards)

    events = [gpufl_logs.event("init", 0), *(sample(n * TICK, n) for n in range(1, 20))]
    for begin, stream, share in [(300, "1", 0.5), (250, "2", 0.25), (400, "1", 0.5)]:
        details = {"has_details": True, "occupancy": share, "stream_id": stream}
        events.append(gpufl_logs.kernel("k", begin * MS, begin * MS + 1000, **details))
    page = page_of(
        tmp_path, gpufl_logs.write(tmp_path / "a.log", [*events, sample(60 * SECOND, 5)])
    )
    used, dots = page.series("gpu.1.used"), page.series("gpu.0.occupancy")
    assert [at(used, time) for time in (0.05, 0.15, 30, 60)] == [None, 2 * MIB, None, 6 * MIB]
    assert (dots["time_s"], dots["last"]) == ([0.25, 0.3, 0.4], [25, 50, 50])
    ids = ("gpu.0.clock", "gpu.1.pcie_received", "host.0.cpu", "host.0.ram")
    assert [at(page.series(id), 1) for id in ids] == [1900, 10**9, 12.5, 100 * MIB]
    assert page.charts["host_ram"]["limits"][0]["value"] == 1000 * MIB
    assert "memory" not in page.charts


def test_the_verdict_can_be_read_without_scripts(writer, tmp_path):
    host = Host("n0", exit_code=3)
    thread = host.track("thread", host.process(1, root=1, exit_code=3, probed=1), tid=1)
    host.add("open", thread, "</noscript><b>&", 0, 0, 0, 0)
    write(writer, tmp_path / "r", host)
    assert floodline("report", "r", cwd=tmp_path).returncode == 0
    page = Page(tmp_path / "floodline-report.html")
    (text,) = re.findall(r"<noscript><pre>(.*?)</pre></noscript>", page.text, re.DOTALL)
    assert "exited with status 3" in text and "&#60;/noscript>&#60;b>&#38;" in text
    assert page.run["verdict"]["headline"] == "exited with status 3 after 10.0s"
    assert page.charts == {}


def test_one_sample_counts_in_the_total_of_a_long_run_on_several_hosts(writer, tmp_path):
    hosts = [Host(name, end=100_000 * SECOND, interval=TICK) for name in "ab"]
    for host, spike in zip(hosts, (900, 100), strict=True):
        sizes = {0: 100, 500_001: 100, 500_002: spike, 500_003: 100, 1_000_000: 100}
        job_rows(host, [(tick, size * MIB) for tick, size in sizes.items()])
    path = write(writer, tmp_path / "r", *hosts)
    assert analyze(path)["memory"]["peak_bytes"] == 1000 * MIB
    assert max(known(page_of(tmp_path, path).series("memory")["max"])) == 1000 * MIB


def test_one_spike_in_a_week_of_64_ranks_is_in_the_verdict_and_in_a_small_page(writer, tmp_path):
    rng, week, step = random.Random(7), 7 * 24 * 3600 * SECOND, 600 * SECOND
    spike = 9000 * MIB
    hosts = [Host(f"n{n}", end=week, interval=step) for n in range(8)]
    for n, host in enumerate(hosts):
        ranks = range(8 * n, 8 * n + 8)
        tracks = [host.process(100 + r, rank=r, world_size=64, start=Time(0)) for r in ranks]
        for time in range(0, week + 1, step):
            sizes = [
                spike if (r, time) == (43, 333 * step) else 500 * MIB + rng.randrange(MIB)
                for r in ranks
            ]
            for track, size in zip(tracks, sizes, strict=True):
                host.add("row", track, time, "process", rss=size, own=size)
            host.add("row", host.job, time, "job", memory=sum(sizes), high=sum(sizes))
    path = write(writer, "week.flood", *hosts)

    verdict = analyze(path)
    highest = max(verdict["processes"], key=lambda process: process["peak_own_bytes"])
    assert (highest["rank"], highest["peak_own_bytes"]) == (43, spike)
    page = page_of(tmp_path, path, "--max-size", "1M")
    assert len(page.text.encode()) <= MIB
    assert max(known(page.series("memory")["max"])) >= spike + 63 * 500 * MIB
