"""/metrics, and the rules and dashboard of examples/prometheus, against the real Prometheus."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest
from gpu_machine import Machine
from made_runs import SECOND, Host, Time, write
from serving import serving
from support import FLOODLINE, MIB, ROOT, floodline, python, succeed, wait_until

EXAMPLES = ROOT / "examples" / "prometheus"
GIB = 1 << 30
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def tool(name):
    found = shutil.which(name, path=ROOT / "build/prometheus/usr/bin") or shutil.which(name)
    return found or pytest.skip(f"needs {name}, from Debian's package prometheus")


def get(url):
    with DIRECT.open(url, timeout=60) as answer:
        return answer.read().decode()


@contextlib.contextmanager
def started(argv, **options):
    with subprocess.Popen(list(map(str, argv)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def metrics(server):
    """{series: value}, of text that promtool accepts without a remark."""
    text = get(f"http://127.0.0.1:{server.port}/metrics")
    assert succeed([tool("promtool"), "check", "metrics"], input=text) == ""
    pairs = [line.rsplit(" ", 1) for line in text.split("\n") if line and line[0] != "#"]
    found = {series.removeprefix("floodline_"): float(value) for series, value in pairs}
    assert len(found) == len(pairs), "a series appears twice"
    return found


def test_the_rules_and_the_configuration():
    succeed([tool("promtool"), "check", "config", EXAMPLES / "prometheus.yml"])
    succeed([tool("promtool"), "test", "rules", EXAMPLES / "alerts_test.yml"])


def test_figures_are_in_base_units_and_labels_are_safe(writer):
    host = Host('n"1\\\udcff\x1b', limit=4 * GIB, limit_source="cgroup", command="a\rb" * 500)
    host.add("row", host.job, 9 * SECOND, "job", memory=GIB, high=GIB, peak=2 * GIB, cpu=3 * SECOND)
    gpu = host.track("device", host.host, uuid="GPU-1", index=3, total=8 * GIB)
    host.add("row", gpu, 9 * SECOND, "device", used=0, busy=25, power=1500, core_clock=1200)
    for pid in 7, 8:
        process = host.process(pid, rank=0, end=Time(10 * SECOND), exit_code=0)
        host.add("row", process, SECOND, "process", rss=9 * MIB, own=5 * MIB)
        allocator = host.track("allocator", process, uuid="GPU-1")
        host.add("row", allocator, SECOND, "allocator", allocated=MIB, reserved=2 * MIB)
    thread = host.track("thread", process, tid=8)
    # The first four are alike once they are valid and short.
    names = ["x\udcfe", "x\udcff", "y" * 210 + "a", "y" * 210 + "b", *range(300)]
    for at, name in enumerate(names):
        host.add("span", thread, name, at * 20_000_000, 10_000_000 - at, 0, 0)
    with serving("serve", write(writer, "job.flood", host)) as server:
        found = metrics(server)
    on = 'host="n\\"1\\\\\ufffd\ufffd"'
    expected = {
        "job_running": 0,
        "job_exit_code": 0,
        "job_memory_peak_bytes": 2 * GIB,
        "lost_events_total": 0,
        f"host_memory_bytes{{{on}}}": GIB,
        f"host_memory_limit_bytes{{{on}}}": 4 * GIB,
        f"host_memory_headroom_bytes{{{on}}}": 3 * GIB,
        f"host_cpu_seconds_total{{{on}}}": 3,
        f'rank_memory_bytes{{{on},rank="0"}}': 10 * MIB,
        f'gpu_memory_used_bytes{{{on},gpu="3"}}': 0,
        f'gpu_utilization_ratio{{{on},gpu="3"}}': 0.25,
        f'gpu_power_watts{{{on},gpu="3"}}': 1.5,
        f'gpu_clock_hertz{{{on},gpu="3"}}': 1.2e9,
        f'allocator_reserved_bytes{{{on},rank="0",gpu="3"}}': 4 * MIB,
        'scope_duration_seconds_count{scope="0"}': 1,
    }
    assert {series: found.get(series) for series in expected} == expected
    assert not [series for series in found if re.search("temperature|signal|time_to", series)]
    assert 90 < sum(series.startswith("scope_duration_seconds_sum") for series in found) <= 100
    assert max(map(len, found)) < 400


def test_a_leak_has_a_finding_and_a_time_to_the_limit(writer):
    host = Host("n1", end=2000 * SECOND, limit=4 * GIB, limit_source="cgroup")
    process = host.process(7, rank=2, root=1, start=Time(0), end=Time(host.end), exit_code=0)
    for second in range(0, 2000, 4):
        held = GIB + second * MIB
        host.add("row", host.job, second * SECOND, "job", memory=held, high=held, peak=held)
        host.add("row", process, second * SECOND, "process", rss=held, anon=held, own=held)
    host.add("mark", host.job, SECOND, "alert", kind="warning", text="")
    with serving("serve", write(writer, "job.flood", host), "--to", "1072") as server:
        found = metrics(server)
    assert found['host_memory_time_to_limit_seconds{host="n1"}'] == pytest.approx(2000, 0.01)
    assert found['rank_memory_growth_bytes_per_second{host="n1",rank="2"}'] == pytest.approx(MIB)
    assert found['alerts_total{kind="warning"}'] == 1
    assert any(re.match(r'findings\{kind="leak".*rank="2"', series) for series in found)


JOB = """
    import itertools, select, sys, floodline
    print(flush=True)
    for step in itertools.count():
        with floodline.scope("forward", stage="compute"):
            if select.select([sys.stdin], [], [], 0.05)[0]:
                break
        floodline.counter("step", step)
"""
# A healthy job that holds nothing on its GPU has none of these.
OF_TROUBLE = r"time_to_limit|floodline_findings|allocator_|exit_code"


@contextlib.contextmanager
def scraping(server, folder):
    """Starts Prometheus with the example's configuration. Gives a function that asks its API."""
    settings = (EXAMPLES / "prometheus.yml").read_text().replace("15s", "1s")
    (folder / "settings.yml").write_text(settings.replace(":9753", f":{server.port}"))
    shutil.copy(EXAMPLES / "alerts.yml", folder)
    options = ["--config.file=settings.yml", "--storage.tsdb.path=data"]
    argv = [tool("prometheus"), *options, "--web.listen-address=127.0.0.1:0"]
    with (folder / "log").open("w") as log, started(argv, cwd=folder, stderr=log):
        wait_until(lambda: "Server is ready" in (folder / "log").read_text())
        address = re.search(r'Listening on" address=(\S+)', (folder / "log").read_text())[1]

        def ask(path, **parameters):
            query = urllib.parse.urlencode(parameters)
            return json.loads(get(f"http://{address}/api/v1/{path}?{query}"))["data"]

        yield ask


def test_prometheus_scrapes_a_live_job_and_answers_every_query(tmp_path):
    tool("prometheus")
    machine = Machine(tmp_path / "machine")
    machine.add(8 * GIB)
    env = machine.env(doubles=("nvml",), preload=(), RANK="5", WORLD_SIZE="6")
    argv = [FLOODLINE, "run", "--quiet", "-o", "job.flood", "--", *python(JOB)]
    with started(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        wait_until(lambda: "running" in floodline("top").stdout)
        with serving("serve", "job.flood") as server, scraping(server, tmp_path) as ask:

            def values(query):
                return [float(each["value"][1]) for each in ask("query", query=query)["result"]]

            wait_until(lambda: values('rate(floodline_steps_total{rank="5"}[1m]) > 0'))
            assert values("floodline_job_running") == [1]
            exposed = {series.partition("{")[0] for series in metrics(server)}
            dashboard = json.loads((EXAMPLES / "grafana-dashboard.json").read_text())
            for target in (each for panel in dashboard["panels"] for each in panel["targets"]):
                query = target["expr"].replace("$instance", f"127.0.0.1:{server.port}")
                query = query.replace("$__rate_interval", "1m")
                wait_until(lambda query=query: values(query) or re.search(OF_TROUBLE, query))
            for rule in ask("rules")["groups"][0]["rules"]:
                assert not values(rule["query"]), rule["name"]
                for name in re.findall(r"floodline_(\w+)", rule["query"]):
                    assert name in exposed or re.search(OF_TROUBLE, "floodline_" + name)
            job.stdin.close()
            wait_until(lambda: values("floodline_job_exit_code") == [0])


def test_the_examples_and_the_manual_name_only_metrics_that_exist():
    source = "".join(path.read_text() for path in (ROOT / "src/views/present").glob("*.c"))
    manual = (ROOT / "docs/prometheus.md").read_text()
    defined = set(re.findall(r'"(\w+)",\s+"(?:gauge|counter|summary)"', source))
    defined |= set(re.findall(r'gauge\(&?exposition, "(\w+)"', source))
    assert not {name for name in defined if f"`{name}`" not in manual}
    for path in EXAMPLES.iterdir():
        used = re.findall(r"floodline_(\w+?)(?:_sum|_count)?\b", path.read_text())
        assert set(used) <= defined, path
